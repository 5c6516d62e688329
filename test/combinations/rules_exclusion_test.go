package combinations

import "slices"

// Two holders that conflict never have valid leases at once, unless one was evicted.
// An ended lease stays ended, so any overlap shows when the later work begins.
func checkExclusion(m *model, report reporter) {
	ended := make(map[*hold]bool)
	for _, s := range m.samples {
		var holders []*hold
		for _, l := range s.leases {
			if l.left > 0 && ended[l.hold] {
				report("at %v the lease of %v is valid again", s.at, l.hold)
			}
			ended[l.hold] = l.left == 0
			counted := slices.ContainsFunc(holders, func(other *hold) bool { return other.owner == l.owner })
			if l.left > 0 && !counted && !m.evicted(l.lease, s.at) {
				holders = append(holders, l.hold)
			}
		}
		if !mayHoldTogether(holders) {
			report("at %v these all hold: %v", s.at, holders)
		}
	}
}

// mayHoldTogether goes by the largest limit, since callers may disagree on it.
func mayHoldTogether(holders []*hold) bool {
	if len(holders) < 2 {
		return true
	}
	largest := unlimited
	for _, held := range holders {
		if !held.mode().mixesWith(holders[0].mode()) {
			return false
		}
		largest = max(largest, held.mode())
	}
	return largest == unlimited || len(holders) <= int(largest)
}

// A fencing token is above those of all earlier holders, and the calls that count as
// one holder share theirs, unless there is a run among them.
func checkFencing(m *model, report reporter) {
	for i, later := range m.holds {
		if later.call.has(fencing) && !later.call.usesToken() && later.fence <= 0 {
			report("%v has the fencing token %d", later, later.fence)
		}
		for _, earlier := range m.holds[:i] {
			if earlier.key != later.key {
				continue
			}
			// A party may begin long after its hold did. Holders that overlap may have their tokens in either order.
			first := later.root == later && !later.call.usesToken()
			overlap := earlier.mode().mixesWith(later.mode()) || m.evicted(later.lease, later.call.began)
			ordered := first && (earlier.call.began < later.call.arrived || !overlap)
			switch {
			case earlier.owner == later.owner:
				m.checkFencingInHold(earlier, later, report)
			case earlier.fence == 0 || later.fence == 0:
			case later.fence == earlier.fence, ordered && later.fence < earlier.fence:
				report("%v has the token %d, after %v had %d", later, later.fence, earlier, earlier.fence)
			}
		}
	}
}
