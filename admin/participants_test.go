package admin

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

func park(t *testing.T, lock *weblocker.Lock) string {
	t.Helper()
	token, err := lock.Park(t.Context(), 3*time.Hour)
	redistest.Must(t, err)
	return token
}

func resume(t *testing.T, l *weblocker.WebLocker, token string, opts ...weblocker.LockOption) *weblocker.Lock {
	t.Helper()
	lock, err := l.Resume(t.Context(), "project", "1", token, opts...)
	redistest.Must(t, err)
	return lock
}

// wantAllPages checks that every instance shows one and the same holder, with the same time and lease.
func (f fleet) wantAllPages(t *testing.T, want string) {
	t.Helper()
	var firstRow holderRow
	start := time.Now()
	for i, locker := range []*weblocker.WebLocker{f.here, f.there, f.third} {
		r := read(t, newTestHandler(locker), "")
		equal(t, "holders", r.Totals.Holders, 1)
		h := r.Locks[0].Holders[0]
		got := fmt.Sprintf("%s %v slow=%v parked=%v timed=%v waiters=%d", h.Host, h.Meta, h.Slow, h.Parked, h.Held != nil && h.HeldExact, r.Totals.Waiters)
		if h.TakenBy != nil {
			got += " from " + h.TakenBy.Host
		}
		for _, other := range h.Others {
			got += " with " + other.Host
		}
		equal(t, fmt.Sprint("the page of instance ", i), got, want)
		equal(t, "this process", h.Local, !h.Parked && h.Host == []string{"here", "there", "third"}[i])
		if i == 0 {
			firstRow = h
		}
		near := func(a, b int64) bool { return max(a-b, b-a) <= time.Since(start).Milliseconds()+250 }
		equal(t, "the same lease", near(h.TTL, firstRow.TTL), true)
		equal(t, "the same time", h.Parked || near(*h.Held, *firstRow.Held), true)
	}
}

func TestEveryInstanceShowsTheSameHolder(t *testing.T) {
	t.Parallel()
	f := onOneServer(t)
	job := func(name string) weblocker.LockOption { return weblocker.WithMeta(map[string]string{"job": name}) }
	lock := hold(t, f.here, "1", job("request"), weblocker.WithSlowThreshold(time.Second))
	f.await(t, "a slow holder", "", func(r listResponse) bool { return *r.Locks[0].Holders[0].Held > 1500 })
	f.wantAllPages(t, "here map[job:request] slow=true parked=false timed=true waiters=0")

	token := park(t, lock)
	f.wantAllPages(t, "here map[job:request] slow=false parked=true timed=false waiters=0")

	resume(t, f.there, token, job("export"))
	f.wantAllPages(t, "there map[job:export] slow=false parked=false timed=true waiters=0 from here")

	resume(t, f.third, token, job("render"))
	resume(t, f.third, token, job("upload"))
	queue(t, f.here, "1") // the locker that the lock's value names
	awaitTickets(t, f.here, "1", 1)
	f.wantAllPages(t, "third map[job:upload] slow=false parked=false timed=true waiters=1 from here with there with third")
	equal(t, "waiters that a worker's page lists", len(read(t, newTestHandler(f.there), "").Locks[0].Waiters), 1)
	equal(t, "found by another participant", f.freshly(t, "job=export").Matched, 1)
}

func TestReleaseAfterTheHolderHasParked(t *testing.T) {
	t.Parallel()
	f := onOneServer(t)
	shown := func() *http.Request { return releaseRequest(f.freshly(t, "").Locks[0].Holders[0].Token) }
	for _, resumed := range []bool{false, true} {
		lock := hold(t, f.there, "1")
		if resumed {
			lock = resume(t, f.third, park(t, lock))
		}
		confirm := shown()
		park(t, lock)
		equal(t, "response", serve(f.page, confirm).Body.String(), `{"released":true,"parked":true}`+"\n")
		equal(t, "locks", f.freshly(t, "").Matched, 0)
	}
}

func TestReleaseSparesAWorkerThatWasNotShown(t *testing.T) {
	t.Parallel()
	f := onOneServer(t)
	shown := func() *http.Request { return releaseRequest(f.freshly(t, "").Locks[0].Holders[0].Token) }
	lock := hold(t, f.there, "1")
	firstHolder := shown()
	token := park(t, lock)
	parking := shown()
	lock = resume(t, f.there, token)
	earlierWorker := shown()
	worker := resume(t, f.third, park(t, lock))

	for _, confirm := range []*http.Request{firstHolder, parking, earlierWorker} {
		w := serve(f.page, confirm)
		equal(t, "status", w.Code, http.StatusConflict)
		contains(t, w.Body.String(), "nothing was released", "now held by third")
	}
	equal(t, "the worker that was shown", serve(f.page, shown()).Code, http.StatusOK)
	awaitLoss(t, worker)
}

func TestReleaseGoesByWhoIsAtWorkWhenItArrives(t *testing.T) {
	t.Parallel()
	link, client := linked(t)
	page := newTestHandler(newLocker(t, client, "here", weblocker.WithCommandTimeout(time.Minute)), anyone)
	web, worker := newLocker(t, client, "web"), newLocker(t, client, "worker")
	release := func(meanwhile func()) int {
		page.listings.invalidate()
		confirm := releaseRequest(read(t, page, "").Locks[0].Holders[0].Token)
		link.Once(func(args []string) bool { return slices.Contains(args, "evict") }, faultlink.Fault{Before: meanwhile})
		return serve(page, confirm).Code
	}

	lock := hold(t, web, "1")
	equal(t, "a holder passes the lock on", release(func() { lock = resume(t, worker, park(t, lock)) }), http.StatusConflict)
	token := park(t, lock)
	equal(t, "a parking is resumed", release(func() { lock = resume(t, worker, token) }), http.StatusConflict)
	equal(t, "a worker parks", release(func() { park(t, lock) }), http.StatusOK)
	hold(t, web, "1", weblocker.WithNoWait())
}
