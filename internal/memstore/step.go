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
	turnDue      bool       // nobody is admitted, so that other clients get a chance
	gapBegins    bool
	leaseWritten bool

	outcome wire.Outcome
	posts   []Post
}

func (s *step) notify(channel string, m wire.Message) {
	m.Key = s.request.Key
	s.posts = append(s.posts, Post{channel, m})
}

// apply drops the request's subject, and then serves the queue.
func (s *step) apply() {
	r := s.request
	s.outcome.Surveyed = r.Verb == wire.Release && !s.queue.exists()
	expired := s.dropExpired()
	s.removeSubject()
	if s.from.Turns != (wire.Turns{}) {
		s.loadTurns()
	}

	var own *ticket
	if r.Filing == wire.Replace {
		own = s.ticketOf(s.from.Channel)
	}
	waiting := s.grantOutsideQueue(s.readCandidates(own))
	switch {
	case r.Filing != wire.Replace || own != nil && own.sentAt > r.Stamp:
		s.grantInOrder(nil, "") // the request does not speak for its locker, or a later one already has
	case r.Verb == wire.Claim && !expired && s.pollChangesNothing(own, waiting):
		s.replaceTicket(own, waiting)
	default:
		waiting = s.grantInOrder(waiting, s.from.Channel)
		s.replaceTicket(own, waiting)
	}
	s.finish(waiting)
}

func (s *step) removeSubject() {
	r, subject := s.request, s.request.Value
	if r.Verb == wire.Claim || r.Verb == wire.Takeover && (s.hasMarker() || minHoldEnd(s.holder) != 0) {
		return
	}
	channel := s.from.Channel
	if r.Verb != wire.Release {
		channel = wire.OwnerChannel(s.from.Prefix, subject)
	}
	if r.Verb == wire.Evict || r.Verb == wire.Release && r.Filing != wire.Keep {
		s.withdraw(channel, subject)
	}
	if r.Verb != wire.Takeover && sameRelayChain(subject, s.holder) {
		subject = s.holder
	}
	if s.outcome.Held = s.removeHolder(subject); !s.outcome.Held {
		return
	}
	if r.Verb == wire.Release && r.Rest > 0 {
		s.startMinHold(subject, wire.MillisecondsUp(r.Rest))
	} else if r.Verb != wire.Release && channel != "" {
		s.notify(channel, wire.Message{Kind: wire.Evicted, Value: subject})
	}
}

func (s *step) tookOver() bool { return s.request.Verb == wire.Takeover && s.outcome.Held }

// readCandidates turns the request's line into tickets. A place is the store's time less
// the time waited, so no client's clock counts. A request that was slow on its way
// gives a later one, so the earliest is kept.
func (s *step) readCandidates(own *ticket) []ticket {
	r := s.request
	candidates := make([]ticket, len(r.Line))
	nextPosition := s.nowUS
	for i, in := range slices.Backward(r.Line) {
		t := ticket{
			channel: s.from.Channel, position: max(s.nowUS-s.from.Sent.Sub(in.Since).Microseconds(), 0), nextPosition: nextPosition,
			enqueuedAt: s.now, expiresAt: s.now + r.Life.Milliseconds(), sentAt: r.Stamp,
			ttl: in.TTL.Milliseconds(), limit: in.Mode, flags: in.Flags, value: in.Value,
		}
		if own != nil && own.value == t.value && !own.flags.Has(wire.Placeholder) {
			t.position = min(t.position, own.position)
		}
		if t.limit > wire.Exclusive {
			t.nextPosition += r.Slack.Microseconds()
		}
		// Readers need no order among themselves, so what is behind one is the next that it excludes.
		if t.limit != wire.Shared || t.flags.Has(wire.Placeholder) {
			nextPosition = t.position
		}
		candidates[i] = t
	}
	return candidates
}

// grantOutsideQueue settles those that already hold, whose grant or reply was lost,
// and those that barge or pass a foreign turn. It returns the others.
func (s *step) grantOutsideQueue(candidates []ticket) []ticket {
	waiting := candidates[:0]
	for _, t := range candidates {
		switch lease, holds := s.leaseOf(t.value); {
		case holds && t.flags.Has(wire.Whole):
			lease = max(lease+1, t.ttl)
			s.addHolder(&t, lease)
			s.addGrantToReply(&t, lease)
		case holds:
			s.addGrantToReply(&t, lease)
		case s.entersNested(&t):
			s.grantInReply(&t)
		case !t.flags.Has(wire.Barging):
			waiting = append(waiting, t)
		case !s.taken && (s.tookOver() || !s.turnDue):
			s.grantInReply(&t)
		}
	}
	return waiting
}

// pollChangesNothing reports whether a poll leaves every other ticket as blocked as it
// was, so that none need be read. That keeps a poll's cost apart from the queue's length.
func (s *step) pollChangesNothing(own *ticket, waiting []ticket) bool {
	if !s.taken || len(waiting) == 0 || s.canEnter(&waiting[0]) {
		return false
	}
	return own == nil || own.value == waiting[0].value && !own.flags.Has(wire.Placeholder)
}

