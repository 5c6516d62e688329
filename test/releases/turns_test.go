package releases

import (
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/test/releases/worker"
)

const lockKey = "lock:web:" + worker.Namespace + ":1"

// turnStart reads since when, as Redis has recorded it, weblock has had the lock to itself.
func (f fleet) turnStart() string {
	f.Helper()
	queues, err := f.servers[0].Do("scan", 0, "type", "hash", "count", 1000).Slice()
	redistest.Must(f, err)
	turns, err := f.servers[0].Do("hget", queues[1].([]any)[0], "turns").Text()
	redistest.Must(f, err)
	since, _, _ := strings.Cut(turns, " ")
	return since
}

func TestAHandOffToTheOtherReleaseDoesNotRestartTheTurn(t *testing.T) {
	bothWaysWithRelease2(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, handOffRow)
		holder := f.start(a, "turns=1h,1m").hold("1")
		began := f.turnStart()
		next := f.start(b, "turns=1h,1m").queue("1")
		holder.letGo()
		next.gets("")
		if since := f.turnStart(); since != began {
			t.Errorf("the turn began at %s, and now counts from %s", began, since)
		}
	})
}

func TestEachLeavesTheOthersGapToAPoller(t *testing.T) {
	// A gap may not be longer than the turn, and must outlast the few calls that are made during it.
	const turn, option = 3 * time.Second, "turns=3s,3s"
	bothWaysWithRelease2(t, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, handOffRow)
		holder, other := f.start(a, option).hold("1"), f.start(b, option, "poll=10ms")
		next := other.queue("1")
		time.Sleep(turn)
		holder.letGo()
		other.refused("1", "barging")
		if err := f.servers[0].Do("set", lockKey, "poller", "nx", "px", 60000).Err(); err != nil {
			t.Fatalf("the poller found no gap: %v", err)
		}
		next.waits()
		redistest.Must(t, f.servers[0].Do("del", lockKey).Err())
		next.gets("").letGo()
	})
}
