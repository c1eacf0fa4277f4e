package redlocktest_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlock/redlock/redlocktest"
)

func TestHeldRequestsArriveInOrderOnHeal(t *testing.T) {
	for name, hold := range map[string]func(*redlocktest.Link){
		"HoldRequests": (*redlocktest.Link).HoldRequests,
		"Partition":    (*redlocktest.Link).Partition,
		"Delay":        func(l *redlocktest.Link) { l.Delay(time.Hour, time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			onEveryBackEnd(t, func(r rig) {
				w := r.connect(r.link)
				hold(r.link)
				w.send("SET", "n", "10")
				w.send("INCR", "n")
				w.expectSilence()
				r.connect(r.cluster.Client("bob").Link(0))
				r.wantKeys("")
				r.link.Heal()
				w.expect("+OK", ":11")
			})
		})
	}
}

func TestHeldRepliesArriveOnHeal(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		w := r.connect(r.link)
		r.link.HoldReplies()
		w.send("INCR", "n")
		r.awaitValue("n", "1")
		w.expectSilence()
		r.link.Heal()
		w.expect(":1")
	})
}

func TestPartitionHidesACrashAndHangsDials(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		w := r.connect(r.link)
		r.link.Partition()
		r.node.Restart(redlocktest.Empty)
		w.expectSilence()
		ctx, cancel := context.WithTimeout(r.Context(), 30*time.Millisecond)
		defer cancel()
		if _, err := r.link.Dial(ctx, "", ""); !errors.Is(err, context.DeadlineExceeded) {
			r.Fatalf("Dial: %v, want a time-out", err)
		}
		r.link.Heal()
		w.expectEnd()
		r.connect(r.link)
	})
}

func TestHeldRequestsOutliveCloseButNotCut(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		w := r.connect(r.link)
		r.link.HoldRequests()
		w.send("SET", "lost", "1")
		r.link.Cut()
		w.expectEnd()
		r.link.Heal()

		w = r.connect(r.link)
		r.link.HoldRequests()
		w.send("SET", "late", "1")
		w.Close()
		r.link.Heal()
		r.awaitValue("late", "1")
		r.wantKeys("late")
	})
}

func TestALostReplyLeavesNoGapInTheStream(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		w := r.connect(r.link)
		r.link.LoseReplies()
		w.send("INCR", "n")
		r.awaitValue("n", "1")
		w.expectSilence()
		r.link.Heal()
		// On a slow machine the reply can come after the healing, and so survive.
		if line, err := w.readLine(time.Minute); err == nil && line != ":1" {
			r.Fatalf("read %q after a lost reply", line)
		}
		r.connect(r.link)
	})
	inVirtualTime(t, func(r rig) {
		idle, w := r.connect(r.link), r.connect(r.link)
		r.link.LoseReplies()
		w.send("PING")
		w.expectSilence()
		r.link.Heal()
		w.expectEnd()
		idle.send("PING")
		idle.expect("+PONG")
	})
}

func TestStrandedRequestsArriveAfterAReconnect(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		old := r.connect(r.link)
		r.link.HoldRequests()
		old.send("APPEND", "order", "first")
		r.link.Strand()
		old.expectEnd()
		r.link.Cut()
		r.link.Heal()

		fresh := r.connect(r.link)
		fresh.send("APPEND", "order", "second,")
		fresh.expect(":7")
		r.link.DeliverStranded()
		r.awaitValue("order", "second,first")
	})
}

func TestStrandedRequestsDieWithTheNode(t *testing.T) {
	inVirtualTime(t, func(r rig) {
		w := r.connect(r.link)
		r.link.HoldRequests()
		w.send("SET", "k", "v")
		r.link.Strand()
		r.node.Restart(redlocktest.Durable)
		synctest.Wait()
		r.cluster.Heal()
		synctest.Wait()
		r.wantKeys("")
		if n := r.node.Requests("SET"); n != 0 {
			r.Errorf("counted %d requests that never arrived", n)
		}
	})
}