// grantInOrder grants in order of place until somebody must wait, and returns what is left
// of the line. The line stands in for the ticket of the channel except.
func (s *step) grantInOrder(candidates []ticket, except string) []ticket {
	for !s.turnDue && (!s.taken || s.members() > 0) {
		switch first := s.oldestTicket(except); {
		case len(candidates) > 0 && (first == nil || candidates[0].position < first.position):
			if candidates[0].flags.Has(wire.Placeholder) || !s.canEnter(&candidates[0]) {
				return candidates
			}
			s.grantInReply(&candidates[0])
			candidates = candidates[1:]
		case first != nil && first.flags.Has(wire.Placeholder) && !s.taken:
			s.dequeue(first)
		case first != nil && !first.flags.Has(wire.Placeholder) && s.canEnter(first):
			s.grantByMessage(*first)
		default:
			return candidates
		}
	}
	return candidates
}

// provisionalLease ends with the ticket's life, so that any number of dead waiters delay
// the queue by one ticket's life at most.
func (s *step) provisionalLease(t *ticket) int64 { return min(t.ttl, t.expiresAt-s.now) }

func (s *step) addGrantToReply(t *ticket, lease int64) {
	s.outcome.Grants = append(s.outcome.Grants, wire.Grant{
		Value: t.value, Stamp: s.request.Stamp, Lease: wire.Milliseconds(lease), Fence: s.nextFencingToken(t), Whole: t.flags.Has(wire.Whole),
	})
}

func (s *step) grantInReply(t *ticket) {
	lease := s.provisionalLease(t)
	if t.flags.Has(wire.Whole) {
		lease = t.ttl
	}
	if s.request.Verb == wire.Takeover {
		s.removeExpiredTickets()
		s.withdraw(t.channel, t.value)
	}
	s.addHolder(t, lease)
	s.addGrantToReply(t, lease)
}

// grantByMessage grants a stored ticket. After a shared or limited grant the locker's
// next waiter is not known here, so a placeholder keeps later tickets back until it says.
func (s *step) grantByMessage(t ticket) {
	lease := s.provisionalLease(&t)
	s.dequeue(&t)
	s.addHolder(&t, lease)
	s.notify(t.channel, wire.Message{
		Kind: wire.Granted, Stamp: t.sentAt, Lease: wire.Milliseconds(s.now - t.enqueuedAt + lease), Fence: s.nextFencingToken(&t), Value: t.value,
	})
	if t.limit != wire.Exclusive {
		t.position, t.flags = t.nextPosition, wire.Placeholder
		s.enqueue(t)
	}
}

func (s *step) replaceTicket(own *ticket, waiting []ticket) {
	if len(waiting) == 0 || waiting[0].flags.Has(wire.Unfiled) {
		if own != nil && (len(waiting) == 0 || waiting[0].value != own.value) {
			s.dequeue(own)
		}
		return
	}
	t := waiting[0]
	if t.flags.Has(wire.Placeholder) {
		t.flags = wire.Placeholder
	} else {
		t.flags &= wire.Fenced
		s.outcome.Filed = t.value
	}
	s.enqueue(t)
}

// finish tells waiters of what will end with no message: a minimum hold, a lease,
// a gap, or a dead ticket in front.
func (s *step) finish(waiting []ticket) {
	if ends := minHoldEnd(s.holder); ends != 0 {
		s.keepKeyForWaiters(ends)
	}
	if s.gapBegins {
		if first := s.oldestTicket(""); first != nil {
			s.notify(first.channel, wire.Message{Kind: wire.Changed})
		}
	}
	holder, retry := s.firstToExpire()
	sooner := func(ms int64) {
		if ms >= 0 && (retry < 0 || ms < retry) {
			retry = ms
		}
	}
	if s.from.Turns != (wire.Turns{}) {
		sooner(s.saveTurns())
	}
	if len(s.request.Line) == 0 {
		return
	}
	if s.members() > 0 && len(waiting) > 0 && s.canEnter(&waiting[0]) {
		if front := s.oldestTicket(""); front != nil {
			sooner(front.expiresAt - s.now)
		}
	}
	s.outcome.Holder, s.outcome.Retry = holder, wire.RetryAfter(retry)
	if s.request.Verb == wire.Claim && s.outcome.Filed != "" && len(s.outcome.Grants) == 0 {
		for _, t := range s.queue.tickets {
			if t.expiresAt > s.now {
				s.outcome.Crowd++
			}
		}
	}
}

// keepKeyForWaiters makes a resting key outlive its rest while anybody is queued, so
// that it passes to the oldest ticket and not to whoever sends SET NX first.
func (s *step) keepKeyForWaiters(ends int64) {
	if s.request.Verb == wire.Claim { // it can only have added the sender's ticket
		if own := s.ticketOf(s.from.Channel); own != nil {
			s.expires = max(s.expires, own.expiresAt)
		}
		return
	}
	s.expires = ends
	for _, channel := range slices.Sorted(maps.Keys(s.queue.tickets)) {
		if t := s.ticketOf(channel); t != nil {
			s.expires = max(s.expires, t.expiresAt)
			if s.request.Rest > 0 && s.outcome.Held {
				s.notify(channel, wire.Message{Kind: wire.Changed})
			}
		}
	}
}
