package memstore

import "github.com/weblock/weblock/internal/wire"

// A turnRecord is how long weblock has had a lock to itself.
type turnRecord struct {
	since  int64 // when the unbroken holding began
	leftAt int64 // when its last holder left, or 0 while it holds
}

// startTurns works out whether it is the other clients' turn. It comes after the
// subject has been dropped, and before anybody is seated.
func (s *step) startTurns() {
	every, gap := s.from.Turns.Every.Milliseconds(), s.from.Turns.Gap.Milliseconds()
	r := s.queue.turns
	taken := s.taken || s.tookOver() // a takeover passes the lock on without freeing it
	switch {
	case r.since == 0 && (s.outcome.Held || s.members() > 0):
		// The record outlives its last step by a turn, so a holder that finds none has held for that long.
		r = turnRecord{since: s.now - every}
	case r.since == 0:
		r = turnRecord{since: s.now}
	case r.leftAt != 0 && (taken || s.now-r.leftAt >= gap): // another client has had its turn, or the chance of one
		r.since = s.now
	}
	if !taken && r.leftAt == 0 {
		r.leftAt = s.now
		s.gapBegins = s.now-r.since >= every
	}
	s.foreignTurn = s.now-r.since >= every
	s.turns = r
}

// entersNested reports whether a waiter enters despite a foreign turn. The turn waits
// for the holders to leave, and one of them waits for this waiter.
func (s *step) entersNested(t *ticket) bool {
	if !s.foreignTurn || !t.flags.Has(wire.Nested) || t.flags.Has(wire.Placeholder) || !s.taken || !s.hasRoom(t) {
		return false
	}
	s.removeDead()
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

// endTurns returns in how many milliseconds to look again, or -1. Neither the end
// of a gap nor another client's release sends a message.
func (s *step) endTurns() int64 {
	r, gap := s.turns, s.from.Turns.Gap.Milliseconds()
	if s.seated {
		r.leftAt = 0
	}
	s.keepQueue(s.now + s.from.Turns.Every.Milliseconds() + gap)
	s.queue.turns = r
	switch {
	case r.leftAt != 0 && s.taken:
		return gap
	case r.leftAt != 0 && s.foreignTurn:
		return r.leftAt + gap - s.now
	}
	return -1
}
