package contention

import (
	"maps"
	"slices"

	"github.com/weblock/weblock/internal/contention/reports"
	"github.com/weblock/weblock/internal/wire"
)

// A KeySnapshot is what one process is doing with one key. A call is known by the count in its value.
type KeySnapshot struct {
	Name        string
	Holders     []Holder
	Waiters     int
	FirstWaiter uint64       // the least count among the waiters, or 0
	Nested      []NestedWait // the waiters that have waited for a round, and whose context has held a lock
}

// A Holder is a call that holds a key.
type Holder struct {
	Count        uint64
	Asked, Began wire.Time
	Call         HoldingCall
}

// A HoldingCall is the locker's own record of a Holder.
type HoldingCall interface {
	// Location returns the file and line that asked for the lock. It is slow.
	Location() string
}

// A NestedWait is a call that waits for one lock while its context may hold others.
type NestedWait struct {
	reports.Wait
	Holds []Held // those that have not ended, each once
	Call  WaitingCall

	// suspect says that one of its Holds is itself awaited by a holder. Every wait on
	// a cycle is such a wait, and few others are.
	suspect bool
}

// Held names a holder of the same locker.
type Held struct {
	Name  string
	Count uint64
}

// A WaitingCall is the locker's own record of a NestedWait.
type WaitingCall interface {
	// ReportDeadlock counts the deadlock that the call has been marked with, logs it if
	// log is set, and ends the wait if the call has asked for that.
	ReportDeadlock(log bool)
}

// A snapshot is one round's copy of the contended keys.
type snapshot struct {
	keys   []KeySnapshot // those that are worth a report
	nested []NestedWait  // those that have Holds
	waits  map[Held][]reports.Wait
	// awaited has the locks that some holder waits for, in this process or as the last search found.
	awaited map[string]bool
}

func (m *Monitor) takeSnapshot() *snapshot {
	s := &snapshot{waits: make(map[Held][]reports.Wait), awaited: make(map[string]bool)}
	m.mu.Lock()
	names := slices.Collect(maps.Keys(m.contended))
	for name, key := range m.contended {
		m.contended[name] = contendedKey{since: key.since}
	}
	maps.Copy(s.awaited, m.search.awaited)
	m.mu.Unlock()

	keys := m.cfg.Locker.Snapshot(names)
	if released := s.addNestedWaits(keys); len(released) > 0 {
		m.cfg.Locker.MarkDeadlocked(released, nil)
	}
	// A key whose holder waits is worth a report, even if nobody here waits for it.
	keys = append(keys, m.cfg.Locker.Snapshot(s.heldKeysBesides(names))...)

	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.cfg.Now()
	for _, k := range keys {
		key, known := m.contended[k.Name]
		switch holdersWorthIt := s.holdersWorthReport(k); {
		case holdersWorthIt && !known:
			m.contended[k.Name] = contendedKey{since: now}
			s.keys = append(s.keys, k)
		case holdersWorthIt, known && k.Waiters > 0 && now.Sub(key.since) >= reports.Interval:
			s.keys = append(s.keys, k)
		case k.Waiters == 0 && !key.renewed:
			delete(m.contended, k.Name)
		}
	}
	return s
}

// addNestedWaits returns the calls whose contexts no longer hold anything.
func (s *snapshot) addNestedWaits(keys []KeySnapshot) (released []WaitingCall) {
	for _, k := range keys {
		for _, w := range k.Nested {
			if len(w.Holds) == 0 {
				released = append(released, w.Call)
				continue
			}
			s.nested, s.awaited[k.Name] = append(s.nested, w), true
			for _, held := range w.Holds {
				s.waits[held] = append(s.waits[held], w.Wait)
			}
		}
	}
	for i := range s.nested {
		w := &s.nested[i]
		w.suspect = slices.ContainsFunc(w.Holds, func(held Held) bool { return s.awaited[held.Name] })
	}
	return released
}

func (s *snapshot) heldKeysBesides(names []string) []string {
	others := make(map[string]bool)
	for held := range s.waits {
		others[held.Name] = true
	}
	for _, name := range names {
		delete(others, name)
	}
	return slices.Collect(maps.Keys(others))
}

// holdersWorthReport reports whether a holder waits for another lock, or began much later than its value says.
func (s *snapshot) holdersWorthReport(k KeySnapshot) bool {
	return slices.ContainsFunc(k.Holders, func(h Holder) bool {
		return len(s.waits[Held{k.Name, h.Count}]) > 0 || h.Began.Sub(h.Asked) >= reports.Interval
	})
}

// drafts returns the reports that the locker's keys should have now.
func (s *snapshot) drafts() []reports.Draft {
	drafts := make([]reports.Draft, len(s.keys))
	for i, k := range s.keys {
		d := reports.Draft{Name: k.Name, Report: reports.Report{Waiters: k.Waiters, First: k.FirstWaiter}}
		for _, h := range k.Holders {
			hold := reports.Hold{Count: h.Count, Began: h.Began, Waits: s.waits[Held{k.Name, h.Count}]}
			if len(hold.Waits) > 0 {
				hold.Location, d.Suspect = h.Call.Location(), s.awaited[k.Name]
			}
			d.Holds = append(d.Holds, hold)
		}
		drafts[i] = d
	}
	return reports.MostUseful(drafts)
}
