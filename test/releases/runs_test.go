package releases

import (
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/test/releases/worker"
)

// runsBesideRelease2 gives a scenario two processes of the tree and one of release 2, which has
// taken the lock with fencing and parked it for an hour.
func runsBesideRelease2(t *testing.T, scenario func(first, second, old process, request *caller, token string)) {
	t.Parallel()
	f := newFleet(t, 1, exclusiveRow, handOffRow, aclRow("Listing"))
	first, second, old := f.start(workingTree(t)), f.start(workingTree(t)), f.start(release2(t))
	f.awaitSubscribers(3)
	request := old.hold("1", "fenced")
	scenario(first, second, old, request, request.park(time.Hour))
}

func (p process) run(token string, options ...string) *caller {
	c := &caller{process: p}
	c.request = p.client.Go("Worker.Run", worker.Resumption{ID: "1", Token: token, Options: options}, &c.Reply, nil)
	return c
}

func TestARunOutlastsRelease2sRewritesOfTheRecord(t *testing.T) {
	runsBesideRelease2(t, func(first, second, old process, request *caller, token string) {
		run := first.run(token, "job=export").gets("").follows(request)
		for range 70 { // more than the record keeps of those who have left
			old.resume(token).gets("").park(0)
		}
		if h := second.inspect("1").Holders[0]; h.Meta["job"] != "export" || h.TakenBy == nil || h.TakenBy.Host != old.release {
			t.Errorf("the holder is %#v", h)
		}
		second.run(token, "wait=0s").gets("locked")
		borrower := second.resume(token).gets("")
		if borrower.Fence != run.Fence {
			t.Errorf("the borrower has the fencing token %d, and the run %d", borrower.Fence, run.Fence)
		}
		borrower.park(0)

		old.resume(token).gets("").letGo() // which ends the run's parking, until the run's next request
		run.park(0)
		if h := old.inspect("1").Holders[0]; !h.Parked || h.TTL < 50*time.Minute {
			t.Errorf("after the run failed, the holder is %#v", h)
		}
		retry, next := second.run(token).gets("").follows(run), old.queue("1", "fenced")
		retry.letGo()
		next.gets("").follows(retry)
	})
}

func TestRelease2ResumesTheParkingOfADeadRun(t *testing.T) {
	runsBesideRelease2(t, func(first, _, old process, _ *caller, token string) {
		first.run(token, "ttl=2s").gets("").die()
		eventually(t, "the dead run's lease to end", func() bool { return old.inspect("1").Holders[0].Parked })
		old.resume(token).gets("").letGo()
		old.hold("1", "wait=0s")
	})
}

func TestARunWaitsForAParticipantOfRelease2OrTakesOver(t *testing.T) {
	runsBesideRelease2(t, func(first, second, old process, _ *caller, token string) {
		borrower := old.resume(token).gets("")
		if h := first.inspect("1").Holders[0]; h.Host != "" || h.Parked || h.TakenBy == nil || !strings.Contains(h.String(), "unknown") {
			t.Errorf("the holder is %#v", h)
		}
		var evicted int
		if first.call("ForceReleaseHost", old.release, &evicted); evicted != 0 {
			t.Error("a participant on an unknown host was evicted")
		}
		first.run(token, "wait=500ms").gets("timeout")
		waiting := first.run(token)
		borrower.park(0) // which sends no message, so the run polls
		waiting.gets("").park(0)

		borrower = old.resume(token).gets("")
		taker := second.run(token, "takeover", "wait=1s").gets("")
		borrower.do("AwaitEnd", "lost")
		old.call("ForceRelease", "1", &evicted)
		taker.do("AwaitEnd", "lost")
	})
}

func TestAFinishedHoldStaysFinishedWhateverRelease2Does(t *testing.T) {
	runsBesideRelease2(t, func(first, second, old process, _ *caller, token string) {
		run := first.run(token).gets("")
		ours, theirs := second.resume(token).gets(""), old.resume(token).gets("")
		run.letGo()
		theirs.park(time.Hour)
		first.run(token).gets("ended")
		first.resume(token).gets("ended")
		ours.letGo()
		next := old.hold("1", "wait=0s").park(time.Hour)
		first.run(next).gets("").letGo() // the next hold has not inherited the mark
	})
}
