package locktable

import "github.com/weblock/weblock/internal/wire"

// This file is how a holder lets go, and how it learns whether it held to the end.

func (t *Table) release(in Release) {
	w := in.Waiter
	e, k := w.entry, w.key
	switch {
	case t.checkLease(w):
		if held := t.now.Sub(w.hold.Began); w.call.Usage != MultiKey {
			t.holdTimes.record(w.call.Namespace, held)
			k.overload.recordHold(w, held, in.CutOff, t.now)
		}
		t.endHold(w, Releasing)
		e.releasers.pushBack(w)
		if t.relay(k, e, w) {
			return
		}
	case w.state == Lost:
		t.setState(w, Releasing)
		t.restoreEntry(e, w.call.Key)
		e.releasers.pushBack(w)
	default:
		return
	}
	t.sendRelease(e, w.minHoldEnd())
	// A call for several keys that is refused waits only briefly for the release of those that it had.
	if in.Background || w.call.Usage == MultiKey {
		t.addBackgroundRelease(e, nil)
	}
}

// minHoldEnd is the end of the waiter's minimum hold, or 0. A hold that never began has none.
func (w *Waiter) minHoldEnd() Time {
	if w.options().MinHold == 0 || w.call.Usage == MultiKey {
		return 0
	}
	return w.hold.Began.Add(w.options().MinHold)
}

// abandon passes on a lock whose caller left before it began to work.
func (t *Table) abandon(w *Waiter) {
	e := w.entry
	if w.state == Holding {
		t.endHold(w, Done)
	} else {
		t.setState(w, Done)
		t.restoreEntry(e, w.call.Key)
	}
	t.emit(Effect{Kind: Refuse, Waiter: w, Reason: Cancelled, Queued: e.key.queue.total()})
	t.sendRelease(e, 0)
	t.addBackgroundRelease(e, nil) // the caller does not wait for this release either
	t.stopPipelineAt(w)
}

// restoreEntry brings a lost holder's entry back into the table, so that it can be released.
// The key in the store outlasts the lease's validity, by much if a renewal arrived late.
func (t *Table) restoreEntry(e *entry, name string) {
	if e.state != gone {
		return
	}
	// A late reply about the value may have made an orphan of it meanwhile. This entry takes over its clean-up.
	if orphan := t.entries[e.id]; orphan != nil {
		t.setEntryState(orphan, gone)
		e.releaseAgain = true
	}
	t.addEntry(t.keyFor(name), e)
}

// sendRelease frees the key. It never waits for another request.
func (t *Table) sendRelease(e *entry, minHoldEnd Time) {
	k := e.key
	t.markChanged(k)
	t.setEntryState(e, releasing)
	e.removal = removal{minHoldEnd: minHoldEnd, giveUpAt: t.cleanupDeadline(e.validUntil.Sub(t.now))}
	p := t.newRelease(forRelease, e)
	if k.releaseCarriesQueue(e) {
		t.attachCandidates(k, p)
	}
	// A poll could overtake this release, and be refused by the value that it removes.
	if k.holders.len == 0 && e.mode == wire.Exclusive && k.poller.pending != p {
		t.pausePollsFor(k, p)
	}
	t.send(p, k.shard)
}

// releaseCarriesQueue reports whether the release of e is to list the key's candidates. The
// store can then pass the lock on in the same step, so that it is never free in between.
func (k *key) releaseCarriesQueue(e *entry) bool {
	hasWaiters := k.queue.first != nil
	if k.holders.len == 0 {
		return hasWaiters || k.poller.mayHaveTicket
	}
	// Readers free the lock only together. A limited holder frees a permit, but one
	// pending request with candidates will fill all the permits that are free.
	return hasWaiters && e.mode > wire.Exclusive && k.poller.pending == nil
}

func (t *Table) newRelease(why purpose, e *entry) *pendingRequest {
	p := t.newRequest(why, wire.Release, e.key.name)
	p.entry = e
	p.request.Value, p.request.Mode = e.value, e.mode
	p.request.MinHold = max(e.minHoldEnd.Sub(t.now), 0)
	t.attachParticipant(p, e)
	return p
}

// releaseEnded handles the outcome of a holder's release or of a clean-up. The entry
// is then gone, unless the release must be repeated.
func (t *Table) releaseEnded(p *pendingRequest, o *wire.Outcome) {
	e := p.entry
	if p.purpose == forRelease {
		t.markChanged(e.key)
	}
	// A clean-up that left when nobody waited here withdraws this locker's ticket, and does not wake it.
	// A quorum does that even to the ticket of a newcomer whose poll has overtaken the clean-up.
	withdrewAnyTicket := p.request.TicketAction == wire.ReplaceTicket && len(p.request.Candidates) == 0
	if p.purpose == forCleanup && withdrewAnyTicket && t.cfg.Unordered {
		if k := t.keys[p.request.Key]; k != nil {
			t.pollNowIfWaiting(k)
		}
	}
	switch {
	case e.participant != nil:
		t.finishParticipant(p, o)
	case p.purpose == forRelease:
		t.finishReleasers(e, o)
	}
	if !e.beingRemoved() {
		return // restoreEntry has replaced it
	}
	if pause, repeat := t.planRepeat(p, o); repeat {
		t.setEntryState(e, orphaned)
		t.timers.set(&e.timer, t.now.Add(pause))
	} else {
		t.setEntryState(e, gone)
	}
}

// finishReleasers tells those who wait for a release how it went. A release that does not
// find its value normally means that the lock was lost. The exception is this race:
//
//  1. The store applies the release, and passes the lock on.
//  2. The connection breaks before the reply arrives.
//  3. The store's client sends the request again, and this copy finds the value gone.
//
// The outcome is then marked Resent. The work ended inside its lease, so that counts as success.
func (t *Table) finishReleasers(e *entry, o *wire.Outcome) {
	for w := range e.releasers.all() {
		switch {
		case o.Fault != wire.NoFault:
			t.finish(w, Unavailable, o.Err)
		case o.Held || o.Resent:
			t.finish(w, OK, nil)
		default:
			t.finishNotHeld(w, NotHeld)
		}
	}
}

// finishNotHeld ends a release whose value was gone from the store. That is a loss only while
// the lease is valid. Any later, the key may simply have expired since the work ended.
func (t *Table) finishNotHeld(w *Waiter, why Reason) {
	if t.now >= w.hold.validUntil {
		why = OK
	}
	t.finish(w, why, nil)
}

// finish ends a waiter's release. A loss before the release overrides any other reason.
func (t *Table) finish(w *Waiter, reason Reason, err error) {
	if w.hold.Loss != OK {
		reason, err = w.hold.Loss, nil
	}
	w.entry.releasers.remove(w)
	t.timers.set(&w.timer, Never)
	t.setState(w, Done)
	t.emit(Effect{Kind: Finish, Waiter: w, Reason: reason, Err: err})
}
