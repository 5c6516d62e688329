package weblocker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/contention/deadlock"
	"github.com/weblock/weblock/internal/contention/reports"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/throttle"
	"github.com/weblock/weblock/internal/wire"
)

const (
	// readSpacing holds a locker's searches to 1,000 reads a second.
	readSpacing = time.Millisecond
	// maxDeadlockWarnings are logged in a second. The counter has the rest.
	maxDeadlockWarnings = 10
)

// WithFailOnDeadlock lets the wait end with [ErrDeadlock], within about 2 s, if it is
// part of a cycle of holders that wait for each other. Of the waits in a cycle that
// have it, only the oldest ends. Without it a cycle is only reported, since a
// goroutine that shares a holder's context need not block that holder.
//
// A call counts as holding the locks that its context holds through the same locker.
// A quorum finds no deadlocks, so there it has no effect.
func WithFailOnDeadlock() LockOption {
	return func(t *lockOptions) { t.failOnDeadlock = true }
}

// A Deadlock is a cycle of holders that wait for each other.
type Deadlock struct {
	// Links follow the cycle. With shared or limited locks it may branch, and a key come more than once.
	Links []DeadlockLink
}

// A DeadlockLink is a holder of one lock whose context waits for another.
type DeadlockLink struct {
	Key      Key
	Holder   Caller
	Place    string // the file and line that asked for Key
	WaitsFor Key
}

// String names the whole cycle, and is safe to print.
func (d *Deadlock) String() string {
	links := make([]string, len(d.Links))
	for i, l := range d.Links {
		links[i] = fmt.Sprintf("%v is held by %v at %s, which waits for %v", l.Key, l.Holder, printable(l.Place), l.WaitsFor)
	}
	return strings.Join(links, "; ")
}

func describeCycle(cycle deadlock.Cycle) *Deadlock {
	d := new(Deadlock)
	for _, l := range cycle {
		d.Links = append(d.Links, DeadlockLink{
			Key: Key{l.Held.Namespace, l.Held.ID}, Holder: describeHolder(l.Holder.Value).Caller,
			Place: l.Holder.Place, WaitsFor: Key{l.Wait.Key.Namespace, l.Wait.Key.ID},
		})
	}
	return d
}

// A search looks for the deadlocks that this locker's waits are in. core.mu guards it.
type search struct {
	next     wire.Time         // none starts before this; Never while one is under way
	watch    deadlock.Watch    // belongs to the one under way
	rotation deadlock.Rotation // likewise
	awaited  map[string]bool   // the locks that the last one found a holder waiting for; replaced, never changed
	reported map[*call]bool    // the waits that have reported the deadlock that they are still in
	warnings *throttle.Throttle[string]
}

// A nestedWait is a call that waits while its context holds a lock.
type nestedWait struct {
	call   *call
	waiter *locktable.Waiter
	count  uint64
	// suspect says that a lock which its context holds is itself awaited by a holder.
	// Every wait on a cycle is such a wait, and few others are.
	suspect bool
}

// startSearchLocked uses a goroutine, so that a long search delays no note. It ends with its reads.
func (c *core) startSearchLocked(waits []nestedWait) {
	s := &c.watch.search
	switch {
	case c.now() < s.next:
	case len(waits) == 0:
		s.watch, s.rotation, s.awaited, s.reported = deadlock.Watch{}, deadlock.Rotation{}, nil, nil
	default:
		s.next = wire.Never
		go c.searchFrom(waits)
	}
}

func (c *core) searchFrom(waits []nestedWait) {
	slices.SortFunc(waits, func(a, b nestedWait) int { return cmp.Compare(a.count, b.count) })
	var suspects, others []string
	for _, w := range waits {
		if w.suspect {
			suspects = append(suspects, w.call.name)
		} else {
			others = append(others, w.call.name)
		}
	}
	s, began := &c.watch.search, c.now()
	graph := c.explore(context.Background(), s.rotation.Next(suspects, others))
	cycles, awaited := s.watch.Look(graph), graph.Awaited()

	described := make(map[deadlock.Caller]*Deadlock) // by the cycle's first wait
	reported := make(map[*call]bool)
	for _, w := range waits {
		self := deadlock.Caller{LockerID: c.signer.ID(), Count: w.count}
		cycle := cycles[self]
		if cycle == nil {
			w.call.deadlock.Store(nil)
			continue
		}
		first := cycle[0].Waiter()
		if described[first] == nil {
			described[first] = describeCycle(cycle)
		}
		w.call.deadlock.Store(described[first])
		if first == self && !s.reported[w.call] {
			w.report(described[first])
		}
		reported[w.call] = first == self || s.reported[w.call]
	}
	c.mu.Lock()
	s.next, s.awaited, s.reported = began.Add(time.Duration(len(graph))*readSpacing), awaited, reported
	c.mu.Unlock()
}

func (c *core) explore(ctx context.Context, names []string) deadlock.Graph {
	return deadlock.Explore(names, func(names []string) []*reports.Lock {
		locks := make([]*reports.Lock, len(names))
		for from := 0; from < len(names); from += inspectAtOnce {
			var wg sync.WaitGroup
			for i := from; i < min(from+inspectAtOnce, len(names)); i++ {
				wg.Go(func() {
					if state, err := c.store.Inspect(ctx, names[i], wire.AnyServer); err == nil {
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

// eventDeadlock is logged by the caller's own goroutine, and no observer sees it.
const eventDeadlock EventKind = -2

// report counts the deadlock and has it logged, and ends the wait if it may.
func (w nestedWait) report(d *Deadlock) {
	c, s := w.call, &w.call.core.watch.search
	c.core.mu.Lock()
	if !w.waiter.State().Waiting() {
		c.core.mu.Unlock()
		return
	}
	if series := c.reporting.series; series != nil {
		series.deadlocks.Inc()
	}
	if s.warnings == nil {
		s.warnings = throttle.New[string](time.Second, maxDeadlockWarnings)
	}
	if _, ok := s.warnings.Allow(c.name, time.Now()); ok {
		c.outbox.events = append(c.outbox.events, Event{Kind: eventDeadlock, Err: &AcquireError{Deadlock: d}})
		c.signal()
	}
	if c.options.failOnDeadlock {
		c.core.stepAndUnlock(locktable.Deadlocked{Waiter: w.waiter})
	} else {
		c.core.mu.Unlock()
	}
}

func (c *call) logDeadlock(d *Deadlock) {
	c.core.log(c.ctx, slog.LevelWarn, "weblock: deadlock", append(keyAttrs(c.key),
		slog.String("cycle", d.String()), slog.String("caller", c.site.Location(c.ctx)), slog.Bool("ended", c.options.failOnDeadlock))...)
}

// knownDeadlocks has the deadlocks that one inspection or listing has met, by lock.
type knownDeadlocks map[string]*Deadlock

// of returns the deadlock that a lock is in, or nil. It reads other locks only if a
// holder's own locker has found one, so it shows no cycle that has not been confirmed.
func (known knownDeadlocks) of(ctx context.Context, c *core, name string, lock *reports.Lock) *Deadlock {
	if known[name] != nil || lock == nil || !lock.Deadlocked() {
		return known[name]
	}
	for _, cycle := range deadlock.Find(c.explore(ctx, []string{name})) {
		if slices.ContainsFunc(cycle, func(l deadlock.Link) bool { return l.Wait.Deadlocked }) {
			d := describeCycle(cycle)
			for _, l := range cycle {
				known[l.Held.Name] = d
			}
		}
	}
	return known[name]
}
