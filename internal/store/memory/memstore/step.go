package memstore

import (
	"maps"
	"slices"

	"github.com/weblock/weblock/internal/wire"
)

// A step is one request being applied to one lock.
type step struct {
	*lock
	from       Sender
	request    *wire.Request
	now, nowUS int64

	turns        turnRecord // to be stored at the end of the step
	turnDue      bool       // whether grants are held back, so that other clients get a chance
	gapBegins    bool       // whether this step leaves the lock free for them
	leaseWritten bool       // whether this step has granted or extended a lease

	outcome wire.Outcome
	posts   []Post
}

func (s *step) notify(channel string, m wire.Message) {
	m.Key = s.request.Key
	s.posts = append(s.posts, Post{channel, m})
}

// apply removes the request's subject from the lock, grants the lock to whoever is next,
// and updates the sender's ticket.
func (s *step) apply() {
	r := s.request
	s.outcome.QueueChecked = r.Verb == wire.Release && !s.queue.exists()
	someExpired := s.dropExpired()
	s.removeSubject()
	if s.from.Turns != (wire.ForeignTurns{}) {
		s.loadTurns()
	}

	carriesQueue := r.TicketAction == wire.ReplaceTicket
	var own *ticket
	if carriesQueue {
		own = s.ticketOf(s.from.Channel)
	}
	waiting := s.grantOutsideQueue(s.readCandidates(own))
	superseded := own != nil && own.sentAt > r.SentAt // a later request has arrived first
	if carriesQueue && !superseded {
		isIdlePoll := r.Verb == wire.Acquire && !someExpired && s.pollChangesNothing(own, waiting)
		if !isIdlePoll {
			waiting = s.grantInOrder(waiting, s.from.Channel)
		}
		s.replaceTicket(own, waiting)
	} else {
		s.grantInOrder(nil, "")
	}
	s.finish(waiting)
}

// removeSubject carries out the verb, and records whether the subject held the lock.
func (s *step) removeSubject() {
	r, subject := s.request, s.request.Value
	channel := s.from.Channel
	if r.Verb == wire.Evict || r.Verb == wire.Takeover {
		channel = wire.OwnerChannel(s.from.Prefix, subject)
	}
	switch r.Verb {
	case wire.Acquire:
		return
	case wire.Takeover:
		if s.hasMarker() || minHoldEnd(s.holder) != 0 {
			return
		}
	default:
		if r.Verb == wire.Evict || r.TicketAction != wire.KeepTicket {
			s.withdraw(channel, subject)
		}
		// Any holder in a relay chain can release the key, whichever of them is stored.
		if sameRelayChain(subject, s.holder) {
			subject = s.holder
		}
	}

	if s.outcome.Held = s.removeHolder(subject); !s.outcome.Held {
		return
	}
	if r.Verb == wire.Release && r.MinHold > 0 {
		s.startMinHold(subject, wire.MillisecondsUp(r.MinHold))
	} else if r.Verb != wire.Release && channel != "" {
		s.notify(channel, wire.Message{Kind: wire.Evicted, Value: subject})
	}
}

func (s *step) tookOver() bool { return s.request.Verb == wire.Takeover && s.outcome.Held }

// readCandidates returns the request's candidates as tickets. A position is the store's time
// less the time waited, so no client's wall clock matters. A request that was slow on its way
// gives too late a position, so a waiter keeps the earliest that it has had.
func (s *step) readCandidates(own *ticket) []ticket {
	r := s.request
	candidates := make([]ticket, len(r.Candidates))
	nextPosition := s.nowUS
	for i, in := range slices.Backward(r.Candidates) {
		t := ticket{
			channel: s.from.Channel, position: max(s.nowUS-s.from.Sent.Sub(in.Since).Microseconds(), 0), nextPosition: nextPosition,
			enqueuedAt: s.now, expiresAt: s.now + r.TicketTTL.Milliseconds(), sentAt: r.SentAt,
			ttl: in.TTL.Milliseconds(), limit: in.Mode, flags: in.Flags, value: in.Value,
		}
		if own.isOf(t.value) {
			t.position = min(t.position, own.position)
		}
		if t.limit > wire.Exclusive {
			t.nextPosition += r.PlaceholderSlack.Microseconds()
		}
		// Readers need no order among themselves, so nextPosition skips them.
		if t.limit != wire.Shared || t.flags.Has(wire.Placeholder) {
			nextPosition = t.position
		}
		candidates[i] = t
	}
	return candidates
}

