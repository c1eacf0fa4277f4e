package redlocktest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlocktest"
)

func Example() {
	cluster, err := redlocktest.Start(3) // in a test: redlocktest.New(t, 3)
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	locker := cluster.Client("alice").Locker(redlock.Config{})

	cluster.Node(0).Crash()
	_, err = locker.TryAcquire(context.Background(), redlock.Exclusive("a"))
	fmt.Println("one node down:", err)

	cluster.Node(1).Crash()
	_, err = locker.TryAcquire(context.Background(), redlock.Exclusive("b"))
	fmt.Println("two nodes down, no quorum:", errors.Is(err, redlock.ErrNoQuorum))
	// Output:
	// one node down: <nil>
	// two nodes down, no quorum: true
}
