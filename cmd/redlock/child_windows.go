package main

import (
	"os"
	"os/exec"

	"github.com/redlock/redlock"
)

var forwardedSignals = []os.Signal{os.Interrupt}

// sentByTerminal is always true, as the console sends Ctrl-C to every process on it.
func sentByTerminal(os.Signal) bool { return true }

func suspends(os.Signal) bool { return false }

func suspendFamily(*redlock.Lease) {}

func reap(child *exec.Cmd, exited chan<- int) {
	defer close(exited)
	_ = child.Wait() // the exit code says as much
	exited <- child.ProcessState.ExitCode()
}
