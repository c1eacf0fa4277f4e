package main

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// bindToParent makes the child die with this process, and keeps its orphans among our descendants.
func bindToParent(child *exec.Cmd) {
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // every kernel that Go supports has it
}
