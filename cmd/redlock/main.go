// Command redlock runs commands under a quorum lock, and inspects, checks and
// measures the nodes that hold it. Run "redlock help" for the subcommands.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock"
)

// The exit codes follow sysexits.h, and the shell for a command that cannot run.
const (
	exitFailed    = 1
	exitUsage     = 64
	exitNoQuorum  = 69
	exitHeld      = 75
	exitLost      = 76
	exitUnsafe    = 78
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignal    = 128
)

// An exitError chooses the exit code. Without a cause, nothing is printed.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

func usageError(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

func main() {
	ctx, interrupt := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() { interrupt(&exitError{code: exitSignal + int((<-signals).(syscall.Signal))}) }()

	root, started := newRoot(), false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return
	case !started:
		err = usageError("%w; see \"%s --help\"", err, cmd.CommandPath())
	case errors.Is(err, context.Canceled):
		err = context.Cause(ctx)
	}
	if err.Error() != "" {
		say("%s", err)
	}
	os.Exit(exitCode(err))
}

// notify leaves ignored signals alone, so that a child under nohup ignores them too.
func notify(to chan<- os.Signal, signals ...os.Signal) {
	for _, sig := range signals {
		if !signal.Ignored(sig) {
			signal.Notify(to, sig)
		}
	}
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	}
	switch {
	case errors.Is(err, redlock.ErrInvalid):
		return exitUsage
	case errors.Is(err, redlock.ErrLost):
		return exitLost
	case errors.Is(err, redlock.ErrHeld):
		return exitHeld
	case errors.Is(err, redlock.ErrNoQuorum), errors.Is(err, context.DeadlineExceeded):
		return exitNoQuorum
	default:
		return exitFailed
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "redlock",
		Short: "Locks on a majority of independent Redis masters",
		Example: `  redlock demo
  export REDLOCK_NODES=a:6379,b:6379,c:6379
  redlock doctor
  redlock run --no-wait backup -- ./backup.sh`,
		SilenceErrors: true,
		SilenceUsage:  true,
		Version:       "unknown",
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	cobra.EnableCaseInsensitive = true
	root.AddCommand(
		newRunCommand(), newStatusCommand(), newListCommand(), newWatchCommand(), newReleaseCommand(),
		newDoctorCommand(), newBenchCommand(), newChaosCommand(), newDemoCommand(),
	)
	return root
}
