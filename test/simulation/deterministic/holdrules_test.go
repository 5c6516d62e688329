package deterministic

import (
	"slices"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// This file has the rules that are particular to hold tokens. Participants also keep every other
// rule, except that those of one hold do not exclude each other, and that a caller which resumes
// is in no queue.

// A hold is what the checker knows of one acquisition that has a hold token.
type hold struct {
	digest  string
	value   string // the first holder's
	fence   int64
	lockers []*locker // those that have had a participant in it

	// When the store was first and last seen with the hold, and then without it. Each is 0 until then.
	storedAt, lastSeenAt, endedAt time.Duration

	// The key must stay taken until parkedUntil, and may be parked until parkedAtMost.
	parkedUntil, parkedAtMost time.Duration
	// lastToEndParkings is the latest participant whose release asked to end the parkings that it found.
	lastToEndParkings *caller
}

func (h *hold) wasStoredBefore(t time.Duration) bool { return h.storedAt != 0 && h.storedAt < t }

func (c *caller) sharesHoldWith(other *caller) bool { return c.hold != nil && c.hold == other.hold }

// subjectOf returns the value that a request acts on. A caller that has resumed sends none,
// so its hold's value stands in.
func (w *world) subjectOf(r *wire.Request) string {
	if r.Participant != nil {
		if h := w.lock(r.Key).holdWith(r.Participant.Digest); h != nil {
			return h.value
		}
	}
	return r.Value
}

func (k *lock) holdWith(digest string) *hold {
	if i := slices.IndexFunc(k.holds, func(h *hold) bool { return h.digest == digest }); i >= 0 {
		return k.holds[i]
	}
	return nil
}

// watchResume checks the admission of a caller that has resumed.
func (w *world) watchResume(c *caller) {
	w.tally.resumes++
	if got := c.waiter.Hold(); wire.EntryID(got.Value) != wire.EntryID(c.hold.value) || got.Fence != c.hold.fence {
		w.violate(holdTokens, "%v resumed the hold of %s, and has %s with the fencing token %d", c, c.hold.value, got.Value, got.Fence)
	}
}

// watchParking records what a Park that has succeeded promises. It promises nothing if another
// participant has released meanwhile, since that one may have found the parking and ended it.
func (w *world) watchParking(c *caller) {
	if c.parks == 0 || c.hold == nil {
		return
	}
	if other := c.hold.lastToEndParkings; other != nil && other != c && other.ended >= c.ended {
		return
	}
	w.tally.parkings++
	c.hold.parkedUntil = max(c.hold.parkedUntil, c.ended+c.parks*99/100-2*ms)
}

// cameBeforeOwnHold reports whether c presented a hold token that its own locker had made, and had yet
// to get to the store. Package weblocker gives out such a hold token only after a fault.
func (c *caller) cameBeforeOwnHold() bool {
	return c.resumed && c.l == c.hold.lockers[0] && !c.hold.wasStoredBefore(c.joined)
}

// holdMayHaveEnded reports whether c could rightly be told that the hold which it tried to resume is over.
func (w *world) holdMayHaveEnded(c *caller) bool {
	h := c.hold
	if !h.wasStoredBefore(c.joined) || w.marked(h.value, evicted) {
		return true
	}
	atWork := slices.ContainsFunc(c.k.holders, func(other *caller) bool { return other.hold == h && other.validity() > 0 })
	return !atWork && w.now >= h.parkedUntil
}

// checkHolds compares a lock's holds with the store, before and after each request. It returns the
// store's entry for the holder, if any of the lock's holds has had a hold token.
func (w *world) checkHolds(k *lock) (stored wire.Entry) {
	if len(k.holds) == 0 {
		return stored
	}
	if holders := w.store.Inspect(w.micros(), k.name).Holders; len(holders) > 0 {
		stored = holders[0]
	}
	_, digest, _ := wire.ParseHold(stored.Value)
	k.unattendedUntil = min(k.unattendedUntil, w.now)
	for i, h := range k.holds {
		var left time.Duration
		switch has := h.digest == digest; {
		case has:
			left = stored.Time + ms
			w.watchStoredHold(k, h, stored, len(k.holds)-1-i)
		case h.storedAt != 0 && h.endedAt == 0:
			h.endedAt = w.now
		}
		if w.now+left < h.parkedUntil && !w.marked(h.value, evicted) {
			w.violate(holdTokens, "the hold of %s was parked until %v, and the store has it for %v", h.value, h.parkedUntil, left)
		}
	}
	return stored
}

// watchStoredHold checks the hold that has the lock now. So many holds were lent after it.
func (w *world) watchStoredHold(k *lock, h *hold, stored wire.Entry, laterHolds int) {
	// The store remembers a hold that has ended only within these limits.
	remembered := w.now < h.lastSeenAt+wire.HoldMemory && laterHolds <= wire.MaxEarlierHolds
	if h.endedAt != 0 && remembered {
		w.violate(holdTokens, "the hold of %s ended at %v, and has come back", h.value, h.endedAt)
	}
	if h.storedAt == 0 {
		h.storedAt = w.now
	}
	h.endedAt, h.lastSeenAt = 0, w.now
	if stored.Parked || stored.InMinHold {
		k.unattendedUntil = w.now + stored.Time*102/100 + ms // a waiter times this on its own clock, which may be slow
	}
	if stored.Parked && w.now < k.ticketWithdrawnBy { // the message may go to a waiter that has just left
		w.excuseKey(k, 0)
	}
	// In the last millisecond of a minimum hold, the store shows the key as parked.
	if stored.Parked && stored.Time > 0 && w.now > max(h.parkedAtMost, w.calmSince(k)) {
		w.violate(holdTokens, "the hold of %s is still parked, and no parking should last beyond %v", h.value, h.parkedAtMost)
	}
}

// excuseOvertakenLeave allows for a race in which a key stands idle until its next poll:
//
//  1. A participant leaves, and what remains of its hold ends sooner than its lease would have.
//  2. A later request of the same locker overtakes that release, and is told the old expiry.
//  3. The store sends that locker no message, since the release's reply has the new expiry.
//     But the table goes by the later request's reply.
func (w *world) excuseOvertakenLeave(k *lock, p *packet) {
	r, view := p.request, k.lockerView(p.from)
	if r.TicketAction != wire.ReplaceTicket {
		return
	}
	if r.Participant != nil && r.SentAt < view.lastSentAt {
		w.excuseKey(k, 0)
	}
	view.lastSentAt = max(view.lastSentAt, r.SentAt)
}

// excuseLeaving allows for two ways in which a caller that gives up can delay the others.
func (w *world) excuseLeaving(c *caller, why locktable.Reason) {
	// The store tells only the oldest ticket that a hold now ends sooner. If that waiter
	// leaves, the next finds out by its own poll.
	if !c.resumed {
		c.k.ticketWithdrawnBy = w.now + w.roundTrip
		if w.now < c.k.unattendedUntil {
			w.excuseKey(c.k, 0)
		}
	}
	// The clean-up of a resume request leaves no trace if the store has no record of the hold yet.
	// If the record and then the resume request arrive after it, the key is kept for the caller's TTL.
	if c.resumed && why != locktable.Ended && !c.hold.wasStoredBefore(c.joined) {
		w.mark(c.hold.value, lateCandidate)
		w.excuseKey(c.k, c.opts.TTL)
	}
}

// checkNobodyAtWork looks for a participant that was left in the store, although every locker
// that has taken part in its hold has nothing left to do.
func (w *world) checkNobodyAtWork(k *lock, digest string, stored wire.Entry) {
	h := k.holdWith(digest)
	mayHaveOne := slices.ContainsFunc(h.lockers, func(l *locker) bool { return !l.hasCleanedUp() })
	if !stored.Parked && !stored.InMinHold && !mayHaveOne && !w.marked(h.value, lateCandidate) {
		w.violate(leftovers, "every participant has left the hold of %s, and the store still has one at work", h.value)
	}
}
