package memstore

import (
	"strconv"
	"strings"

	"github.com/weblock/weblock/internal/wire"
)

const minHoldField = ":rest="

// minHoldEnd returns when a value under a minimum hold stops counting, or 0.
func minHoldEnd(value string) int64 {
	last := value[max(strings.LastIndexByte(value, ':'), 0):]
	if text, ok := strings.CutPrefix(last, minHoldField); ok && strings.HasPrefix(value, "locked:host=") {
		ends, _ := strconv.ParseUint(text, 10, 63)
		return int64(ends)
	}
	return 0
}

func (l *lock) grouped() bool { return l.holder == wire.SharedMarker || l.holder == wire.LimitedMarker }

// members is the size of the group, which is void without its marker.
func (l *lock) members() int {
	if l.grouped() {
		return len(l.group.members)
	}
	return 0
}

func (s *step) set(holder string, ms int64) { s.taken, s.holder, s.expires = true, holder, s.now+ms }

func (s *step) free() { s.taken, s.holder = false, "" }

// dropExpired removes holders whose time is up, and reports whether there were any.
func (s *step) dropExpired() bool {
	if ends := minHoldEnd(s.holder); ends != 0 && ends <= s.now {
		s.free()
		return true
	}
	// A marker with no group stands: its members may be under another prefix.
	expired := s.grouped() && s.group.removeExpired(s.now)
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
	return expires - s.now, ok && s.grouped()
}

func (s *step) admits(t *ticket) bool { return !s.foreignTurn && s.hasRoom(t) }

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

// seat makes the ticket a holder for ms, or raises its lease to that.
func (s *step) seat(t *ticket, ms int64) {
	s.seated = true
	switch {
	case t.limit == wire.Exclusive:
		s.set(t.value, ms)
		return
	case s.taken:
	case t.limit == wire.Shared:
		s.set(wire.SharedMarker, ms)
		s.group = group{}
	default:
		s.set(wire.LimitedMarker, ms)
		s.group = group{}
	}
	s.group.raise(t.value, s.now+ms)
	s.expireWithGroup()
}

// unseat reports whether value was a holder.
func (s *step) unseat(value string) bool {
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

// startMinHold changes the value, so that no late release or renewal can touch the minimum hold.
func (s *step) startMinHold(value string, ms int64) {
	s.set(value+minHoldField+strconv.FormatInt(s.now+ms, 10), ms)
}

// firstOut returns the holder that expires first, and in how many milliseconds, or -1.
func (s *step) firstOut() (string, int64) {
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
