package locktable

import (
	"slices"

	"github.com/weblock/weblock/internal/wire"
)

const (
	// maxCandidates bounds the shared or limited waiters that one request lets in.
	maxCandidates = 128
	// minLimitedCandidates is how many limited waiters a line has when the last one let in few.
	// The store reads every ticket of a line, however few seats are free.
	minLimitedCandidates = 8
)

// attachCandidates makes f the request that speaks for the key's queue. Its line is the
// waiters that could enter next, together, and one behind them to keep the
// locker's place. It supersedes a request in flight, since its stamp is later.
func (t *Table) attachCandidates(k *key, f *pendingRequest) {
	t.skipDoomed(k)
	r := &f.request
	r.TicketAction, r.TicketTTL, r.Candidates = wire.ReplaceTicket, t.ticketLife(), f.firstCandidate[:0]

	if w := f.waiter; w != nil && w.options().Barging && w == k.queue.first { // a barger is named only in its own attempts
		t.addCandidate(f, w, 0)
	}
	switch lead := k.ticketOwner(); {
	case lead == nil:
	case lead.options().exclusive():
		t.addCandidate(f, lead, 0)
	default:
		t.addGroupCandidates(k, f, lead)
	}
	if len(r.Candidates) > 0 {
		t.pausePollsFor(k, f)
	}
	if len(r.Candidates) > 0 || k.queue.first == nil { // or only bargers wait, and they poll for themselves
		k.due = Never
	}
}

// ticketOwner returns the waiter whose ticket stands for the queue: the first that does not barge.
func (k *key) ticketOwner() *Waiter {
	w := k.queue.first
	for w != nil && w.options().Barging {
		w = w.next
	}
	return w
}

func (f *pendingRequest) hasCandidate(w *Waiter) bool {
	return slices.ContainsFunc(f.request.Candidates, func(t wire.Ticket) bool { return t.Value == w.call.Value })
}

// pausePollsFor holds back the key's polls until f has ended, in place of the request that did.
func (t *Table) pausePollsFor(k *key, f *pendingRequest) {
	if old := k.pending; old != nil {
		t.reportAttempt(old, old.waiter, Cancelled, nil, "")
	}
	k.pending = f
	if f != nil && k.view.silentSince == 0 {
		k.view.silentSince = t.now
	}
}

// addGroupCandidates names lead and the waiters of its mode that follow it.
func (t *Table) addGroupCandidates(k *key, f *pendingRequest, lead *Waiter) {
	mode, room := lead.options().Mode, maxCandidates
	if mode != wire.Shared {
		room = min(int(mode), maxCandidates, max(2*k.view.granted, minLimitedCandidates))
	}
	if mode > minLimitedCandidates && k.queue.len > minLimitedCandidates {
		// In strict order, lockers whose waiters alternate would fill one seat a round
		// trip, however many are free. This lets each pass the other by that long.
		f.request.PlaceholderSlack = 2 * k.view.trip
	}
	for w := lead; w != nil; w = w.next {
		switch s := w.options(); {
		case s.Barging:
		case s.Mode == mode && room > 0:
			t.addCandidate(f, w, 0)
			room--
		case s.exclusive():
			t.addCandidate(f, w, 0)
			return
		case s.Mode != wire.Shared || mode != wire.Shared:
			t.addCandidate(f, w, wire.Placeholder)
			return
		case k.writers == 0:
			return // readers need no place among readers, and the next line follows at once
		}
	}
}

// addCandidate adds a waiter to the line of f.
func (t *Table) addCandidate(f *pendingRequest, w *Waiter, flags wire.Flags) {
	s, c, v := w.options(), t.entryFor(w), &w.key.view
	if s.Fenced {
		flags |= wire.Fenced
	}
	if s.Barging {
		flags |= wire.Barging
	}
	if w.call.Nested {
		flags |= wire.Nested
	}
	// A newcomer's process is plainly alive. One that has had to wait may have died
	// since, so it gets a short lease unless it is confirming one.
	if f.waiter != nil && (w.state == Confirming || c.state == unsent && v.contact != unheard) {
		flags |= wire.FullLease
	}
	if s.noWait() || f.purpose == forPoll && v.contact == unheard {
		flags |= wire.NoEnqueue
	}
	ttl := s.TTL
	if f.request.TicketTTL > t.cfg.TicketTTL && !flags.Has(wire.FullLease) {
		ttl = min(ttl, t.cfg.TicketTTL) // a longer life must not mean a longer grant to a dead waiter
	}
	t.offer(c)
	f.request.Candidates = append(f.request.Candidates, wire.Ticket{Value: w.call.Value, TTL: ttl, Since: w.call.Since, Mode: s.Mode, Flags: flags})
}

