// Leader is one candidate in an election. Start several, and stop or kill the one that leads.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/redlock/redlock"
)

const election = "example-leader"

func main() {
	name := flag.String("name", fmt.Sprint("candidate-", os.Getpid()), "how followers know this candidate")
	flag.Parse()
	if err := run(*name); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(name string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	locker, err := redlock.Dial(ctx, strings.Split(os.Getenv("REDLOCK_NODES"), ","), redlock.Config{})
	if err != nil {
		return err
	}
	defer locker.Close()
	return campaign(ctx, locker, name, func(news string) { log.Print(news) })
}

func campaign(ctx context.Context, locker *redlock.Locker, name string, report func(string)) error {
	var follower sync.WaitGroup
	defer follower.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	follower.Go(func() {
		leader := ""
		for state, err := range locker.Watch(ctx, election) {
			if err == nil && len(state.Holders) > 0 && state.Holders[0].Owner != leader {
				leader = state.Holders[0].Owner
				report(fmt.Sprintf("%s sees that %q leads", name, leader))
			}
		}
	})
	return locker.Lead(ctx, election, func(ctx context.Context, lease *redlock.Lease) error {
		report(fmt.Sprintf("%s leads, in term %d", name, lease.Fence()))
		<-ctx.Done() // the leader's work goes here
		report(name + " steps down")
		return nil
	}, redlock.WithOwner(name))
}
