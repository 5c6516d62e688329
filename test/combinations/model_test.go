package combinations

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// A model is the contract applied to one history. For each key it has the times in
// which the key may be taken, and those in which it must be. The two differ by
// the time that requests take, and by what faults leave in doubt.
type model struct {
	*history
	may, must  map[weblocker.Key][]reason
	violations []violation
}

// A reason accounts for a key being taken for a while.
type reason struct {
	interval
	kind  reasonKind
	call  *call
	lease string // "" if the call never learned of one
}

type reasonKind string

const (
	forWaiter  reasonKind = "wait" // a grant may be on its way
	forLease   reasonKind = "lease"
	forMinHold reasonKind = "minimum hold"
	forParking reasonKind = "parking"
	forCleanUp reasonKind = "clean-up" // a fault has left a value that nobody uses
)

// rounding allows for Redis's clock, which counts whole milliseconds.
const rounding = 2 * ms

// drift is how much sooner a holder stops trusting a lease than the store ends it.
func drift(lease time.Duration) time.Duration { return lease/100 + 2*ms }

func newModel(h *history) *model {
	m := &model{history: h, may: make(map[weblocker.Key][]reason), must: make(map[weblocker.Key][]reason)}
	for _, c := range h.calls {
		if c.arrived != never {
			for _, key := range c.distinctKeys() {
				m.addCall(c, key)
			}
		}
	}
	for _, held := range h.holds {
		m.addMinHold(held)
	}
	for _, p := range h.parkings {
		m.addParking(p)
	}
	for _, c := range h.calls {
		if c.has(runWithToken) && c.arrived != never {
			m.addParkingOfRun(c)
		}
	}
	return m
}

func (m *model) addCall(c *call, key weblocker.Key) {
	lease := c.tokenLease
	if i := slices.IndexFunc(c.holds, func(held *hold) bool { return held.key == key }); i >= 0 {
		lease = c.holds[i].lease
	}
	add := func(kind reasonKind, from, to time.Duration) {
		m.may[key] = append(m.may[key], reason{interval{from, to + m.slack()}, kind, c, lease})
	}
	add(forWaiter, c.arrived, c.answered())
	for _, k := range m.claims {
		if k.call == c && k.key == key && k.won() {
			if k.lost {
				add(forLease, k.acquired, max(k.ended+drift(c.longestLease()), m.lateExtensionEnd(k)))
			} else {
				add(forLease, k.acquired, k.ended)
			}
		}
	}

	// The locker deletes what a fault has left once Redis answers again, unless it has been closed.
	p, done := c.process, c.lastReturn()
	if p.hadFault(c.arrived, done+m.slack()) {
		cleaned := p.recoveredAfter(max(done, p.recoveredAfter(done+m.slack())))
		if p.closeAt <= cleaned {
			cleaned += max(c.longestLease(), m.ticketTTL)
		}
		add(forCleanUp, c.arrived, cleaned)
	}
	// Close never frees a lock under running work.
	if c.ran() && p.cancelledHolders(done) {
		add(forCleanUp, p.closeAt, done)
	}
	// Nobody knows of what a stray request stores, so that is left to expire. A party's requests do not name its call.
	for _, s := range m.strays {
		named := strings.Contains(s.text, fmt.Sprintf("%s=%d", callField, c.id)) || c.usesToken()
		if named && s.at > c.arrived && strings.Contains(s.text, ":"+key.ID) {
			add(forCleanUp, s.at, s.at+max(c.longestLease(), c.minHold, c.parkFor, m.ticketTTL))
		}
	}
}

// lateExtensionEnd is until when the store may keep a lost lease whose Extend was on its way when
// the holder stopped trusting it, or 0. The value then stays until the call lets go of it.
func (m *model) lateExtensionEnd(k *claim) (end time.Duration) {
	for _, c := range m.calls {
		for _, a := range c.actions {
			if a.name == extend && a.contains(k.ended) && m.claimOf(a.hold) == k {
				end = max(end, min(k.ended+c.extension, k.call.lastReturn()))
			}
		}
	}
	return end
}

// longestLease is the most that the call, or one that re-enters its lock, asks the store for at once.
func (c *call) longestLease() time.Duration {
	if c.inner != nil {
		return max(c.ttl, c.extension, c.inner.longestLease())
	}
	return max(c.ttl, c.extension)
}

