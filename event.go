package redlock

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

// An EventKind says what an [Event] reports. Later versions may add kinds.
type EventKind string

// Every lease that is granted ends with exactly one EventRelease or EventLoss.
// Every node has one of the last three once Dial returns, and another on each change.
const (
	EventAcquire        EventKind = "acquire"          // a call for a lock returned, with a lease or with Err
	EventRenew          EventKind = "renew"            // a renewal succeeded, or failed with Err
	EventRelease        EventKind = "release"          // a lease was released or detached
	EventLoss           EventKind = "loss"             // a lease ended with ErrLost or ErrClosed
	EventNodeUp         EventKind = "node-up"          // a node votes
	EventNodeDown       EventKind = "node-down"        // a node cannot vote, because of Err
	EventNodeSittingOut EventKind = "node-sitting-out" // a node will vote after Duration
)

// An Event is passed to [Config.Observe]. Fields that do not apply are zero.
type Event struct {
	Kind     EventKind
	Target   Target
	LeaseID  string
	Fence    uint64
	Node     string        // the address, in a node's event
	Duration time.Duration // of the call, with any wait
	Held     time.Duration // since the lease was granted
	Attempts int           // how often an acquire asked for votes
	Rounds   int           // its round trips: the attempts, and any to settle a fence
	Err      error
}

// observed saves building events that nobody would see.
func (l *Locker) observed(ctx context.Context) bool {
	return l.config.Observe != nil || l.config.Logger.Enabled(ctx, slog.LevelWarn)
}

func (l *Locker) emit(ctx context.Context, e Event) {
	if l.config.Observe != nil {
		l.config.Observe(ctx, e)
	}
	if level := e.level(); l.config.Logger.Enabled(ctx, level) {
		l.config.Logger.LogAttrs(ctx, level, "redlock: "+string(e.Kind), e.attrs()...)
	}
}

func (e Event) level() slog.Level {
	switch {
	case e.Kind == EventNodeUp:
		return slog.LevelInfo
	case e.Kind == EventNodeSittingOut, e.Err != nil && e.Kind != EventAcquire, errors.Is(e.Err, ErrNoQuorum):
		return slog.LevelWarn
	default:
		return slog.LevelDebug
	}
}

func (e Event) attrs() []slog.Attr {
	var attrs []slog.Attr
	add := func(applies bool, attr slog.Attr) {
		if applies {
			attrs = append(attrs, attr)
		}
	}
	add(e.Node != "", slog.String("node", e.Node))
	add(e.Node == "", slog.String("target", e.Target.String()))
	add(e.LeaseID != "", slog.String("lease", e.LeaseID))
	add(e.Fence != 0, slog.Uint64("fence", e.Fence))
	add(e.Duration != 0, slog.Duration("duration", e.Duration))
	add(e.Held != 0, slog.Duration("held", e.Held))
	add(e.Attempts != 0, slog.Int("attempts", e.Attempts))
	add(e.Err != nil, slog.Any("error", e.Err))
	return attrs
}

// A nodeReporter turns a node's changes into events.
type nodeReporter struct {
	mu       sync.Mutex
	started  bool // Dial has finished, so fresh servers are not reported as sitting out
	last     EventKind
	toldINFO bool
}

func (n *node) setReporting(on bool) {
	n.reporter.mu.Lock()
	n.reporter.started = on
	n.reporter.mu.Unlock()
	n.report()
}

// report emits an event if the node's state is not the one last reported.
func (n *node) report() {
	r, l := &n.reporter, n.locker
	r.mu.Lock()
	defer r.mu.Unlock()
	n.mu.Lock()
	down, standing := n.down, n.standing
	n.mu.Unlock()

	e := Event{Kind: EventNodeDown, Node: n.addr, Err: down}
	switch {
	case !r.started:
		return
	case down != nil:
	case standing == nil:
		e.Err = errSilent
	case standing.Fault != "":
		e.Err = errors.New(standing.Fault)
	case standing.Wait > 0:
		e.Kind, e.Duration = EventNodeSittingOut, standing.Wait
	default:
		e.Kind = EventNodeUp
	}
	if e.Err == nil && standing.RunID == "" && l.config.RestartGuard == GuardDefault && !r.toldINFO {
		r.toldINFO = true
		l.config.Logger.Warn("redlock: INFO is denied, so a restart from a snapshot or a promotion would go unnoticed", "node", n.addr)
	}
	if e.Kind != r.last {
		r.last = e.Kind
		l.emit(context.Background(), e)
	}
}
