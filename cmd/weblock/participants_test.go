package main

import (
	"slices"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

func (s service) park(lock *weblocker.Lock) string {
	s.t.Helper()
	token, err := lock.Park(s.t.Context(), time.Hour)
	redistest.Must(s.t, err)
	return token
}

func (s service) resume(id, token string, opts ...weblocker.LockOption) *weblocker.Lock {
	s.t.Helper()
	lock, err := s.Resume(s.t.Context(), "doc", id, token, opts...)
	redistest.Must(s.t, err)
	return lock
}

func TestTheProcessAtWorkIsShown(t *testing.T) {
	c, server := onServer(t)
	web, worker := newService(t, "web-1", server.Client()), newService(t, "worker-1", server.Client())
	token := web.park(web.hold("doc", "1", weblocker.WithMeta(map[string]string{"route": "export"}), weblocker.WithSlowThreshold(time.Nanosecond)))
	c.run(0, "show", "doc", "1").says("a parking, first taken by web-1").omits("slow)")

	newService(t, "api-1", server.Client()).resume("1", token)
	worker.resume("1", token, weblocker.WithMeta(map[string]string{"job": "7"}), weblocker.WithSlowThreshold(time.Hour))
	c.run(0, "show", "doc", "1").says("Holder: worker-1", "job=7", "first taken by", "route=export", "also at work", "api-1").omits("slow)")
	c.run(0, "list").says(" worker-1 ", "(first taken by web-1 pid", "1 more at work) job=7")
	holders := c.show("doc", "1").Holders
	if h := holders[0]; len(holders) != 1 || h.Host != "worker-1" || h.TakenBy.Host != "web-1" || h.Others[0].Host != "api-1" || !h.HeldExact {
		t.Errorf("got %+v", holders)
	}
}

func TestReleaseByHostSparesWhatTheHostHasPassedOn(t *testing.T) {
	c, server := onServer(t)
	web, worker := newService(t, "web-1", server.Client()), newService(t, "worker-1", server.Client())
	own, lender := web.hold("doc", "own"), web.hold("doc", "lent")
	parked := web.park(web.hold("doc", "parked"))
	job := worker.resume("job", web.park(web.hold("doc", "job")))
	token, err := lender.HoldToken(t.Context())
	redistest.Must(t, err)
	borrower := worker.resume("lent", token)

	c.run(0, "release", "--host=web-1", "--yes").says("Released doc own", "sparing doc parked: it is parked", "sparing doc job", "sparing doc lent")
	wantHeld(t, false, own)
	wantHeld(t, true, job, lender, borrower, web.resume("parked", parked))

	c.run(0, "release", "--host=worker-1", "--yes").says("Released doc job, held by worker-1", "sparing doc lent")
	wantHeld(t, false, job)
	wantHeld(t, true, lender, borrower)
}

func TestReleaseByAValueFromBeforeTheParking(t *testing.T) {
	c, server := onServer(t)
	web, worker := newService(t, "web-1", server.Client()), newService(t, "worker-1", server.Client())
	lock := web.hold("doc", "1")
	value := lock.Value()
	job := worker.resume("1", web.park(lock))
	c.run(exitFailure, "release", "doc", "1", "--yes", "--value", value).says("another holder: worker-1")
	worker.park(job)
	c.run(0, "release", "doc", "1", "--yes", "--value", value).says("held by a parking")
	c.wantFree("doc", "1")
}

func TestReleaseGoesByWhoIsAtWorkWhenItArrives(t *testing.T) {
	c, server := onServer(t)
	link, err := faultlink.Proxy(server.Addr)
	redistest.Must(t, err)
	t.Cleanup(link.Close)
	web, worker := newService(t, "web-1", server.Client()), newService(t, "worker-1", server.Client())
	release := func(exit int, meanwhile func()) {
		eviction := link.Once(func(args []string) bool { return slices.Contains(args, "evict") }, faultlink.Fault{Request: faultlink.Hold})
		p := c.at("redis://"+link.Addr()).start("release", "doc", "1", "--yes", "--timeout=1m")
		<-eviction.Caught
		meanwhile()
		eviction.Release()
		p.exits(exit)
	}

	lock := web.hold("doc", "1")
	release(exitFailure, func() { lock = worker.resume("1", web.park(lock)) })
	token := worker.park(lock)
	release(exitFailure, func() { lock = worker.resume("1", token) })
	release(0, func() { worker.park(lock) })
	c.wantFree("doc", "1")
}
