package memstore

import "github.com/weblock/weblock/internal/wire"

// A turnRecord is how long weblock has had a lock to itself.
type turnRecord struct {
	heldSince int64 // when the unbroken holding began
	freedAt   int64 // when its last holder left, or 0 while it holds
}

// loadTurns works out whether it is the other clients' turn. It comes after the
// subject has been dropped, and before anybody is seated.
func (s *step) loadTurns() {
	every, gap := s.from.Turns.Every.Milliseconds(), s.from.Turns.Gap.Milliseconds()
	r := s.queue.turns
	taken := s.taken || s.tookOver() // a takeover passes the lock on without freeing it
	switch {
	case r.heldSince == 0 && (s.outcome.Held || s.members() > 0):
		// The record outlives its last step by a turn, so a holder that finds none has held for that long.
		r = turnRecord{heldSince: s.now - every}
	case r.heldSince == 0:
		r = turnRecord{heldSince: s.now}
	case r.freedAt != 0 && (taken || s.now-r.freedAt >= gap): // another client has had its turn, or the chance of one
		r.heldSince = s.now
	}
	if !taken && r.freedAt == 0 {
		r.freedAt = s.now
		s.gapBegins = s.now-r.heldSince >= every
	}
	s.turnDue = s.now-r.heldSince >= every
	s.turns = r
}

// entersNested reports whether a waiter enters despite a foreign turn. The turn waits
// for the holders to leave, and one of them waits for this waiter.
func (s *step) entersNested(t *ticket) bool {
	if !s.turnDue || !t.flags.Has(wire.Nested) || t.flags.Has(wire.Placeholder) || !s.taken || !s.hasRoom(t) {
		return false
	}
	s.removeExpiredTickets()
	for channel, other := range s.queue.tickets {
		if channel != s.from.Channel && other.holdsBack(t) {
			return false
		}
	}
	return true
}

// holdsBack reports whether t stands for a waiter that came before the nested one,
// and that cannot hold together with it.
func (t *ticket) holdsBack(nested *ticket) bool {
	if !t.limit.Mixes(nested.limit) || t.flags.Has(wire.Placeholder) {
		return t.position <= nested.position
	}
	writerBehindReader := t.limit == wire.Shared && t.nextPosition < t.enqueuedAt*1000
	return writerBehindReader && t.nextPosition <= nested.position
}

// saveTurns returns in how many milliseconds to look again, or -1. Neither the end
// of a gap nor another client's release sends a message.
func (s *step) saveTurns() int64 {
	r, gap := s.turns, s.from.Turns.Gap.Milliseconds()
	if s.leaseWritten {
		r.freedAt = 0
	}
	s.keepQueue(s.now + s.from.Turns.Every.Milliseconds() + gap)
	s.queue.turns = r
	switch {
	case r.freedAt != 0 && s.taken:
		return gap
	case r.freedAt != 0 && s.turnDue:
		return r.freedAt + gap - s.now
	}
	return -1
}
