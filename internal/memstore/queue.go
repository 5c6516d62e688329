package memstore

import (
	"cmp"
	"maps"

	"github.com/weblock/weblock/internal/wire"
)

// A queue is the hash of tickets, one for each locker by its channel.
type queue struct {
	tickets map[string]*ticket
	fence   int64 // the last token, or 0
	turns   turnRecord
}

func (q *queue) exists() bool { return len(q.tickets) > 0 || q.fence != 0 || q.turns != turnRecord{} }

// A ticket is one waiter, in the queue or in the line of a request.
type ticket struct {
	channel                string
	position, nextPosition int64 // microseconds
	enqueuedAt, expiresAt  int64
	sentAt                 wire.Time
	ttl                    int64
	limit                  wire.Mode
	flags                  wire.Flags
	value                  string
}

// compareTickets orders tickets by place. It breaks ties much as their text sorts in the scripts.
func compareTickets(a, b *ticket) int {
	return cmp.Or(cmp.Compare(a.position, b.position), cmp.Compare(a.nextPosition, b.nextPosition), cmp.Compare(a.enqueuedAt, b.enqueuedAt),
		cmp.Compare(a.expiresAt, b.expiresAt), cmp.Compare(a.sentAt, b.sentAt), cmp.Compare(a.channel, b.channel))
}

// ticketOf returns a locker's ticket, or nil if it has none that is alive.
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

// keepQueue comes before a write, and makes the queue last at least until then.
func (s *step) keepQueue(until int64) {
	s.queueExpires = max(s.queueExpires, until)
}

// withdraw removes a locker's ticket if it is that of value.
func (s *step) withdraw(channel, value string) {
	if t := s.ticketOf(channel); t != nil && t.value == value {
		s.dequeue(t)
	}
}

func (s *step) removeExpiredTickets() {
	maps.DeleteFunc(s.queue.tickets, func(_ string, t *ticket) bool { return t.expiresAt <= s.now })
}

// oldestTicket returns the live ticket with the earliest place, but for one channel's.
// Dead tickets stay until one of them comes first.
func (s *step) oldestTicket(except string) *ticket {
	var best *ticket
	for channel, t := range s.queue.tickets {
		if channel != except && (best == nil || compareTickets(t, best) < 0) {
			best = t
		}
	}
	if best != nil && best.expiresAt <= s.now {
		s.removeExpiredTickets()
		return s.oldestTicket(except)
	}
	return best
}

// nextFencingToken returns a fencing token if the ticket wants one. Tokens follow the clock, so they
// rise across a loss of all data. The last is kept since a microsecond can see several.
func (s *step) nextFencingToken(t *ticket) int64 {
	if !t.flags.Has(wire.Fenced) {
		return 0
	}
	s.keepQueue(t.expiresAt)
	s.queue.fence = max(s.queue.fence+1, s.nowUS)
	return s.queue.fence
}
