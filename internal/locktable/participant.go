package locktable

import (
	"errors"
	"strconv"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A hold that has a hold token is shared by its participants: the first holder, and whoever
// has resumed it (resume.go). Each participant is an entry with a lease of its own, which
// is renewed, lost, released and cleaned up like any other. Only the requests differ:
// they name the participant, and the store frees the lock when the last has gone.
//
// Lend makes a holder the first participant without sending anything. The new hold and any
// parking travel with each of the participant's requests until one has been confirmed. So it
// does not matter which of them the store sees first, or how often.

var errFinishTooLate = errors.New("the finish came too late: the run's lease had ended in Redis, and another run had begun or the hold had ended")

// A participant is the part of an entry that matters once its hold has a hold token.
type participant struct {
	digest, id string
	// storedValue is the lock's value, which ends in the digest. It is "" until the store has confirmed it.
	storedValue string
	fault       error // of its last try to resume
	mayBeEarly  bool  // that try left before the store had confirmed the hold (resume.go)

	parkings     int  // how many it has asked for, which numbers the last
	parkUntil    Time // the end of the last, or 0 once the store has confirmed it
	endsParkings bool // its release ends the parkings that it found when it resumed
	finishes     bool // it is a run, and its release finishes the hold
}

func (pt *participant) parkingID() string { return pt.id + "/" + strconv.Itoa(pt.parkings) }

// recordConfirmed records what a successful extension shows that the store has. pt may be nil.
func (pt *participant) recordConfirmed(o *wire.Outcome) {
	sent := o.Request.Participant
	if pt == nil || sent == nil {
		return
	}
	pt.storedValue = o.Holder
	if sent.Parking == pt.parkingID() {
		pt.parkUntil = 0
	}
}

func (t *Table) lend(w *Waiter, digest string, park time.Duration) {
	if !t.checkLease(w) {
		return
	}
	e := w.entry
	if e.participant == nil {
		e.participant = &participant{digest: digest, id: wire.FirstParticipant}
		w.hold.Value, w.key.lender = wire.HoldValue(e.value, digest), e
	}
	if pt := e.participant; park > 0 {
		pt.parkings++
		pt.parkUntil = max(pt.parkUntil, t.now.Add(park)) // it also covers an earlier parking that is still unconfirmed
	}
}

// Lent reports whether the store has confirmed that the waiter's hold has a hold token.
func (w *Waiter) Lent() bool {
	return w.entry != nil && w.entry.participant != nil && w.entry.participant.storedValue != ""
}

// unconfirmedLender returns the entry in this process whose next request may create the hold with this digest, or nil.
func (k *key) unconfirmedLender(digest string) *entry {
	e := k.lender
	if e == nil || e.state == gone || e.participant.digest != digest || e.participant.storedValue != "" {
		return nil
	}
	return e
}

// attachParticipant makes p a request of the entry's participant, if it has one.
func (t *Table) attachParticipant(p *pendingRequest, e *entry) {
	pt, r := e.participant, &p.request
	if pt == nil {
		return
	}
	first := pt.id == wire.FirstParticipant
	// Only a valid lease may create the hold. After it has ended, the first holder's value
	// can be in the store only because a delayed acquire request wrote it again.
	createsHold := first && pt.storedValue == "" && t.now < e.validUntil
	r.Participant = &wire.Participant{Digest: pt.digest, ID: pt.id, CreatesHold: createsHold, EndsParkings: pt.endsParkings, Finishes: pt.finishes}
	if !first {
		r.Value = wire.NoValue
	}
	if createsHold && e.waiter != nil {
		r.Participant.Worked = t.now.Sub(e.waiter.hold.Began)
		r.MinHold = max(e.waiter.minHoldEnd().Sub(t.now), 0)
	}
	if pt.parkUntil > t.now {
		r.Participant.Parking, r.Participant.Park = pt.parkingID(), pt.parkUntil.Sub(t.now)
	}
}

// resendAsParticipant repeats an extension that has lost this race:
//
//  1. The extension leaves under the holder's plain value.
//  2. The holder lends the lock, and its next request overtakes the extension. That request
//     creates the hold, which adds the digest to the stored value.
//  3. The extension does not find the plain value, although the lock has not been lost.
func (t *Table) resendAsParticipant(p *pendingRequest) {
	again := t.newExtension(p.purpose, p.entry, p.request.TTL)
	again.extendID = p.extendID
	t.send(again, p.shard)
}

// prepareToLeaveHold decides what a participant's release does to the hold's parkings. One that
// has lost its lease leaves them alone, since another may have taken up its work, or be about to.
func (t *Table) prepareToLeaveHold(w *Waiter, keepParking bool) {
	switch {
	case w.entry == nil || w.entry.participant == nil:
	case t.checkLease(w):
		pt := w.entry.participant
		passedOn := w.run != nil && pt.parkings > 0 // that parking stands, however the run ends
		pt.endsParkings = !keepParking || passedOn
		pt.finishes = w.run != nil && !keepParking && !passedOn
	case w.state == Lost:
		w.entry.participant.parkUntil = 0
	}
}

// finishParticipant is finishReleasers for a participant. The store turns its release down
// while a cluster slot migrates. The clean-up then repeats it, and the participant waits for
// that for up to one command timeout.
func (t *Table) finishParticipant(p *pendingRequest, o *wire.Outcome) {
	parks, finishes := p.request.Participant.Parking != "", p.request.Participant.Finishes
	onlyLeaves := !parks && !finishes
	turnedDown := o.Fault == wire.Transient && o.Delivery == wire.Answered && !o.Held && !o.Resent
	if o.Fault == wire.NoFault && p.entry.key != nil {
		t.wakeRuns(p.entry.key) // they need not wait for the store's message
	}
	for w := range p.entry.releasers.all() {
		w.hold.Finished = w.hold.Finished || o.Finished
		switch {
		case turnedDown && !t.closed:
			t.timers.set(&w.timer, w.hold.Ended.Add(t.cfg.CommandTimeout))
		case o.Fault != wire.NoFault:
			t.finish(w, Unavailable, o.Err)
		case o.Held, o.Resent && onlyLeaves: // an earlier copy may be why the hold was gone
			t.finish(w, OK, nil)
		case o.Resent: // it is not known whether an earlier copy made the parking, or finished the hold
			t.finish(w, Unavailable, wire.ErrNoAnswer)
		case parks: // however well the work went, there is no parking for the hold token
			t.finish(w, NotHeld, nil)
		case finishes && t.now >= w.hold.validUntil: // the work was protected, but the job may run again
			t.finish(w, Unavailable, errFinishTooLate)
		default:
			t.finishNotHeld(w, NotHeld)
		}
	}
}

// evictParticipants ends this process's participants in a hold that was removed by force. The
// store sends a message for each, but a process that runs weblock's release 1 sends one only to the first holder's locker.
func (t *Table) evictParticipants(name, value string) {
	k := t.keys[name]
	if k == nil || k.exclusiveHolder() == nil {
		return
	}
	for h := range k.holders.all() {
		if h.entry.participant != nil && wire.EntryID(h.hold.Value) == wire.EntryID(value) {
			t.loseEntry(h.entry, Evicted)
		}
	}
}

// sameHold reports whether two entries are participants in one hold, and so do not exclude each other.
func sameHold(a, b *entry) bool {
	return a.participant != nil && b.participant != nil && a.participant.digest == b.participant.digest
}
