package releases

import (
	"testing"
	"time"

	"github.com/weblock/weblock/test/releases/worker"
)

// tokenPasses runs a scenario in which a hold token made by release a is used by release b:
// within the tree, and both ways between the tree and release 2. Each participant is a
// process of its own. The competitor, which wants the same lock, is a process of release 1.
func tokenPasses(t *testing.T, scenario func(t *testing.T, f fleet, a, b release, competitor process)) {
	t.Parallel()
	tree := workingTree(t)
	inPairs(t, [][2]release{{tree, tree}, {tree, release2(t)}, {release2(t), tree}}, func(t *testing.T, a, b release) {
		f := newFleet(t, 1, exclusiveRow, handOffRow)
		scenario(t, f, a, b, f.start(release1(t)))
	})
}

func (c *caller) tokenFrom(method string, arg any) string {
	c.Helper()
	var reply worker.Reply
	if c.call(method, arg, &reply); reply.Reason != "" {
		c.Fatalf("%s: %s", method, reply.Reason)
	}
	return reply.Value
}

func (c *caller) token() string { return c.tokenFrom("HoldToken", c.Value) }

func (c *caller) park(ttl time.Duration) string {
	return c.tokenFrom("Park", worker.Parking{Value: c.Value, TTL: ttl})
}

func (p process) resume(token string, options ...string) *caller {
	c := &caller{process: p}
	c.request = p.client.Go("Worker.Resume", worker.Resumption{ID: "1", Token: token, Options: options}, &c.Reply, nil)
	return c
}

// die makes the worker exit at once, with its locks held.
func (p process) die() { _ = p.client.Close() }

func TestALenderThatDiesFreesNothingUnderItsBorrower(t *testing.T) {
	tokenPasses(t, func(t *testing.T, f fleet, a, b release, competitor process) {
		borrowing := f.start(b)
		lender := f.start(a).hold("1", "fenced", "ttl=2s", "renew")
		borrower := borrowing.resume(lender.token()).gets("")
		if borrower.Fence != lender.Fence {
			t.Errorf("the borrower has the fence %d, and the lender %d", borrower.Fence, lender.Fence)
		}
		next := competitor.queue("1", "fenced")
		lender.die()
		competitor.ask("1", "wait=2500ms").gets("timeout") // which outlasts the lender's lease
		next.waits()
		borrower.park(0)
		next.gets("").follows(lender)
	})
}

func TestAJobsRetryResumesItsParking(t *testing.T) {
	tokenPasses(t, func(t *testing.T, f fleet, a, b release, competitor process) {
		first, retry := f.start(b), f.start(a)
		request := f.start(a).hold("1", "fenced")
		next := competitor.queue("1", "fenced")
		token := request.park(time.Hour)
		request.die()
		first.resume(token, "ttl=2s").gets("").die()
		eventually(t, "the dead worker's lease to end", func() bool { return retry.inspect("1").Holders[0].Parked })
		next.waits()
		retry.resume(token).gets("").letGo()
		next.gets("").follows(request)
		retry.resume(token).gets("ended")
	})
}

func TestEditingOutlastsARollingRestart(t *testing.T) {
	tokenPasses(t, func(_ *testing.T, f fleet, a, b release, competitor process) {
		instance := f.start(a)
		token := instance.hold("1").park(time.Hour)
		for _, r := range []release{b, a, b} {
			instance.die()
			instance = f.start(r)
			competitor.refused("1")
			instance.resume(token).gets("").park(time.Hour)
		}
		next := competitor.queue("1")
		instance.resume(token).gets("").park(100 * time.Millisecond) // the last heartbeat
		next.gets("")
		instance.resume(token).gets("ended")
	})
}

func TestAnEvictionByAnyReleaseEndsEveryParticipant(t *testing.T) {
	tokenPasses(t, func(_ *testing.T, f fleet, a, b release, competitor process) {
		lending, borrowing := f.start(a), f.start(b)
		f.awaitSubscribers(3)
		for _, operator := range []process{competitor, lending, borrowing} {
			lender := lending.hold("1")
			token := lender.token()
			borrower := borrowing.resume(token).gets("")
			operator.call("ForceRelease", "1", new(int))
			successor := competitor.hold("1")
			lender.do("AwaitEnd", "lost")
			if operator != competitor {
				borrower.do("AwaitEnd", "lost")
			}
			borrower.do("Check", "lost")
			borrower.do("Release", "lost")
			borrowing.resume(token).gets("ended")
			successor.letGo()
		}
	})
}