func TestDelayIsLatencyNotAPausePerWrite(t *testing.T) {
	inVirtualTime(t, func(r rig) {
		w := r.connect(r.link)
		r.link.Delay(20*time.Millisecond, 0)
		start := time.Now()
		for range 100 {
			w.send("PING")
		}
		w.expect(slices.Repeat([]string{"+PONG"}, 100)...)
		if took := time.Since(start); took != 20*time.Millisecond {
			r.Errorf("100 pipelined requests took %v, want one round trip", took)
		}
	})
}

func TestJitterKeepsOrder(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		w := r.connect(r.link)
		r.link.Delay(0, 20*time.Millisecond)
		for i := range 100 {
			w.send("INCRBY", "n", strconv.Itoa(i))
		}
		for i := range 100 {
			w.expect(":" + strconv.Itoa(i*(i+1)/2))
		}
	})
}

func TestJitterFollowsTheSeed(t *testing.T) {
	const base, jitter = 10 * time.Millisecond, 5 * time.Millisecond
	trips := func(seed uint64) (trips []time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, redlocktest.WithSeed(seed))
			w := r.connect(r.link)
			r.link.Delay(base, jitter)
			for range 20 {
				start := time.Now()
				w.send("PING")
				w.expect("+PONG")
				trips = append(trips, time.Since(start))
			}
		})
		return trips
	}
	first := trips(1)
	if slices.Min(first) < base || slices.Max(first) > base+jitter {
		t.Errorf("round trips out of range: %v", first)
	}
	if !slices.Equal(first, trips(1)) || slices.Equal(first, trips(2)) {
		t.Error("round trips must depend on the seed, and on nothing else")
	}
}

func subscribe(r rig) wire {
	w := r.connect(r.link)
	w.send("SUBSCRIBE", "c")
	w.expect("*3", "$9", "subscribe", "$1", "c", ":1")
	return w
}

func TestDroppedMessagesLeaveTheSubscriptionAlive(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		w, other := subscribe(r), r.connect(r.link)
		r.link.DropMessages()
		if receivers := r.do("PUBLISH", "c", "lost"); receivers != "1" {
			r.Fatalf("%s receivers", receivers)
		}
		w.expectSilence()
		w.send("SUBSCRIBE", "d")
		w.expect("*3", "$9", "subscribe", "$1", "d", ":2")

		r.do("RPUSH", "list", "message")
		other.send("LRANGE", "list", "0", "-1")
		other.expect("*1", "$7", "message")
	})
	inVirtualTime(t, func(r rig) {
		w := subscribe(r)
		r.link.DropMessages()
		r.link.Heal()
		r.do("PUBLISH", "c", "kept")
		w.expect("*3", "$7", "message", "$1", "c", "$4", "kept")
	})
}

func TestCutSubscribersSparesOtherConnections(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		subscriber, other := subscribe(r), r.connect(r.link)
		r.link.CutSubscribers()
		subscriber.expectEnd()
		other.send("PING")
		other.expect("+PONG")
		r.eventually("the node forgets the subscriber", func() bool { return r.do("PUBLISH", "c", "m") == "0" })
	})
}

func TestPauseIsApartFromLinkFaults(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		w := r.connect(r.link)
		r.client.Pause()
		w.send("INCR", "n")
		r.link.Heal()
		w.expectSilence()
		r.wantKeys("")
		r.link.HoldReplies()
		r.client.Resume()
		r.awaitValue("n", "1")
		w.expectSilence()
	})
}

func TestRueidisCarriesLargeValuesAndRedials(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		client, large := r.rueidis(r.client.Options()[0]), strings.Repeat("a\r\n", 2<<20)
		if err := client.Do(r.Context(), client.B().Set().Key("k").Value(large).Build()).Error(); err != nil {
			r.Fatal(err)
		}
		r.node.Restart(redlocktest.Durable)
		r.eventually("the value comes back", func() bool {
			got, _ := client.Do(r.Context(), client.B().Get().Key("k").Build()).ToString()
			return got == large
		})
	})
}
