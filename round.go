package redlock

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/internal/script"
)

var (
	errUnanswered = errors.New("had not answered yet")
	errTooSlow    = errors.New("did not answer in time")
	errDuplicate  = errors.New("is the same server as another node")
	errOvertaken  = errors.New("had already recorded that fence")
)

// A claim is what one attempt, and then its lease, has on the nodes.
type claim struct {
	keys      []script.Key
	mode      script.Mode
	value     string
	placed    atomic.Uint32 // a bit for each node that may hold it
	withdrawn atomic.Bool   // requests to place it need not be sent any more
}

// An answer is a node's result, or else why there is none.
type answer struct {
	script.Result
	standing *script.Standing // the node's, as of this answer
	err      error
}

// failure returns why the node gave no usable answer, or nil if it gave one.
func (a answer) failure() error {
	switch {
	case a.Status != script.Failed:
		return nil
	case a.err != nil:
		return a.err
	case a.Detail != nil:
		return errors.New(a.Text())
	default:
		return errUnanswered
	}
}

func (a answer) sitsOutFor() time.Duration {
	if a.standing == nil {
		return 0
	}
	return a.standing.Wait
}

// ballot says what the answer counts as.
func (a answer) ballot(verb script.Verb) ballot {
	switch {
	case a.Status == script.OK:
		return ballot{vote: yes}
	case a.Status == script.Failed, a.Status == script.SittingOut, verb == script.Raise:
		return ballot{vote: abstain}
	case verb == script.Release: // the key is not there, which is all that was asked
		return ballot{vote: yes}
	case a.Status == script.Forgotten:
		return ballot{vote: abstain}
	default:
		return ballot{vote: no, holder: a.Text()}
	}
}

// A round asks every node the same thing at once. It ends as soon as it is
// decided; slow nodes still get the request, but their answers no longer count.
type round struct {
	op        script.Op
	claim     *claim // nil if the op places and removes nothing
	needsAll  bool   // it is not decided by a majority
	vouched   uint32 // in a raise, a bit for each node that granted with a counter below the fence
	onLacking func(node int)
	awaited   bool

	mu      sync.Mutex
	*sheet  // like the verdict, it stays as it is once the round has ended
	verdict verdict
	lacking uint32 // a bit for each node that said, however late, that it lacks the claim
}

// A sheet is the part of a round that late answers never touch, so it can serve another.
type sheet struct {
	ballots []ballot
	answers []answer
	decided chan struct{}
	timeout *time.Timer
}

func (l *Locker) newSheet() *sheet {
	if s, ok := l.sheets.Get().(*sheet); ok {
		s.timeout.Reset(l.config.NodeTimeout)
		return s
	}
	return &sheet{
		ballots: make([]ballot, len(l.nodes)), answers: make([]answer, len(l.nodes)),
		decided: make(chan struct{}, 1), timeout: time.NewTimer(l.config.NodeTimeout),
	}
}

// recycle gives up the answers of a round that has ended.
func (l *Locker) recycle(r *round) {
	s := r.sheet
	r.sheet = nil
	clear(s.ballots)
	clear(s.answers)
	select {
	case <-s.decided: // it came together with a time-out or a cancellation
	default:
	}
	l.sheets.Put(s)
}

func (c *claim) round(verb script.Verb) *round {
	return &round{claim: c, op: script.Op{Verb: verb, Keys: c.keys, Mode: c.mode, Value: c.value}}
}

// tell sends a round's request without waiting for answers.
func (l *Locker) tell(r *round) {
	for _, n := range l.nodes {
		n.submit(r)
	}
}

// ask runs a round to its verdict, for at most NodeTimeout. It returns an error
// only if ctx ends or the Locker closes first.
func (l *Locker) ask(ctx context.Context, r *round) error {
	return l.askUntil(ctx, l.closing.Done(), r, l.nodes)
}

