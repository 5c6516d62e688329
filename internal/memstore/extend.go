package memstore

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// extend raises a lease, and never shortens or recreates one.
func (s *step) extend() {
	r := s.request
	left, held := s.leaseOf(r.Value)
	if !held || s.hasMarker() != (r.Mode != wire.Exclusive) || s.hasMarker() && left <= 0 {
		return
	}
	if r.TTL > 0 {
		left = max(left+1, r.TTL.Milliseconds())
		s.addHolder(&ticket{value: r.Value, limit: r.Mode}, left)
	}
	s.outcome.Held, s.outcome.Left = true, wire.Milliseconds(left)
}

// updateRelay is extend for a relay run. It also stores the run's present holder, unless
// a later swap has got here first, and finds the oldest ticket of another locker.
func (s *step) updateRelay() {
	r := s.request
	chain, passes, _ := wire.ParseRun(r.Value)
	storedChain, storedPasses, ok := wire.ParseRun(s.holder)
	if !ok || storedChain != chain {
		return
	}
	holder, left := s.holder, max(s.expires-s.now, r.TTL.Milliseconds(), 1)
	if passes > storedPasses {
		holder = r.Value
	}
	s.setHolder(holder, left)
	s.outcome.Held, s.outcome.Left, s.outcome.Surveyed = true, wire.Milliseconds(left), true
	for channel, t := range s.queue.tickets {
		if channel != s.from.Channel && t.expiresAt > s.now {
			s.outcome.Rival = max(s.outcome.Rival, time.Duration(s.nowUS-t.position)*time.Microsecond)
		}
	}
}

// sameRelayChain reports whether two values are of one relay run.
func sameRelayChain(a, b string) bool {
	chainA, _, okA := wire.ParseRun(a)
	chainB, _, okB := wire.ParseRun(b)
	return okA && okB && chainA == chainB
}
