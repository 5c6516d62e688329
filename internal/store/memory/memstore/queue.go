package memstore

import (
	"cmp"
	"maps"

	"github.com/weblock/weblock/internal/wire"
)

// A queue is the hash of tickets, one for each locker by its channel.
type queue struct {
	tickets map[string]*ticket
	fence   int64 // the last fencing token, or 0
	turns   turnRecord
}

func (q *queue) exists() bool { return len(q.tickets) > 0 || q.fence != 0 || q.turns != turnRecord{} }

// A ticket is one waiter, stored in the queue or sent as a candidate in a request.
type ticket struct {
	channel      string    // of its locker
	position     int64     // when the waiter began to wait, in microseconds; the lowest is served first
	nextPosition int64     // the position that its locker keeps after a shared or limited grant
	enqueuedAt   int64     // when the ticket was last written
	expiresAt    int64     // when it stops counting, unless its locker writes it again
	sentAt       wire.Time // the locker's own clock when it sent the request
	ttl          int64     // the lease that the waiter wants
	limit        wire.Mode
	flags        wire.Flags
	value        string
}

// isOf reports whether t, which may be nil, is the value's ticket and not a placeholder that it left.
func (t *ticket) isOf(value string) bool {
	return t != nil && t.value == value && !t.flags.Has(wire.Placeholder)
}

// compareTickets orders tickets by position. It breaks ties much as their text sorts in the scripts.
func compareTickets(a, b *ticket) int {
	return cmp.Or(cmp.Compare(a.position, b.position), cmp.Compare(a.nextPosition, b.nextPosition), cmp.Compare(a.enqueuedAt, b.enqueuedAt),
		cmp.Compare(a.expiresAt, b.expiresAt), cmp.Compare(a.sentAt, b.sentAt), cmp.Compare(a.channel, b.channel))
}

// ticketOf returns a locker's live ticket, or nil. It removes one that has expired.
func (s *step) ticketOf(channel string) *ticket {
	t := s.queue.tickets[channel]
	if t != nil && t.expiresAt <= s.now {
		s.dequeue(t)
		return nil
	}
	return t
}

func (s *step) dequeue(t *ticket) { delete(s.queue.tickets, t.channel) }

func (s *step) enqueue(t ticket) {
	s.keepQueue(t.expiresAt)
	if s.queue.tickets == nil {
		s.queue.tickets = make(map[string]*ticket)
	}
	s.queue.tickets[t.channel] = &t
}

// keepQueue makes the queue last at least until the given time. Every write calls it.
func (s *step) keepQueue(until int64) {
	s.queueExpires = max(s.queueExpires, until)
}

// withdraw removes a locker's ticket only if it is the value's. The locker may have
// enqueued its next waiter since it sent this request.
func (s *step) withdraw(channel, value string) {
	if t := s.ticketOf(channel); t != nil && t.value == value {
		s.dequeue(t)
	}
}

func (s *step) removeExpiredTickets() {
	maps.DeleteFunc(s.queue.tickets, func(_ string, t *ticket) bool { return t.expiresAt <= s.now })
}

// oldestTicket returns the live ticket with the lowest position, or nil. It leaves out that
// of ignoredChannel. As in the scripts, expired tickets stay until one of them is the oldest.
func (s *step) oldestTicket(ignoredChannel string) *ticket {
	var best *ticket
	for channel, t := range s.queue.tickets {
		if channel != ignoredChannel && (best == nil || compareTickets(t, best) < 0) {
			best = t
		}
	}
	if best != nil && best.expiresAt <= s.now {
		s.removeExpiredTickets()
		return s.oldestTicket(ignoredChannel)
	}
	return best
}

// nextFencingToken returns 0 if the ticket wants none. Fencing tokens follow the clock, so
// they keep rising even if all data is lost. The last one is stored only because one
// microsecond can see several.
func (s *step) nextFencingToken(t *ticket) int64 {
	if !t.flags.Has(wire.Fenced) {
		return 0
	}
	s.keepQueue(t.expiresAt)
	s.queue.fence = max(s.queue.fence+1, s.nowUS)
	return s.queue.fence
}
