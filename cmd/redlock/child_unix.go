//go:build unix

package main

import (
	"errors"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"
)

var forwardedSignals = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP}

func suspends(sig os.Signal) bool { return sig == unix.SIGTSTP }

// refuseSuspension answers Ctrl-Z. This process must not stop: the lease would
// lapse, and fg would then wake the command under another's lock. A shell that
// waits for it to stop would hang, so what Ctrl-Z did stop is continued.
func refuseSuspension() {
	const settle = 100 * time.Millisecond // for an editor to stop itself, or a shell to take the terminal back
	time.AfterFunc(settle, func() {
		if inForeground() {
			say("a command cannot be suspended while it holds the lock")
			_ = unix.Kill(0, unix.SIGCONT)
		}
	})
}

// sentByTerminal reports whether the child has had sig already, from Ctrl-C or Ctrl-\.
// Many programs take a second one as the order to quit without cleaning up.
func sentByTerminal(sig os.Signal) bool {
	return (sig == unix.SIGINT || sig == unix.SIGQUIT) && inForeground()
}

func inForeground() bool {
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
func reap(child *exec.Cmd, f family, exited chan<- int) {
	defer close(exited)
	for ended := false; !ended || len(f.inherited) == 0 || len(f.members()) > 0; {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return
		case pid != child.Process.Pid:
		case status.Signaled():
			ended = true
			exited <- exitSignal + int(status.Signal())
		default:
			ended = true
			exited <- status.ExitStatus()
		}
	}
}
