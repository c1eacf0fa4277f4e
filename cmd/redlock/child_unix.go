//go:build unix

package main

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redlock/redlock"
)

var forwardedSignals = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP}

func suspends(sig os.Signal) bool { return sig == unix.SIGTSTP }

// suspendFamily answers Ctrl-Z. Renewal stops with this process, so no descendant may run on.
func suspendFamily(lease *redlock.Lease) {
	time.Sleep(100 * time.Millisecond) // for an editor to put the terminal back
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)

	signalFamily(unix.SIGSTOP)
	_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	if <-continued; lease.Err() == nil {
		signalFamily(unix.SIGCONT)
	}
}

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

// reap sends the child's exit code, and closes exited once the orphans that bindToParent adopts have ended too.
func reap(child *exec.Cmd, exited chan<- int) {
	defer close(exited)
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
