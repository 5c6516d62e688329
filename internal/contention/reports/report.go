// Package reports is what lockers tell each other, and operators, about a contended
// lock beyond what locking needs: how many wait in each locker, when its holds
// really began, and which other locks its holders wait for.
//
// Each locker has one report beside such a lock. A [Writer] decides when to write it,
// and [Read] joins the reports with the lock that they describe. A report that is lost,
// late or wrong can mislead an operator, but never lets two callers hold a lock. The
// package reads no clock and does no I/O. docs/protocol.md has the format.
package reports

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// maxText is the size at which a report takes no more records.
const maxText = 64 << 10

// A Report is what one locker says of one lock. It knows its callers by the counts in their values.
type Report struct {
	Waiters int
	First   uint64 // the least count among the waiters, or 0
	Holds   []Hold
}

// A Hold is one of the locker's holders.
type Hold struct {
	Count    uint64
	Began    wire.Time
	Location string // the call site that took the lock; set only if it has Waits
	Waits    []Wait // the calls that wait under its context
}

// A Wait is a call that waits for one lock while its context holds another.
type Wait struct {
	Count      uint64
	Asked      int64 // in milliseconds since 1970, by its own clock
	Mode       wire.Mode
	Fails      bool // it may be ended to break a deadlock
	Deadlocked bool // its locker has found it in one
	Key        Key
}

// A Key is a lock's name in the store, and the name that people know it by.
type Key struct{ Name, Namespace, ID string }

func (r *Report) hasWaits() bool {
	return slices.ContainsFunc(r.Holds, func(h Hold) bool { return len(h.Waits) > 0 })
}

func (r *Report) equal(other *Report) bool {
	return r.Waiters == other.Waiters && r.First == other.First && slices.EqualFunc(r.Holds, other.Holds, func(a, b Hold) bool {
		return a.Count == b.Count && a.Began == b.Began && slices.Equal(a.Waits, b.Waits)
	})
}

// Text returns the report as it is stored, if it is sent at now.
func (r *Report) Text(now wire.Time) string {
	b := fmt.Appendf(nil, "q,%d,%d", r.Waiters, r.First)
	for _, waiting := range []bool{true, false} { // holders that wait go first, in case room runs out
		for _, h := range r.Holds {
			if len(h.Waits) > 0 == waiting && len(b) < maxText {
				b = h.appendTo(b, now)
			}
		}
	}
	return string(b)
}

func (h *Hold) appendTo(b []byte, now wire.Time) []byte {
	b = fmt.Appendf(b, " h,%d,%d,%s", h.Count, max(now.Sub(h.Began), 0).Milliseconds(), url.QueryEscape(h.Location))
	for _, w := range h.Waits {
		if len(b) >= maxText {
			break
		}
		flags := ""
		if w.Fails {
			flags += "f"
		}
		if w.Deadlocked {
			flags += "d"
		}
		b = fmt.Appendf(b, " w,%d,%d,%d,%s,%s,%s,%s", w.Count, w.Asked, w.Mode, flags,
			url.QueryEscape(w.Key.Name), url.QueryEscape(w.Key.Namespace), url.QueryEscape(w.Key.ID))
	}
	return b
}

// Parse is the inverse of Text. It skips records and fields that it does not know.
func Parse(text string, sent wire.Time) (r Report, ok bool) {
	for record := range strings.SplitSeq(text, " ") {
		kind, rest, _ := strings.Cut(record, ",")
		f := fields{rest: rest}
		switch {
		case kind == "q":
			r.Waiters, r.First, ok = int(f.number(31)), f.number(64), true
		case kind == "h":
			r.Holds = append(r.Holds, Hold{Count: f.number(64), Began: sent.Add(-time.Duration(f.number(42)) * time.Millisecond), Location: f.text()})
		case kind == "w" && len(r.Holds) > 0:
			w := Wait{Count: f.number(64), Asked: int64(f.number(63)), Mode: wire.Mode(f.number(31))}
			flags := f.text()
			w.Fails, w.Deadlocked, w.Key = strings.Contains(flags, "f"), strings.Contains(flags, "d"), Key{f.text(), f.text(), f.text()}
			h := &r.Holds[len(r.Holds)-1]
			h.Waits = append(h.Waits, w)
		}
		if f.bad {
			return Report{}, false
		}
	}
	return r, ok
}

// fields reads one record from left to right.
type fields struct {
	rest string
	bad  bool
}

func (f *fields) text() string {
	var field string
	field, f.rest, _ = strings.Cut(f.rest, ",")
	text, err := url.QueryUnescape(field)
	f.bad = f.bad || err != nil
	return text
}

func (f *fields) number(bits int) uint64 {
	n, err := strconv.ParseUint(f.text(), 10, bits)
	f.bad = f.bad || err != nil
	return n
}
