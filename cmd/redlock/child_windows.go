package main

import (
	"os"
	"os/exec"
)

var forwardedSignals = []os.Signal{os.Interrupt}

// sentByTerminal is always true, as the console sends Ctrl-C to every process on it.
func sentByTerminal(os.Signal) bool { return true }

func suspends(os.Signal) bool { return false }

func refuseSuspension() {}

func reap(child *exec.Cmd, _ family, exited chan<- int) {
	defer close(exited)
	_ = child.Wait() // the exit code says as much
	exited <- child.ProcessState.ExitCode()
}
