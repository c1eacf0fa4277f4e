package main

import (
	"os"
	"os/exec"
)

var forwardedSignals = []os.Signal{os.Interrupt}

// sentByTerminal is always true, as the console sends Ctrl-C to every process on it.
func sentByTerminal(os.Signal) bool { return true }

func reap(child *exec.Cmd, exited chan<- int) {
	_ = child.Wait() // the exit code says as much
	exited <- child.ProcessState.ExitCode()
}
