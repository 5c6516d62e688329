package locktable

import "github.com/weblock/weblock/internal/wire"

func (t *Table) release(w *Waiter, cutOff bool) {
	c, k := w.entry, w.key
	switch {
	case t.holds(w):
		if held := t.now.Sub(w.hold.Began); w.call.Usage != MultiKey {
			t.noteHoldTime(w.call.Namespace, held)
			k.load.noteHold(w, held, cutOff, t.now)
		}
		t.endHold(w, Releasing)
		c.finishers.pushBack(w)
		if !t.relay(k, c, w) {
			t.sendRelease(c, w.restUntil())
		}
	case w.state == Lost:
		t.become(w, Releasing)
		t.revive(c, w.call.Key)
		c.finishers.pushBack(w)
		t.sendRelease(c, w.restUntil())
	}
}

// restUntil is the end of the waiter's minimum hold, or 0.
func (w *Waiter) restUntil() Time {
	if w.options().MinHold == 0 || w.call.Usage == MultiKey {
		return 0
	}
	return w.hold.Began.Add(w.options().MinHold)
}

// abandon passes on a lock whose caller left before it began to work.
func (t *Table) abandon(w *Waiter) {
	c := w.entry
	if w.state == Holding {
		t.endHold(w, Done)
	} else {
		t.become(w, Done)
		t.revive(c, w.call.Key)
	}
	t.emit(Effect{Kind: Refuse, Waiter: w, Reason: Cancelled, Queued: c.key.waiting()})
	t.sendRelease(c, 0)
}

// revive brings a lost holder's claim back, so that it can be released: the key
// outlasts the lease's validity, by much if a renewal landed late.
func (t *Table) revive(c *entry, name string) {
	if c.state != gone {
		return
	}
	if twin := t.entries[c.id]; twin != nil { // late news of the value has started a sweep
		t.setEntryState(twin, gone)
		c.releaseAgain = true
	}
	t.register(t.keyFor(name), c)
}

// sendRelease frees the key. It never waits for another request.
func (t *Table) sendRelease(c *entry, restUntil Time) {
	k := c.key
	t.mark(k)
	t.setEntryState(c, releasing)
	c.cleanup = cleanup{restUntil: restUntil, giveUpAt: t.cleanupDeadline(c.until.Sub(t.now))}
	f := t.newRelease(forRelease, c)
	// The line travels with the release so that the lock is never free in between.
	// Readers free the lock only together, so only the last one here carries it. A
	// limited holder frees a seat, but one line in flight will fill all that are free.
	last := k.holders.len == 0
	if last && k.view.ticketed || k.queue.first != nil && (last || c.mode > wire.Exclusive && k.pending == nil) {
		t.attachCandidates(k, f)
	}
	if last && c.mode == wire.Exclusive && k.pending != f {
		t.pausePollsFor(k, f)
	}
	t.send(f, k.shard)
}

func (t *Table) newRelease(p purpose, c *entry) *pendingRequest {
	f := t.newRequest(p, wire.Release, c.key.name)
	f.entry = c
	f.request.Value, f.request.Mode = c.value, c.mode
	f.request.MinHold = max(c.restUntil.Sub(t.now), 0)
	t.nameParty(f, c)
	return f
}

func (t *Table) releaseEnded(f *pendingRequest, o *wire.Outcome) {
	if f.entry.participant == nil { // or sweepEnded answers its holder, since that may wait for a later try
		t.finishAll(f.entry, o)
	}
	t.setEntryState(f.entry, orphaned)
	t.sweepEnded(f, o)
}

func (t *Table) finishAll(c *entry, o *wire.Outcome) {
	for w := range c.finishers.all() {
		switch {
		case o.Fault != wire.NoFault:
			t.finish(w, Unavailable, o.Err)
		case o.Held || o.Resent: // an earlier copy may be why the value was gone
			t.finish(w, OK, nil)
		default:
			t.finishLost(w, NotHeld)
		}
	}
}

// finishLost ends a release that has found its value gone. That is a loss only
// while the lease is valid: any later, the key may simply have expired since the work ended.
func (t *Table) finishLost(w *Waiter, why Reason) {
	if t.now >= w.hold.validUntil {
		why = OK
	}
	t.finish(w, why, nil)
}

// finishUnconfirmed ends a release that the store has not confirmed in time.
func (t *Table) finishUnconfirmed(w *Waiter) { t.finish(w, Unavailable, wire.ErrNoAnswer) }

func (t *Table) finish(w *Waiter, reason Reason, err error) {
	if w.hold.Loss != OK {
		reason, err = w.hold.Loss, nil
	}
	w.entry.finishers.remove(w)
	t.timers.set(&w.timer, Never)
	t.become(w, Done)
	t.emit(Effect{Kind: Finish, Waiter: w, Reason: reason, Err: err})
}
