package locktable

import (
	"errors"
	"fmt"

	"github.com/weblock/weblock/internal/wire"
)

// Verify returns an error if the table breaks one of its invariants, or a cached
// count is wrong. It walks the whole table, and is for tests to call after each step.
func (t *Table) Verify() error {
	v := verifier{Table: t, entriesOf: make(map[*key]int)}
	v.check(t.broken == nil, "%v", t.broken)
	v.check(len(t.changedKeys) == 0, "keys are left without an update")
	v.check(t.armed <= t.timers.next(), "the driver's timer is set for %v, and the next is due at %v", t.armed, t.timers.next())
	for _, e := range t.entries {
		v.entry(e)
	}
	for _, k := range t.keys {
		v.key(k)
	}
	for id, p := range t.pending {
		v.check(p.request.ID == id && p.timer.due() != Never, "request %d could be awaited for ever", id)
	}
	counted := [...]int{v.waiters, v.keysWaitedFor, v.holders, v.removals}
	cached := [...]int{t.queued, t.waitingKeys, t.holding, t.removing}
	v.check(counted == cached, "waiters, their keys, holders and clean-ups number %v, and the table says %v", counted, cached)
	v.check(v.resumers == t.resuming, "%d callers are resuming, and the table says %d", v.resumers, t.resuming)
	v.check(!t.closed || t.queued+t.resuming == 0, "callers wait in a closed table")
	return errors.Join(v.faults...)
}

// A verifier counts afresh what the table caches.
type verifier struct {
	*Table
	faults                                    []error
	entriesOf                                 map[*key]int
	waiters, keysWaitedFor, holders, removals int
	resumers                                  int
}

func (v *verifier) check(ok bool, format string, args ...any) {
	if !ok {
		v.faults = append(v.faults, fmt.Errorf(format, args...))
	}
}

func (v *verifier) entry(e *entry) {
	v.entriesOf[e.key]++
	if e.beingRemoved() {
		v.removals++
	}
	w := e.waiter
	v.check(e.key != nil && v.keys[e.key.name] == e.key, "the key of %s has left the table", e.value)
	v.check(v.entries[wire.EntryID(e.value)] == e, "%s is listed under another value", e.value)
	if w != nil {
		v.check(w.entry == e && w.key == e.key, "%s and its waiter disagree", e.value)
	}
	switch e.state {
	case unsent, maybeStored:
		if w != nil && w.state == Resuming {
			v.resumer(w)
		}
		v.check(w != nil && (w.state.Waiting() || w.state == Resuming), "%s is %v with nobody waiting for it", e.value, e.state)
		v.check((e.possibleWrites == 0) == (e.state == unsent), "%s is %v after %d possible writes", e.value, e.state, e.possibleWrites)
	case owned:
		v.check(w != nil && w.state == Holding, "%s is owned with no holder", e.value)
		v.check(e.timer.due() <= e.validUntil, "the lease of %s could end unnoticed", e.value)
	case aborted:
		v.check(w == nil && v.closed, "%s is aborted in an open table", e.value)
	case releasing, orphaned:
		v.check(w == nil, "%s is being removed while it is wanted", e.value)
		v.check(e.timer.due() != Never || v.isPending(e, wire.Release), "%s is %v, and nothing will come of it", e.value, e.state)
	case gone:
		v.check(false, "%s is gone but still listed", e.value)
	}
	for w := range e.releasers.all() {
		v.check(w.state == Releasing && w.entry == e, "%v is among the releasers of %s, and is %v", w.call.Caller, e.value, w.state)
		v.check(e.state == releasing || w.timer.due() != Never, "the release of %v could last for ever", w.call.Caller)
	}
}

