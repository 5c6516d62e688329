package releases

import (
	"testing"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// behind asks for the lock, and returns once the caller is in its own process's queue.
func (p process) behind(id string) *caller {
	c := p.ask(id)
	eventually(p, "the caller to queue", func() bool {
		var queued int
		p.call("Queued", id, &queued)
		return queued > 0
	})
	return c
}

// relayed returns a holder to whom the lock was relayed. That needs a fresh answer from
// Redis, so on a busy machine it may take more than one go.
func (p process) relayed(id string) (holder *caller) {
	eventually(p, "a relay", func() bool {
		first := p.hold(id)
		holder = p.behind(id)
		first.do("Check", "")
		first.letGo()
		if wire.EntryID(holder.gets("").Value) == wire.EntryID(first.Value) {
			return true
		}
		holder.letGo()
		return false
	})
	return holder
}

// relayBeside runs a scenario for each release that can relay, beside each other release.
func relayBeside(t *testing.T, scenario func(t *testing.T, relaying, other release)) {
	t.Parallel()
	tree := workingTree(t)
	inPairs(t, [][2]release{{tree, release1(t)}, {tree, release2(t)}, {release2(t), tree}}, scenario)
}

func TestTheOtherReleaseWaitsForARelayChainAndCanEndIt(t *testing.T) {
	relayBeside(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, handOffRow)
		relaying, other := f.start(a, "relay=1m"), f.start(b)
		holder := relaying.relayed("1")
		other.refused("1")
		if info := other.inspect("1"); !info.Held() || info.Holders[0].Value != holder.Value || info.Holders[0].Host != a.name {
			t.Fatalf("%s sees %+v", b.name, info)
		}
		next := other.queue("1")
		holder.letGo()
		next.gets("").letGo()

		holder = relaying.relayed("1")
		var evicted int
		if other.call("ForceRelease", "1", &evicted); evicted != 1 {
			t.Fatalf("evicted %d", evicted)
		}
		holder.do("AwaitEnd", "lost")
		other.hold("1").letGo()
	})
}

func TestRelayWithNoSlackPassesNoWaiterOfTheOtherRelease(t *testing.T) {
	relayBeside(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, handOffRow)
		relaying := f.start(a, "relay=0s")
		holder, first := relaying.hold("1"), f.start(b).queue("1")
		time.Sleep(300 * time.Millisecond) // arrivals are ordered to within a request's delay
		second := relaying.behind("1")
		holder.do("Check", "")
		holder.letGo()
		first.gets("")
		second.waits()
		first.letGo()
		second.gets("").letGo()
	})
}
