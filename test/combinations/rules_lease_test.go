package combinations

import (
	"errors"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// Work starts only when every key has a valid lease. Acquire returns a whole one, or
// half of one after a relay.
func checkWorkStartsOnValidLeases(m *model, report reporter) {
	for _, c := range m.calls {
		if len(c.notHeld) > 0 {
			report("%v began at %v with no valid lease on %v", c, c.began, c.notHeld)
		}
	}
	for _, s := range m.samples {
		for _, l := range s.leases {
			c := l.call
			if s.at != c.began || !c.has(acquire) || l.root != l.hold || c.stalled(c.arrived, s.at) || c.process.hadFault(c.arrived, s.at) {
				continue
			}
			promised := c.firstLease()
			if c.has(relay) {
				promised /= 2
			}
			if l.left < promised-drift(c.ttl)-m.slack() {
				report("Acquire gave %v a validity of %v", l.hold, l.left)
			}
		}
	}
}

// firstLease is the TTL, unless the longest hold is shorter.
func (c *call) firstLease() time.Duration {
	if c.has(autoRenew) {
		return min(c.ttl, c.maxHold)
	}
	return c.ttl
}

// A lease lasts as long as its options say: no shorter without a cause, and never longer.
func checkLeaseLengths(m *model, report reporter) {
	for _, held := range m.holds {
		k := m.claimOf(held)
		if held.root != held || k == nil || !k.lost || m.mayLoseEarly(held, k.ended) {
			continue
		}
		if due := m.earliestEnd(held, k); k.ended < due {
			report("%v lost its lease at %v, and was promised it until %v", held, k.ended, due)
		}
	}
	for _, s := range m.samples {
		for _, l := range s.leases {
			if l.left > 0 && s.at+l.left > m.latestEnd(l.root) {
				report("at %v %v has a lease of %v, which is more than it asked for", s.at, l.hold, l.left)
			}
		}
	}
}

func (m *model) earliestEnd(held *hold, k *claim) time.Duration {
	c := held.call
	end := k.acquired + c.firstLease() - drift(c.ttl)
	// Renewal starts with the work, which a slow callback may leave too little time for it.
	if c.has(autoRenew) && !c.stalled(c.arrived, c.began) {
		end = max(end, k.acquired+min(c.maxHold, never)-3*drift(c.ttl))
	}
	for _, a := range c.actions {
		if a.name == extend && a.hold == held && a.err == nil {
			end = max(end, a.from+c.extension-drift(c.extension))
		}
	}
	return end - m.slack()
}

// latestEnd counts what the calls that re-entered the lock have asked for too.
func (m *model) latestEnd(root *hold) (end time.Duration) {
	for c := root.call; c != nil && c.arrived != never; c = c.inner {
		end = max(end, c.answered()+max(c.ttl, min(c.maxHold, never)))
		for _, a := range c.actions {
			if a.name == extend {
				end = max(end, a.to+c.extension)
			}
		}
	}
	return end + m.slack()
}

// voteRepair is the time in which a quorum gives a new holder the votes that it lacks.
const voteRepair = 500 * ms

// mayLoseEarly lists what the docs allow to end a lease before its time.
func (m *model) mayLoseEarly(held *hold, at time.Duration) bool {
	c := held.root.call
	if m.evicted(held.lease, at+m.lateness(c)) || c.process.cancelledHolders(at) || c.process.hadFault(c.arrived, at) {
		return true
	}
	// A holder of a bare majority cannot renew once one of those servers has died.
	k := m.claimOf(held)
	return k != nil && m.death.at <= at && k.acquired < m.death.at+m.slack() &&
		(m.death.at < k.acquired+voteRepair+m.slack() || m.disturbed(held.key, k.acquired, m.death.at-1))
}

// Every context that depends on a lock ends when that lock is lost, and none ends without a cause.
func checkContexts(m *model, report reporter) {
	for _, s := range m.samples {
		for _, state := range s.contexts {
			c := state.call
			otherCause := c.outer != nil || state.released || c.arrived+c.cancelAfter <= s.at || len(c.notHeld) > 0
			switch {
			case state.lost != nil && state.cause == nil:
				report("at %v the context of %v is live, though %v is lost", s.at, c, state.lost)
			case otherCause:
			case state.lost != nil && !errors.Is(state.cause, weblocker.ErrLockLost), state.lost == nil && state.cause != nil:
				report("at %v the context of %v has the cause %q, and its lost lock is %v", s.at, c, state.cause, state.lost)
			}
		}
	}
}
