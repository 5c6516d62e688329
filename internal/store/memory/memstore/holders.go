package memstore

import (
	"strconv"
	"strings"

	"github.com/weblock/weblock/internal/wire"
)

const minHoldField = ":rest="

// minHoldEnd returns when the minimum hold in a lock's value ends, or 0 if the value has none.
func minHoldEnd(value string) int64 {
	last := value[max(strings.LastIndexByte(value, ':'), 0):]
	if text, ok := strings.CutPrefix(last, minHoldField); ok && strings.HasPrefix(value, "locked:host=") {
		ends, _ := strconv.ParseUint(text, 10, 63)
		return int64(ends)
	}
	return 0
}

func (l *lock) hasMarker() bool {
	return l.holder == wire.SharedMarker || l.holder == wire.LimitedMarker
}

// members is the size of the group. A group counts only while the lock has a marker.
func (l *lock) members() int {
	if l.hasMarker() {
		return len(l.group.members)
	}
	return 0
}

func (l *lock) heldExclusively() bool { return l.taken && l.members() == 0 }

func (s *step) setHolder(holder string, ms int64) {
	s.taken, s.holder, s.expires = true, holder, s.now+ms
}

func (s *step) free() { s.taken, s.holder = false, "" }

// dropExpired removes holders whose time is up, and reports whether there were any.
func (s *step) dropExpired() bool {
	if ends := minHoldEnd(s.holder); ends != 0 && ends <= s.now {
		s.free()
		return true
	}
	// A marker that had no group to begin with stays: its members may use another key prefix.
	expired := s.hasMarker() && s.group.removeExpired(s.now)
	if expired && s.members() == 0 {
		s.free()
	}
	return expired
}

// leaseOf returns the milliseconds that value has left, if it holds.
func (s *step) leaseOf(value string) (int64, bool) {
	if s.taken && s.holder == value {
		return s.expires - s.now, true
	}
	expires, ok := s.group.expiry[value]
	return expires - s.now, ok && s.hasMarker()
}

func (s *step) canEnter(t *ticket) bool { return !s.turnDue && s.hasRoom(t) }

// hasRoom reports whether the ticket can hold together with the present holders.
func (s *step) hasRoom(t *ticket) bool {
	switch {
	case !s.taken:
		return true
	case s.members() == 0:
		return false
	case t.limit == wire.Shared:
		return s.holder == wire.SharedMarker
	}
	return t.limit > wire.Exclusive && s.holder == wire.LimitedMarker && s.members() < int(t.limit)
}

// addHolder gives the ticket a lease of ms, or extends the one that it has.
func (s *step) addHolder(t *ticket, ms int64) {
	s.leaseWritten = true
	switch {
	case t.limit == wire.Exclusive:
		s.setHolder(t.value, ms)
		return
	case s.taken: // it joins the group that holds
	case t.limit == wire.Shared:
		s.setHolder(wire.SharedMarker, ms)
		s.group = group{}
	default:
		s.setHolder(wire.LimitedMarker, ms)
		s.group = group{}
	}
	s.group.addOrExtend(t.value, s.now+ms)
	s.expireWithGroup()
}

// removeHolder reports whether value was a holder.
func (s *step) removeHolder(value string) bool {
	switch {
	case s.members() > 0:
		if !s.group.remove(value) {
			return false
		}
		if s.members() > 0 {
			s.expireWithGroup()
			return true
		}
	case !s.taken || s.holder != value:
		return false
	}
	s.free()
	return true
}

func (s *step) expireWithGroup() {
	s.expires = s.group.lastExpiry()
	s.groupExpires = s.expires
}

// startMinHold keeps the key taken after its holder has released. The value changes, so
// that a repeated release or a late renewal from that holder no longer matches it.
func (s *step) startMinHold(value string, ms int64) {
	s.setHolder(value+minHoldField+strconv.FormatInt(s.now+ms, 10), ms)
}

// firstToExpire returns the holder that expires first, and in how many milliseconds, or -1.
func (s *step) firstToExpire() (string, int64) {
	switch ends := minHoldEnd(s.holder); {
	case s.members() > 0:
		return s.group.members[0].value, s.group.members[0].expires - s.now
	case !s.taken:
		return "", -1
	case ends != 0:
		return s.holder, ends - s.now
	}
	return s.holder, s.expires - s.now
}
