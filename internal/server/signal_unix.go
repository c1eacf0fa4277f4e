//go:build unix

package server

import "syscall"

func (c *child) stop() error   { return c.process.Signal(syscall.SIGSTOP) }
func (c *child) resume() error { return c.process.Signal(syscall.SIGCONT) }
