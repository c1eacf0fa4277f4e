package main

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/redlock/redlock"
)

// supervise runs child and its descendants to their end, or stops them when the lease ends.
//
// The child stays in this process group, so the terminal, pipelines and job
// control work as they would without the lock.
func supervise(ctx context.Context, child *exec.Cmd, lease *redlock.Lease) (result error) {
	signals := make(chan os.Signal, len(forwardedSignals))
	notify(signals, forwardedSignals...)
	family := newFamily()
	if err := cmp.Or(ctx.Err(), lease.Err()); err != nil {
		return err
	}

	runtime.LockOSThread() // Linux ties the child's life to this thread's
	bindToParent(child)
	if err := child.Start(); err != nil {
		return cannotRun(err)
	}
	exited := make(chan int, 1)
	go reap(child, family, exited)

	// Timers sleep with a suspended machine; Err reads the wall clock.
	wakefulness := time.NewTicker(250 * time.Millisecond)
	defer wakefulness.Stop()
	var orphaned bool
	var forwarded syscall.Signal
	for {
		select {
		case sig := <-signals:
			switch {
			case suspends(sig):
				refuseSuspension()
			case sentByTerminal(sig):
			case orphaned:
				family.signal(sig.(syscall.Signal))
			default:
				forwarded = sig.(syscall.Signal)
				_ = child.Process.Signal(sig) // it may just have exited
			}
		case <-wakefulness.C:
			_ = lease.Err()
		case <-lease.Context().Done():
			validUntil := lease.ValidUntil()
			family.stop(child.Process, min(time.Until(validUntil), time.Until(validUntil.Round(0)))/2)
			return nil
		case code, more := <-exited:
			if !more {
				return result
			}
			if orphaned = true; code != 0 {
				result = &exitError{code: code}
			}
			if forwarded != 0 && code == exitSignal+int(forwarded) { // a shell dies without passing it on
				family.signal(forwarded)
			}
			defer time.AfterFunc(time.Second, func() { say("keeping the lock for the processes that the command left running") }).Stop()
		}
	}
}
