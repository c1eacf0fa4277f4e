package main

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlock/redlock/redlocktest"
)

func TestRedsyncAndRedlockExcludeEachOther(t *testing.T) {
	s := &site{Cluster: redlocktest.New(t, 5, redlocktest.WithRealServers())}
	defer s.closeClients()

	var inside atomic.Int32
	var turns [2]atomic.Int32
	var workers sync.WaitGroup
	for i := range 6 {
		l := []contender{redlock5, redsyncUsual}[i%2].open(s)
		workers.Go(func() {
			// Each library goes on until the other has had its turns too.
			for min(turns[0].Load(), turns[1].Load()) < 20 && !t.Failed() {
				err := l(context.Background(), "shared", func() {
					if inside.Add(1) > 1 {
						t.Error("two holders")
					}
					time.Sleep(5 * time.Millisecond)
					inside.Add(-1)
					turns[i%2].Add(1)
				})
				if err != nil {
					t.Log(err)
				}
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	workers.Wait()
}
