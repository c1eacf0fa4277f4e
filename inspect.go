package redlock

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/internal/script"
)

const watchInterval = 100 * time.Millisecond

// State is a look at one name. It may be out of date as soon as it is returned,
// so it is for people and for hints, never for exclusion.
type State struct {
	Name string

	// Holders are those with a majority, or that may have one if the nodes that
	// are down or sitting out are theirs. It is empty if the lock is free.
	Holders []Holder

	// Waiters counts those queued on the nodes. The goroutines of one Locker
	// that wait for the same target count as one.
	Waiters int

	// Disagree is set if the nodes that answered do not all show the same
	// holders. For a moment around each acquire and release, that is normal.
	Disagree bool

	Nodes []NodeState
}

// A Holder is a lease, or a foreign key, as the nodes show it.
type Holder struct {
	ID    string        // the lease's id, or a foreign key's value
	Owner string        // see [WithOwner]; for a key that is not a string, its type
	TTL   time.Duration // until it lacks a majority unless renewed; negative if it never expires
	Kind  Kind
	Limit int // a permit's
}

// NodeState is what one node shows of a name.
type NodeState struct {
	Addr       string
	Holders    []Holder
	Waiters    int
	SitsOutFor time.Duration
	Err        error // set if the node gave no answer
}

// Inspect returns who holds name, and who waits. To show each node's view it
// waits for all of them, up to [Config.NodeTimeout]. With [ErrNoQuorum] the
// State still has the nodes that answered.
func (l *Locker) Inspect(ctx context.Context, name string) (State, error) {
	r, err := l.askAbout(ctx, name, &round{op: script.Op{Verb: script.Inspect}, needsAll: true})
	if err != nil {
		return State{}, err
	}
	state := State{Name: name, Nodes: make([]NodeState, len(l.nodes))}
	var first *NodeState
	for i, a := range r.answers {
		node := &state.Nodes[i]
		if *node = readNodeState(l.nodes[i].addr, a); node.Err == nil {
			first = cmp.Or(first, node)
			state.Waiters = max(state.Waiters, node.Waiters)
			state.Disagree = state.Disagree || !sameHolders(first.Holders, node.Holders)
		}
	}
	state.Holders = possibleHolders(state.Nodes)
	if r.verdict != won {
		return state, l.quorumError(ErrNoQuorum, "inspect", Exclusive(name), r)
	}
	return state, nil
}

// askAbout checks name and runs r on its key.
func (l *Locker) askAbout(ctx context.Context, name string, r *round) (_ *round, err error) {
	if r.op.Keys, err = Exclusive(name).keys(l.config.Prefix); err != nil {
		return nil, err
	}
	if !l.enter() {
		return nil, ErrClosed
	}
	defer l.calls.Done()
	if err := l.admit(ctx, l.attempting); err != nil {
		return nil, err
	}
	defer func() { <-l.attempting }()
	return r, l.ask(ctx, r)
}

func readNodeState(addr string, a answer) NodeState {
	node := NodeState{Addr: addr, SitsOutFor: a.sitsOutFor(), Err: a.failure()}
	if node.Err != nil {
		return node
	}
	var holdings []script.Holding
	holdings, node.Waiters, node.Err = script.ParseInspection(a.Rows())
	for _, holding := range holdings {
		node.Holders = append(node.Holders, readHolder(holding))
	}
	slices.SortFunc(node.Holders, byID)
	return node
}

func readHolder(h script.Holding) Holder {
	if keyType, ok := script.OtherType(h.Value); ok {
		return Holder{Owner: keyType, TTL: h.TTL, Kind: KindForeign}
	}
	value, ours := script.ParseValue(h.Value)
	holder := Holder{ID: value.ID, Owner: value.Owner, TTL: h.TTL, Kind: KindExclusive, Limit: h.Mode.Limit()}
	switch {
	case !ours:
		holder.ID, holder.Kind = h.Value, KindForeign
	case h.Mode == script.Shared:
		holder.Kind = KindShared
	case holder.Limit > 0:
		holder.Kind = KindPermit
	}
	return holder
}

func byID(a, b Holder) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Owner, b.Owner)) }

func sameHolders(a, b []Holder) bool {
	return slices.EqualFunc(a, b, func(a, b Holder) bool { return byID(a, b) == 0 })
}

func possibleHolders(nodes []NodeState) []Holder {
	ttls := map[Holder][]time.Duration{}
	unknown, forgetful := 0, map[Holder]int{}
	for _, node := range nodes {
		blind := node.Err != nil || node.SitsOutFor > 0
		if blind {
			unknown++
		}
		for _, h := range node.Holders {
			ttl := h.TTL
			h.TTL = 0
			if ttls[h] = append(ttls[h], ttl); blind {
				forgetful[h]++
			}
		}
	}
	var holders []Holder
	needed := majority(len(nodes))
	for h, seen := range ttls {
		if len(seen)+unknown-forgetful[h] >= needed {
			// Longest first: as unsigned numbers, the negative ones are.
			slices.SortFunc(seen, func(a, b time.Duration) int { return cmp.Compare(uint64(b), uint64(a)) })
			h.TTL = seen[min(needed, len(seen))-1]
			holders = append(holders, h)
		}
	}
	slices.SortFunc(holders, byID)
	return holders
}

