package locktable

import (
	"errors"

	"github.com/weblock/weblock/internal/wire"
)

// A waiter that resumes a hold does not queue. It is in none of its key's lists,
// and its claim asks the store until it is answered, or the wait is over.

var errOvertaken = errors.New("the lock changed hands while the reply was on its way")

func (t *Table) resume(in Resume) {
	w := in.Waiter
	k := t.keyFor(w.call.Key)
	t.watchShard(k, w)
	refusal := Effect{Kind: Refuse, Waiter: w}
	switch {
	case t.closed:
		refusal.Reason = Closed
	case t.resuming >= t.cfg.MaxTotalWaiters:
		refusal.Reason = TableFull
	case t.outageEnds(k, w):
		refusal.Reason, refusal.Err = Unavailable, k.shard.cause()
	}
	if refusal.Reason != OK {
		t.become(w, Done)
		t.emit(refusal)
		return
	}
	t.become(w, Resuming)
	t.resuming++
	w.key, w.hold.Fence = k, in.Fence
	w.entry = t.newEntry(k, in.ParticipantID, wire.Exclusive)
	w.entry.waiter, w.entry.participant = w, &participant{digest: in.Digest, id: in.ParticipantID}
	t.emit(Effect{Kind: Joined, Waiter: w})
	t.timers.set(&w.timer, min(w.call.Deadline, t.nextOutageCheck(w)))
	t.askToResume(w.entry)
}

func (t *Table) askToResume(c *entry) {
	w := c.waiter
	w.attempts++
	t.offer(c)
	f := t.newRequest(forResume, wire.Resume, c.key.name)
	f.entry, f.waiter = c, w
	f.request.Mode, f.request.TTL, f.request.Priority = wire.Exclusive, w.options().TTL, wire.Normal
	t.nameParty(f, c)
	t.send(f, c.key.shard)
}

func (t *Table) resumeEnded(f *pendingRequest, o *wire.Outcome) {
	c, w := f.entry, f.waiter
	if w.state != Resuming {
		return // its claim is swept, and the store remembers that
	}
	until := wire.ValidUntil(f.request.SentAt, f.request.TTL)
	switch h := w.key.holders.last; {
	case errors.Is(o.Err, wire.ErrTooManyParticipants):
		t.refuseResume(w, KeyFull, o.Err)
	case o.Fault != wire.NoFault:
		if o.Delivery == wire.NotSent {
			t.retract(c)
		}
		t.resumeFailed(w, o.Fault, o.Err)
	case !o.Held || f.request.SentAt <= c.evictedAt:
		t.emit(Effect{Kind: Attempted, Waiter: w, Reason: Ended})
		c.offers = 0 // whatever an earlier try stored has ended with the hold
		t.setEntryState(c, unsent)
		t.refuseResume(w, Ended, nil)
	case until <= t.now:
		t.resumeFailed(w, wire.Transient, errTooLate)
	case h != nil && !sameHold(h.entry, c) && h.entered >= f.request.SentAt:
		// Only a new request can tell who holds. The store is not at fault, so no attempt limit forbids one.
		t.emit(Effect{Kind: Attempted, Waiter: w, Reason: Unavailable, Err: errOvertaken})
		t.askToResume(c)
	default:
		t.admitParty(w, o.Holder, until)
	}
}

func (t *Table) resumeFailed(w *Waiter, fault wire.Fault, err error) {
	t.emit(Effect{Kind: Attempted, Waiter: w, Reason: Unavailable, Err: err})
	if w.entry.participant.fault = err; fault == wire.Permanent || w.spentAttempts() {
		t.refuseResume(w, Unavailable, err)
		return
	}
	t.timers.set(&w.entry.timer, t.now.Add(RetryPause(w.attempts-1)))
}

// checkResume ends a wait that has reached its deadline or its outage limit.
func (t *Table) checkResume(w *Waiter) {
	if t.now < w.call.Deadline && !t.outageEnds(w.key, w) {
		t.timers.set(&w.timer, min(w.call.Deadline, t.nextOutageCheck(w)))
		return
	}
	switch fault := w.entry.participant.fault; {
	case fault != nil:
		t.refuseResume(w, Unavailable, fault)
	case t.outageEnds(w.key, w) || t.looksHung(w.call.Since, w):
		t.refuseResume(w, Unavailable, wire.ErrNoAnswer)
	default:
		t.refuseResume(w, Timeout, nil)
	}
}

func (t *Table) admitParty(w *Waiter, stored string, until Time) {
	k, c := w.key, w.entry
	// The store would not have the hold if it still had a holder that excludes it.
	for h := k.holders.first; h != nil && !sameHold(h.entry, c); h = k.holders.first {
		t.loseEntry(h.entry, NotHeld)
	}
	t.setEntryState(c, owned)
	c.lease, c.participant.stored = lease{until: until}, stored
	t.emit(Effect{Kind: Attempted, Waiter: w, Holder: stored})
	t.resuming--
	t.mark(k)
	t.seat(w, stored)
}

// refuseResume ends the wait. If the store may have made the waiter a party, that is swept.
func (t *Table) refuseResume(w *Waiter, reason Reason, err error) {
	t.resuming--
	t.disown(w)
	t.timers.set(&w.timer, Never)
	t.become(w, Done)
	w.key = nil
	t.emit(Effect{Kind: Refuse, Waiter: w, Reason: reason, Err: err})
}

func (t *Table) closeResumes() {
	for _, c := range inOrder(t.entries) {
		if w := c.waiter; w != nil && w.state == Resuming {
			t.refuseResume(w, Closed, nil)
		}
	}
}
