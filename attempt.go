package redlock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redlock/redlock/internal/script"
)

// A request is one call for a lock, through all its attempts.
type request struct {
	terms
	values   context.Context // the caller's, for the lease to keep
	target   Target
	keys     []script.Key
	slot     int    // the permit slot to ask for next
	replaces string // the value that a Resume takes over

	ticket string // the place in line, if it waits
	joins  bool   // attempts queue on the nodes when refused
	queued bool   // the nodes may have it in their queues

	attempts, rounds int
}

// attempt asks for the lock once. It returns the lease, or else the round that
// failed. An error means that the caller must stop; it may come with a round.
// Whatever a failed attempt placed is taken back.
func (l *Locker) attempt(ctx context.Context, req *request) (*Lease, *round, error) {
	if err := l.admit(ctx, l.attempting); err != nil {
		return nil, nil, err
	}
	defer func() { <-l.attempting }()

	// Each attempt has its own id, so a late clean-up cannot remove a later attempt's key.
	lease := newLease(l, req)
	start := l.clock.now()
	r, fence, err := l.collectVotes(ctx, req, &lease.claim, l.fences.next(start))

	if elapsed := l.clock.since(start); r.verdict == won && !l.clock.inTime(elapsed, req.ttl) {
		r.void(fmt.Errorf("granted too late to count, after %v", elapsed))
	}
	if err == nil {
		err = ctx.Err() // a grant that races with cancellation goes back
	}
	if err == nil && r.verdict == won {
		if err = lease.begin(start, fence); err == nil {
			l.recycle(r)
			return lease, nil, nil
		}
	}
	l.withdraw(req, &lease.claim, err == nil && r.verdict != noQuorum)
	return nil, r, err
}

// collectVotes asks for the claim, and settles on a fence that a majority of the nodes have recorded.
func (l *Locker) collectVotes(ctx context.Context, req *request, c *claim, proposal uint64) (r *round, fence uint64, err error) {
	r = c.round(script.Acquire)
	switch {
	case req.replaces != "":
		r.op.Verb, r.op.Other = script.Resume, req.replaces
	case req.joins:
		r.op.Verb, req.queued = script.Join, true
	}
	r.op.Ticket, r.op.TTL, r.op.Fence = req.ticket, script.Millis(max(req.ttl, req.minHold)), proposal
	req.attempts++
	req.rounds++
	if err := l.ask(ctx, r); err != nil || r.verdict != won {
		return r, 0, err
	}

	// The granting majority meets that of every earlier holder, so one of these counters is at least its fence.
	var highest uint64
	for _, a := range r.answers {
		highest = max(highest, a.Counter)
	}
	if highest < proposal {
		return r, proposal, nil
	}

	// A higher number is no fence until a majority has it, or the next holder could miss it.
	fence = highest + 1
	l.fences.observe(fence)
	raise := c.round(script.Raise)
	raise.op.Fence, raise.vouched = fence, r.granted()
	req.rounds++
	return raise, fence, l.ask(ctx, raise)
}

// withdraw takes a failed attempt back from every node, without waiting. A
// waiter that cannot reach a majority gives up its place, or it would block those that can.
func (l *Locker) withdraw(req *request, c *claim, keepPlace bool) {
	c.withdrawn.Store(true)
	r := c.round(script.Release)
	switch {
	case req.replaces != "":
		r.op.Verb, r.op.Other = script.Restore, req.replaces
	case req.queued && keepPlace:
		r.op.Verb, r.op.Ticket = script.Retreat, req.ticket
	case req.queued:
		r.op.Ticket, req.queued = req.ticket, false
	}
	l.tell(r)
}

// bid attempts, and attempts again at once where the answers show how to do better.
func (l *Locker) bid(ctx context.Context, req *request) (*Lease, *round, error) {
	start, founded := l.clock.now(), false
	for {
		lease, r, err := l.attempt(ctx, req)
		if lease != nil || err != nil {
			return lease, r, err
		}
		if l.clock.steadySince(start) >= l.config.NodeTimeout {
			return nil, r, nil
		}
		if slot, ok := freeSlot(r); ok {
			req.slot = slot
			continue
		}
		if founded || !l.mayFound(r) {
			return nil, r, nil
		}
		founded = true
		look, err := l.probe(ctx)
		if err == nil {
			err = l.found(ctx, look)
		}
		if err != nil || l.clock.steadySince(start) >= l.config.NodeTimeout {
			return nil, r, err
		}
	}
}