func (v *verifier) resumer(w *Waiter) {
	v.resumers++
	e := w.entry
	v.check(e.participant != nil, "%v has no participant", w.call.Caller)
	v.check(w.takesOverHold() || w.timer.due() <= w.call.Deadline, "%v could miss its deadline", w.call.Caller)
	asks := e.timer.due() != Never || v.isPending(e, wire.Resume) || v.isPending(e, wire.StartRun)
	behindAnotherRun := w.run != nil && w.run.queue.first != w && !w.run.takingOver
	v.check(asks || behindAnotherRun, "%v will never ask to resume", w.call.Caller)
	v.check(w.run == nil || w.run.queue == w.key.runs[w.call.Resume.Digest], "%v waits in a queue that its key does not have", w.call.Caller)
}

func (v *verifier) runs(k *key) {
	for _, q := range k.runs {
		v.check(q.len > 0, "%s has an empty queue of runs", k.name)
		for w := range q.all() {
			v.check(w.state == Resuming && w.key == k, "%v is among the waiting runs of %s, and is %v", w.call.Caller, k.name, w.state)
		}
	}
	holding := 0
	for h := range k.holders.all() {
		if h.run != nil {
			holding++
		}
	}
	v.check(holding <= 1, "%d runs hold %s", holding, k.name)
}

func (v *verifier) isPending(e *entry, verb wire.Verb) bool {
	for _, p := range v.pending {
		if p.entry == e && p.request.Verb == verb {
			return true
		}
	}
	return false
}

func (v *verifier) key(k *key) {
	v.check(k.queue.total()+k.holders.len+k.entries+len(k.backgroundReleases) > 0, "%s is unused but still listed", k.name)
	v.check(k.entries == v.entriesOf[k], "%s has %d entries and counts %d", k.name, v.entriesOf[k], k.entries)
	v.check(!k.changed && len(k.dueCleanups) == 0, "%s is left without an update", k.name)
	v.check(k.poller.pending == nil || v.pending[k.poller.pending.request.ID] == k.poller.pending, "%s awaits a request that has ended", k.name)
	v.check(k.queue.skipped.len == 0 || k.queue.len > 0, "%s skips waiters for nobody", k.name)
	if k.pollPhase() == backoff && k.queue.first.state != TakingOver && !k.pollHeldBack() {
		v.check(k.timer.due() != Never, "%s has waiters and will never poll", k.name)
	}
	for _, b := range k.backgroundReleases {
		e := v.entries[b.entryID]
		underWay := e != nil && e.beingRemoved()
		if b.attempt != nil {
			underWay = v.pending[b.attempt.request.ID] == b.attempt
		}
		v.check(underWay, "%s counts a background release that has ended", k.name)
	}
	v.queue(k)
	v.runs(k)
	for h := range k.holders.all() {
		v.holders++
		v.check(h.state == Holding && h.key == k && h.entry.state == owned, "%v is among the holders of %s, and is %v", h.call.Caller, k.name, h.state)
		v.check(h == k.holders.first || h.entry.mayHoldWith(k.holders.first.entry), "holders of %s exclude each other", k.name)
	}
}

func (v *verifier) queue(k *key) {
	var waiters, noWaitCallers, nonReaders int
	for _, l := range [...]*list{&k.queue.list, &k.queue.skipped} {
		for w := range l.all() {
			waiters++
			if w.options().noWait() {
				noWaitCallers++
			}
			if !isReader(w) {
				nonReaders++
			}
			v.check(w.state.Waiting() && (w.state == Skipped) == (l == &k.queue.skipped) && w.key == k, "%v is in the wrong list of %s, being %v", w.call.Caller, k.name, w.state)
			v.check(w.state != Blocked || !w.pipelineContinues(), "%v waits while it may hold a later key", w.call.Caller)
			v.check(w.state == TakingOver || w.timer.due() <= w.call.Deadline, "%v could miss its deadline", w.call.Caller)
		}
	}
	counted, cached := [...]int{waiters, noWaitCallers, nonReaders}, [...]int{k.queue.total(), k.queue.noWaitCallers, k.queue.nonReaders}
	v.check(counted == cached, "%s has %v waiters, no-wait callers and writers, and counts %v", k.name, counted, cached)
	v.waiters += waiters
	v.keysWaitedFor += min(waiters, 1)
}
