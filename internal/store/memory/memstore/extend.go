package memstore

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// extend extends a lease. It never shortens or recreates one, so a late request does no harm.
func (s *step) extend() {
	r := s.request
	left, held := s.leaseOf(r.Value)
	wrongMode := s.hasMarker() != (r.Mode != wire.Exclusive)
	memberExpired := s.hasMarker() && left <= 0
	if !held || wrongMode || memberExpired {
		return
	}
	if r.TTL > 0 {
		left = max(left+1, r.TTL.Milliseconds())
		s.addHolder(&ticket{value: r.Value, limit: r.Mode}, left)
	}
	s.outcome.Held, s.outcome.LeaseLeft = true, wire.Milliseconds(left)
}

// updateRelay extends the lease of a relay chain, and stores the chain's present holder unless
// a later update has arrived first. It also reports how long another locker has waited.
func (s *step) updateRelay() {
	r := s.request
	chain, passes, _ := wire.ParseRelay(r.Value)
	storedChain, storedPasses, ok := wire.ParseRelay(s.holder)
	if !ok || storedChain != chain {
		return
	}
	holder, left := s.holder, max(s.expires-s.now, r.TTL.Milliseconds(), 1)
	if passes > storedPasses {
		holder = r.Value
	}
	s.setHolder(holder, left)
	s.outcome.Held, s.outcome.LeaseLeft, s.outcome.QueueChecked = true, wire.Milliseconds(left), true
	for channel, t := range s.queue.tickets {
		if channel != s.from.Channel && t.expiresAt > s.now {
			s.outcome.OldestOtherWait = max(s.outcome.OldestOtherWait, time.Duration(s.nowUS-t.position)*time.Microsecond)
		}
	}
}

// sameRelayChain reports whether two values are in one relay chain.
func sameRelayChain(a, b string) bool {
	chainA, _, okA := wire.ParseRelay(a)
	chainB, _, okB := wire.ParseRelay(b)
	return okA && okB && chainA == chainB
}
