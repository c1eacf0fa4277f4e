//go:build unix

package main

import (
	"io"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/scene"
)

func (j *job) allGone() bool { return j.all(process.Zombie) }

// all reports whether every process whose id the job printed is in that state, or gone.
func (j *job) all(state string) bool {
	return !slices.ContainsFunc(strings.Fields(j.out.String()), func(word string) bool {
		pid, err := strconv.Atoi(word)
		if err != nil {
			return false
		}
		status, err := (&process.Process{Pid: int32(pid)}).Status()
		return err == nil && !slices.Contains(status, state)
	})
}

func TestRunPassesOnFenceArgumentsAndExitCode(t *testing.T) {
	s := withNodes(t, 3)
	fence, err := strconv.ParseUint(strings.TrimSpace(s.start("run", "x", "--", "sh", "-c", "echo $REDLOCK_FENCE; exit 7").exits(7).printed()), 10, 64)
	s.OK(err)
	s.start("run", "x", "--", "echo", "$HOME;", "--ttl").exits(0, "$HOME; --ttl")
	s.start("run", "x", "--", "sh", "-c", "kill -9 $$").exits(exitSignal + 9)
	s.start("run", "x", "--", "no-such-command").exits(exitNotFound, "no-such-command")
	s.start("run", "x", "--", s.dir).exits(exitCannotRun)
	s.True(fence > 0 && s.Actor("a").Hold(scene.X).Fence() > fence, "the fence is real, and the lock is free")
}

func TestRunWaitsOrSaysWhyNot(t *testing.T) {
	s := withNodes(t, 3)
	a := s.Actor("a")
	lease := a.Hold(redlock.Shared("x"))
	s.start("run", "--no-wait", "--shared", "x", "--", "true").exits(0)
	s.start("run", "--no-wait", "x", "--", "true").exits(exitHeld, "readers")
	s.start("run", "--wait", "0", "x", "--", "true").exits(exitHeld)
	s.start("run", "--wait", "2s", "x", "--", "true").exits(exitHeld, "deadline")

	queued := func() bool {
		state, _ := a.Inspect(s.Context(), "x")
		return state.Waiters == 1
	}
	s.Eventually("the queue is empty", func() bool { return !queued() })
	interrupted := s.start("run", "x", "--", "echo", "ran")
	s.Eventually("it waits", queued)
	s.OK(interrupted.Process.Signal(syscall.SIGTERM))
	s.True(interrupted.exits(exitSignal+15).printed() == "", "the command did not run")

	patient := s.start("run", "x", "--", "echo", "ran")
	s.Eventually("it waits", queued)
	s.Release(lease)
	patient.exits(0, "ran")

	a.Hold(redlock.Permit("p", 2))
	s.start("run", "--no-wait", "--limit", "2", "--min-hold", "1m", "p", "--", "true").exits(0)
	s.start("run", "--no-wait", "--limit", "2", "p", "--", "true").exits(exitHeld)

	s.Node(0).Crash()
	s.Node(1).Crash()
	s.start("run", "--no-wait", "x", "--", "true").exits(exitNoQuorum, "refused")
}

func TestNoWaitStillWaitsForNodesThatSitOut(t *testing.T) {
	s := withNodes(t, 1)
	s.start("run", "--no-wait", "--guard", "strict", "--max-ttl", "4s", "x", "--", "echo", "ran").exits(0, "sit out", "ran")
}

func TestRunForwardsSignalsAndKeepsTheLockMeanwhile(t *testing.T) {
	s := withNodes(t, 1)
	j := s.start("run", "x", "--", "sh", "-c", `trap 'echo winding down' TERM; trap 'exit 3' USR1; echo ready; while :; do sleep 0.05; done`).await("ready")
	s.OK(j.Process.Signal(syscall.SIGTERM))
	j.await("winding down")
	s.Is(s.Actor("a").Try(scene.X), redlock.ErrHeld)
	s.OK(j.Process.Signal(syscall.SIGUSR1))
	j.exits(3)
}