// freeSlot picks, after a permit's slot was found taken, one that a majority has free.
// Each slot needs its own majority: with limit 2, holders on {1,2}, {2,3} and
// {1,3} would leave every node counting only two.
func freeSlot(r *round) (slot int, ok bool) {
	if r.count(script.SlotTaken) == 0 {
		return 0, false
	}
	var best []int
	most := majority(len(r.answers))
	for slot := range r.op.Mode.Limit() {
		free := 0
		for _, a := range r.answers {
			if slots := a.Text(); (a.Status == script.OK || a.Status == script.SlotTaken) && slot < len(slots) && slots[slot] == '0' {
				free++
			}
		}
		if free > most {
			most, best = free, best[:0]
		}
		if free == most {
			best = append(best, slot)
		}
	}
	if len(best) == 0 {
		return 0, false
	}
	return best[rand.N(len(best))], true
}

// try bids until it wins or finds a holder. Rivals that split the vote back off, so that one of them wins.
func (l *Locker) try(ctx context.Context, req *request) (*Lease, error) {
	start := l.clock.now()
	var previous *round
	for splits := 0; ; splits++ {
		began := l.clock.now()
		lease, r, err := l.bid(ctx, req)
		if lease != nil {
			return lease, nil
		}
		if err != nil {
			return nil, interrupted(err, l.refusal(req, r))
		}
		pause := l.backoff(splits, l.clock.steadySince(began))
		if !contested(r, previous) || l.clock.steadySince(start)+pause >= l.config.NodeTimeout {
			return nil, l.refusal(req, r)
		}
		if err := l.pause(ctx, pause); err != nil {
			return nil, interrupted(err, l.refusal(req, r))
		}
		previous = r
	}
}

// contested reports whether a round may have been lost only to other attempts.
// Those change their id each time; a holder is there again on a second look.
func contested(r, previous *round) bool {
	return r.verdict == split || r.verdict == maybeHeld && (previous == nil || !slices.Equal(r.ballots, previous.ballots))
}

// backoff is the pause after so many split votes, for attempts that take as long as the last.
func (l *Locker) backoff(splits int, attempt time.Duration) time.Duration {
	return rand.N(min(max(attempt, time.Millisecond)<<min(splits+1, 10), l.config.NodeTimeout/4))
}

// refusal returns the error for a round that was lost, and nil for any other.
func (l *Locker) refusal(req *request, r *round) error {
	if r == nil || r.verdict == won {
		return nil
	}
	op, reason := "acquire", ErrHeld
	if req.replaces != "" {
		op, reason = "resume", ErrNoQuorum
		if blocksMajority(r.count(script.Held), len(l.nodes)) {
			reason = fmt.Errorf("%w: the ticket has been used, or has expired", ErrLost)
		}
	} else if r.verdict == noQuorum {
		reason = ErrNoQuorum
	} else if limit := otherLimit(r); limit != 0 {
		reason = invalid("the permit's holders use limit %d", limit)
	}
	return l.quorumError(reason, op, req.target, r)
}

// otherLimit returns the limit of a permit's holders, if they may have a majority and it is not the one asked for.
func otherLimit(r *round) int {
	asked := r.op.Mode.Limit()
	if asked == 0 || r.verdict == split {
		return 0
	}
	holder, _ := strongestRival(r.ballots)
	if limit := script.Mode(holder).Limit(); limit != asked {
		return limit
	}
	return 0
}

// interrupted joins what ended a call with the last reason that it had no lock.
func interrupted(err, reason error) error {
	if reason == nil || errors.Is(err, ErrClosed) {
		return err
	}
	return fmt.Errorf("%w (%w)", reason, err)
}
