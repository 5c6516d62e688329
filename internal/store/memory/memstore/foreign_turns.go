package memstore

import "github.com/weblock/weblock/internal/wire"

// A turnRecord is how long weblock has had a lock to itself. Once that is a whole period, a
// foreign turn is due: nobody new is granted the lock until it has been free for the gap, or
// another client has taken it.
type turnRecord struct {
	heldSince int64 // when the period began
	freedAt   int64 // when weblock's last holder left, or 0 while it has one
}

// loadTurns works out whether a turn is due. It comes after the subject has been removed,
// and before any grant.
func (s *step) loadTurns() {
	every, gap := s.from.Turns.Every.Milliseconds(), s.from.Turns.Gap.Milliseconds()
	r := s.queue.turns
	taken := s.taken || s.tookOver() // a takeover passes the lock on without freeing it
	weblockHeld := s.outcome.Held || s.members() > 0
	othersHadTheirChance := r.freedAt != 0 && (taken || s.now-r.freedAt >= gap)
	switch {
	case r.heldSince == 0 && weblockHeld:
		// The record outlives the last step by a whole period. So if weblock held the lock
		// and the record is gone, it has held it for at least that long.
		r = turnRecord{heldSince: s.now - every}
	case r.heldSince == 0:
		r = turnRecord{heldSince: s.now}
	case othersHadTheirChance:
		r.heldSince = s.now
	}
	if !taken && r.freedAt == 0 {
		r.freedAt = s.now
		s.gapBegins = s.now-r.heldSince >= every
	}
	s.turnDue = s.now-r.heldSince >= every
	s.turns = r
}

// entersNested reports whether a nested candidate is granted the lock although a turn is due.
// Without that, the caller would wait for itself:
//
//  1. A reader holds the lock, and a turn becomes due.
//  2. The reader calls a function that takes the same read lock.
//  3. That call waits for the turn to end, and the turn waits for the reader to leave.
func (s *step) entersNested(t *ticket) bool {
	isNested := t.flags.Has(wire.Nested) && !t.flags.Has(wire.Placeholder)
	fitsInGroup := s.taken && s.hasRoom(t)
	if !s.turnDue || !isNested || !fitsInGroup {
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
	// A reader's nextPosition is that of the first writer behind it, if there is one.
	// Otherwise it is when the ticket was written.
	writerBehindReader := t.limit == wire.Shared && t.nextPosition < t.enqueuedAt*1000
	return writerBehindReader && t.nextPosition <= nested.position
}

// saveTurns returns in how many milliseconds the sender should poll again, or -1. It has to
// poll, because neither the end of a gap nor another client's release sends a message.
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
