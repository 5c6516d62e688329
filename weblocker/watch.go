package weblocker

import (
	"cmp"
	"time"

	"github.com/weblock/weblock/internal/contention/hotkeys"
	"github.com/weblock/weblock/internal/contention/reports"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// While any key is contended, a timer runs one round after another. A round copies
// what the table knows of those keys, writes the notes that have changed, starts a
// search for deadlocks, and warns of hot keys. No caller waits for any of it.

// censusStride is how many keys a round copies before it lets others have the mutex.
const censusStride = 128

// A watch is the state of the rounds. core.mu guards it.
type watch struct {
	state     watchState
	timer     *time.Timer
	contended map[string]wire.Time // since when, by key
	writer    reports.Writer
	search    search
	ranking   hotkeys.Ranking
	alarms    hotkeys.Alarms
}

type watchState uint8

const (
	watchIdle    watchState = iota
	watchRunning            // the timer is set, or a round is under way
	watchStopped            // by Close
)

// contendLocked notes that the call has found its lock taken.
func (c *call) contendLocked(now wire.Time) {
	c.contended = true
	w := &c.core.watch
	if _, known := w.contended[c.name]; known || c.options.noWait() || w.state == watchStopped {
		return
	}
	if w.contended == nil {
		w.contended = make(map[string]wire.Time)
	}
	w.contended[c.name] = now
	c.core.startRoundsLocked()
}

func (c *core) startRoundsLocked() {
	if w := &c.watch; w.state == watchIdle {
		w.state, w.timer = watchRunning, time.AfterFunc(reports.Interval, c.round)
	}
}

// stopRounds removes the locker's notes.
func (c *core) stopRounds() {
	c.mu.Lock()
	w := &c.watch
	if w.state == watchRunning {
		w.timer.Stop()
	}
	w.state = watchStopped
	writes := w.writer.Clear()
	c.mu.Unlock()
	c.writeNotes(writes)
}

func (c *core) writeNotes(writes []reports.Write) {
	for _, w := range writes {
		c.store.WriteReport(w.Name, w.Text)
	}
}

func (c *core) round() {
	census := c.takeCensus()
	census.markSuspects()
	drafts := census.drafts()

	c.mu.Lock()
	w := &c.watch
	if w.state == watchStopped {
		c.mu.Unlock()
		return
	}
	writes := w.writer.Plan(c.now(), drafts)
	c.startSearchLocked(census.nested)
	warnings, owed := w.alarms.Due(time.Now())
	if owed || len(w.contended) > 0 || !w.writer.Idle() {
		defer c.nextRound()
	} else {
		w.state, w.contended = watchIdle, nil
	}
	c.mu.Unlock()

	c.writeNotes(writes)
	c.warnOfHotKeys(warnings)
}

func (c *core) nextRound() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watch.state == watchRunning {
		c.watch.timer.Reset(reports.Interval)
	}
}

// A census is one round's copy of the contended keys.
type census struct {
	keys             []keyCensus              // those that are worth a note
	nested           []nestedWait             // the waits that have lasted a round, under a context that holds a lock
	awaitedElsewhere map[string]bool          // the locks that the last search found a holder waiting for
	waits            map[*call][]reports.Wait // the same, by each holder that they keep waiting
}

type keyCensus struct {
	reports.Draft
	holders []*call // one for each of the Holds
}

func (c *core) takeCensus() *census {
	s := &census{waits: make(map[*call][]reports.Wait)}
	c.mu.Lock()
	defer c.mu.Unlock()
	s.awaitedElsewhere = c.watch.search.awaited
	// Waits come first, since they make the keys that their contexts hold worth a note.
	c.eachContendedLocked(func(name string, now wire.Time) {
		for w := range c.table.WaitersOf(name) {
			if w.State().Waiting() && now.Sub(w.Call().Since) >= reports.Interval {
				s.addWaitLocked(w)
			}
		}
	})
	for holder := range s.waits {
		c.watch.contended[holder.name] = cmp.Or(c.watch.contended[holder.name], c.now())
	}
	c.eachContendedLocked(func(name string, now wire.Time) {
		switch k, worthNote := s.copyKeyLocked(c.table, name); {
		case c.backend == onQuorum || !worthNote && k.Waiters == 0:
			delete(c.watch.contended, name)
		case worthNote || now.Sub(c.watch.contended[name]) >= reports.Interval:
			s.keys = append(s.keys, k)
		}
	})
	return s
}

