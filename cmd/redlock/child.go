package main

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/redlock/redlock"
)

// supervise runs child to its end, or stops it and its descendants when the lease ends.
//
// The child stays in this process group, so the terminal, pipelines and job
// control work as they would without the lock.
func supervise(ctx context.Context, child *exec.Cmd, lease *redlock.Lease) error {
	signals := make(chan os.Signal, len(forwardedSignals))
	notify(signals, forwardedSignals...)
	if ctx.Err() != nil { // a signal came before there was a child to take it
		return ctx.Err()
	}

	runtime.LockOSThread() // Linux ties the child's life to this thread's
	bindToParent(child)
	if err := child.Start(); err != nil {
		return cannotRun(err)
	}
	exited := make(chan int, 1)
	go reap(child, exited)

	// Timers sleep with a suspended machine; Err reads the wall clock.
	wakefulness := time.NewTicker(250 * time.Millisecond)
	defer wakefulness.Stop()
	for {
		select {
		case sig := <-signals:
			if !sentByTerminal(sig) {
				_ = child.Process.Signal(sig) // it may just have exited
			}
		case <-wakefulness.C:
			_ = lease.Err()
		case <-lease.Context().Done():
			stopFamily(child.Process, time.Until(lease.ValidUntil())/2)
			return nil
		case code := <-exited:
			if code == 0 {
				return nil
			}
			return &exitError{code: code}
		}
	}
}

// stopFamily sends SIGTERM to every descendant, and SIGKILL to those left after grace.
func stopFamily(child *os.Process, grace time.Duration) {
	deadline := time.Now().Add(grace)
	// On a crowded machine, listing the processes must not delay the child's own end.
	defer time.AfterFunc(grace, func() { _ = child.Kill() }).Stop()

	family := map[int32]*process.Process{}
	for _, member := range findFamily(family) {
		_ = member.Terminate()
	}
	for time.Now().Before(deadline) && len(findFamily(family)) > 0 {
		time.Sleep(min(20*time.Millisecond, time.Until(deadline)))
	}
	// More may be forked meanwhile. The bound is for those that this user may not signal.
	for range 100 {
		for _, member := range family {
			_ = member.Kill()
		}
		if len(findFamily(family)) == 0 {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// findFamily brings family up to date with this process's descendants. It keeps
// those that have since been orphaned, which only Linux hands back to us.
func findFamily(family map[int32]*process.Process) map[int32]*process.Process {
	all, _ := process.Processes()
	children := map[int32][]*process.Process{}
	for _, p := range all {
		if parent, err := p.Ppid(); err == nil {
			children[parent] = append(children[parent], p)
		}
	}
	parents := []int32{int32(os.Getpid())}
	for pid, member := range family {
		if running, _ := member.IsRunning(); running {
			parents = append(parents, pid)
		} else {
			delete(family, pid)
		}
	}
	for i := 0; i < len(parents); i++ {
		for _, p := range children[parents[i]] {
			if family[p.Pid] == nil {
				family[p.Pid], parents = p, append(parents, p.Pid)
			}
		}
	}
	return family
}
