package releases

import (
	"testing"
	"time"

	"github.com/weblock/weblock/weblocker"
)

func TestEachReadsTheOthersLocks(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, sharedRow, handOffRow)
		reader := f.start(b)
		for mode, option := range map[weblocker.Mode]string{weblocker.ModeExclusive: "fenced", weblocker.ModeShared: "shared", weblocker.ModeLimited: "limit=2"} {
			id := string(mode)
			holder := f.start(a).hold(id, option, "job=a:b=c")
			f.start(a).queue(id, "job=next")
			info := reader.inspect(id)
			if info.Mode != mode || len(info.Holders) != 1 || len(info.Waiters) != 1 {
				t.Fatalf("%s: got %+v", mode, info)
			}
			if h := info.Holders[0]; h.Value != holder.Value || h.Host != a.name || h.Meta["job"] != "a:b=c" || h.TTL <= 0 {
				t.Errorf("%s: got the holder %#v", mode, h)
			}
			if w := info.Waiters[0]; w.Host != a.name || w.Meta["job"] != "next" || w.Mode != weblocker.ModeExclusive {
				t.Errorf("%s: got the waiter %#v", mode, w)
			}
		}
	})
}

func TestMinimumHold(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, handOffRow)
		pa, pb := f.start(a), f.start(b)
		pa.hold("long", "min-hold=1h").letGo()
		pb.refused("long")
		pb.ask("long", "takeover", "wait=500ms").gets("timeout")
		if info := pb.inspect("long"); len(info.Holders) != 1 || !info.Holders[0].Resting {
			t.Errorf("want a holder in its minimum hold, got %+v", info)
		}

		began := time.Now()
		brief := pa.hold("brief", "min-hold=500ms", "fenced")
		brief.letGo()
		pb.hold("brief", "fenced").follows(brief)
		if took := time.Since(began); took < 490*time.Millisecond { // Redis counts whole milliseconds
			t.Errorf("a minimum hold of 500 ms lasted %v", took)
		}
	})
}

func TestTakeover(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, handOffRow)
		stuck := f.start(a).hold("1", "fenced")
		f.awaitSubscribers(1)
		winner := f.start(b).hold("1", "takeover", "wait=1s", "fenced").follows(stuck)
		stuck.do("AwaitEnd", "lost")
		stuck.do("Release", "lost")
		winner.do("Check", "")
	})
}

func TestForcedRelease(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b release) {
		for _, mode := range []string{"limit=1", "limit=2", "shared"} {
			f := newFleet(t, 1, exclusiveRow, sharedRow, handOffRow)
			holder := f.start(a).hold("1", mode, "fenced")
			f.awaitSubscribers(1)
			next := f.start(a, "poll=1m").queue("1", "fenced")
			var evicted int
			if f.start(b).call("ForceRelease", "1", &evicted); evicted != 1 {
				t.Fatalf("%s: evicted %d holders, want 1", mode, evicted)
			}
			holder.do("AwaitEnd", "lost")
			next.gets("").follows(holder)
			holder.do("Release", "lost")
			next.do("Check", "")
		}
	})
}

// awaitSubscribers waits until an eviction's message would reach n workers.
func (f fleet) awaitSubscribers(n int) {
	f.Helper()
	eventually(f, "the subscriptions", func() bool {
		channels, _ := f.servers[0].Do("pubsub", "channels").Slice()
		return len(channels) >= n
	})
}

func TestRenewalKeepsALockAndExpiryPassesItOn(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, sharedRow, handOffRow)
		pa, pb := f.start(a), f.start(b)
		var renewed, waiting []*caller
		for _, mode := range []string{"limit=1", "limit=2", "shared"} {
			renewed = append(renewed, pa.hold(mode, mode, "ttl=3s", "renew", "fenced"))
			waiting = append(waiting, pb.queue(mode, "fenced"))
		}
		// This lease began after the others, so by its end theirs would have ended too.
		lapsed := pa.hold("lapses", "ttl=3s", "fenced")
		next := pb.hold("lapses", "fenced").follows(lapsed)
		lapsed.do("Release", "lost")
		next.do("Check", "")
		for i := range renewed {
			inTurn(renewed[i], waiting[i])
		}
	})
}

func TestSeveralKeysAreAllOrNone(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, handOffRow)
		pa, pb := f.start(a), f.start(b)
		last := pa.hold("9", "fenced")
		pb.refused("9 10")
		pa.hold("10").letGo()

		// Releases that took keys in different orders could deadlock. "10" sorts first as text.
		both := pb.ask("9 10", "fenced")
		eventually(t, "a waiter", func() bool { return len(pa.inspect("9").Waiters) == 1 })
		pa.refused("10")
		inTurn(last, both)
	})
}

func TestQuorumWithAServerDown(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 3, exclusiveRow, handOffRow)
		pa, pb := f.start(a), f.start(b)
		f.servers[2].Kill()
		holder := pa.hold("1")
		pb.refused("1")
		next := pb.ask("1")
		holder.do("Check", "")
		next.waits()
		holder.letGo()
		next.gets("")

		f.awaitSubscribers(2)
		pa.call("ForceRelease", "1", new(int))
		next.do("AwaitEnd", "lost")
		pa.hold("1", "min-hold=1h").letGo()
		pb.refused("1")
	})
}
