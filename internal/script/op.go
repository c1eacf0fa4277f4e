package script

import (
	"strconv"
	"time"
)

// A Verb names a function in the script.
type Verb string

// The verbs, and the fields of an Op that matter to each beyond Keys, Mode and Value.
const (
	Acquire Verb = "acquire" // take the keys for TTL, proposing Fence, unless waiters older than Ticket go first
	Join    Verb = "join"    // Acquire, and queue under Ticket if refused
	Resume  Verb = "resume"  // Acquire by taking the place of the value Other
	Raise   Verb = "raise"   // lift the counters to Fence, if the keys are still held
	Renew   Verb = "renew"   // extend the keys to TTL
	Plant   Verb = "plant"   // put back keys that the node lacks, and lift the counters to Fence
	Release Verb = "release" // remove the keys, or leave them TTL if that is set; remove Ticket
	Retreat Verb = "retreat" // undo a Join that won here but not overall, queueing Ticket again
	Restore Verb = "restore" // undo a Resume
	Revoke  Verb = "revoke"  // remove the lease with the id Other, or the foreign key with Value
	Probe   Verb = "probe"   // report the cohort that founded the node
	Found   Verb = "found"   // let the node vote if it is in the cohort Value
	Inspect Verb = "inspect" // report a key's holders and waiters
	Scan    Verb = "scan"    // list keys that match Value from the cursor Other
	Health  Verb = "health"  // report the node's settings and rights
)

// Takes reports whether the verb asks for a vote and a fence.
func (v Verb) Takes() bool { return v == Acquire || v == Join || v == Resume }

// Undoes reports whether the verb takes back what another placed.
func (v Verb) Undoes() bool { return v == Release || v == Retreat || v == Restore }

// An Op is one request. Every node gets the same one.
type Op struct {
	Verb   Verb
	Keys   []Key
	Mode   Mode
	Value  string
	Other  string
	Ticket string
	TTL    Number
	Fence  uint64
}

// A Number is formatted once for all the nodes.
type Number string

// Millis returns d in milliseconds, rounded up so that a key is never short-lived.
func Millis(d time.Duration) Number {
	return Number(strconv.FormatInt(int64((d+time.Millisecond-1)/time.Millisecond), 10))
}

// A Header holds what the script needs to know of the client.
type Header struct {
	Nonce      string // never used before; names the node's memory if that begins now
	Guard      string // "default", "strict" or "off"
	Known      bool   // the client has seen one of its nodes other than new
	SitOut     Number // how long a node that lost its memory grants nothing
	Young      Number // how long it does not count for renewals either
	Nodes      Number // how many the client has
	WaiterLife Number // how long a queue entry lasts; at most MaxWaiterLife
}

// MaxWaiterLife is the expiry of a queue's key.
const MaxWaiterLife = 3 * time.Second

// A Batch gathers ops for one call. The zero value is empty, and Reset keeps its memory.
type Batch struct {
	releases, acquires, others []entry

	resumes bool // a release must then keep its turn: it may be of the lease that the resume places
	args    []string
	results []Result
}

type entry struct {
	*Op
	position int
}

// Len returns the number of ops.
func (b *Batch) Len() int { return len(b.releases) + len(b.acquires) + len(b.others) }

// Add puts op in the batch. Plain releases and acquires may run out of turn.
func (b *Batch) Add(op *Op) {
	e := entry{op, b.Len()}
	plain := op.Mode == Exclusive && len(op.Keys) == 1 && op.Ticket == ""
	b.resumes = b.resumes || op.Verb == Resume
	switch {
	case plain && op.Verb == Release && op.TTL == "" && !b.resumes:
		b.releases = append(b.releases, e)
	case plain && op.Verb == Acquire:
		b.acquires = append(b.acquires, e)
	default:
		b.others = append(b.others, e)
	}
}

// Reset empties the batch.
func (b *Batch) Reset() {
	b.releases, b.acquires, b.others = emptied(b.releases), emptied(b.acquires), emptied(b.others)
	b.resumes, b.args, b.results = false, emptied(b.args), emptied(b.results)
}

func emptied[T entry | string | Result](s []T) []T {
	clear(s)
	return s[:0]
}

// proposals returns the range of the plain acquires' fences, which is all that the script needs of them.
func (b *Batch) proposals() (lowest, highest string) {
	if len(b.acquires) == 0 {
		return "", ""
	}
	low, high := b.acquires[0].Fence, b.acquires[0].Fence
	for _, op := range b.acquires {
		low, high = min(low, op.Fence), max(high, op.Fence)
	}
	return strconv.FormatUint(low, 10), strconv.FormatUint(high, 10)
}

// encode lays out what one Redis command reads as a column, for Lua to unpack at once.
func (b *Batch) encode(h Header) []string {
	known := "0"
	if h.Known {
		known = "1"
	}
	lowest, highest := b.proposals()
	args := append(b.args[:0], h.Nonce, h.Guard, known, string(h.SitOut), string(h.Young), string(h.WaiterLife), //nolint:gocritic // stored back below
		strconv.Itoa(len(b.releases)), strconv.Itoa(len(b.acquires)), lowest, highest, string(h.Nodes))
	for _, op := range b.releases {
		args = append(args, op.Keys[0].Name)
	}
	for _, op := range b.releases {
		args = append(args, op.Value)
	}
	for _, op := range b.acquires {
		args = append(args, op.Keys[0].bucket())
	}
	for _, op := range b.acquires {
		args = append(args, op.Keys[0].Name, op.Value, string(op.TTL))
	}
	for _, op := range b.others {
		args = append(args, string(op.Verb), string(op.Mode), op.Value, op.Other, op.Ticket,
			string(op.TTL), strconv.FormatUint(op.Fence, 10), strconv.Itoa(len(op.Keys)))
		for _, key := range op.Keys {
			args = append(args, key.Name, key.bucket())
		}
	}
	b.args = args
	return args
}