// grantOutsideQueue deals with the candidates that do not depend on the queue's order: those
// that hold already, are nested, or barge. It returns the others.
func (s *step) grantOutsideQueue(candidates []ticket) []ticket {
	waiting := candidates[:0]
	for _, t := range candidates {
		switch lease, holds := s.leaseOf(t.value); {
		case holds && t.flags.Has(wire.FullLease): // by an earlier grant, whose message or reply may have been lost
			lease = max(lease+1, t.ttl)
			s.addHolder(&t, lease)
			s.addGrantToReply(&t, lease)
		case holds:
			s.addGrantToReply(&t, lease)
		case s.entersNested(&t):
			s.grantInReply(&t)
		case !t.flags.Has(wire.Barging):
			waiting = append(waiting, t)
		default:
			// The winner of a takeover is a barging candidate. Its victim is gone, so it must not lose now.
			heldBack := s.turnDue && !s.tookOver()
			if !s.taken && !heldBack {
				s.grantInReply(&t)
			}
		}
	}
	return waiting
}

// pollChangesNothing reports whether a poll leaves every ticket as blocked as it was, so that
// the queue need not be read. That is so if the sender's first waiter cannot enter, and the
// poll does not take away a ticket that others were waiting behind.
func (s *step) pollChangesNothing(own *ticket, waiting []ticket) bool {
	if !s.taken || len(waiting) == 0 || s.canEnter(&waiting[0]) {
		return false
	}
	return own == nil || own.isOf(waiting[0].value)
}

// grantInOrder grants the lock by position, among the candidates and the stored tickets,
// until the next in turn cannot enter. The candidates stand in for the ticket of
// ignoredChannel. It returns the candidates that are left waiting.
func (s *step) grantInOrder(candidates []ticket, ignoredChannel string) []ticket {
	for !s.turnDue && !s.heldExclusively() {
		oldest := s.oldestTicket(ignoredChannel)
		candidateIsNext := len(candidates) > 0 && (oldest == nil || candidates[0].position < oldest.position)
		switch {
		case candidateIsNext:
			if candidates[0].flags.Has(wire.Placeholder) || !s.canEnter(&candidates[0]) {
				return candidates
			}
			s.grantInReply(&candidates[0])
			candidates = candidates[1:]
		case oldest == nil:
			return candidates
		case oldest.flags.Has(wire.Placeholder):
			// A placeholder keeps later tickets out of a group, but never keeps a free lock idle.
			if s.taken {
				return candidates
			}
			s.dequeue(oldest)
		case s.canEnter(oldest):
			s.grantByMessage(*oldest)
		default:
			return candidates
		}
	}
	return candidates
}

// provisionalLease ends when the ticket would have expired. So any number of waiters that
// die together delay the queue by one ticket TTL at most.
func (s *step) provisionalLease(t *ticket) int64 { return min(t.ttl, t.expiresAt-s.now) }

func (s *step) addGrantToReply(t *ticket, lease int64) {
	s.outcome.Grants = append(s.outcome.Grants, wire.Grant{
		Value: t.value, SentAt: s.request.SentAt, Lease: wire.Milliseconds(lease), Fence: s.nextFencingToken(t), FullLease: t.flags.Has(wire.FullLease),
	})
}

func (s *step) grantInReply(t *ticket) {
	lease := s.provisionalLease(t)
	if t.flags.Has(wire.FullLease) {
		lease = t.ttl
	}
	if s.request.Verb == wire.Takeover {
		s.removeExpiredTickets()
		s.withdraw(t.channel, t.value)
	}
	s.addHolder(t, lease)
	s.addGrantToReply(t, lease)
}

