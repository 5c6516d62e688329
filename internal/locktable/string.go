package locktable

import (
	"fmt"
	"strings"
)

// String prints each key with its holders, its waiters, and the entries that have no waiter.
func (t *Table) String() string {
	var b strings.Builder
	entries := inOrder(t.entries)
	for _, k := range inOrder(t.keys) {
		fmt.Fprintf(&b, "%s: %v", k.name, k.pollPhase())
		if at := t.nextPoll(k); at != Never {
			fmt.Fprintf(&b, ", poll at %v", at)
		}
		b.WriteByte('\n')
		for h := range k.holders.all() {
			fmt.Fprintf(&b, "  %v: holding until %v\n", h.call.Caller, h.entry.validUntil)
		}
		for _, l := range [...]*list{&k.queue.list, &k.queue.skipped} {
			for w := range l.all() {
				state := unsent
				if w.entry != nil {
					state = w.entry.state
				}
				fmt.Fprintf(&b, "  %v: %v, %v\n", w.call.Caller, w.state, state)
			}
		}
		for _, e := range entries {
			switch {
			case e.key != k:
			case e.waiter == nil:
				fmt.Fprintf(&b, "  value %s: %v\n", e.value, e.state)
			case e.waiter.state == Resuming:
				fmt.Fprintf(&b, "  %v: %v, %v\n", e.waiter.call.Caller, Resuming, e.state)
			}
		}
	}
	return b.String()
}
