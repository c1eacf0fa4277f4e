package redlock

import (
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/internal/timesource"
)

// An instant is a reading of both the steady clock and the wall clock.
type instant = timesource.Reading

// A clock makes all the package's readings of the time, and does its drift arithmetic.
type clock struct {
	now         timesource.Source
	driftFactor float64
	maxTTL      time.Duration
}

func systemTime() instant {
	now := time.Now()
	return instant{Steady: now, Wall: now.UnixNano()}
}

// since believes whichever clock saw more time pass. The steady one stops while
// the machine is suspended; the wall one may step back. A step forward can only
// end a lease early.
func (c clock) since(then instant) time.Duration {
	now := c.now()
	return max(now.Steady.Sub(then.Steady), time.Duration(now.Wall-then.Wall))
}

// steadySince is for timings that safety does not rest on.
func (c clock) steadySince(then instant) time.Duration { return c.now().Steady.Sub(then.Steady) }

// drift is how far two clocks can disagree over span. The constant covers
// Redis's rounding of expiries to the millisecond.
func (c clock) drift(span time.Duration) time.Duration {
	return time.Duration(math.Ceil(float64(span)*c.driftFactor)) + 2*time.Millisecond
}

// validity is how long a key with this TTL surely lasts, counted from before the request for it was sent.
func (c clock) validity(ttl time.Duration) time.Duration { return ttl - c.drift(ttl) }

// lifespan is the part of the validity that a lease is used for. The rest is for the holder's work to stop in.
func (c clock) lifespan(ttl time.Duration) time.Duration { return c.validity(ttl) - ttl/10 }

// voteWindow is the longest that an attempt may take. It bounds how long a
// client can go on counting a vote that the node has since forgotten.
func (c clock) voteWindow() time.Duration { return min(2*time.Second, c.maxTTL/4) }

// inTime reports whether an attempt that took elapsed may become a lease.
func (c clock) inTime(elapsed, ttl time.Duration) bool {
	return elapsed < c.lifespan(ttl) && elapsed <= c.voteWindow()
}

// sitOut is how long a node that lost its memory grants nothing: until every lease that it forgot has ended.
func (c clock) sitOut() time.Duration { return c.maxTTL + c.drift(c.maxTTL) }

// youth is how long such a node does not count for renewals either: until every vote that it forgot is void.
func (c clock) youth() time.Duration { return c.voteWindow() + c.drift(c.voteWindow()) }

// A risingTime is the wall clock in microseconds, pushed past every value that it has given or seen.
type risingTime struct{ last atomic.Uint64 }

func (r *risingTime) next(now instant) uint64 {
	wall := uint64(max(now.Wall/1000, 0))
	for {
		last := r.last.Load()
		if next := max(wall, last+1); r.last.CompareAndSwap(last, next) {
			return next
		}
	}
}

func (r *risingTime) observe(seen uint64) {
	for last := r.last.Load(); seen > last && !r.last.CompareAndSwap(last, seen); {
		last = r.last.Load()
	}
}

// jitter returns a duration between half of d and d, so that rivals fall out of step.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/2+1) }