// grantByMessage grants the lock to a stored ticket. A shared or limited grant leaves a
// placeholder in the queue, for this reason:
//
//  1. Locker B has a reader and then a writer waiting. Its ticket is the reader's.
//  2. The step grants that ticket, and goes on to the next: a later reader in locker C.
//  3. That reader would pass B's writer, which the store has not been told of yet.
//
// The placeholder stands at the writer's position until B sends its next ticket.
func (s *step) grantByMessage(t ticket) {
	lease := s.provisionalLease(&t)
	s.dequeue(&t)
	s.addHolder(&t, lease)
	s.notify(t.channel, wire.Message{
		Kind: wire.Granted, SentAt: t.sentAt, Lease: wire.Milliseconds(s.now - t.enqueuedAt + lease), Fence: s.nextFencingToken(&t), Value: t.value,
	})
	if t.limit != wire.Exclusive {
		t.position, t.flags = t.nextPosition, wire.Placeholder
		s.enqueue(t)
	}
}

// replaceTicket makes the first waiting candidate the sender's ticket, or removes a ticket that is no longer wanted.
func (s *step) replaceTicket(own *ticket, waiting []ticket) {
	if len(waiting) == 0 || waiting[0].flags.Has(wire.NoEnqueue) {
		stillWanted := own != nil && len(waiting) > 0 && waiting[0].value == own.value
		if own != nil && !stillWanted {
			s.dequeue(own)
		}
		return
	}
	t := waiting[0]
	if t.flags.Has(wire.Placeholder) {
		t.flags = wire.Placeholder
	} else {
		t.flags &= wire.Fenced
		s.outcome.Enqueued = t.value
	}
	s.enqueue(t)
}

// finish says who holds, and when to poll again. A poll is needed for what ends with no
// message: a lease, a minimum hold, the gap of a foreign turn, or a dead waiter's ticket.
func (s *step) finish(waiting []ticket) {
	if ends := minHoldEnd(s.holder); ends != 0 {
		s.keepKeyForWaiters(ends)
	}
	if s.gapBegins {
		s.removeExpiredTickets()
		for _, channel := range slices.Sorted(maps.Keys(s.queue.tickets)) {
			s.notify(channel, wire.Message{Kind: wire.Changed})
		}
	}
	holder, retry := s.firstToExpire()
	sooner := func(ms int64) {
		isSooner := retry < 0 || ms < retry
		if ms >= 0 && isSooner {
			retry = ms
		}
	}
	if s.from.Turns != (wire.ForeignTurns{}) {
		sooner(s.saveTurns())
	}
	if len(s.request.Candidates) == 0 {
		return
	}
	onlyQueueBlocks := s.members() > 0 && len(waiting) > 0 && s.canEnter(&waiting[0])
	if onlyQueueBlocks {
		if front := s.oldestTicket(""); front != nil {
			sooner(front.expiresAt - s.now)
		}
	}
	s.outcome.Holder, s.outcome.RetryAfter = holder, wire.RetryAfter(retry)
	s.outcome.HoldState = s.describeHold(s.now)
	isRefusedPoll := s.request.Verb == wire.Acquire && s.outcome.Enqueued != "" && len(s.outcome.Grants) == 0
	if isRefusedPoll {
		for _, t := range s.queue.tickets {
			if t.expiresAt > s.now {
				s.outcome.WaitingLockers++
			}
		}
	}
}

// keepKeyForWaiters makes the key outlive its minimum hold while any ticket lives. If the key
// simply expired, the first SET NX would get it, and not the oldest ticket. When a minimum
// hold begins every waiter is told to poll, and so learns when to come back.
func (s *step) keepKeyForWaiters(ends int64) {
	if s.request.Verb == wire.Acquire { // it can only have added the sender's ticket
		if own := s.ticketOf(s.from.Channel); own != nil {
			s.expires = max(s.expires, own.expiresAt)
		}
		return
	}
	s.expires = ends
	for _, channel := range slices.Sorted(maps.Keys(s.queue.tickets)) {
		if t := s.ticketOf(channel); t != nil {
			s.expires = max(s.expires, t.expiresAt)
			if s.request.MinHold > 0 && s.outcome.Held {
				s.notify(channel, wire.Message{Kind: wire.Changed})
			}
		}
	}
}
