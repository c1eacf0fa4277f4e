package main

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/redlock/redlock"
)

// supervise runs child and its descendants to their end, or stops them when the lease ends.
//
// The child stays in this process group, so the terminal, pipelines and job
// control work as they would without the lock.
func supervise(ctx context.Context, child *exec.Cmd, lease *redlock.Lease) (result error) {
	signals := make(chan os.Signal, len(forwardedSignals))
	notify(signals, forwardedSignals...)
	if err := cmp.Or(ctx.Err(), lease.Err()); err != nil {
		return err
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
	var orphaned bool
	var forwarded syscall.Signal
	for {
		select {
		case sig := <-signals:
			switch {
			case suspends(sig):
				suspendFamily(lease)
			case sentByTerminal(sig):
			case orphaned:
				signalFamily(sig.(syscall.Signal))
			default:
				forwarded = sig.(syscall.Signal)
				_ = child.Process.Signal(sig) // it may just have exited
			}
		case <-wakefulness.C:
			_ = lease.Err()
		case <-lease.Context().Done():
			validUntil := lease.ValidUntil()
			stopFamily(child.Process, min(time.Until(validUntil), time.Until(validUntil.Round(0)))/2)
			return nil
		case code, more := <-exited:
			if !more {
				return result
			}
			if orphaned = true; code != 0 {
				result = &exitError{code: code}
			}
			if forwarded != 0 && code == exitSignal+int(forwarded) { // a shell dies without passing it on
				signalFamily(forwarded)
			}
			defer time.AfterFunc(time.Second, func() { say("keeping the lock for the processes that the command left running") }).Stop()
		}
	}
}

func signalFamily(sig syscall.Signal) {
	for _, member := range findFamily(map[int32]*process.Process{}) {
		_ = member.SendSignal(sig)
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
