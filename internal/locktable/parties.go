package locktable

import (
	"strconv"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A hold that has a token is shared by its parties: the first holder, and whoever
// has resumed it (resume.go). Each party is a claim with a lease of its own, which
// is renewed, lost, released and swept like any other. Only the requests differ:
// they name the party, and the store frees the lock when the last has gone.
//
// Lend makes a holder the first party without sending anything. What it changes
// travels with each of the party's requests until one has been confirmed, so it
// does not matter which of them the store sees first, or how often.

// A participant is the part of a claim that matters once its hold has a token.
type participant struct {
	digest, id string
	// stored is the lock's value, which ends in the digest. It is "" until the store has confirmed it.
	stored string
	fault  error // of its last try to resume

	parkings  int  // how many it has asked for, which numbers the last
	parkUntil Time // the end of the last, or 0 once the store has confirmed it
	unparks   bool // its release ends the parkings that its Resume found
}

func (t *Table) lend(w *Waiter, digest string, park time.Duration) {
	if !t.holds(w) {
		return
	}
	if w.entry.participant == nil {
		w.entry.participant = &participant{digest: digest, id: wire.FirstParticipant}
		w.hold.Value = wire.HoldValue(w.entry.value, digest)
	}
	if p := w.entry.participant; park > 0 {
		p.parkings++
		p.parkUntil = max(p.parkUntil, t.now.Add(park)) // it stands for an earlier one that is still in doubt
	}
}

// Lent reports whether the store has confirmed that the waiter's hold has a token.
func (w *Waiter) Lent() bool {
	return w.entry != nil && w.entry.participant != nil && w.entry.participant.stored != ""
}

// nameParty makes f a request of the claim's party, if it has one.
func (t *Table) nameParty(f *pendingRequest, c *entry) {
	p, r := c.participant, &f.request
	if p == nil {
		return
	}
	// Once the first holder's lease is over, its value in the store may be that of a late claim.
	first := p.id == wire.FirstParticipant
	r.Participant = &wire.Participant{Digest: p.digest, ID: p.id, CreatesHold: first && p.stored == "" && t.now < c.until, EndsParkings: p.unparks}
	if !first {
		r.Value = wire.NoValue
	}
	if r.Participant.CreatesHold && c.waiter != nil {
		r.MinHold = max(c.waiter.restUntil().Sub(t.now), 0)
	}
	if p.parkUntil > t.now {
		r.Participant.Parking, r.Participant.Park = p.parkingID(), p.parkUntil.Sub(t.now)
	}
}

func (p *participant) parkingID() string { return p.id + "/" + strconv.Itoa(p.parkings) }

// partyExtended comes before extensionEnded, and reports whether that has been put off.
// A request that was sent under the plain value finds that value gone if the founding
// has overtaken it. That is no loss, so it is sent again as the party's.
func (t *Table) partyExtended(f *pendingRequest, o *wire.Outcome) (resent bool) {
	c, sent := f.entry, f.request.Participant
	switch {
	case c.participant == nil || o.Fault != wire.NoFault || c.state != owned || !t.holds(c.waiter):
	case sent == nil && !o.Held:
		again := t.newExtension(f.purpose, c, f.request.TTL)
		again.question = f.question
		t.send(again, f.shard)
		return true
	case sent != nil && o.Held:
		c.participant.stored = o.Holder
		if sent.Parking == c.participant.parkingID() {
			c.participant.parkUntil = 0
		}
	}
	return false
}

// prepareDeparture settles what the release of a party does to the hold's parkings.
// One that has lost its lease has no say: another may have taken up its work, or be about to.
func (t *Table) prepareDeparture(w *Waiter, keepParking bool) {
	switch {
	case w.entry == nil || w.entry.participant == nil:
	case t.holds(w):
		w.entry.participant.unparks = !keepParking
	case w.state == Lost:
		w.entry.participant.parkUntil = 0
	}
}

// partyLeft takes in the outcome of a party's release, first or repeated, for the
// holder that waits for it. A release that the store turned down, as it does while
// a slot migrates, is repeated by the sweep, and the holder waits one command timeout.
func (t *Table) partyLeft(f *pendingRequest, o *wire.Outcome) {
	for w := range f.entry.finishers.all() {
		parks := f.request.Participant.Parking != ""
		switch {
		case o.Fault == wire.Transient && o.Delivery == wire.Answered && !o.Held && !o.Resent && !t.closed:
			t.timers.set(&w.timer, w.hold.Ended.Add(t.cfg.CommandTimeout))
		case o.Fault != wire.NoFault:
			t.finish(w, Unavailable, o.Err)
		case o.Held, o.Resent && !parks: // an earlier copy may be why the hold was gone
			t.finish(w, OK, nil)
		case o.Resent:
			t.finish(w, Unavailable, wire.ErrNoAnswer)
		case parks: // however well the work went, the key is not kept for the token
			t.finish(w, NotHeld, nil)
		default:
			t.finishLost(w, NotHeld)
		}
	}
}

// evictParties ends the parties here to a hold that was removed by force. The store
// tells each by itself, but release 1 tells only the first holder's locker.
func (t *Table) evictParties(name, value string) {
	if k := t.keys[name]; k != nil && k.exclusiveHolder() != nil {
		for h := range k.holders.all() {
			if h.entry.participant != nil && wire.EntryID(h.hold.Value) == wire.EntryID(value) {
				t.loseEntry(h.entry, Evicted)
			}
		}
	}
}

// sameHold reports whether two claims are parties to one hold, and so do not exclude each other.
func sameHold(a, b *entry) bool {
	return a.participant != nil && b.participant != nil && a.participant.digest == b.participant.digest
}
