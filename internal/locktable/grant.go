package locktable

import (
	"errors"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

var errTooLate = errors.New("the reply came after the lease had ended")

func (t *Table) message(m *wire.Message) {
	switch m.Kind {
	case wire.Granted:
		if m.SentAt <= t.lastSentAt { // or it is no echo of a stamp of ours
			t.granted(m.Key, wire.Grant{Value: m.Value, SentAt: m.SentAt, Lease: m.Lease, Fence: m.Fence}, nil)
		}
	case wire.Evicted:
		t.evicted(m.Key, m.Value)
	case wire.Changed:
		if k := t.keys[m.Key]; k != nil && k.queue.first != nil {
			t.pollNow(k)
		}
	}
}

// granted is the one way to the lock from the store. The grant came in the
// outcome o, or in a message if o is nil.
func (t *Table) granted(name string, g wire.Grant, o *wire.Outcome) verdict {
	c := t.recordMaybeStored(name, g.Value, g.Lease)
	if c == nil {
		return unwanted
	}
	k, w := c.key, c.waiter
	if o == nil && c.mode != wire.Exclusive {
		k.view.ticketed = true
		t.pollNow(k) // the store has left a placeholder, until it hears who is next
	}
	if c.state == maybeStored || c.state == orphaned {
		c.value = g.Value // on a quorum it differs from the value offered
	}
	if c.state != maybeStored {
		return unwanted
	}
	v := t.judge(w, g)
	switch {
	case v == usable:
		t.admit(w, g, o)
	case v == unconfirmed:
		t.confirm(w)
		// The lock stands idle until it is confirmed, so that does not wait for a request that came too soon.
		if o == nil && w == k.queue.first && c.mode == wire.Exclusive {
			t.pausePollsFor(k, nil)
		}
	case w.state == Confirming:
		t.become(w, Queued)
	}
	return v
}

// A verdict is what a grant is worth.
type verdict uint8

const (
	usable      verdict = iota
	unconfirmed         // the waiter may have the lock, but must ask for a whole lease first
	tooLate             // even a whole lease was over before it was heard of
	unwanted            // its waiter holds already, or has gone
)

func (t *Table) judge(w *Waiter, g wire.Grant) verdict {
	if g.SentAt <= w.entry.evictedAt || w.key.heldSince(g.SentAt, w.options().Mode) {
		return unconfirmed
	}
	left := wire.ValidUntil(g.SentAt, g.Lease).Sub(t.now)
	switch {
	case g.FullLease && left > 0:
		return usable
	case g.FullLease:
		return tooLate
	case w.call.Usage == Detached || w.options().MinHold > 0 || t.cfg.RequireFullLease:
		return unconfirmed // these callers are promised more than a short lease
	case left < t.minProvisionalLease(w):
		return unconfirmed
	}
	return usable
}

// minProvisionalLease is what a short lease must have left, so that there is time to raise it.
func (t *Table) minProvisionalLease(w *Waiter) time.Duration {
	return min(w.options().TTL, t.cfg.TicketTTL) / 2
}

// heldSince reports whether a holder here that excludes mode was admitted after
// the request with this stamp was sent. The store has then lost one of the two
// grants, and only a new request can tell which.
func (k *key) heldSince(stamp Time, mode wire.Mode) bool {
	h := k.holders.last
	return h != nil && !h.options().Mode.Mixes(mode) && h.entered >= stamp
}

// confirm has the next poll ask for a whole lease. That also mints a new fence,
// since the lock may have been through other hands since the grant.
func (t *Table) confirm(w *Waiter) {
	k := w.key
	if w.state == TakingOver {
		return
	}
	// A line names only the first waiter and those that can enter with it.
	if w.state == Skipped {
		k.skipped.remove(w)
		k.queue.pushFront(w)
	} else if w.options().exclusive() || w.options().Mode != k.queue.first.options().Mode {
		k.queue.remove(w)
		k.queue.pushFront(w)
	}
	if w.state != Confirming {
		t.become(w, Confirming)
	}
	w.entered = t.lastSentAt
	t.pollNow(k)
}

// admit lets a waiter start on a usable grant.
func (t *Table) admit(w *Waiter, g wire.Grant, o *wire.Outcome) {
	k, c := w.key, w.entry
	// The store would not have made this grant if it still had a holder that excludes it.
	for h := k.holders.first; h != nil && !h.options().Mode.Mixes(c.mode); h = k.holders.first {
		t.loseEntry(h.entry, NotHeld)
	}
	t.setEntryState(c, owned)
	c.offers++ // so that no retraction can make its release look needless
	c.lease = lease{until: wire.ValidUntil(g.SentAt, g.Lease), provisional: !g.FullLease}
	w.hold.Fence = g.Fence
	k.view.fault = nil
	t.startChain(w, o)
	t.startHold(w)
	t.surveyForRelay(c)
}

// startHold makes a waiter the holder of its claim, which is owned.
func (t *Table) startHold(w *Waiter) {
	k, c := w.key, w.entry
	t.reportAttempt(k.pending, w, OK, nil, c.value)
	if w.state == TakingOver {
		t.emit(Effect{Kind: Attempted, Waiter: w, Holder: c.value})
	}
	t.dequeue(w)
	t.seat(w, c.value)
}

// seat starts the hold of a waiter that is in no queue. The lock has this value.
func (t *Table) seat(w *Waiter, value string) {
	k := w.key
	t.become(w, Holding)
	k.holders.pushBack(w)
	t.holding++
	w.hold.Value, w.hold.Admitted, w.hold.Began = value, t.now, t.now
	t.startClocks(w)
	t.seeHolder(k, value)
	t.emit(Effect{Kind: Admit, Waiter: w})
	if k.queue.first != nil && (w.options().exclusive() || k.pending == nil) {
		t.pollNow(k)
	}
	if w.options().exclusive() {
		t.refuseImpatient(k)
	}
}

// evicted takes in word that a value was removed by force.
func (t *Table) evicted(name, value string) {
	t.evictParties(name, value)
	c := t.findEntry(name, value)
	switch {
	case c == nil:
	case c.state == owned:
		t.loseEntry(c, Evicted)
	default:
		c.evictedAt = t.lastSentAt
	}
}
