// Prizedraw gives 100 prizes to 10,000 concurrent entries while a node is
// killed. Only the lock keeps two entries from taking the same prize.
//
// It starts five redis-server processes, or embedded nodes with -embedded.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlocktest"
)

const entries, prizes, replicas = 10_000, 100, 4

func main() {
	embedded := flag.Bool("embedded", false, "use embedded nodes, not redis-server")
	flag.Parse()
	var options []redlocktest.Option
	if !*embedded {
		options = append(options, redlocktest.WithRealServers())
	}
	cluster, err := redlocktest.Start(5, options...)
	if err != nil {
		log.Fatal(err)
	}
	winners, err := draw(context.Background(), cluster)
	_ = cluster.Close()
	if err != nil || winners != prizes {
		log.Fatalf("%d winners for %d prizes; error: %v", winners, prizes, err)
	}
}

func draw(ctx context.Context, cluster *redlocktest.Cluster) (int64, error) {
	lockers := make([]*redlock.Locker, replicas)
	for i := range lockers {
		var err error
		if lockers[i], err = cluster.Client(fmt.Sprint("replica", i)).Dial(ctx, redlock.Config{}); err != nil {
			return 0, err
		}
	}
	fmt.Printf("%d entries on %d replicas compete for %d prizes, with 5 nodes\n", entries, replicas, prizes)

	var stock, winners atomic.Int64
	stock.Store(prizes)
	enter := func(context.Context, *redlock.Lease) error {
		// A read and a later write, as with a database.
		left := stock.Load()
		if left == 0 {
			return nil
		}
		time.Sleep(time.Millisecond)
		stock.Store(left - 1)
		if winners.Add(1) == prizes/2 {
			cluster.Node(0).Crash()
			fmt.Printf("killed a node after %d winners\n", prizes/2)
		}
		return nil
	}

	start := time.Now()
	var group errgroup.Group
	for i := range entries {
		group.Go(func() error { return lockers[i%replicas].Do(ctx, redlock.Exclusive("prizes"), enter) })
	}
	err := group.Wait()
	fmt.Printf("%d winners, %d prizes left, in %v\n", winners.Load(), stock.Load(), time.Since(start).Round(10*time.Millisecond))
	return winners.Load(), err
}
