package locktable

import (
	"slices"

	"github.com/weblock/weblock/internal/wire"
)

// This file is how a request carries a key's queue, and what its outcome means for the queue.
//
// The store does not see the whole queue. A poll, a release or a clean-up lists the
// candidates: the waiters that could enter next, together, and at most one behind them.
// The store grants the lock to those that it can, and makes the first of the others this
// locker's ticket. With readers r1 and r2, a writer w and a reader r3 in the queue, the
// candidates are r1, r2 and w. If the readers get in, w's ticket keeps later callers back.

const (
	// maxCandidates bounds the shared or limited waiters that one request lets in.
	maxCandidates = 128
	// minLimitedCandidates is how many limited waiters a request lists when the last one let
	// in few. The store reads every candidate, however few permits are free.
	minLimitedCandidates = 8
)

// attachCandidates makes p the request that carries the key's queue. It supersedes
// a pending request that did, since its send time is later.
func (t *Table) attachCandidates(k *key, p *pendingRequest) {
	t.skipOutOfTime(k)
	r := &p.request
	r.TicketAction, r.TicketTTL, r.Candidates = wire.ReplaceTicket, t.ticketTTL(), p.firstCandidate[:0]

	// A barger has no ticket, so it is a candidate only in its own attempts.
	if w := p.waiter; w != nil && w.options().Barging && w == k.queue.first {
		t.addCandidate(p, w, 0)
	}
	switch owner := k.queue.ticketOwner(); {
	case owner == nil:
	case owner.options().exclusive():
		t.addCandidate(p, owner, 0)
	default:
		t.addGroupCandidates(k, p, owner)
	}
	if len(r.Candidates) > 0 {
		t.pausePollsFor(k, p)
	}
	// The store is now up to date. But if only bargers wait, they still need their own poll.
	if len(r.Candidates) > 0 || k.queue.first == nil {
		k.poller.due = Never
	}
}

func (p *pendingRequest) hasCandidate(w *Waiter) bool {
	return slices.ContainsFunc(p.request.Candidates, func(c wire.Ticket) bool { return c.Value == w.call.Value })
}

// pausePollsFor holds back the key's polls until p has ended, in place of the request that did.
func (t *Table) pausePollsFor(k *key, p *pendingRequest) {
	t.stopAwaitingReply(k)
	k.poller.pending = p
	if k.poller.silentSince == 0 {
		k.poller.silentSince = t.now
	}
}

// stopAwaitingReply lets the key poll again before its pending request has ended.
func (t *Table) stopAwaitingReply(k *key) {
	if p := k.poller.pending; p != nil {
		t.reportAttempt(p, p.waiter, Cancelled, nil, "")
	}
	k.poller.pending = nil
}

// addGroupCandidates adds first, which is shared or limited, and the waiters of its mode
// that follow it. Then it adds one more to keep the locker's position in the store's queue.
func (t *Table) addGroupCandidates(k *key, p *pendingRequest, first *Waiter) {
	mode, room := first.options().Mode, maxCandidates
	if mode != wire.Shared {
		room = min(int(mode), maxCandidates, max(2*k.poller.lastGranted, minLimitedCandidates))
	}
	if mode > minLimitedCandidates && k.queue.len > minLimitedCandidates {
		// In strict order, lockers whose waiters alternate would fill one permit a round
		// trip, however many are free. The slack lets each pass the other by two round trips.
		p.request.PlaceholderSlack = 2 * k.poller.roundTrip
	}
	for w := first; w != nil; w = w.next {
		bothReaders := isReader(first) && isReader(w)
		switch opts := w.options(); {
		case opts.Barging:
		case opts.Mode == mode && room > 0:
			t.addCandidate(p, w, 0)
			room--
		case opts.exclusive():
			t.addCandidate(p, w, 0)
			return
		case !bothReaders:
			t.addCandidate(p, w, wire.Placeholder)
			return
		case k.queue.nonReaders == 0:
			return // readers need no position among readers, and the next poll follows at once
		}
	}
}

// addCandidate adds a waiter to the request, with these flags and those that its options and state need.
func (t *Table) addCandidate(p *pendingRequest, w *Waiter, flags wire.Flags) {
	opts, e := w.options(), t.entryFor(w)
	storeSilent := w.key.poller.contact == unanswered
	if opts.Fenced {
		flags |= wire.Fenced
	}
	if opts.Barging {
		flags |= wire.Barging
	}
	if w.call.Recursive {
		flags |= wire.Nested
	}
	// A full lease for a process that has died would block the key for a whole TTL. So only
	// a waiter's own attempt asks for one, and only at first contact or to confirm a grant.
	firstContact := e.state == unsent && !storeSilent
	if p.waiter != nil && (firstContact || w.state == Confirming) {
		flags |= wire.FullLease
	}
	pollsBlind := p.purpose == forPoll && storeSilent
	if opts.noWait() || pollsBlind {
		flags |= wire.NoEnqueue
	}
	ttl := opts.TTL
	if p.request.TicketTTL > t.cfg.TicketTTL && !flags.Has(wire.FullLease) {
		ttl = min(ttl, t.cfg.TicketTTL) // a ticket that lives longer must not win a longer lease for a dead waiter
	}
	t.addPossibleWrite(e)
	p.request.Candidates = append(p.request.Candidates, wire.Ticket{Value: w.call.Value, TTL: ttl, Since: w.call.Since, Mode: opts.Mode, Flags: flags})
}

