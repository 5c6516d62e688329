package combinations

import (
	"cmp"
	"slices"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// queuers returns the claims that stood in a key's queue.
func (m *model) queuers(key weblocker.Key) []*claim {
	return slices.DeleteFunc(slices.Clone(m.claims), func(k *claim) bool { return k.key != key || k.queued == never || k.call.usesToken() })
}

// Callers are served in order of arrival, but for the exceptions in docs/guarantees.md.
func checkOrder(m *model, report reporter) {
	for _, key := range m.keys {
		claims := m.queuers(key)
		for _, first := range claims {
			for _, later := range claims {
				passed := first.queued < later.queued && later.acquired < first.served()
				if passed && !m.mayPass(first, later) && !m.mayBeSkipped(first, later.acquired) {
					report("%v, queued at %v, won at %v, while %v, queued at %v, waited until %v",
						later, later.queued, later.acquired, first, first.queued, first.served())
				}
			}
		}
	}
}

func (m *model) mayPass(first, later *claim) bool {
	a, b, key := first.call, later.call, first.key
	together := a.modeOn(key).mixesWith(b.modeOn(key)) && first.served() <= later.acquired+m.slack()
	switch {
	case a.has(barging), b.has(takeover), together:
		return true
	case m.has(foreignTurns) && a.modeOn(key).mixesWith(b.modeOn(key)) && b.holdsAlready(key):
		return true
	case a.stalled(first.queued, first.served()): // its lease may have run out unused, so that it queued again
		return true
	case a.process == b.process:
		// Those who enter together can all be granted the lock, and one of the grants be lost.
		return a.modeOn(key) != exclusive && m.disturbed(key, first.queued, later.acquired) || m.evictionBetween(first.queued, first.served())
	}
	tie := 3*m.roundTrip + b.relaySlack
	return m.has(onQuorum) || b.has(barging) || later.queued-first.queued <= tie || m.disturbed(key, first.queued, later.acquired) ||
		m.ranOutBetween(key, first.queued, later.acquired) || m.evictionBetween(first.queued, first.served())
}

func (c *call) holdsAlready(key weblocker.Key) bool {
	return slices.ContainsFunc(c.heldOutside, func(outer *hold) bool { return outer.key == key })
}

func (m *model) evictionBetween(from, to time.Duration) bool {
	return slices.ContainsFunc(m.evictions, func(e eviction) bool { return from <= e.at && e.at <= to })
}

// ranOutBetween reports whether a lease or a parking expired, after which a newcomer may take the free key.
func (m *model) ranOutBetween(key weblocker.Key, from, to time.Duration) bool {
	return slices.ContainsFunc(m.claims, func(k *claim) bool {
		return k.key == key && k.lost && from <= k.ended+drift(k.call.longestLease())+m.slack() && k.ended <= to
	}) || slices.ContainsFunc(m.may[key], func(r reason) bool {
		return r.kind == forParking && r.call.has(runWithToken) && r.overlaps(from, to)
	}) || slices.ContainsFunc(m.parkings, func(p *parking) bool {
		return p.hold.key == key && p.from <= to && from <= p.from+max(p.ttl, p.hold.root.call.minHold)+m.slack()
	})
}

// mayBeSkipped reports whether overload may have set k aside by then. Either its time was
// nearly up, and a waiter in its queue had run out of time since it came. Or two
// holders there had been cancelled in mid-work, and a caller had gone since it came.
func (m *model) mayBeSkipped(k *claim, by time.Duration) bool {
	c := k.call
	var timedOut, departed bool
	var cutOff int
	for _, other := range m.claims {
		if other == k || other.call.process != c.process || other.key != k.key {
			continue
		}
		deadline, over := other.call.deadlineAfter(other.call.arrived), min(other.gaveUp, other.ended)
		if c.arrived < deadline && deadline <= min(by, other.served()) {
			timedOut = true
		}
		if over <= by && other.call.contextErr != nil {
			if departed = departed || c.arrived < over; other.won() {
				cutOff++
			}
		}
	}
	nearlyUp := by >= c.deadlineAfter(c.arrived)-min(c.wait, never)/4
	return timedOut && nearlyUp || cutOff >= 2 && (departed || timedOut)
}

// Nobody waits for a key that is free for longer than a hand-off takes.
func checkProgress(m *model, report reporter) {
	allowed := m.slack()
	if m.has(foreignTurns) {
		allowed += turnGap
	}
	for _, key := range m.keys {
		explained, claims := m.disturbances(key), m.queuers(key)
		for _, r := range m.may[key] {
			if r.kind != forWaiter || r.call.usesToken() {
				explained = append(explained, r.interval)
			}
		}
		for _, k := range claims {
			if k.call.has(barging) { // it finds a free key only by polling, and those behind it wait for that
				explained = append(explained, interval{k.queued, k.served()})
			}
		}
		slices.SortFunc(explained, func(a, b interval) int { return cmp.Compare(a.from, b.from) })
		for _, k := range claims {
			if gap := longestGap(interval{k.queued, k.served()}, explained); gap.to-gap.from > allowed {
				report("%v waited from %v to %v with nobody in its way", k, gap.from, gap.to)
			}
		}
	}
}

// longestGap returns the longest part of whole that none of the sorted intervals covers.
func longestGap(whole interval, sorted []interval) (longest interval) {
	covered := whole.from
	for _, next := range append(slices.Clip(sorted), interval{never, never}) {
		if gap := (interval{covered, min(next.from, whole.to)}); gap.to-gap.from > longest.to-longest.from {
			longest = gap
		}
		covered = max(covered, next.to)
	}
	return longest
}

// A wait and a release end on time, whatever Redis does. Only the caller's own callbacks can delay them.
func checkDeadlines(m *model, report reporter) {
	for _, c := range m.calls {
		if c.arrived == never || c.stalled(c.arrived, c.returned) {
			continue
		}
		if c.ran() && c.returned > c.finished+m.commandTimeout {
			report("%v took %v to release", c, c.returned-c.finished)
		}
		due := c.deadlineAfter(c.arrived)
		if c.wait == 0 || c.has(takeover) {
			due += m.commandTimeout * time.Duration(len(c.distinctKeys()))
		}
		due = min(due, c.arrived+c.cancelAfter)
		if c.has(runWithLocks) && !c.ran() {
			due += 25 * ms // to release the keys that it had
		}
		if c.answered() > due {
			report("%v was due an answer at %v, and got it at %v", c, due, c.answered())
		}
	}
}

// A takeover evicts only the exclusive holder that it found, and if it evicts, it wins.
func checkTakeovers(m *model, report reporter) {
	for _, c := range m.calls {
		if c.tookOver == "" {
			continue
		}
		key, deadline := c.keys[0], c.deadlineAfter(c.arrived)
		// Its own lease may have ended before its work could start.
		forcedOut := slices.ContainsFunc(m.evictions, func(e eviction) bool { return e.lease != c.tookOver && deadline <= e.at && e.at <= c.returned })
		excused := forcedOut || c.process.hadFault(deadline, c.returned) || c.stalled(c.arrived, c.returned) ||
			c.contextErr != nil || c.process.closeAt <= c.returned
		if !c.ran() && !excused {
			report("%v evicted a holder at %v, and then returned %q", c, deadline, c.err)
		}
		i := slices.IndexFunc(m.holds, func(held *hold) bool { return held.lease == c.tookOver })
		if i < 0 {
			continue
		}
		victim, k := m.holds[i], m.claimOf(m.holds[i])
		cameLater := k != nil && k.acquired > c.arrived+m.slack() && !m.disturbed(key, c.arrived, deadline)
		if victim.mode() != exclusive || cameLater {
			report("%v, which came at %v, evicted %v, which began at %v", c, c.arrived, victim, victim.call.began)
		}
	}
}