// askUntil is ask for some of the nodes, with closing as the sign to give up.
func (l *Locker) askUntil(ctx context.Context, closing <-chan struct{}, r *round, nodes []*node) (err error) {
	r.sheet, r.awaited = l.newSheet(), true
	defer r.timeout.Stop()
	if len(nodes) < len(l.nodes) {
		for i, n := range l.nodes {
			if !slices.Contains(nodes, n) {
				r.ballots[i].vote = abstain
			}
		}
	}
	for _, n := range nodes {
		n.submit(r)
	}

	select {
	case <-r.decided:
	case <-r.timeout.C:
		r.expire(errTooSlow)
	case <-ctx.Done():
		r.expire(errUnanswered)
		err = ctx.Err()
	case <-closing:
		r.expire(errUnanswered)
		err = ErrClosed
	}
	return err
}

// record takes a node's answer. Only its first one counts.
func (r *round) record(node int, a answer) {
	if !r.awaited {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if a.Status == script.Missing || a.Status == script.Forgotten {
		if r.lacking |= 1 << node; r.onLacking != nil {
			r.onLacking(node)
		}
	}
	if r.verdict != undecided || r.ballots[node].vote != pending {
		return
	}
	// A node that granted late may have given this very fence to another lease first.
	if r.op.Verb == script.Raise && a.Counter >= r.op.Fence && r.vouched&(1<<node) == 0 {
		a = answer{err: errOvertaken}
	}
	r.answers[node], r.ballots[node] = a, a.ballot(r.op.Verb)
	r.countServerOnce(node)
	if r.needsAll && slices.Contains(r.ballots, ballot{vote: pending}) {
		return
	}
	if r.verdict = tally(r.ballots); r.verdict != undecided {
		r.decided <- struct{}{}
	}
}

// countServerOnce takes one vote away if the node is another node under a second address.
func (r *round) countServerOnce(node int) {
	if r.ballots[node].vote == abstain {
		return
	}
	for twin, b := range r.ballots {
		if twin == node || b.vote == pending || b.vote == abstain || !sameServer(r.answers[node].standing, r.answers[twin].standing) {
			continue
		}
		if b.vote == no { // perhaps only because the server had just granted it
			node = twin
		}
		r.answers[node], r.ballots[node] = answer{err: errDuplicate}, ballot{vote: abstain}
		return
	}
}

func sameServer(a, b *script.Standing) bool {
	return a != nil && b != nil && (a.RunID != "" && a.RunID == b.RunID || a.Nonce != "" && a.Nonce == b.Nonce)
}

// expire ends the round without the nodes that have not answered.
func (r *round) expire(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.verdict != undecided {
		return
	}
	for i, b := range r.ballots {
		if b.vote == pending {
			r.answers[i].err, r.ballots[i].vote = cause, abstain
		}
	}
	r.verdict = tally(r.ballots)
}

// void takes back the grants of a round that has ended.
func (r *round) void(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, b := range r.ballots {
		if b.vote == yes {
			r.answers[i], r.ballots[i] = answer{err: cause}, ballot{vote: abstain}
		}
	}
	r.verdict = noQuorum
}

// whereLacking calls f for each node that has said, or later says, that it lacks the claim.
func (r *round) whereLacking(f func(node int)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onLacking = f
	for node := range maxNodes {
		if r.lacking&(1<<node) != 0 {
			f(node)
		}
	}
}

// count returns how many nodes answered with status.
func (r *round) count(status script.Status) int {
	count := 0
	for _, a := range r.answers {
		if a.Status == status {
			count++
		}
	}
	return count
}

// granted returns a bit for each node that said yes.
func (r *round) granted() (nodes uint32) {
	for i, b := range r.ballots {
		if b.vote == yes {
			nodes |= 1 << i
		}
	}
	return nodes
}

// showsLoss reports whether the answers prove that a lease has no majority left.
func (r *round) showsLoss() bool {
	return r.count(script.Revoked) > 0 || blocksMajority(r.count(script.Missing), len(r.answers))
}
