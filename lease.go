package redlock

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redlock/redlock/internal/script"
)

// A Lease is one hold on a lock. It renews itself until it is released, is
// lost or its Locker closes, and once ended it never revives. It is safe for
// concurrent use.
type Lease struct {
	claim   claim
	terms   terms
	locker  *Locker
	values  context.Context
	target  Target
	id      string
	ticket  string // its old place in the queues, which a slow node may still have
	fence   uint64
	granted instant

	mu         sync.Mutex
	renewed    instant       // from before the last won round was sent
	renewAfter time.Duration // counted from renewed
	renewing   bool
	renewErr   error // why the last renewal failed
	timer      *time.Timer
	cause      error // nil while held
	ctx        context.Context
	cancels    []context.CancelCauseFunc
	cleared    bool // Release or Detach has dealt with the keys
}

func newLease(l *Locker, req *request) *Lease {
	lease := &Lease{terms: req.terms, locker: l, values: req.values, target: req.target}
	lease.claim.keys, lease.claim.mode = req.keys, req.target.mode()
	lease.claim.value, lease.id = script.NewValue(lease.claim.mode, req.slot, req.owner)
	if req.joins {
		lease.ticket = req.ticket
	}
	return lease
}

// begin makes a won attempt, sent at start, a lease.
func (l *Lease) begin(start instant, fence uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.locker.adopt(l) {
		return ErrClosed
	}
	l.fence, l.granted = fence, l.locker.clock.now()
	l.renewed, l.renewAfter = start, l.terms.ttl/3
	l.timer = time.AfterFunc(l.untilNextTick(), l.tick)
	return nil
}

// ID returns the lease's random UUID, as [Locker.Inspect] shows it.
func (l *Lease) ID() string { return l.id }

// Fence returns a number, below 2^53, that is greater than the fence of every
// conflicting lease before this one. A store that refuses a write with a lower
// fence than it has seen is safe from a holder that was paused. Fences do not
// order readers, or permit holders, among themselves.
func (l *Lease) Fence() uint64 { return l.fence }

// Context returns a context that ends with the lease; its [context.Cause]
// matches [ErrLost], [ErrReleased] or [ErrClosed]. It has the values of the
// context that asked for the lock, and not its cancellation.
func (l *Lease) Context() context.Context {
	_ = l.Err() // a lease that has just run out must not give a live context
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx == nil {
		l.ctx, _ = l.bindLocked(context.WithoutCancel(l.values))
	}
	return l.ctx
}

// bind returns a child of parent that also ends with the lease.
func (l *Lease) bind(parent context.Context) (context.Context, context.CancelCauseFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bindLocked(parent)
}

func (l *Lease) bindLocked(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	if l.cancels = append(l.cancels, cancel); l.cause != nil {
		cancel(l.cause)
	}
	return ctx, cancel
}

// Err returns nil while the lease is held, and afterwards the cause of its end.
// It reads the clock, so it is right even just after the process was paused,
// when the context may not have ended yet.
func (l *Lease) Err() error {
	l.mu.Lock()
	lost := l.expireLocked()
	cause := l.cause
	l.mu.Unlock()
	if lost {
		l.announceLoss(cause)
	}
	return cause
}

// ValidUntil returns the time before which no conflicting lease can be granted,
// unless this one is released. Each renewal moves it on. A lease that cannot
// be renewed ends a tenth of its TTL earlier, to leave its work time to stop.
func (l *Lease) ValidUntil() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.renewed.Steady.Add(l.locker.clock.validity(l.terms.ttl))
}

