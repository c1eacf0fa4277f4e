package redlock

// A vote is what one node's answer counts as.
type vote uint8

const (
	pending vote = iota // no answer yet
	yes
	no
	abstain // down, sitting out, too slow or in error: it may hide any holder
)

// A ballot is a vote and, for a no, who is in the way.
type ballot struct {
	vote   vote
	holder string
}

// A verdict is the outcome of a round. All but the first two are ways to lose.
type verdict uint8

const (
	undecided verdict = iota
	won               // a majority said yes
	held              // a majority named one holder
	maybeHeld         // one holder has a majority if the abstaining nodes are its own
	split             // nobody can have a majority, so another try may win
	noQuorum          // fewer than a majority voted
)

// majority is the least number of nodes such that any two sets of that size share one.
func majority(nodes int) int { return nodes/2 + 1 }

// tally decides a round as soon as the pending votes cannot change its verdict.
func tally(ballots []ballot) verdict {
	var count [abstain + 1]int
	for _, b := range ballots {
		count[b.vote]++
	}
	needed := majority(len(ballots))
	_, rival := strongestRival(ballots)
	switch {
	case count[yes] >= needed:
		return won
	case rival >= needed:
		return held
	case len(ballots)-count[abstain] < needed:
		return noQuorum
	case count[pending] > 0:
		return undecided
	case rival > 0 && rival+count[abstain] >= needed:
		return maybeHeld
	default:
		return split
	}
}

// strongestRival returns the holder that most nodes name, and how many do.
func strongestRival(ballots []ballot) (holder string, nodes int) {
	for i, b := range ballots {
		if b.vote != no {
			continue
		}
		same := 0
		for _, other := range ballots[i:] {
			if other == b {
				same++
			}
		}
		if same > nodes {
			holder, nodes = b.holder, same
		}
	}
	return holder, nodes
}

// blocksMajority reports whether so many nodes leave too few others for a majority.
func blocksMajority(count, nodes int) bool { return nodes-count < majority(nodes) }
