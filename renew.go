package redlock

import (
	"context"
	"time"

	"github.com/redlock/redlock/internal/script"
)

const maxRenewalPause = 500 * time.Millisecond

// Renew extends the lease by its TTL now. It is needed only with
// [WithoutRenewal]. After [ErrNoQuorum], or if ctx ends, the lease stays as it
// was; any other error is the cause of its end.
func (l *Lease) Renew(ctx context.Context) error {
	if !l.locker.enter() {
		l.lose(ErrClosed)
		return l.Err()
	}
	defer l.locker.calls.Done()
	if err := l.Err(); err != nil {
		return err
	}
	if err := l.locker.admit(ctx, l.locker.renewing); err != nil {
		return err
	}
	defer func() { <-l.locker.renewing }()

	start := l.locker.clock.now()
	err := l.renew(ctx, start)
	if unlessReleased(err) != nil || err == nil {
		l.announce(EventRenew, start, err)
	}
	return err
}

func (l *Lease) renew(ctx context.Context, start instant) error {
	r := l.claim.round(script.Renew)
	r.op.TTL = script.Millis(l.terms.ttl)
	err := l.locker.ask(ctx, r)
	switch {
	case r.showsLoss():
		l.lose(l.locker.quorumError(ErrLost, "renew", l.target, r))
	case r.verdict == won:
		err = nil
	case err == nil:
		err = l.locker.quorumError(ErrNoQuorum, "renew", l.target, r)
	}

	l.locker.recycle(r)

	// Answers that come after the lease ran out prove nothing: another may have held the lock in between.
	l.mu.Lock()
	lost := l.expireLocked()
	cause := l.cause
	if l.renewErr = err; cause == nil && err == nil && start.Steady.Compare(l.renewed.Steady) >= 0 {
		l.renewed, l.renewAfter = start, l.terms.ttl/3
		l.timer.Reset(l.untilNextTick())
	}
	l.mu.Unlock()
	if lost {
		l.announceLoss(cause)
	}
	if cause != nil {
		return cause
	}
	if err == nil {
		r.whereLacking(l.plant)
	}
	return err
}

// plant puts the key back on a node that lacks it, so that the lease outlives a rolling restart.
func (l *Lease) plant(index int) {
	l.mu.Lock()
	ended := l.cause != nil
	l.mu.Unlock()
	if ended { // the node's answer came late
		return
	}
	r := l.claim.round(script.Plant)
	r.op.TTL, r.op.Fence = script.Millis(max(l.terms.ttl, l.minHoldLeft())), l.fence
	n := l.locker.nodes[index]
	n.submit(r)
	l.locker.config.Logger.Debug("redlock: planting", "lease", l.id, "node", n.addr)
}

// untilNextTick is the time to the next renewal or the lease's end. It needs l.mu.
func (l *Lease) untilNextTick() time.Duration {
	clock := l.locker.clock
	next := clock.lifespan(l.terms.ttl)
	if !l.terms.manual && !l.renewing {
		next = min(next, l.renewAfter)
	}
	next -= clock.since(l.renewed)
	if l.terms.maxHold > 0 {
		next = min(next, l.terms.maxHold-clock.since(l.granted))
	}
	return next
}

// tick runs on the lease's one timer, so an idle lease has no goroutine.
func (l *Lease) tick() {
	if !l.locker.enter() {
		return
	}
	defer l.locker.calls.Done()
	if l.Err() != nil || !l.claimRenewal() {
		return
	}
	err := l.Renew(context.Background())

	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewing = false
	if err != nil {
		l.renewAfter = l.locker.clock.since(l.renewed) + jitter(min(l.terms.ttl/20, maxRenewalPause))
	}
	if l.cause == nil {
		l.timer.Reset(l.untilNextTick())
	}
}

// claimRenewal reports whether the caller is to renew now. It sets the timer
// either way, so that the lease ends on time while a renewal is stuck.
func (l *Lease) claimRenewal() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause != nil {
		return false
	}
	due := !l.terms.manual && !l.renewing && l.locker.clock.since(l.renewed) >= l.renewAfter
	l.renewing = l.renewing || due
	l.timer.Reset(l.untilNextTick())
	return due
}

// renewSoon brings renewals forward after a node has returned, to plant on it before the next one goes.
func (l *Locker) renewSoon() {
	const spacing = 50 * time.Microsecond
	for i, lease := range l.heldLeases() {
		lease.mu.Lock()
		if lease.cause == nil {
			lease.renewAfter = min(lease.renewAfter, l.clock.since(lease.renewed)+time.Duration(i)*spacing)
			lease.timer.Reset(lease.untilNextTick())
		}
		lease.mu.Unlock()
	}
}
