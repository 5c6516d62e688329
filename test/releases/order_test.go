package releases

import (
	"testing"
	"time"
)

// inTurn checks that the callers get the lock one at a time in this order, with rising fences.
func inTurn(holder *caller, waiters ...*caller) {
	holder.Helper()
	for i, next := range waiters {
		for _, w := range waiters[i:] {
			w.waits()
		}
		holder.letGo()
		holder = next.gets("").follows(holder)
	}
	holder.letGo()
}

func TestOrderOfArrival(t *testing.T) {
	for name, c := range map[string]struct {
		rows []aclRow
		poll string
	}{
		"by message": {[]aclRow{exclusiveRow, handOffRow}, "poll=1m"}, // no poll comes within the test's patience
		"by polling": {[]aclRow{exclusiveRow}, "poll=20ms"},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, a, b release) {
				f := newFleet(t, 1, c.rows...)
				holder := f.start(a, c.poll).hold("1", "fenced")
				var waiters []*caller
				for _, r := range []release{b, a, a, b, b} {
					waiters = append(waiters, f.start(r, c.poll).queue("1", "fenced"))
				}
				inTurn(holder, waiters...)
			})
		})
	}
}

// Redis learns of a caller that is behind another of its process only later, with its age.
func TestOrderWithABacklogInEachProcess(t *testing.T) {
	// Ages are measured a request's delay before Redis reads them, so arrivals must be further apart than that.
	const apart = 300 * time.Millisecond
	bothWays(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, handOffRow)
		pa, pb := f.start(a), f.start(b)
		holder := pa.hold("1", "fenced")
		var waiters []*caller
		for i, p := range []process{pb, pa, pb, pa} {
			waiters = append(waiters, p.ask("1", "fenced"))
			eventually(t, "the caller to queue", func() bool {
				var queued int
				p.call("Queued", "1", &queued)
				return queued > i/2
			})
			time.Sleep(apart)
		}
		inTurn(holder, waiters...)
	})
}

func TestAWaiterThatGivesUpLeavesTheQueue(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, handOffRow)
		holder := f.start(a).hold("1", "fenced")
		f.start(b).ask("1", "wait=500ms").gets("timeout")
		eventually(t, "an empty queue", func() bool { return len(holder.inspect("1").Waiters) == 0 })
		inTurn(holder, f.start(a).queue("1", "fenced"))
	})
}

func TestReadersAndWritersKeepTheirOrder(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, sharedRow, handOffRow)
		first := f.start(a).hold("1", "shared", "fenced")
		second := f.start(b).hold("1", "shared", "fenced").follows(first)
		writer := f.start(b).queue("1", "fenced")
		f.start(a).refused("1", "shared")
		late := []*caller{f.start(a).queue("1", "shared", "fenced"), f.start(b).queue("1", "shared", "fenced")}

		second.letGo()
		first.do("Check", "")
		writer.waits()
		first.letGo()
		writer.gets("").follows(second)
		late[0].waits()
		late[1].waits()
		writer.letGo()
		late[0].gets("").follows(writer)
		late[1].gets("").follows(writer)
	})
}

func TestALimitCountsBothReleases(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, sharedRow, handOffRow)
		first := f.start(a).hold("1", "limit=2", "fenced")
		f.start(b).refused("1", "shared")
		second := f.start(b).hold("1", "limit=2", "fenced").follows(first)
		third, fourth := f.start(b).queue("1", "limit=2", "fenced"), f.start(a).queue("1", "limit=2", "fenced")

		first.letGo()
		third.gets("").follows(second)
		fourth.waits()
		second.letGo()
		fourth.gets("").follows(third)
	})
}

func TestBargingTakesNoQueuePosition(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, handOffRow)
		holder, other := f.start(a).hold("1", "fenced"), f.start(b, "poll=20ms")
		other.refused("1", "barging")
		barger := other.ask("1", "barging", "fenced")
		inTurn(holder, f.start(a).queue("1", "fenced"), barger)
	})
}
