package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status NAME",
		Short:   "Show who holds a lock, and each node's view",
		Example: "  redlock status backup\n  redlock status backup --json",
		Args:    oneName,
	}
	var asJSON bool
	jsonFlag(cmd, &asJSON)
	return new(deployment).connect(cmd, func(ctx context.Context, locker *redlock.Locker, args []string) error {
		state, err := locker.Inspect(ctx, args[0])
		if err != nil && !errors.Is(err, redlock.ErrNoQuorum) {
			return err
		}
		return errors.Join(show(newStateReport(state, err), asJSON), err)
	})
}

func newListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [PATTERN]",
		Short:   "List held locks",
		Long:    "List the held locks whose names match a Redis glob pattern. Without --prefix, other data on the nodes can appear as foreign holders.",
		Example: "  redlock list\n  redlock list 'orders:*' --json",
		Args:    cobra.MaximumNArgs(1),
	}
	var asJSON bool
	jsonFlag(cmd, &asJSON)
	return new(deployment).connect(cmd, func(ctx context.Context, locker *redlock.Locker, args []string) error {
		states, err := locker.List(ctx, strings.Join(args, ""))
		if err != nil {
			return err
		}
		list := make(listReport, len(states))
		for i, state := range states {
			list[i] = newStateReport(state, nil)
		}
		return show(list, asJSON)
	})
}

type changeReport struct {
	Time time.Time `json:"time"`
	stateReport
}

func (c changeReport) print() { fmt.Println(c.Time.Format("15:04:05.0"), c.summary()) }

func newWatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "watch NAME",
		Short:   "Print a line whenever a lock's holders or waiters change",
		Example: "  redlock watch leader\n  redlock watch leader --json",
		Args:    oneName,
	}
	var asJSON bool
	jsonFlag(cmd, &asJSON)
	return new(deployment).connect(cmd, func(ctx context.Context, locker *redlock.Locker, args []string) error {
		for state, err := range locker.Watch(ctx, args[0]) {
			if err != nil && !errors.Is(err, redlock.ErrNoQuorum) {
				return err
			}
			if err := show(changeReport{time.Now(), newStateReport(state, err)}, asJSON); err != nil {
				return err
			}
		}
		return nil
	})
}

type releaseReport struct {
	Name    string `json:"name"`
	ID      string `json:"id"`
	WasHeld bool   `json:"was_held"`
}

func (r releaseReport) print() {
	if r.WasHeld {
		fmt.Printf("released %s; its holder may go on working until its next renewal\n", printable(r.Name))
	} else {
		fmt.Printf("%s was not held by %s\n", printable(r.Name), printable(r.ID))
	}
}

func newReleaseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release NAME --id ID",
		Short: "Free a lock by force",
		Long: `Free a lock from the holder with this id, as "status" shows it. No other holder is touched.

This sets exclusion aside: a live holder goes on until its next renewal, and only the fence guards against it.`,
		Example: "  redlock release backup --id 7d0c1c2e-5a53-4c0b-9a5e-0c8f3f6f1b1d",
		Args:    oneName,
	}
	var asJSON bool
	jsonFlag(cmd, &asJSON)
	id := cmd.Flags().String("id", "", "the lease's id, or a foreign key's value")
	_ = cmd.MarkFlagRequired("id")
	return new(deployment).connect(cmd, func(ctx context.Context, locker *redlock.Locker, args []string) error {
		state, err := locker.Inspect(ctx, args[0])
		if err == nil {
			err = locker.ForceRelease(ctx, args[0], *id)
		}
		if err != nil {
			return err
		}
		return show(releaseReport{args[0], *id, slices.ContainsFunc(state.Holders, func(h redlock.Holder) bool {
			return h.ID == *id || h.Kind != redlock.KindForeign && strings.EqualFold(h.ID, strings.TrimSpace(*id))
		})}, asJSON)
	})
}
