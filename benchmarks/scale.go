package main

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock"
)

func skewedClocks(p plan) {
	table("8 Lockers on distinct names, 256 goroutines", "Clocks", "% of acquires in one round trip")
	shares := alternate(min(p.rounds, 3), []contender{redlock5}, func(_ contender, s *site) float64 {
		var all, quick atomic.Int64
		observe := func(_ context.Context, e redlock.Event) {
			if e.Kind == redlock.EventAcquire {
				if all.Add(1); e.Rounds == 1 && e.Err == nil {
					quick.Add(1)
				}
			}
		}
		locks := make([]lock, 8)
		for i := range locks {
			machine := s.Client(fmt.Sprint("machine", i))
			machine.JumpClock(time.Duration(i) * 5 * time.Millisecond)
			locks[i] = lockOf(s.locker(machine.WithClock(context.Background()), redlock.Config{Observe: observe}))
		}
		s.cycles(p.duration, 256, locks...)
		return 100 * float64(quick.Load()) / float64(all.Load())
	})
	row("each 5 ms ahead of the last", series(shares[0]).String())
}

func heldLeases(p plan) {
	hold := 15 * p.duration
	table(fmt.Sprintf("Leases held for %v at the default TTL", hold), "Leases", "Lost", "Bytes each", "Goroutines, median", "CPU µs a second for each, client + servers")
	for _, count := range []int{p.leases / 10, p.leases} {
		onSite(5, func(s *site) {
			locker, leases := s.locker(context.Background(), redlock.Config{}), make([]*redlock.Lease, count)
			before := liveMemory()
			var group errgroup.Group
			group.SetLimit(256)
			for i := range leases {
				group.Go(func() (err error) {
					leases[i], err = locker.Acquire(context.Background(), redlock.Exclusive(newName()))
					return err
				})
			}
			check(group.Wait())

			var goroutines series
			cost := s.measure(func() int64 {
				for range 100 {
					time.Sleep(hold / 100)
					goroutines = append(goroutines, float64(runtime.NumGoroutine()))
				}
				return int64(float64(count) * hold.Seconds())
			}, 1)
			bytes, lost := (liveMemory()-before)/float64(count), 0
			for _, lease := range leases {
				if lease.Err() != nil {
					lost++
				}
			}
			row(figure(float64(count)), fmt.Sprint(lost), figure(bytes), figure(goroutines.median()), figure(cost.clientMicros)+" + "+figure(cost.serverMicros))
		})
	}
}
