package redlocktest

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
)

// historyLimit bounds the memory of a long run.
const historyLimit = 2000

type event struct {
	at        time.Duration
	who, what string
}

type history struct {
	start time.Time

	mu      sync.Mutex
	events  []event
	dropped int
}

func (h *history) add(who, what string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.events) == historyLimit {
		h.events = h.events[1:]
		h.dropped++
	}
	h.events = append(h.events, event{time.Since(h.start), who, what})
}

// Logf adds a line to the history, so that a test's own steps appear among the faults.
func (c *Cluster) Logf(format string, args ...any) {
	c.history.add("test", fmt.Sprintf(format, args...))
}

// History returns the last 2,000 events, one a line, each with its time since
// the start: faults, what Lockers logged, and calls of [Cluster.Logf].
func (c *Cluster) History() string {
	h := &c.history
	h.mu.Lock()
	defer h.mu.Unlock()
	var text strings.Builder
	if h.dropped > 0 {
		fmt.Fprintf(&text, "(%d earlier events)\n", h.dropped)
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, e := range h.events {
		fmt.Fprintf(table, "%11.6fs\t%s\t%s\n", e.at.Seconds(), printable(e.who), printable(e.what))
	}
	table.Flush()
	return text.String()
}

// printable keeps names and keys, which may be any bytes, from steering a terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) || r == '\uFFFD' }) {
		return strconv.Quote(text)
	}
	return text
}