// candidatesAnswered takes in the outcome of the request that spoke for the queue. Its
// grants have been dealt with, so the waiters that it named and that are still
// queued did not get the lock.
func (t *Table) candidatesAnswered(k *key, f *pendingRequest, o *wire.Outcome) {
	k.pending = nil
	t.mark(k)
	wasUnheard := k.view.contact == unheard
	k.view.note(o, t.now)
	k.view.granted = len(o.Grants)
	if k.exclusiveHolder() == nil && len(o.Grants) == 0 { // or the reply is older than what is known here
		t.seeHolder(k, o.Holder)
	}
	t.cleanUpBlockingOrphan(k, o.Holder)

	poller := f.waiter
	switch {
	case o.Fault != wire.NoFault:
		t.reportAttempt(f, poller, Unavailable, k.view.fault, "")
		t.candidatesFailed(k, f, poller, o.Fault)
	case t.blocked(k, f, o):
		t.reportAttempt(f, poller, Locked, nil, o.Holder)
		k.due = min(k.due, t.now.Add(t.pollPause(k, o)))
		// Take the place again if the store has been heard at last, or a barger's refusal hides a change behind it.
		if lead := k.ticketOwner(); wasUnheard && f.purpose == forPoll || lead != nil && lead != k.queue.first && !f.hasCandidate(lead) {
			t.pollNow(k)
		}
		t.refuseImpatient(k)
	default:
		result := Locked
		if poller != nil && poller.state == Confirming {
			result = OK
		}
		t.reportAttempt(f, poller, result, nil, o.Holder)
		if k.queue.first != nil {
			t.pollNow(k)
		}
	}
	if poller != nil && poller.state.Waiting() && poller.spentAttempts() && (poller.state != Confirming || k.view.fault != nil) {
		t.giveUp(poller)
	}
}

// blocked reports whether the answer says that the key's first waiter must wait,
// and so that nothing is gained by asking again at once.
func (t *Table) blocked(k *key, f *pendingRequest, o *wire.Outcome) bool {
	w := k.queue.first
	if w == nil || w.state == TakingOver || w.state == Confirming && w.entered >= f.request.SentAt {
		return false // a grant has overtaken this answer
	}
	// Behind a holder here a barger is never named, so no answer could say more about it.
	refused := o.Enqueued == w.call.Value || w.options().Barging && k.behindHolder()
	for _, ticket := range f.request.Candidates {
		// A ticket that was not to be filed is refused only by a poll: a quorum's release ignores the line.
		refused = refused || f.purpose == forPoll && ticket.Value == w.call.Value && !ticket.Flags.Has(wire.Placeholder)
	}
	if !refused || grantFor(o, w.call.Value) {
		return false
	}
	if w.state != Blocked {
		t.become(w, Blocked)
	}
	return true
}

func (t *Table) candidatesFailed(k *key, f *pendingRequest, poller *Waiter, fault wire.Fault) {
	switch {
	case k.queue.first == nil:
	case f.purpose != forPoll:
		t.pollNow(k)
	case fault == wire.Permanent && poller != nil && poller.state.Waiting() && poller.state != TakingOver:
		t.refuse(poller, Unavailable, k.view.fault)
	default:
		k.due = t.now.Add(t.failurePause(k))
	}
}

// reportAttempt emits the end of w's attempt, if f is one and that is still owed.
func (t *Table) reportAttempt(f *pendingRequest, w *Waiter, reason Reason, err error, holder string) {
	if f != nil && w != nil && f.waiter == w {
		f.waiter = nil
		t.emit(Effect{Kind: Attempted, Waiter: w, Reason: reason, Err: err, Holder: holder})
	}
}

func (w *Waiter) spentAttempts() bool {
	s := w.options()
	return s.noWait() || s.MaxAttempts > 0 && w.attempts >= s.MaxAttempts
}
