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
	v.check(len(t.marked) == 0, "keys are left unsettled")
	v.check(t.armed <= t.timers.next(), "the driver's timer is set for %v, and the next is due at %v", t.armed, t.timers.next())
	for _, c := range t.entries {
		v.entry(c)
	}
	for _, k := range t.keys {
		v.key(k)
	}
	for id, f := range t.pending {
		v.check(f.request.ID == id && f.timer.due() != Never, "request %d could be awaited for ever", id)
	}
	counted := [...]int{v.waiters, v.keysWaitedFor, v.holders, v.cleaning}
	cached := [...]int{t.waiting, t.waitingKeys, t.holding, t.cleanups}
	v.check(counted == cached, "waiters, their keys, holders and clean-ups number %v, and the table says %v", counted, cached)
	v.check(v.resumers == t.resuming, "%d callers are resuming, and the table says %d", v.resumers, t.resuming)
	v.check(!t.closed || t.waiting+t.resuming == 0, "callers wait in a closed table")
	return errors.Join(v.faults...)
}

// A verifier counts afresh what the table caches.
type verifier struct {
	*Table
	faults                                    []error
	entriesOf                                 map[*key]int
	waiters, keysWaitedFor, holders, cleaning int
	resumers                                  int
}

func (v *verifier) check(ok bool, format string, args ...any) {
	if !ok {
		v.faults = append(v.faults, fmt.Errorf(format, args...))
	}
}

func (v *verifier) entry(c *entry) {
	v.entriesOf[c.key]++
	if c.cleaning() {
		v.cleaning++
	}
	w := c.waiter
	v.check(c.key != nil && v.keys[c.key.name] == c.key, "the key of %s has left the table", c.value)
	v.check(v.entries[wire.EntryID(c.value)] == c, "%s is listed under another value", c.value)
	v.check(w == nil || w.entry == c && w.key == c.key, "%s and its waiter disagree", c.value)
	switch c.state {
	case unsent, maybeStored:
		if w != nil && w.state == Resuming {
			v.resumers++
			v.check(c.participant != nil && w.timer.due() <= w.call.Deadline, "%v could miss its deadline, or has no party", w.call.Caller)
			v.check(c.timer.due() != Never || v.inFlight(c, wire.Resume), "%v will never ask to resume", w.call.Caller)
		}
		v.check(w != nil && (w.state.Waiting() || w.state == Resuming), "%s is %v with nobody waiting for it", c.value, c.state)
		v.check((c.offers == 0) == (c.state == unsent), "%s is %v after %d offers", c.value, c.state, c.offers)
	case owned:
		v.check(w != nil && w.state == Holding, "%s is owned with no holder", c.value)
		v.check(c.timer.due() <= c.until, "the lease of %s could end unnoticed", c.value)
	case aborted:
		v.check(w == nil && v.closed, "%s is kept, but was not aborted", c.value)
	case releasing, orphaned:
		v.check(w == nil, "%s is being removed while it is wanted", c.value)
		v.check(c.timer.due() != Never || v.inFlight(c, wire.Release), "%s is %v, and nothing will come of it", c.value, c.state)
	case gone:
		v.check(false, "%s is gone but still listed", c.value)
	}
	for w := range c.finishers.all() {
		v.check(w.state == Releasing && w.entry == c, "%v is among the finishers of %s, and is %v", w.call.Caller, c.value, w.state)
		v.check(c.state == releasing || w.timer.due() != Never, "the release of %v could last for ever", w.call.Caller)
	}
}

func (v *verifier) inFlight(c *entry, verb wire.Verb) bool {
	for _, f := range v.pending {
		if f.entry == c && f.request.Verb == verb {
			return true
		}
	}
	return false
}

func (v *verifier) key(k *key) {
	v.check(k.waiting()+k.holders.len+k.entries > 0, "%s is unused but still listed", k.name)
	v.check(k.entries == v.entriesOf[k], "%s has %d claims and counts %d", k.name, v.entriesOf[k], k.entries)
	v.check(!k.marked && len(k.dueCleanups) == 0, "%s is left unsettled", k.name)
	v.check(k.pending == nil || v.pending[k.pending.request.ID] == k.pending, "%s awaits a request that has ended", k.name)
	v.check(k.skipped.len == 0 || k.queue.len > 0, "%s skips waiters for nobody", k.name)
	if k.phase() == backoff && k.queue.first.state != TakingOver {
		v.check(k.timer.due() != Never, "%s has waiters and will never poll", k.name)
	}
	v.queue(k)
	for h := range k.holders.all() {
		v.holders++
		v.check(h.state == Holding && h.key == k && h.entry.state == owned, "%v is among the holders of %s, and is %v", h.call.Caller, k.name, h.state)
		v.check(h == k.holders.first || sameHold(h.entry, k.holders.first.entry) || h.options().Mode.Mixes(k.holders.first.options().Mode), "holders of %s exclude each other", k.name)
	}
}

func (v *verifier) queue(k *key) {
	var waiters, impatient, writers int
	for _, l := range [...]*list{&k.queue, &k.skipped} {
		for w := range l.all() {
			waiters++
			if w.options().noWait() {
				impatient++
			}
			if !isReader(w) {
				writers++
			}
			v.check(w.state.Waiting() && (w.state == Skipped) == (l == &k.skipped) && w.key == k, "%v is in the wrong list of %s, being %v", w.call.Caller, k.name, w.state)
			v.check(w.state == TakingOver || w.timer.due() <= w.call.Deadline, "%v could miss its deadline", w.call.Caller)
		}
	}
	counted, cached := [...]int{waiters, impatient, writers}, [...]int{k.waiting(), k.impatient, k.writers}
	v.check(counted == cached, "%s has %v waiters, no-wait callers and writers, and counts %v", k.name, counted, cached)
	v.waiters += waiters
	v.keysWaitedFor += min(waiters, 1)
}
