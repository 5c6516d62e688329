package combinations

import (
	"slices"
	"time"
)

// This file has what RunWithToken adds to the model, and its rules.

func (h *hold) isRun() bool { return h.root == h && h.call.has(runWithToken) }

func (m *model) passesOn(run *hold) bool {
	return slices.ContainsFunc(m.parkings, func(p *parking) bool { return p.hold.root == run })
}

// keepsParking reports whether a participant leaves the parkings that it found.
func (m *model) keepsParking(held *hold) bool {
	if !held.isRun() {
		return held.keptParking
	}
	failed := !held.call.succeeds && !held.call.has(earlyRelease)
	return (failed || held.keptParking) && !m.passesOn(held)
}

// finishes reports whether a run has asked to finish its hold.
func (m *model) finishes(held *hold) bool {
	return held.isRun() && !m.keepsParking(held) && !m.passesOn(held)
}

// mayFinishTooLate reports whether an action may have sent a run's finish, and had its reply only after the lease.
func (m *model) mayFinishTooLate(run *hold, a action) bool {
	return m.finishes(run) && a.hold.leftAtLetGo <= a.to-a.from
}

// mayBeFinished reports whether a run may have finished the hold by then.
func (m *model) mayBeFinished(lease string, by time.Duration) bool {
	return slices.ContainsFunc(m.holds, func(run *hold) bool { return run.lease == lease && m.finishes(run) && run.letGo <= by })
}

// finishedBy is when a run has surely finished the hold, or never.
func (m *model) finishedBy(lease string) time.Duration {
	for _, run := range m.holds {
		if run.lease == lease && m.finishes(run) && m.releasedInTime(run) && !m.evicted(lease, run.letGo+m.slack()) {
			return run.letGo + m.slack()
		}
	}
	return never
}

// afterPauses puts off the end of a parking by the length of each run that found it.
func (m *model) afterPauses(p *parking, end time.Duration) time.Duration {
	for _, run := range m.holds {
		foundParking := run.isRun() && run.lease == p.hold.lease && p.to <= run.call.arrived && run.call.began < end
		if k := m.claimOf(run); foundParking && k != nil && !m.evicted(run.lease, never) {
			end += max(min(run.letGo, k.ended)-run.call.began-rounding, 0)
		}
	}
	return end
}

// addParkingOfRun lets the hold stay parked after a run, for no longer than its longest parking.
// That goes for a run whose work never began too, since the store may have started it.
func (m *model) addParkingOfRun(c *call) {
	key := c.keys[0]
	var longest, runEnd time.Duration
	for _, p := range m.parkings {
		if p.hold.lease == c.tokenLease {
			longest = max(longest, p.ttl+m.lateness(p.hold.call))
		}
	}
	for _, r := range m.may[key] {
		if r.call == c && r.kind != forParking {
			runEnd = max(runEnd, r.to)
		}
	}
	if longest > 0 {
		m.may[key] = append(m.may[key], reason{interval{c.arrived, min(runEnd+longest, m.finishedBy(c.tokenLease))}, forParking, c, c.tokenLease})
	}
}

// A run begins only when everybody who was at work before it has gone, and nobody joins a finished hold.
func checkRuns(m *model, report reporter) {
	for _, s := range m.samples {
		for _, run := range s.leases {
			for _, other := range s.leases {
				if !run.isRun() || other.root == run.hold || other.lease != run.lease || run.left == 0 || other.left == 0 {
					continue
				}
				mayBeBorrower := other.root.call.has(resume) && other.root.call.began >= run.call.arrived
				if !mayBeBorrower && !m.evicted(run.lease, s.at) {
					report("at %v the run %v works beside %v", s.at, run.hold, other.hold)
				}
			}
		}
	}
	for _, held := range m.holds {
		if finished := m.finishedBy(held.lease); held.call.usesToken() && held.call.arrived > finished {
			report("%v has joined a hold that was finished by %v", held, finished)
		}
	}
}

// hasRunBy reports whether a run may have given the hold a new fencing token by then.
func (m *model) hasRunBy(lease string, by time.Duration) bool {
	return slices.ContainsFunc(m.calls, func(c *call) bool { return c.has(runWithToken) && c.tokenLease == lease && c.arrived <= by })
}

// checkFencingInHold compares two holds of one lease. A run has a higher fencing token than
// everybody before it, and whoever resumes the hold has that of the latest run.
func (m *model) checkFencingInHold(earlier, later *hold, report reporter) {
	first, second := earlier.root.call, later.root.call
	inOrder := first.began < second.arrived
	duringRun := earlier.isRun() && inOrder && second.began < earlier.letGo && earlier.leftAtLetGo > 0 && !m.evicted(later.lease, second.began)
	var ok bool
	switch {
	case earlier.root == later.root, earlier.fence == 0, !m.hasRunBy(later.lease, later.call.began), duringRun:
		ok = later.fence == earlier.fence
	case later.root.isRun() && inOrder:
		ok = later.fence > earlier.fence
	case later.root.isRun() && earlier.root.isRun():
		ok = later.fence != earlier.fence
	default:
		ok = later.fence >= earlier.fence || !inOrder
	}
	if !ok {
		report("%v and %v are in one hold, with the fencing tokens %d and %d", earlier, later, earlier.fence, later.fence)
	}
}