// lastReturn is when the call, and any that may have re-entered its lock, had returned.
func (c *call) lastReturn() time.Duration {
	if c.inner != nil && c.inner.arrived != never {
		return max(c.returned, c.inner.lastReturn())
	}
	return c.returned
}

// lateness is how much later than planned a call's requests may have reached the store.
func (m *model) lateness(c *call) time.Duration {
	if c.process.hadFault(c.arrived, c.lastReturn()+m.slack()) {
		return longestDelay + m.slack()
	}
	return m.slack()
}

// releasedInTime reports whether the hold's release surely reached the store while the lease lasted.
func (m *model) releasedInTime(held *hold) bool {
	k, c := m.claimOf(held), held.call
	return k != nil && !k.lost && k.ended == held.letGo && held.leftAtLetGo > m.slack() && !c.process.hadFault(k.ended, k.ended+m.slack())
}

func (m *model) addMinHold(held *hold) {
	c, k := held.call, m.claimOf(held)
	length := c.minHoldOn(held.key)
	if length == 0 || held.root != held || k == nil {
		return
	}
	m.may[held.key] = append(m.may[held.key], reason{interval{k.acquired, c.began + length + m.lateness(c)}, forMinHold, c, held.lease})
	if m.releasedInTime(held) {
		m.must[held.key] = append(m.must[held.key], reason{interval{k.ended, k.acquired + length - rounding}, forMinHold, c, held.lease})
	}
}

// addParking ends a parking early if a participant that found it releases, or parks anew, or if a run finishes the hold.
func (m *model) addParking(p *parking) {
	c, key := p.hold.call, p.hold.key
	earliest, latest := m.afterPauses(p, p.from+p.ttl-rounding), min(p.from+p.ttl+m.lateness(c), m.finishedBy(p.hold.lease))
	for _, participant := range m.holds {
		if participant.lease != p.hold.lease || !participant.call.usesToken() || m.keepsParking(participant) || participant == p.hold.root {
			continue
		}
		if participant.call.began >= p.from || m.finishes(participant) {
			earliest = min(earliest, participant.letGo)
		}
		if p.confirmed && participant.call.arrived > p.to && m.releasedInTime(participant) {
			latest = min(latest, participant.letGo+m.slack())
		}
	}
	m.may[key] = append(m.may[key], reason{interval{p.from, latest}, forParking, c, p.hold.lease})
	if p.confirmed {
		m.must[key] = append(m.must[key], reason{interval{p.to, earliest}, forParking, c, p.hold.lease})
	}
}

// mayHave reports whether a reason of one of these kinds allows the lease to have the key at some time in [from, to].
func (m *model) mayHave(key weblocker.Key, lease string, from, to time.Duration, kinds ...reasonKind) bool {
	return slices.ContainsFunc(m.may[key], func(r reason) bool {
		return r.lease == lease && r.overlaps(from, to) && slices.Contains(kinds, r.kind)
	})
}

// binds reports whether a reason in must still stands at t. ForceRelease ends any, but
// a takeover spares a key that only a minimum hold keeps.
func (m *model) binds(key weblocker.Key, r reason, t time.Duration) bool {
	return r.contains(t) && !slices.ContainsFunc(m.evictions, func(e eviction) bool {
		inUse := m.mayHave(key, r.lease, e.at, e.at, forWaiter, forLease, forParking, forCleanUp)
		return e.lease == r.lease && e.at <= t && (e.forced || inUse)
	})
}

// disturbances lists the times in which callers of a key cannot count on their turn.
func (m *model) disturbances(key weblocker.Key) (all []interval) {
	for _, p := range m.processes {
		all = append(all, p.faults...)
	}
	for _, r := range m.may[key] {
		if r.kind == forCleanUp {
			all = append(all, r.interval)
		}
		if r.kind == forWaiter {
			for _, s := range r.call.stalls {
				all = append(all, interval{s.from, s.to + m.slack()})
			}
		}
	}
	for _, s := range m.strays { // it may have left a ticket that nobody wants
		all = append(all, interval{s.at, s.at + m.ticketTTL + recovery})
	}
	return append(all, interval{m.death.at, m.death.at + m.slack()})
}

func (m *model) disturbed(key weblocker.Key, from, to time.Duration) bool {
	return slices.ContainsFunc(m.disturbances(key), func(d interval) bool { return d.overlaps(from, to) })
}