// Watch yields the state of name now, and again whenever its holders or the
// number of its waiters change. It looks ten times a second, so it can miss a
// shorter hold. An outage is yielded once, as [ErrNoQuorum], and the watch goes
// on. It stops quietly when ctx ends, and after yielding any other error.
func (l *Locker) Watch(ctx context.Context, name string) iter.Seq2[State, error] {
	return func(yield func(State, error) bool) {
		var last State
		var lastErr error
		for first := true; ; first = false {
			state, err := l.Inspect(ctx, name)
			if ctx.Err() != nil {
				return
			}
			changed := first || (err == nil) != (lastErr == nil) ||
				err == nil && (state.Waiters != last.Waiters || !sameHolders(state.Holders, last.Holders))
			fatal := err != nil && !errors.Is(err, ErrNoQuorum)
			if (changed || fatal) && !yield(state, err) || fatal {
				return
			}
			last, lastErr = state, err
			_ = l.pause(ctx, watchInterval) // the next Inspect meets the same error
		}
	}
}

// List returns the held locks whose names match a Redis glob pattern, such as
// "orders:*", in order of name. An empty pattern matches all. It walks each
// node's keys with SCAN. Any other key that matches on a majority of the nodes
// is listed as a foreign holder, since it would keep the lock from being taken.
func (l *Locker) List(ctx context.Context, pattern string) ([]State, error) {
	if len(pattern) > maxNameLength {
		return nil, invalid("the pattern is %d bytes; the limit is %d", len(pattern), maxNameLength)
	}
	names, err := l.scan(ctx, cmp.Or(pattern, "*"))
	if err != nil {
		return nil, err
	}
	states := make([]State, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxBatchKeys)
	for i, name := range names {
		group.Go(func() (err error) {
			states[i], err = l.Inspect(ctx, name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(states, func(s State) bool { return len(s.Holders) == 0 }), nil
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// scan returns the lock names that match on any node. A majority must be read to the end.
func (l *Locker) scan(ctx context.Context, pattern string) ([]string, error) {
	if !l.enter() {
		return nil, ErrClosed
	}
	defer l.calls.Done()

	var mu sync.Mutex
	names := map[string]struct{}{}
	last := &round{op: script.Op{Verb: script.Scan}, sheet: &sheet{answers: make([]answer, len(l.nodes))}}
	var group errgroup.Group
	for _, n := range l.nodes {
		group.Go(func() (err error) {
			last.answers[n.index], err = l.scanNode(ctx, n, globEscaper.Replace(l.config.Prefix)+pattern, func(key string) {
				name := strings.TrimPrefix(key, l.config.Prefix)
				if _, err := Exclusive(name).keys(l.config.Prefix); err == nil {
					mu.Lock()
					defer mu.Unlock()
					names[name] = struct{}{}
				}
			})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if last.count(script.OK) < majority(len(l.nodes)) {
		return nil, l.quorumError(ErrNoQuorum, "list", Target{}, last)
	}
	return slices.Sorted(maps.Keys(names)), nil
}

// scanNode returns the node's last answer.
func (l *Locker) scanNode(ctx context.Context, n *node, match string, found func(key string)) (answer, error) {
	for cursor := "0"; ; {
		r := &round{op: script.Op{Verb: script.Scan, Value: match, Other: cursor}, needsAll: true}
		err := l.askUntil(ctx, l.closing.Done(), r, []*node{n})
		rows := r.answers[n.index].Rows()
		if err != nil || len(rows) == 0 {
			return r.answers[n.index], err
		}
		for _, key := range rows[1:] {
			found(key)
		}
		if cursor = rows[0]; cursor == "0" {
			return r.answers[n.index], nil
		}
	}
}

// ForceRelease frees name from the lease with this id, or from a foreign key
// with this value, as [Holder.ID] gives them. It never removes another holder,
// and returns nil if that one is already gone. A lease on several names is
// lost, and keeps the others until it is released or they expire.
//
// It sets exclusion aside: the holder learns of it only at its next renewal,
// and until then nothing but the fence guards against it. The holder may
// never learn of it if it releases first, or if a node loses its data first.
func (l *Locker) ForceRelease(ctx context.Context, name, leaseID string) error {
	if leaseID == "" {
		return invalid("the lease id is empty")
	}
	r := &round{op: script.Op{Verb: script.Revoke, Value: leaseID}}
	if id, err := uuid.Parse(strings.TrimSpace(leaseID)); err == nil {
		r.op.Other = id.String()
	}
	if _, err := l.askAbout(ctx, name, r); err != nil {
		return err
	}
	if r.verdict != won {
		return l.quorumError(ErrNoQuorum, "force release", Exclusive(name), r)
	}
	return nil
}
