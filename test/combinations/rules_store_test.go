package combinations

import (
	"slices"
	"strconv"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// These rules compare what the store has with what the callers were promised.

func (s *sample) holder(lease string) (weblocker.Holder, bool) {
	i := slices.IndexFunc(s.stored, func(h weblocker.Holder) bool { return leaseOf(h.Value) == lease })
	if i < 0 {
		return weblocker.Holder{}, false
	}
	return s.stored[i], true
}

// callerOf returns the call that made a stored value.
func (m *model) callerOf(h weblocker.Holder) *call {
	if id, err := strconv.Atoi(h.Meta[callField]); err == nil {
		return m.calls[id]
	}
	return nil
}

// The store has every lease for as long as its holder trusts it. This finds a broken
// lease even when no rival happens to come. On a quorum, Inspect gives the TTL of any
// one server, so there only the value counts.
func checkLeasesAreBacked(m *model, report reporter) {
	for _, s := range m.samples {
		for _, l := range s.leases {
			if !s.audited || l.left == 0 || m.evicted(l.lease, s.at) {
				continue
			}
			if h, ok := s.holder(l.lease); !ok || h.TTL < l.left && !m.has(onQuorum) {
				report("at %v %v trusts its lease for %v, and the store has it for %v", s.at, l.hold, l.left, h.TTL)
			}
		}
	}
}

// A key is never freed during a parking or a minimum hold.
func checkKeysAreKept(m *model, report reporter) {
	for _, s := range m.samples {
		for _, r := range m.must[s.key] {
			if !m.binds(s.key, r, s.at) {
				continue
			}
			if _, ok := s.holder(r.lease); s.audited && !ok {
				report("at %v %s is not kept for the %s of %v, which lasts until %v", s.at, s.key.ID, r.kind, r.call, r.to)
			}
			for _, l := range s.leases {
				if l.left > 0 && l.lease != r.lease && !m.evicted(l.lease, s.at) {
					report("at %v %v holds, in the %s of %v, which lasts until %v", s.at, l.hold, r.kind, r.call, r.to)
				}
			}
		}
	}
}

// A key is taken only while something accounts for it, and Inspect names the true reason.
func checkKeysAreAccountedFor(m *model, report reporter) {
	for _, s := range m.samples {
		for _, h := range s.stored {
			caller, lease := m.callerOf(h), leaseOf(h.Value)
			accounts := func(kinds ...reasonKind) bool {
				return slices.ContainsFunc(m.may[s.key], func(r reason) bool {
					return (r.call == caller || r.lease == lease) && r.contains(s.at) && slices.Contains(kinds, r.kind)
				})
			}
			switch {
			case !accounts(forWaiter, forLease, forMinHold, forParking, forCleanUp):
				report("at %v nothing accounts for %s, which has %s for %v more", s.at, h.Value, s.key.ID, h.TTL)
			case caller != nil && !h.Resting && field(h.Value, "hold") == "" && h.TTL > caller.longestLease()+m.addedByExtensions(caller)+m.slack():
				report("at %v %v has %s for %v, which is how long its crash would block the others", s.at, caller, s.key.ID, h.TTL)
			case h.Parked && h.TTL >= rounding && !accounts(forParking, forCleanUp):
				report("at %v %s is shown as parked by %v, with no parking", s.at, s.key.ID, caller)
			case h.Resting && !accounts(forMinHold, forCleanUp):
				report("at %v %s is shown as resting after %v, with no minimum hold", s.at, s.key.ID, caller)
			}
		}
	}
}

// addedByExtensions allows for the millisecond that each extension adds, so that it is always a write.
func (m *model) addedByExtensions(c *call) (added time.Duration) {
	for _, k := range m.claims {
		for _, kind := range k.events {
			if k.call == c && kind == weblocker.EventExtended {
				added += ms
			}
		}
	}
	return added
}

// eventsBeforeWork are those that keep the caller itself waiting while they are handled.
var eventsBeforeWork = []string{"queued", "attempt", "acquired", "reentered", "gave up"}

// While a callback keeps the work from starting, the call's leases run out.
func checkNoRenewalWithoutWork(m *model, report reporter) {
	for _, c := range m.calls {
		for _, stalled := range c.stalls {
			if stalled.to > c.answered() || !slices.Contains(eventsBeforeWork, stalled.event) {
				continue
			}
			// A provisional lease may be raised to the TTL once.
			allowed := c.ttl + 20*ms + m.lateness(c)
			// A call for several keys keeps the earlier ones for as long as it stands in the next one's queue.
			if c.has(runWithLocks) && (stalled.event == "queued" || stalled.event == "attempt") {
				stalled.from = max(stalled.from, c.deadlineAfter(c.arrived))
			}
			firstSeen := make(map[string]time.Duration)
			for _, s := range m.samples {
				for _, h := range s.stored {
					if !stalled.contains(s.at) || m.callerOf(h) != c {
						continue
					}
					if since, seen := firstSeen[h.Value]; !seen {
						firstSeen[h.Value] = s.at
					} else if s.at-since > allowed && !m.cleaningUp(c, s) {
						report("%v has kept %s from %v to %v with a TTL of %v, while it hung on %q", c, s.key.ID, since, s.at, c.ttl, stalled.event)
					}
				}
			}
		}
	}
}

// cleaningUp reports whether a stray request may have stored the call's value.
func (m *model) cleaningUp(c *call, s *sample) bool {
	return len(m.strays) > 0 && slices.ContainsFunc(m.may[s.key], func(r reason) bool {
		return r.call == c && r.kind == forCleanUp && r.contains(s.at)
	})
}

// No script fails. After the last call a locker has no queue, after Close it has no
// goroutine, and Redis then empties by itself.
func checkLeftovers(m *model, report reporter) {
	for _, err := range m.failures {
		report("%v", err)
	}
	for _, leftover := range m.leftovers {
		report("%s", leftover)
	}
}