// queueRequestEnded handles the outcome of the request that the key's polls waited for, and
// plans the next poll. Its grants have been handled already, so the candidates that are
// still in the queue did not get the lock.
func (t *Table) queueRequestEnded(k *key, p *pendingRequest, o *wire.Outcome) {
	pl := &k.poller
	// While the store was silent, polls enqueued no ticket.
	ticketMissing := pl.contact == unanswered && p.purpose == forPoll
	pl.pending, pl.lastGranted = nil, len(o.Grants)
	pl.recordOutcome(o, t.now)
	t.markChanged(k)
	// If somebody here has the lock, that is later knowledge than the reply's. But the reply
	// may tell of participants in other processes.
	h := k.exclusiveHolder()
	describesOwnHold := h != nil && h.hold.Value == o.Holder && o.HoldState != nil && !h.changedSince(p.request.SentAt)
	if len(o.Grants) == 0 && (h == nil || describesOwnHold) {
		t.recordHolder(k, o.Holder, o.HoldState)
	}
	// In the gap of a foreign turn the store refuses the candidates and names no holder. A
	// takeover that finds this has no victim: whoever holds next came after its wait began.
	if o.Fault == wire.NoFault && o.Holder == "" && len(o.Grants) == 0 && len(p.request.Candidates) > 0 {
		k.queue.assignVictims("")
	}
	t.cleanUpBlockingOrphan(k, o.Holder)

	w := p.waiter // whose attempt it was, if anybody's
	switch {
	case o.Fault != wire.NoFault:
		t.reportAttempt(p, w, Unavailable, pl.fault, "")
		t.stopPipelines(k)
		t.queueRequestFailed(k, p, w, o.Fault)
	case k.firstWaiterRefused(p, o):
		if first := k.queue.first; first.state != Blocked {
			t.setState(first, Blocked)
		}
		t.reportAttempt(p, w, Locked, nil, o.Holder)
		pl.pollBy(t.now.Add(t.pauseAfterRefusal(k, o)))
		// The first waiter may be a barger, and the ticket's owner behind it may have changed.
		owner := k.queue.ticketOwner()
		ownerChanged := owner != nil && owner != k.queue.first && !p.hasCandidate(owner)
		if ticketMissing || ownerChanged {
			t.pollNow(k)
		}
		t.queueBlocked(k, p.request.SentAt)
	default: // the queue has changed since the request left
		result := Locked
		if w != nil && w.state == Confirming {
			result = OK
		}
		t.reportAttempt(p, w, result, nil, o.Holder)
		t.pollNowIfWaiting(k)
	}
	if w != nil && w.state.Waiting() && w.outOfAttempts() {
		// A waiter that has won may still confirm its grant, unless the store is failing.
		if mayConfirm := w.state == Confirming && pl.fault == nil; !mayConfirm {
			t.giveUp(w)
		}
	}
}

// firstWaiterRefused reports whether the reply says that the key's present first waiter must
// wait, and so that nothing is gained by asking again at once.
func (k *key) firstWaiterRefused(p *pendingRequest, o *wire.Outcome) bool {
	w := k.queue.first
	if w == nil || w.state == TakingOver || hasGrantFor(o, w.call.Value) {
		return false
	}
	if w.state == Confirming && w.changedSince(p.request.SentAt) {
		return false // a grant by message has overtaken this reply
	}
	// Behind a holder in this process a barger is never a candidate, so no reply could say more of it.
	blockedBarger := w.options().Barging && k.behindLocalHolder()
	if o.Enqueued == w.call.Value || blockedBarger {
		return true
	}
	// A candidate that was neither granted nor enqueued was refused, if the store looked at it.
	// Only a poll makes sure of that, since a quorum's release ignores the candidates.
	return p.purpose == forPoll && slices.ContainsFunc(p.request.Candidates, func(c wire.Ticket) bool {
		return c.Value == w.call.Value && !c.Flags.Has(wire.Placeholder)
	})
}

// queueRequestFailed plans what follows a fault. w is the waiter whose attempt it was, or nil.
func (t *Table) queueRequestFailed(k *key, p *pendingRequest, w *Waiter, fault wire.Fault) {
	stillPolling := w != nil && w.state.Waiting() && w.state != TakingOver
	switch {
	case k.queue.first == nil:
	case p.purpose != forPoll:
		t.pollNow(k)
	case fault == wire.Permanent && stillPolling:
		t.refuse(w, Unavailable, k.poller.fault)
	default:
		k.poller.due = t.now.Add(t.pauseAfterFault(k))
	}
}

// reportAttempt emits the end of w's attempt, if p is w's attempt and has not been reported yet.
func (t *Table) reportAttempt(p *pendingRequest, w *Waiter, reason Reason, err error, holder string) {
	if p != nil && w != nil && p.waiter == w {
		p.waiter = nil
		t.emit(Effect{Kind: Attempted, Waiter: w, Reason: reason, Err: err, Holder: holder})
	}
}