// expireLocked ends the lease if its time is up, and reports whether it did.
func (l *Lease) expireLocked() bool {
	clock := l.locker.clock
	switch {
	case l.cause != nil:
		return false
	case l.terms.maxHold > 0 && clock.since(l.granted) >= l.terms.maxHold:
		return l.endLocked(fmt.Errorf("%w: held for the %v that WithMaxHold allows", ErrLost, l.terms.maxHold))
	case clock.since(l.renewed) < clock.lifespan(l.terms.ttl):
		return false
	case l.renewErr != nil:
		// As text only: ErrNoQuorum from Do must mean that the function never ran.
		return l.endLocked(fmt.Errorf("%w: not renewed within its TTL of %v: %s", ErrLost, l.terms.ttl, l.renewErr.Error()))
	default:
		return l.endLocked(fmt.Errorf("%w: not renewed within its TTL of %v", ErrLost, l.terms.ttl))
	}
}

// endLocked ends the lease unless it has ended, and reports whether it did. It
// leaves the keys alone, because the holder may still be working.
func (l *Lease) endLocked(cause error) bool {
	if l.cause != nil {
		return false
	}
	l.cause = cause
	l.timer.Stop()
	for _, cancel := range l.cancels {
		cancel(cause)
	}
	l.locker.forget(l)
	return true
}

// lose ends the lease against its holder's will.
func (l *Lease) lose(cause error) {
	l.mu.Lock()
	lost := l.expireLocked() || l.endLocked(cause)
	cause = l.cause
	l.mu.Unlock()
	if lost {
		l.announceLoss(cause)
	}
}

func (l *Lease) announceLoss(cause error) { l.announce(EventLoss, l.locker.clock.now(), cause) }

func (l *Lease) announce(kind EventKind, began instant, err error) {
	if !l.locker.observed(l.values) {
		return
	}
	e := Event{Kind: kind, Target: l.target, LeaseID: l.id, Fence: l.fence, Held: began.Steady.Sub(l.granted.Steady), Err: err}
	if kind != EventLoss {
		e.Duration = l.locker.clock.steadySince(began)
	}
	l.locker.emit(context.WithoutCancel(l.values), e)
}

// Release ends the lease and frees the lock. It works even if ctx has ended,
// takes at most [Config.NodeTimeout], and never touches another holder's keys.
//
// It returns [ErrLost] if the lease had been lost, and [ErrClosed] if the
// Locker closed first. With [ErrNoQuorum] the lease has ended all the same, and
// the lock is free when the nodes return or its TTL has passed. Calling it
// again after a release, or after [Lease.Detach], returns nil.
func (l *Lease) Release(context.Context) error {
	locker := l.locker
	if !locker.enter() {
		l.lose(ErrClosed)
		return unlessReleased(l.Err())
	}
	defer locker.calls.Done()

	began := locker.clock.now()
	l.mu.Lock()
	lost := l.expireLocked()
	released := l.endLocked(ErrReleased)
	cause, cleared := l.cause, l.cleared
	l.cleared = true
	l.mu.Unlock()
	if lost {
		l.announceLoss(cause)
	}
	if cleared {
		return unlessReleased(cause)
	}

	l.claim.withdrawn.Store(true)
	r := l.claim.round(script.Release)
	r.op.Ticket = l.ticket
	if keep := l.minHoldLeft(); keep > 0 {
		r.op.TTL = script.Millis(keep)
	}
	if !released {
		locker.tell(r)
		return cause
	}

	err := locker.askUntil(context.Background(), nil, r, locker.nodes)
	if r.showsLoss() {
		err = locker.quorumError(ErrLost, "release", l.target, r)
	} else if r.verdict != won {
		err = locker.quorumError(ErrNoQuorum, "release", l.target, r)
	}
	locker.recycle(r)
	l.announce(EventRelease, began, err)
	return err
}

func unlessReleased(cause error) error {
	if cause == ErrReleased { //nolint:errorlint // endLocked stores the sentinel itself
		return nil
	}
	return cause
}

func (l *Lease) minHoldLeft() time.Duration {
	if l.terms.minHold == 0 {
		return 0
	}
	return max(l.terms.minHold-max(l.locker.clock.steadySince(l.granted), 0), 0)
}
