package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/redis/rueidis"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlocktest"
)

// A lockCycle takes and releases the lock of the given name.
type lockCycle func(ctx context.Context, name string) error

// BenchmarkCycle shows what a quorum costs: one acquire and one release of a
// new name, on real servers, against the least that a single-node lock can do.
func BenchmarkCycle(b *testing.B) {
	for _, goroutines := range []int{1, 256} {
		b.Run(fmt.Sprintf("goroutines=%d/lock=bare-set-nx", goroutines), func(b *testing.B) {
			runCycles(b, goroutines, bareCycle(b))
		})
		for _, nodes := range []int{1, 3, 5} {
			b.Run(fmt.Sprintf("goroutines=%d/lock=redlock-%d", goroutines, nodes), func(b *testing.B) {
				runCycles(b, goroutines, quorumCycle(b, nodes))
			})
		}
	}
}

func runCycles(b *testing.B, goroutines int, cycle lockCycle) {
	var started atomic.Int64
	var workers sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	for range goroutines {
		workers.Go(func() {
			for i := started.Add(1); i <= int64(b.N); i = started.Add(1) {
				if err := cycle(context.Background(), strconv.FormatInt(i, 10)); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	workers.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "cycles/s")
}

func quorumCycle(b *testing.B, nodes int) lockCycle {
	cluster := redlocktest.New(b, nodes, redlocktest.WithRealServers())
	locker, err := redlock.Dial(b.Context(), cluster.URLs(), redlock.Config{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = locker.Close() })

	return func(ctx context.Context, name string) error {
		lease, err := locker.Acquire(ctx, redlock.Exclusive(name))
		if err != nil {
			return err
		}
		return lease.Release(ctx)
	}
}

// bareCycle is SET NX and a compare-and-delete, with no fence, guard, renewal or queue.
func bareCycle(b *testing.B) lockCycle {
	option := rueidis.MustParseURL(redlocktest.New(b, 1, redlocktest.WithRealServers()).URLs()[0])
	option.ForceSingleClient, option.DisableCache, option.PipelineMultiplex = true, true, -1
	client, err := rueidis.NewClient(option)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(client.Close)
	unlock := rueidis.NewLuaScript(`return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`)

	return func(ctx context.Context, name string) error {
		token := uuid.NewString()
		if err := client.Do(ctx, client.B().Set().Key(name).Value(token).Nx().PxMilliseconds(10_000).Build()).Error(); err != nil {
			return err
		}
		deleted, err := unlock.Exec(ctx, client, []string{name}, []string{token}).AsInt64()
		if err == nil && deleted != 1 {
			return errors.New("the key was gone")
		}
		return err
	}
}
