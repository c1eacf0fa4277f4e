package redlock

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redlock/redlock/internal/script"
)

// This is the client's half of the restart guard. The nodes' half, which
// decides who votes, is internal/script/guard.lua.

func votes(s *script.Standing) bool { return s != nil && s.Fault == "" && s.Wait == 0 }

// setStanding is called with n.mu held.
func (n *node) setStanding(s script.Standing) {
	n.standing = &s
	if s.State == script.Founded || s.State == script.Used {
		n.locker.knowsPast.Store(true)
	}
	if !votes(n.standing) {
		n.scheduleRecheck()
	}
}

// scheduleRecheck keeps an eye on a node that does not vote, even while the Locker is idle.
func (n *node) scheduleRecheck() {
	wait := time.Second
	if n.standing.Fault == "" {
		wait = min(wait, n.standing.Wait)
	}
	n.recheck.Reset(wait)
}

func (n *node) probe() { n.submit(&round{op: script.Op{Verb: script.Probe}}) }

// probe asks every node for its standing.
func (l *Locker) probe(ctx context.Context) (*round, error) {
	r := &round{op: script.Op{Verb: script.Probe}, needsAll: true}
	return r, l.ask(ctx, r)
}

// found lets fresh servers vote without sitting out, given a probe of them. No
// lock can be live if all N were new at one moment. One look does not show that,
// since a node may be used and wiped between two answers; two looks that agree do.
func (l *Locker) found(ctx context.Context, look *round) error {
	if l.config.RestartGuard != GuardDefault {
		return nil
	}
	var err error
	if l.knowsPast.Load() && slices.ContainsFunc(look.answers, isNew) {
		// It was asked before another node showed a past. Asking again marks it as used.
		if look, err = l.probe(ctx); err != nil {
			return err
		}
	}
	if cohort := allNew(look); cohort != "" && !l.knowsPast.Load() {
		if look, err = l.probe(ctx); err != nil {
			return err
		}
		if allNew(look) == cohort {
			return l.open(ctx, cohort)
		}
	}
	if cohort := unfinishedCohort(look); cohort != "" {
		return l.open(ctx, cohort)
	}
	return nil
}

// open founds each node whose memory is still the one in the cohort.
func (l *Locker) open(ctx context.Context, cohort string) error {
	l.config.Logger.InfoContext(ctx, "redlock: founding fresh nodes")
	return l.ask(ctx, &round{op: script.Op{Verb: script.Found, Value: cohort}, needsAll: true})
}

func isNew(a answer) bool { return a.Status == script.OK && a.standing.State == script.New }

// allNew returns the number of nodes and their nonces if every one is new, and otherwise nothing.
func allNew(look *round) (cohort string) {
	nonces := make([]string, len(look.answers))
	for i, a := range look.answers {
		if !isNew(a) {
			return ""
		}
		nonces[i] = a.standing.Nonce
	}
	return strconv.Itoa(len(nonces)) + "," + strings.Join(nonces, ",")
}

// unfinishedCohort returns a cohort that another client founded, if one of its nodes still sits out.
func unfinishedCohort(look *round) string {
	for _, founded := range look.answers {
		if founded.Status != script.OK || founded.standing.State != script.Founded {
			continue
		}
		nonces := strings.Split(founded.Text(), ",")[1:]
		for _, a := range look.answers {
			if len(nonces) == len(look.answers) && a.sitsOutFor() > 0 && slices.Contains(nonces, a.standing.Nonce) {
				return founded.Text()
			}
		}
	}
	return ""
}

// mayFound reports whether a round failed on nodes that founding might open.
func (l *Locker) mayFound(r *round) bool {
	return l.config.RestartGuard == GuardDefault && r.verdict == noQuorum && r.count(script.SittingOut) > 0
}

// checkNodes refuses a set-up that waiting cannot mend, given the first probe.
func (l *Locker) checkNodes(look *round) error {
	refusals := 0
	for i, a := range look.answers {
		err := a.failure()
		switch {
		case err == nil:
		case errors.Is(err, errDuplicate):
			return invalid("%s %v; list each server once", l.nodes[i].addr, err)
		case mentions(err, "cluster mode", "in a cluster node", "CLUSTERDOWN"):
			return invalid("%s %s; list independent masters", l.nodes[i].addr, script.FaultCluster)
		case mentions(err, "WRONGPASS", "NOAUTH"):
			refusals++
		}
	}
	if refusals >= majority(len(l.nodes)) {
		return l.quorumError(invalid("a majority of the nodes refused the password"), "dial", Target{}, look)
	}
	return nil
}

// mentions searches the whole text, because Redis versions put an error's code in different places.
func mentions(err error, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(err.Error(), word) })
}