// eachContendedLocked lets go of the mutex now and then, so it may miss a key that is added meanwhile.
func (c *core) eachContendedLocked(visit func(name string, now wire.Time)) {
	now, visited := c.now(), 0
	for name := range c.watch.contended {
		visit(name, now)
		if visited++; visited%censusStride == 0 {
			c.mu.Unlock()
			now = c.now()
			c.mu.Lock()
		}
	}
}

func (s *census) addWaitLocked(w *locktable.Waiter) {
	c := w.Call().Caller.(*call)
	if c.outer == nil || c.core.backend == onQuorum {
		return
	}
	wait := reports.Wait{
		Count: c.count, Asked: c.start.UnixMilli(), Mode: c.options.spec.Mode, Fails: c.options.failOnDeadlock,
		Deadlocked: c.deadlock.Load() != nil, Key: reports.Key{Name: c.name, Namespace: c.key.Namespace, ID: c.key.ID},
	}
	nested := false
	for k := range outwards(c.outer) {
		if k.holder.core != c.core || k.inside == 0 || k.holder.hold.ended != nil {
			continue
		}
		nested = true
		if waits := s.waits[k.holder]; len(waits) == 0 || waits[len(waits)-1] != wait { // it may have re-entered
			s.waits[k.holder] = append(waits, wait)
		}
	}
	if nested {
		s.nested = append(s.nested, nestedWait{call: c, waiter: w, count: c.count})
	} else {
		c.deadlock.Store(nil)
	}
}

// copyKeyLocked also reports whether the key's holders alone are worth a note: one
// waits for another lock, or began much later than its value says.
func (s *census) copyKeyLocked(table *locktable.Table, name string) (k keyCensus, worthNote bool) {
	k.Name = name
	for w := range table.WaitersOf(name) {
		switch c := w.Call().Caller.(*call); {
		case w.State().Waiting():
			k.Waiters, k.First = k.Waiters+1, min(cmp.Or(k.First, c.count), c.count)
		case w.State() == locktable.Holding:
			began, waits := w.Hold().Began, s.waits[c]
			k.Holds, k.holders = append(k.Holds, reports.Hold{Count: c.count, Began: began, Waits: waits}), append(k.holders, c)
			worthNote = worthNote || len(waits) > 0 || began.Sub(w.Call().Since) >= reports.Interval
		}
	}
	return k, worthNote
}

// markSuspects finds the keys and the waits that could be on a cycle. A cycle enters each
// of its locks by one holder's wait and leaves it by another's. These are reported and
// searched first, so that any number of other nested waits cannot hide a deadlock.
func (s *census) markSuspects() {
	awaitedHere := make(map[string]bool, len(s.nested))
	for _, w := range s.nested {
		awaitedHere[w.call.name] = true
	}
	suspects := make(map[uint64]bool) // by count
	for i := range s.keys {
		k := &s.keys[i]
		if !awaitedHere[k.Name] && !s.awaitedElsewhere[k.Name] {
			continue
		}
		for _, h := range k.Holds {
			for _, w := range h.Waits {
				k.Suspect, suspects[w.Count] = true, true
			}
		}
	}
	for i := range s.nested {
		s.nested[i].suspect = suspects[s.nested[i].count]
	}
}

// drafts adds what is too slow to work out under the mutex.
func (s *census) drafts() []reports.Draft {
	drafts := make([]reports.Draft, len(s.keys))
	for i, k := range s.keys {
		for j, holder := range k.holders {
			if h := &k.Holds[j]; len(h.Waits) > 0 {
				h.Place = holder.site.Location(holder.ctx)
			}
		}
		drafts[i] = k.Draft
	}
	return reports.MostUseful(drafts)
}
