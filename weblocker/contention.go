package weblocker

import (
	"cmp"
	"log/slog"
	"slices"

	"github.com/weblock/weblock/internal/contention"
	"github.com/weblock/weblock/internal/contention/deadlock"
	"github.com/weblock/weblock/internal/contention/hotkeys"
	"github.com/weblock/weblock/internal/contention/reports"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// This file is what the contention monitor sees of a locker.

// keysPerRead is how many keys a snapshot copies before it lets others have the driver's mutex.
const keysPerRead = 128

// monitored implements [contention.Locker].
type monitored struct {
	driver *driver
	log    *backgroundLog
}

func (mon *monitored) Snapshot(names []string) []contention.KeySnapshot {
	keys := make([]contention.KeySnapshot, 0, len(names))
	for chunk := range slices.Chunk(names, keysPerRead) {
		mon.driver.read(func(table *locktable.Table, now wire.Time) {
			for _, name := range chunk {
				keys = append(keys, snapshotKey(table, name, now))
			}
		})
	}
	return keys
}

func snapshotKey(table *locktable.Table, name string, now wire.Time) contention.KeySnapshot {
	snap := contention.KeySnapshot{Name: name}
	for waiter := range table.WaitersOf(name) {
		w, since := waitOf(waiter), waiter.Call().Since
		if !waiter.State().Waiting() {
			snap.Holders = append(snap.Holders, contention.Holder{Count: w.sequence, Asked: since, Began: waiter.Hold().Began, Call: w})
			continue
		}
		snap.Waiters, snap.FirstWaiter = snap.Waiters+1, min(cmp.Or(snap.FirstWaiter, w.sequence), w.sequence)
		if w.request.outer != nil && now.Sub(since) >= reports.Interval {
			snap.Nested = append(snap.Nested, w.describeNested())
		}
	}
	return snap
}

// describeNested lists the locks that the wait's context still holds through the same locker.
func (w *wait) describeNested() contention.NestedWait {
	r := w.request
	nested := contention.NestedWait{Call: w, Wait: reports.Wait{
		Count: w.sequence, Asked: r.start.UnixMilli(), Mode: r.options.mode(), Fails: r.options.failOnDeadlock,
		Deadlocked: r.deadlock.Load() != nil, Key: reports.Key{Name: r.name, Namespace: r.key.Namespace, ID: r.key.ID},
	}}
	for k := range outwards(r.outer) {
		h := k.hold
		h.mu.Lock()
		live := h.request.core == r.core && k.users > 0 && h.ended == nil
		h.mu.Unlock()
		// A lock that re-entered is left out. The one that it joined is further out, and has the same hold.
		if live && k.reentered == nil {
			nested.Holds = append(nested.Holds, contention.Held{Name: h.request.name, Count: h.sequence})
		}
	}
	return nested
}

func (*monitored) MarkDeadlocked(calls []contention.WaitingCall, cycle deadlock.Cycle) {
	var dl *Deadlock
	if cycle != nil {
		dl = describeCycle(cycle)
	}
	for _, call := range calls {
		call.(*wait).request.deadlock.Store(dl)
	}
}

func (mon *monitored) WarnOfHotKey(warning hotkeys.Warning) {
	attrs := append(keyAttrs(Key(warning.Key)), slog.Int("refused", warning.Refused), slog.Int("queue", warning.Queue))
	if warning.Holder != "" {
		attrs = append(attrs, slog.String("holder", describeHolder(warning.Holder).String()))
	}
	mon.log.write(slog.LevelWarn, "weblock: hot key", attrs...)
}

// Location implements [contention.HoldingCall].
func (w *wait) Location() string { return w.request.site.Location(w.request.ctx) }

// ReportDeadlock implements [contention.WaitingCall]. The caller's own goroutine writes the log line.
func (w *wait) ReportDeadlock(log bool) {
	r := w.request
	r.core.driver.read(func(*locktable.Table, wire.Time) {
		if dl := r.deadlock.Load(); dl != nil && w.waiter.State().Waiting() {
			r.events.recordDeadlock(dl, log, r.options.failOnDeadlock)
		}
	})
	w.wakeForEvents()
	if r.options.failOnDeadlock {
		r.core.driver.step(locktable.Deadlocked{Waiter: &w.waiter})
	}
}
