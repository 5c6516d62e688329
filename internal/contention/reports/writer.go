package reports

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

const (
	// Interval is how often a locker looks at its contended keys, and how long
	// contention must last to be worth a report.
	Interval = 250 * time.Millisecond

	// maxReports and maxWrites hold a locker to 1,000 writes a second, and still let
	// it rewrite every one of its reports within a second.
	maxReports = 1000
	maxWrites  = 250
	// maxReportsWithWaits is higher, since a deadlock between two lockers that both leave
	// out their report of it is never found. That many are rewritten within two seconds.
	maxReportsWithWaits = 2000

	// refresh lets a report survive one lost write.
	refresh = wire.ReportTTL / 3
	// refreshWaits is shorter, since a deadlock is confirmed only once all its reports have been rewritten.
	refreshWaits = 2 * Interval
)

// A Draft is the report that a lock should have now.
type Draft struct {
	Name string
	Report
	// Suspect says that the lock may be on a cycle of waits.
	Suspect bool
}

// A Write is a report to send. An empty Text removes it.
type Write struct{ Name, Text string }

// A Writer remembers what one locker has written. It never learns whether a write
// arrived: the next one makes up for a loss, and a report that was not removed expires.
// The zero value is ready for use.
type Writer struct {
	entries map[string]entry
}

type entry struct {
	sent *Report   // nil until the first write
	at   wire.Time // when it was sent, or else first wanted
}

// Idle reports whether there is no report left to remove.
func (w *Writer) Idle() bool { return len(w.entries) == 0 }

// Plan takes the [MostUseful] of the reports that are true at now, and returns one
// Interval's writes. If too many are due, suspects go first, and then those that have waited longest.
func (w *Writer) Plan(now wire.Time, drafts []Draft) (writes []Write) {
	if w.entries == nil {
		w.entries = make(map[string]entry)
	}
	wanted := make(map[string]*Report, len(drafts))
	urgency := make(map[string]int)
	for _, d := range drafts {
		if wanted[d.Name] = &d.Report; d.Suspect {
			urgency[d.Name] = 1
		}
		if _, known := w.entries[d.Name]; !known {
			w.entries[d.Name] = entry{at: now}
		}
	}
	var due []string
	for name, e := range w.entries {
		switch report := wanted[name]; {
		case report == nil && e.sent == nil:
			delete(w.entries, name)
		case report == nil || e.stale(now, report):
			due = append(due, name)
		}
	}
	slices.SortFunc(due, func(a, b string) int {
		return cmp.Or(cmp.Compare(urgency[b], urgency[a]), cmp.Compare(w.entries[a].at, w.entries[b].at), cmp.Compare(a, b))
	})
	for _, name := range due[:min(len(due), maxWrites)] {
		if report := wanted[name]; report == nil {
			delete(w.entries, name)
			writes = append(writes, Write{Name: name})
		} else {
			w.entries[name] = entry{report, now}
			writes = append(writes, Write{name, report.Text(now)})
		}
	}
	return writes
}

// Clear returns the removal of every report.
func (w *Writer) Clear() (writes []Write) {
	for name := range w.entries {
		writes = append(writes, Write{Name: name})
	}
	w.entries = nil
	return writes
}

func (e entry) stale(now wire.Time, r *Report) bool {
	age := now.Sub(e.at)
	return e.sent == nil || age >= refresh || age >= refreshWaits && r.hasWaits() || !e.sent.equal(r)
}

// MostUseful returns as many drafts as a locker can keep up to date: the suspects, the others
// whose holders wait, and then those of the longest queues.
func MostUseful(drafts []Draft) []Draft {
	if len(drafts) <= maxReports {
		return drafts
	}
	worth := func(d *Draft) int {
		switch {
		case d.Suspect:
			return math.MaxInt
		case d.hasWaits():
			return math.MaxInt - 1
		}
		return d.Waiters
	}
	slices.SortFunc(drafts, func(a, b Draft) int {
		return cmp.Or(cmp.Compare(worth(&b), worth(&a)), cmp.Compare(a.First, b.First), cmp.Compare(a.Name, b.Name))
	})
	kept := maxReports
	for kept < min(len(drafts), maxReportsWithWaits) && drafts[kept].hasWaits() {
		kept++
	}
	return drafts[:kept]
}
