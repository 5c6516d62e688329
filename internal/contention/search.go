package contention

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/contention/deadlock"
	"github.com/weblock/weblock/internal/contention/reports"
	"github.com/weblock/weblock/internal/throttle"
	"github.com/weblock/weblock/internal/wire"
)

const (
	// readSpacing holds a locker's searches to 1,000 reads a second.
	readSpacing = time.Millisecond
	// readsAtOnce is how many locks a search asks about together, and so has batched.
	readsAtOnce = 128
	// maxDeadlockWarnings are logged in a second. The counter has the rest.
	maxDeadlockWarnings = 10
)

// A search looks for the deadlocks that this locker's waits are in. Only one runs at a time.
type search struct {
	// Monitor.mu guards these.
	notBefore wire.Time       // Never while one is under way
	awaited   map[string]bool // the locks that the last one found a holder waiting for

	// These belong to the one under way.
	watch    deadlock.Watch
	rotation deadlock.Rotation
	reported map[uint64]bool // the waits, by count, that have reported the deadlock that they are still in
	warnings *throttle.Throttle[string]
}

// startSearchLocked uses a goroutine, so that a long search delays no report. It ends with its reads.
func (m *Monitor) startSearchLocked(waits []NestedWait) {
	s := &m.search
	switch {
	case m.cfg.Now() < s.notBefore:
	case len(waits) == 0:
		*s = search{warnings: s.warnings}
	default:
		s.notBefore = wire.Never
		go m.searchFrom(waits)
	}
}

func (m *Monitor) searchFrom(waits []NestedWait) {
	slices.SortFunc(waits, func(a, b NestedWait) int { return cmp.Compare(a.Count, b.Count) })
	var suspects, others []string
	for _, w := range waits {
		if w.suspect {
			suspects = append(suspects, w.Key.Name)
		} else {
			others = append(others, w.Key.Name)
		}
	}
	s, began := &m.search, m.cfg.Now()
	graph := explore(context.Background(), m.cfg.Store, s.rotation.Next(suspects, others))
	cycles, awaited := s.watch.Look(graph), graph.Awaited()
	m.markWaits(waits, cycles)
	m.reportNewDeadlocks(waits, cycles)

	m.mu.Lock()
	defer m.mu.Unlock()
	s.notBefore, s.awaited = began.Add(time.Duration(len(graph))*readSpacing), awaited
}

func (m *Monitor) callerOf(w NestedWait) deadlock.Caller {
	return deadlock.Caller{LockerID: m.cfg.LockerID, Count: w.Count}
}

// markWaits tells the locker which cycle each wait is on, with one call for each cycle.
func (m *Monitor) markWaits(waits []NestedWait, cycles map[deadlock.Caller]deadlock.Cycle) {
	type group struct {
		cycle deadlock.Cycle
		calls []WaitingCall
	}
	groups := make(map[deadlock.Caller]group) // by the cycle's first wait, and the zero Caller for no cycle
	for _, w := range waits {
		var first deadlock.Caller
		cycle := cycles[m.callerOf(w)]
		if cycle != nil {
			first = cycle[0].Waiter()
		}
		groups[first] = group{cycle, append(groups[first].calls, w.Call)}
	}
	for _, g := range groups {
		m.cfg.Locker.MarkDeadlocked(g.calls, g.cycle)
	}
}

// reportNewDeadlocks has the first wait of each cycle report it, if that wait is this locker's and has not done so.
func (m *Monitor) reportNewDeadlocks(waits []NestedWait, cycles map[deadlock.Caller]deadlock.Cycle) {
	s := &m.search
	if s.warnings == nil {
		s.warnings = throttle.New[string](time.Second, maxDeadlockWarnings)
	}
	reported := make(map[uint64]bool)
	for _, w := range waits {
		cycle := cycles[m.callerOf(w)]
		switch {
		case cycle == nil:
		case s.reported[w.Count]:
			reported[w.Count] = true
		case cycle[0].Waiter() == m.callerOf(w):
			_, log := s.warnings.Allow(w.Key.Name, time.Now())
			w.Call.ReportDeadlock(log)
			reported[w.Count] = true
		}
	}
	s.reported = reported
}

// ConfirmedCycles returns the deadlocks that the named lock leads to, and that a locker in them has confirmed.
func ConfirmedCycles(ctx context.Context, store Store, name string) []deadlock.Cycle {
	return slices.DeleteFunc(deadlock.Find(explore(ctx, store, []string{name})), func(cycle deadlock.Cycle) bool {
		return !slices.ContainsFunc(cycle, func(l deadlock.Link) bool { return l.Wait.Deadlocked })
	})
}

func explore(ctx context.Context, store Store, names []string) deadlock.Graph {
	return deadlock.Explore(names, func(names []string) []*reports.Lock {
		locks := make([]*reports.Lock, len(names))
		for from := 0; from < len(names); from += readsAtOnce {
			var wg sync.WaitGroup
			for i := from; i < min(from+readsAtOnce, len(names)); i++ {
				wg.Go(func() {
					if state, err := store.Inspect(ctx, names[i], wire.AnyServer); err == nil {
						locks[i] = reports.Read(state, time.Now())
					}
				})
			}
			wg.Wait()
			if !slices.ContainsFunc(locks, func(l *reports.Lock) bool { return l != nil }) {
				break // the store is failing
			}
		}
		return locks
	})
}
