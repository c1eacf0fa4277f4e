//go:build unix

package main

import (
	"errors"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

var forwardedSignals = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2}

// sentByTerminal reports whether the child has had sig already, from Ctrl-C or Ctrl-\.
// Many programs take a second one as the order to quit without cleaning up.
func sentByTerminal(sig os.Signal) bool {
	if sig != unix.SIGINT && sig != unix.SIGQUIT {
		return false
	}
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer tty.Close()
	foreground, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err == nil && foreground == own
}

// reap sends the child's exit code, and also collects the orphans that bindToParent adopts.
func reap(child *exec.Cmd, exited chan<- int) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return
		case pid != child.Process.Pid:
		case status.Signaled():
			exited <- exitSignal + int(status.Signal())
		default:
			exited <- status.ExitStatus()
		}
	}
}
