package main

import (
	"os"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

type processes map[int32]*process.Process

// A family is the command and its descendants.
type family struct {
	// A shell that execs this program hands it its own children, such as the tee in "> >(tee log)".
	inherited processes
}

// newFamily is called before the command starts.
func newFamily() family { return family{inherited: family{}.members()} }

func (f family) members() processes { return f.refresh(processes{}) }

func (f family) signal(sig syscall.Signal) {
	for _, member := range f.members() {
		_ = member.SendSignal(sig)
	}
}

// stop sends SIGTERM to every member, and SIGKILL to those left after grace.
func (f family) stop(child *os.Process, grace time.Duration) {
	deadline := time.Now().Add(grace)
	// On a crowded machine, listing the processes must not delay the child's own end.
	defer time.AfterFunc(grace, func() { _ = child.Kill() }).Stop()

	members := f.members()
	for _, member := range members {
		_ = member.Terminate()
	}
	for time.Now().Before(deadline) && len(f.refresh(members)) > 0 {
		time.Sleep(min(20*time.Millisecond, time.Until(deadline)))
	}
	// More may be forked meanwhile. The bound is for those that this user may not signal.
	for range 100 {
		for _, member := range members {
			_ = member.Kill()
		}
		if len(f.refresh(members)) == 0 {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// refresh brings members up to date. It keeps those that have since been
// orphaned, which only Linux hands back to us.
func (f family) refresh(members processes) processes {
	all, _ := process.Processes()
	children := map[int32][]*process.Process{}
	for _, p := range all {
		if parent, err := p.Ppid(); err == nil && !running(f.inherited[p.Pid]) {
			children[parent] = append(children[parent], p)
		}
	}
	parents := []int32{int32(os.Getpid())}
	for pid, member := range members {
		if running(member) {
			parents = append(parents, pid)
		} else {
			delete(members, pid)
		}
	}
	for i := 0; i < len(parents); i++ {
		for _, p := range children[parents[i]] {
			if members[p.Pid] == nil {
				members[p.Pid], parents = p, append(parents, p.Pid)
			}
		}
	}
	return members
}

// running is false too if p's id has passed to another process.
func running(p *process.Process) bool {
	if p == nil {
		return false
	}
	same, _ := p.IsRunning()
	return same
}
