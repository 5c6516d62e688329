package locktable

import (
	"fmt"
	"strings"
)

// String prints each key with its holders, its waiters, and the claims that have no waiter.
func (t *Table) String() string {
	var b strings.Builder
	claims := inOrder(t.entries)
	for _, k := range inOrder(t.keys) {
		fmt.Fprintf(&b, "%s: %v", k.name, k.phase())
		if at := t.nextPoll(k); at != Never {
			fmt.Fprintf(&b, ", poll at %v", at)
		}
		b.WriteByte('\n')
		for h := range k.holders.all() {
			fmt.Fprintf(&b, "  %v: holding until %v\n", h.call.Caller, h.entry.until)
		}
		for _, l := range [...]*list{&k.queue, &k.skipped} {
			for w := range l.all() {
				state := unsent
				if w.entry != nil {
					state = w.entry.state
				}
				fmt.Fprintf(&b, "  %v: %v, %v\n", w.call.Caller, w.state, state)
			}
		}
		for _, c := range claims {
			switch {
			case c.key != k:
			case c.waiter == nil:
				fmt.Fprintf(&b, "  value %s: %v\n", c.value, c.state)
			case c.waiter.state == Resuming:
				fmt.Fprintf(&b, "  %v: %v, %v\n", c.waiter.call.Caller, Resuming, c.state)
			}
		}
	}
	return b.String()
}
