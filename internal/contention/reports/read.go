package reports

import (
	"slices"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A Lock is a lock as the store has it, joined with the reports that still count:
// those of the lockers that hold it or have a ticket for it.
type Lock struct {
	Holders []Holder // as in the State
	Tickets []Ticket // as in the State, and so in the order of service

	queues   map[string]queue // by locker
	complete bool             // the store could read all that it has of the lock
}

// A Holder is one of a lock's holders.
type Holder struct {
	wire.Signature // has only a Mode if the value is another client's
	Value          string
	Since          time.Time // when its hold began, or zero if that is not known
	MayIncludeWait bool      // the hold began at Since or at any time after it
	Location       string
	Waits          []Wait
	Written        int64 // which version of its locker's report this comes from
}

// A Ticket is the first waiter of one locker.
type Ticket struct{ wire.Signature }

// A queue is the waiters of one locker.
type queue struct {
	length int
	exact  bool // if false, length is only a minimum
}

// Read interprets a state that the store gave at now.
func Read(s wire.State, now time.Time) *Lock {
	l := &Lock{queues: make(map[string]queue), complete: s.HasReports}
	reports := parseAll(s.Reports)
	for _, e := range s.Holders {
		h := Holder{Signature: signatureOf(e.Value), Value: e.Value}
		report := reports[h.LockerID]
		l.queues[h.LockerID] = queue{report.Waiters, wire.WritesReports(h.LockerID)}
		if s.HasReports && wire.WritesReports(h.LockerID) && !h.InMinHold {
			report.describe(&h, now)
		}
		l.Holders = append(l.Holders, h)
	}
	for _, e := range s.Waiters {
		t := Ticket{signatureOf(e.Value)}
		report := reports[t.LockerID]
		l.queues[t.LockerID] = queue{max(report.Waiters, 1), report.Waiters > 0}
		l.Tickets = append(l.Tickets, t)
	}
	return l
}

func signatureOf(value string) wire.Signature {
	if sig, ok := wire.ParseValue(value); ok {
		return sig
	}
	return wire.Signature{Mode: wire.Exclusive}
}

// A stored is a report as it was read from the store. Its times count from the moment of reading.
type stored struct {
	Report
	version wire.Report
	byCount map[uint64]*Hold
}

func parseAll(all []wire.Report) map[string]stored {
	reports := make(map[string]stored, len(all))
	for _, raw := range all {
		if r, ok := Parse(raw.Text, wire.Time(-raw.Age)); ok {
			s := stored{r, raw, make(map[uint64]*Hold, len(r.Holds))}
			for i := range r.Holds {
				s.byCount[r.Holds[i].Count] = &r.Holds[i]
			}
			reports[raw.LockerID] = s
		}
	}
	return reports
}

// describe fills in when h's hold began, and what it waits for.
//
// A holder that had to wait writes a report, so one with no report usually began when it
// asked. But that is certain only for as long as a report would have lasted:
//
//  1. A caller asks, waits 15 s, gets the lock, and reports when its hold began.
//  2. Its process crashes or freezes, and 6 s later the report expires.
//  3. The store now looks as if the caller had got the lock at once.
func (report *stored) describe(h *Holder, now time.Time) {
	hold := report.byCount[h.Count]
	wasWaiting := report.First != 0 && h.Count >= report.First // when the report was written
	overdue := report.version.Age > refresh+2*Interval         // its locker has stopped writing
	switch {
	case hold != nil:
		h.Since, h.Location, h.Waits, h.Written = now.Add(time.Duration(hold.Began)), hold.Location, hold.Waits, report.version.Written
	case wasWaiting && overdue:
		h.Since, h.MayIncludeWait = now.Add(-report.version.Age), true
	case wasWaiting: // it began too lately for its locker's next round
		h.Since = now.Add(-min(report.version.Age, Interval))
	default:
		h.Since, h.MayIncludeWait = h.Asked, now.Sub(h.Asked) >= wire.ReportTTL
	}
}

// Deadlocked reports whether a holder's locker has found it in a deadlock.
func (l *Lock) Deadlocked() bool {
	return slices.ContainsFunc(l.Holders, func(h Holder) bool {
		return slices.ContainsFunc(h.Waits, func(w Wait) bool { return w.Deadlocked })
	})
}

// Correct replaces what the store says of one locker's queue by its true length.
func (l *Lock) Correct(lockerID string, waiters int) { l.queues[lockerID] = queue{waiters, true} }

// Waiting returns how many callers wait, in all lockers, and whether that is only a minimum.
func (l *Lock) Waiting() (n int, minimum bool) {
	minimum = !l.complete
	for _, q := range l.queues {
		n, minimum = n+q.length, minimum || !q.exact
	}
	return n, minimum
}

// Behind returns how many are known to wait behind a ticket, in its own locker.
func (l *Lock) Behind(t Ticket) int { return max(l.queues[t.LockerID].length-1, 0) }

// KnownPositions returns how many of the listed waiters, from the first, have a known queue
// position. They are in the order of service, and behind[i] is how many unlisted waiters
// follow the ith in its own locker. Any of those may be ahead of the next listed waiter.
func KnownPositions(behind []int, waiting int, minimum bool) int {
	known := len(behind)
	for i, n := range behind {
		if waiting -= 1 + n; n > 0 {
			known = min(known, i+1)
		}
	}
	if minimum || waiting != 0 { // some wait with no ticket, and may be ahead of all
		return 0
	}
	return known
}