func TestLossStopsEveryDescendantBeforeAnotherEnters(t *testing.T) {
	s := withNodes(t, 3)
	// The first grandchild is an orphan, and both ignore SIGTERM.
	j := s.start("run", "--ttl", "4s", "--max-hold", "1s", "x", "--", "sh", "-c",
		`trap '' TERM; (sleep 100 & echo $!); sleep 100 & echo $! $$; trap 'echo told' TERM; echo ready; while :; do sleep 0.05; done`).await("ready")
	s.Actor("a").Await(scene.X)
	s.True(j.allGone() || runtime.GOOS != "linux", "the whole family has ended")
	j.exits(exitLost, "told", "WithMaxHold")
}

func TestRunStopsItsChildWithoutAMajority(t *testing.T) {
	s := withNodes(t, 3)
	j := s.start("run", "--ttl", "2s", "x", "--", "sh", "-c", "echo $$ ready; exec sleep 100").await("ready")
	s.Node(0).Crash()
	s.Node(1).Freeze()
	s.True(j.exits(exitLost, "not renewed").allGone(), "the child has ended")
}

func needLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can do this")
	}
}

func TestLockIsKeptForWhatTheCommandLeavesRunning(t *testing.T) {
	needLinux(t)
	s := withNodes(t, 1)
	j := s.start("run", "x", "--", "sh", "-c", "sleep 100 & echo $!; exit 4").await("keeping the lock")
	s.Is(s.Actor("a").Try(scene.X), redlock.ErrHeld)
	s.OK(j.Process.Signal(syscall.SIGTERM))
	s.True(j.exits(4).allGone(), "the orphan got the signal")

	j = s.start("run", "x", "--", "sh", "-c", "sh -c 'echo $$ ready; exec sleep 100'; true").await("ready")
	s.OK(j.Process.Signal(syscall.SIGTERM))
	s.True(j.exits(exitSignal+15).allGone(), "a signal that kills a shell reaches its work")
}

func TestSuspendingRedlockSuspendsItsChild(t *testing.T) {
	s := withNodes(t, 1)
	j := s.start("run", "--ttl", "2s", "x", "--", "sh", "-c", "trap '' TSTP; echo $$ ready; exec sleep 100").await("ready")
	s.OK(j.Process.Signal(syscall.SIGTSTP))
	s.Actor("a").Await(scene.X)
	s.True(j.all(process.Stop), "the child is stopped")
	s.OK(j.Process.Signal(syscall.SIGCONT))
	s.True(j.exits(exitLost).allGone(), "the child has ended")
}

func TestChildDiesWithRedlock(t *testing.T) {
	needLinux(t)
	s := withNodes(t, 1)
	j := s.start("run", "x", "--", "sh", "-c", "echo $$ ready; exec sleep 100").await("ready")
	s.True(!j.allGone(), "the child runs")
	s.OK(j.Process.Kill())
	s.Eventually("the child ends", j.allGone)
}

func TestChildUnderNohupIgnoresHangUps(t *testing.T) {
	s := withNodes(t, 1)
	j := s.prepare("run", "x", "--", "sh", "-c", "kill -HUP $$; echo survived")
	var err error
	j.Path, err = exec.LookPath("nohup")
	s.OK(err)
	j.Args, j.Stdout = append([]string{"nohup"}, j.Args...), &j.out
	s.OK(j.Start())
	j.exits(0, "survived")
}

func TestOnATerminalTheWaitIsExplainedAndTheChildHasTheKeyboard(t *testing.T) {
	s := withNodes(t, 3)
	lease := s.Actor("a").Hold(scene.X, redlock.WithOwner("alice"))
	j := s.prepare("run", "x", "--", "sh", "-c", `echo ready; read line </dev/tty; echo "got $line"`)
	terminal, err := pty.Start(j.Cmd)
	s.OK(err)
	defer terminal.Close()
	go func() { _, _ = io.Copy(&j.out, terminal) }()

	j.await("waiting for x, which is held by alice")
	s.Release(lease)
	j.await("ready")
	_, err = terminal.WriteString("keys\n")
	s.OK(err)
	j.await("got keys").exits(0)
}
