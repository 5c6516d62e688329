package admin

import (
	"fmt"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/testkit/scene"
	"github.com/weblock/weblock/weblocker"
)

func (f fleet) await(t *testing.T, what, filter string, done func(listResponse) bool) (r listResponse) {
	t.Helper()
	scene.Eventually(t, what, func() bool {
		time.Sleep(20 * time.Millisecond)
		r = f.freshly(t, filter)
		return len(r.Locks) > 0 && done(r)
	})
	return r
}

func positions(row lockRow) string {
	var all []string
	for _, w := range row.Waiters {
		all = append(all, fmt.Sprintf("%s#%d+%d", w.Host, w.Position, w.Behind))
	}
	return fmt.Sprint(all)
}

func onOneServer(t *testing.T) fleet {
	client := redistest.Start(t).Client()
	f := newFleet(func(host string) *weblocker.WebLocker { return newLocker(t, client, host) })
	f.page = newTestHandler(f.here, anyone)
	return f
}

func TestDeadlock(t *testing.T) {
	t.Parallel()
	f := onOneServer(t)
	scene.Deadlock(t, f.third, f.here, "knot-a", "knot-b")
	r := f.await(t, "a deadlock", "knot", func(r listResponse) bool { return len(r.Deadlocks) > 0 && r.Locks[0].Holders[0].Deadlocked })
	equal(t, "deadlocks", len(r.Deadlocks), 1)
	contains(t, fmt.Sprint(r.Deadlocks[0]), "{project knot-a} third", "{project knot-b} here", "scene.go:")
	equal(t, "deadlocks of other locks", len(read(t, f.page, "nothing-like-it").Deadlocks), 0)

	// The holder of outer waits for inner, whose holder waits for the deadlock.
	hold(t, f.there, "bystander")
	for _, pair := range [][2]string{{"inner", "knot-a"}, {"outer", "inner"}} {
		held := hold(t, f.there, pair[0])
		go func() { _, _ = f.there.Acquire(held.Context(), "project", pair[1]) }()
	}
	r = f.await(t, "the deadlock that a lock waits behind", "project:outer", func(r listResponse) bool { return len(r.Deadlocks) == 1 })
	equal(t, "locks", r.Matched, 1)
	equal(t, "deadlocks of another lock of that process", len(read(t, f.page, "bystander").Deadlocks), 0)
}

func TestWaitersOfAllProcessesAreCounted(t *testing.T) {
	t.Parallel()
	f := onOneServer(t)
	hold(t, f.there, "1")
	for range 3 {
		queue(t, f.there, "1")
	}
	f.await(t, "3 waiters", "", func(r listResponse) bool { return r.Totals.Waiters == 3 && !r.AtLeast })
	queue(t, f.here, "1")
	queue(t, f.here, "1")
	r := f.await(t, "5 waiters", "", func(r listResponse) bool { return r.Locks[0].WaiterCount == 5 && !r.Locks[0].AtLeast })
	equal(t, "positions", positions(r.Locks[0]), "[there#1+2 here#0+0 here#0+0]")
}

func TestCountBehindAnOlderReleaseIsAMinimum(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	plant(t, client, 1)
	here := newLocker(t, client, "here")
	queue(t, here, "0")
	r := read(t, newTestHandler(here), "")
	equal(t, "minimum", r.AtLeast && r.Locks[0].AtLeast, true)
	equal(t, "positions", positions(r.Locks[0]), "[here#0+0]")
	equal(t, "exact time held", r.Locks[0].Holders[0].HeldExact, false)
}

func TestSlowGoesByTheHoldersOwnTimeAndThreshold(t *testing.T) {
	t.Parallel()
	f := onOneServer(t)
	f.page.lister.slow = time.Millisecond
	hold(t, f.there, "leader") // whose threshold is off
	hold(t, f.there, "hasty", weblocker.WithSlowThreshold(time.Millisecond))
	first := hold(t, f.there, "late")
	next := queue(t, f.third, "late", weblocker.WithSlowThreshold(time.Hour))
	f.await(t, "a long wait", "late", func(r listResponse) bool {
		return !r.AtLeast && len(r.Locks[0].Waiters) == 1 && r.Locks[0].Waiters[0].Waited > 1500
	})
	released := time.Now()
	redistest.Must(t, first.Release(t.Context()))
	<-next

	h := f.freshly(t, "late").Locks[0].Holders[0]
	equal(t, "the time held leaves out the wait", h.HeldExact && *h.Held < time.Since(released).Milliseconds()+1000, true)
	equal(t, "slow holders", read(t, f.page, "").Totals.Slow, 1)
	equal(t, "the slow one", read(t, f.page, "hasty").Locks[0].Holders[0].Slow, true)
}

func TestHotKeysOutlastTheirLocks(t *testing.T) {
	t.Parallel()
	f := onOneServer(t)
	for id, refusals := range map[string]int{"warm": 1, "hot\x00": 30} {
		lock := hold(t, f.here, id)
		for range refusals {
			_, err := f.here.Acquire(t.Context(), "project", id, weblocker.WithMaxWait(time.Millisecond))
			equal(t, "refused", err != nil, true)
		}
		redistest.Must(t, lock.Release(t.Context()))
	}
	hot := read(t, f.page, "").HotKeys
	equal(t, "ranking", fmt.Sprint(len(hot), " ", hot[0].ID, hot[0].Refused, " ", hot[1].ID), `2 "hot\x00"30 warm`)
}

func TestTheFilterAppliesToHotKeys(t *testing.T) {
	t.Parallel()
	f := onOneServer(t)
	for i := range maxHotKeys + 2 {
		id := fmt.Sprint("key-", i)
		lock := hold(t, f.here, id, weblocker.WithMeta(map[string]string{"job": fmt.Sprint("export", i)}))
		for range maxHotKeys + 2 - i {
			_, err := f.here.Acquire(t.Context(), "project", id, weblocker.WithMaxWait(time.Millisecond))
			equal(t, "refused", err != nil, true)
		}
		if i != 3 {
			redistest.Must(t, lock.Release(t.Context()))
		}
	}
	equal(t, "with no filter", len(read(t, f.page, "").HotKeys), maxHotKeys)
	for filter, want := range map[string]string{"KEY-11": "key-11", "job=export": "key-3", "nothing-like-it": ""} {
		got := ""
		for _, key := range read(t, f.page, filter).HotKeys {
			got += key.ID
		}
		equal(t, filter, got, want)
	}
}
