package locktable

import (
	"errors"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// This file is how a waiter gets the lock.
//
// A grant comes in the reply to a request, or in a message from another locker's release.
// Either may have been delayed for any time. That is safe because of how the lease is counted:
//
//  1. The table sends a request, with its send time on this process's clock.
//  2. The store starts the lease at some later moment, and echoes that send time in the grant.
//  3. The table counts the lease from the send time, less an allowance for clock drift.
//
// So the lease always ends here before it ends in the store, and a delay only leaves less
// of it. If too little is left, the waiter does not start, but asks again.

var errTooLate = errors.New("the reply came after the lease had ended")

func (t *Table) receiveMessage(m *wire.Message) {
	switch m.Kind {
	case wire.Granted:
		if m.SentAt <= t.lastSentAt { // a later time cannot be the echo of a request of ours
			t.receiveGrant(m.Key, wire.Grant{Value: m.Value, SentAt: m.SentAt, Lease: m.Lease, Fence: m.Fence}, nil)
		}
	case wire.Evicted:
		t.evicted(m.Key, wire.EvictedValue(m.Value))
	case wire.Revoked:
		t.revoked(m.Key, m.Value)
	case wire.Changed:
		if k := t.keys[m.Key]; k != nil {
			t.pollNowIfWaiting(k)
			t.wakeRuns(k)
		}
	}
}

// A grantStatus says what a waiter can do with a grant.
type grantStatus uint8

const (
	usable      grantStatus = iota
	unconfirmed             // the waiter may have the lock, but must ask for a full lease first
	tooLate                 // even a full lease was over before the grant arrived
	unwanted                // its waiter holds already, or has gone
)

// receiveGrant handles every grant. It came in the outcome o, or in a message if o is nil.
func (t *Table) receiveGrant(name string, g wire.Grant, o *wire.Outcome) grantStatus {
	e := t.recordMaybeStored(name, g.Value, g.Lease)
	if e == nil {
		return unwanted
	}
	k, w, byMessage := e.key, e.waiter, o == nil
	if byMessage && e.mode != wire.Exclusive {
		// The store has left a placeholder, which blocks other lockers until this one says who is next.
		k.poller.mayHaveTicket = true
		t.pollNow(k)
	}
	if e.state == maybeStored || e.state == orphaned {
		e.value = g.Value // on a quorum it has the number of the attempt that won
	}
	if e.state != maybeStored {
		return unwanted
	}
	if w.cutFromPipeline() {
		t.refuse(w, Cancelled, nil)
		return unwanted
	}
	status := t.checkGrant(w, g)
	switch {
	case status == usable:
		t.acceptGrant(w, g, o)
	case status == unconfirmed:
		t.confirm(w)
		// Nobody can use the lock until it is confirmed. So poll at once, without waiting
		// for the reply to a request that left before the grant.
		if byMessage && w == k.queue.first && e.mode == wire.Exclusive {
			t.stopAwaitingReply(k)
		}
	case w.state == Confirming:
		t.setState(w, Queued)
	}
	return status
}

func (t *Table) checkGrant(w *Waiter, g wire.Grant) grantStatus {
	evictedSince := g.SentAt <= w.entry.evictedAt
	if evictedSince || w.key.conflictingHolderSince(g.SentAt, w.options().Mode) {
		return unconfirmed
	}
	left := wire.ValidUntil(g.SentAt, g.Lease).Sub(t.now)
	switch {
	case g.FullLease && left > 0:
		return usable
	case g.FullLease:
		return tooLate
	case t.needsFullLease(w), left < t.minProvisionalLease(w):
		return unconfirmed
	}
	return usable
}

// needsFullLease reports whether the waiter is promised more than a provisional lease gives.
func (t *Table) needsFullLease(w *Waiter) bool {
	return w.call.Usage == Manual || w.options().MinHold > 0 || t.cfg.RequireFullLease
}

// minProvisionalLease is what a provisional lease must have left, so that there is time to extend it.
func (t *Table) minProvisionalLease(w *Waiter) time.Duration {
	return min(w.options().TTL, t.cfg.TicketTTL) / 2
}

// conflictingHolderSince reports whether a holder here that excludes mode was admitted
// after the request with this send time had left. The store has then granted the lock to
// both, so it has lost one of the two grants, and only a new request can tell which.
func (k *key) conflictingHolderSince(sentAt Time, mode wire.Mode) bool {
	h := k.holders.last
	return h != nil && !h.options().Mode.Mixes(mode) && h.changedSince(sentAt)
}

// confirm has the next poll ask for a full lease for w. That also gives it a new fencing
// token, since the lock may have had other holders since the grant.
func (t *Table) confirm(w *Waiter) {
	k := w.key
	if w.state == TakingOver {
		return
	}
	// The candidates are only the first waiter and those that can enter with it.
	amongCandidates := w.state != Skipped && !w.options().exclusive() && w.options().Mode == k.queue.first.options().Mode
	if !amongCandidates {
		k.queue.moveToFront(w)
	}
	if w.state != Confirming {
		t.setState(w, Confirming)
	}
	w.lastSentBeforeState = t.lastSentAt // for a second grant too, replies to earlier requests are out of date
	t.pollNow(k)
}

// acceptGrant lets a waiter start on a usable grant.
func (t *Table) acceptGrant(w *Waiter, g wire.Grant, o *wire.Outcome) {
	e := w.entry
	t.own(e, lease{validUntil: wire.ValidUntil(g.SentAt, g.Lease), provisional: !g.FullLease})
	e.possibleWrites++ // so that no dropPossibleWrite can make its release look needless
	w.hold.Fence, w.key.poller.fault = g.Fence, nil
	t.startChain(w, o)
	t.admit(w, e.value)
	t.checkQueueForRelay(e)
}

// own records that the store has given an entry this lease. The store would not have done
// so if it still had a holder that excludes the entry, so any such holder here has lost its lock.
func (t *Table) own(e *entry, granted lease) {
	holders := &e.key.holders
	for h := holders.first; h != nil && !e.mayHoldWith(h.entry); h = holders.first {
		t.loseEntry(h.entry, NotHeld)
	}
	t.setEntryState(e, owned)
	e.lease = granted
}

func (e *entry) mayHoldWith(other *entry) bool { return e.mode.Mixes(other.mode) || sameHold(e, other) }

// admit makes a waiter the holder of its entry, which is owned. The lock has this value in the store.
func (t *Table) admit(w *Waiter, value string) {
	k := w.key
	t.reportAttempt(k.poller.pending, w, OK, nil, value)
	if w.state == TakingOver || w.state == Resuming { // these attempts are not the poller's
		t.emit(Effect{Kind: Attempted, Waiter: w, Holder: value})
	}
	t.stopWaiting(w)
	t.setState(w, Holding)
	k.holders.pushBack(w)
	t.holding++
	w.hold.Value, w.hold.Admitted, w.hold.Began = value, t.now, t.now
	t.startHoldTimers(w)
	t.recordHolder(k, value, nil)
	t.emit(Effect{Kind: Admit, Waiter: w})
	// The next waiter needs a ticket. A group's pending request has brought one already.
	if w.options().exclusive() || k.poller.pending == nil {
		t.pollNowIfWaiting(k)
	}
	if w.options().exclusive() {
		t.queueBlocked(k, Never)
	}
}

// evicted handles the news that a value was removed from the store by force.
func (t *Table) evicted(name, value string) {
	t.evictParticipants(name, value)
	t.revoked(name, value)
}

// revoked is evicted for one entry alone. Other participants in its hold go on.
func (t *Table) revoked(name, value string) {
	switch e := t.findEntry(name, value); {
	case e == nil:
	case e.state == owned:
		t.loseEntry(e, Evicted)
	default:
		e.evictedAt = t.lastSentAt
	}
}
