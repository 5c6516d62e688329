package locktable

import (
	"errors"
	"slices"

	"github.com/weblock/weblock/internal/wire"
)

// A waiter that resumes a hold joins, is refused and is admitted like any other (wait.go,
// grant.go). But it is in no queue, and the key's poller does not ask for it. Its own entry
// sends resume requests until the store has answered one, or the wait is over. A run does
// the same, but may be told to wait (run.go).

var (
	errOvertaken       = errors.New("the lock changed hands while the reply was on its way")
	errHoldUnconfirmed = errors.New("this process has yet to get the hold token's parking to Redis")
)

func (t *Table) startResume(w *Waiter) {
	ref := w.call.Resume
	t.setState(w, Resuming)
	t.resuming++
	w.entry = t.newEntry(w.key, ref.ParticipantID, wire.Exclusive)
	w.entry.waiter, w.entry.participant = w, &participant{digest: ref.Digest, id: ref.ParticipantID}
	if ref.Run {
		t.enqueueRun(w)
		return
	}
	t.emit(Effect{Kind: Joined, Waiter: w})
	t.sendResume(w.entry)
}

func (t *Table) sendResume(e *entry) {
	w := e.waiter
	w.attempts++
	t.addPossibleWrite(e)
	p := t.newRequest(forResume, wire.Resume, e.key.name)
	p.entry, p.waiter = e, w
	p.request.Mode, p.request.TTL, p.request.Priority = wire.Exclusive, w.options().TTL, wire.Normal
	t.attachParticipant(p, e)
	p.request.Participant.Value, p.request.Participant.Fence = w.call.Value, w.call.Resume.Fence
	e.participant.mayBeEarly = e.key.unconfirmedLender(e.participant.digest) != nil
	if w.run != nil {
		t.makeRunRequest(w, p)
	}
	t.send(p, e.key.shard)
}

func (t *Table) resumeEnded(p *pendingRequest, o *wire.Outcome) {
	e, w := p.entry, p.waiter
	if w.state != Resuming {
		return // it has left. Its clean-up makes the store remember that, so a late request cannot bring it back
	}
	if foundNoHold := o.Fault == wire.NoFault && !o.Held && !o.Busy; foundNoHold && e.participant.mayBeEarly {
		t.resumeCameEarly(e, o)
	}
	if w.run != nil && t.runRequestEnded(p, o) {
		return
	}
	validUntil := wire.ValidUntil(p.request.SentAt, p.request.TTL)
	h := w.key.holders.last
	excludedSince := h != nil && !sameHold(h.entry, e) && h.changedSince(p.request.SentAt)
	overtaken := excludedSince || p.request.SentAt <= e.evictedAt || w.overtakenByRun(p.request.SentAt)
	switch {
	case errors.Is(o.Err, wire.ErrTooManyParticipants):
		t.refuse(w, KeyFull, o.Err)
	case o.Fault != wire.NoFault:
		if o.Delivery == wire.NotSent {
			t.dropPossibleWrite(e)
		}
		t.resumeFailed(w, o.Fault, o.Err)
	case !o.Held:
		t.emit(Effect{Kind: Attempted, Waiter: w, Reason: Ended})
		e.possibleWrites = 0 // whatever an earlier try stored has ended with the hold
		t.setEntryState(e, unsent)
		t.refuse(w, Ended, nil)
	case validUntil <= t.now:
		t.resumeFailed(w, wire.Transient, errTooLate)
	case overtaken:
		// Since the request left, a caller here has won the lock or this one has been evicted. Only a
		// new request can tell who holds, and whether the hold goes on. The store is not at fault, so
		// no attempt limit forbids one.
		t.emit(Effect{Kind: Attempted, Waiter: w, Reason: Unavailable, Err: errOvertaken})
		t.sendResume(e)
	default:
		t.own(e, lease{validUntil: validUntil})
		e.participant.storedValue, w.hold.Fence = o.Holder, o.Fence
		if w.run != nil {
			t.endEarlierParticipants(w, o)
		}
		t.admit(w, o.Holder)
		w.key.poller.holdState = sighting{o.HoldState, t.now}
	}
}

// resumeCameEarly turns the outcome into a transient fault, since the hold may not have begun rather than ended:
//
//  1. The first holder parks the lock, and the request that would create the hold fails.
//  2. Its caller resumes the hold, to undo the parking. The store has no such hold.
//  3. The first holder's request is repeated, and parks the lock for a caller that was told that the hold had ended.
//
// The store answers again, so that request is repeated now, and the next try to resume finds what came of it.
func (t *Table) resumeCameEarly(e *entry, o *wire.Outcome) {
	o.Fault, o.Err = wire.Transient, errHoldUnconfirmed
	switch lender := e.key.unconfirmedLender(e.participant.digest); {
	case lender == nil:
	case lender.awaitsRetry():
		t.queueCleanup(lender)
	case lender.state == owned && !slices.Contains(t.rechecks.unsent, lender.waiter): // a caller that re-entered its lock has parked it
		t.rechecks.unsent = append(t.rechecks.unsent, lender.waiter)
		t.sendRechecks()
	}
}

func (t *Table) resumeFailed(w *Waiter, fault wire.Fault, err error) {
	t.emit(Effect{Kind: Attempted, Waiter: w, Reason: Unavailable, Err: err})
	w.entry.participant.fault = err
	if w.run != nil {
		w.run.queue.fault = err
	}
	// After a try that came too early the store is not at fault, so no attempt limit forbids another.
	cameEarly := errors.Is(err, errHoldUnconfirmed)
	outOfAttempts := w.outOfAttempts() && !cameEarly
	switch e := w.entry; {
	case fault == wire.Permanent || outOfAttempts || w.takesOverHold():
		t.giveUp(w)
	case cameEarly && w.key.unconfirmedLender(e.participant.digest) == nil: // the store has the hold by now, or never will
		t.sendResume(e)
	default:
		t.timers.set(&e.timer, t.now.Add(RetryPause(w.attempts-1)))
	}
}
