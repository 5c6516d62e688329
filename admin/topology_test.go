package admin

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/participants"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/testkit/scene"
	"github.com/weblock/weblock/weblocker"
)

// A fleet is three instances on one deployment of Redis, and the page of the first.
type fleet struct {
	here, there, third *weblocker.WebLocker
	page               *handler
}

func newFleet(join func(host string) *weblocker.WebLocker) fleet {
	here := join("here")
	return fleet{here, join("there"), join("third"), newTestHandler(here, anyone, WithSlowThreshold(0))}
}

// freshly reads the page with a new scan.
func (f fleet) freshly(t *testing.T, filter string) listResponse {
	t.Helper()
	f.page.listings.invalidate()
	return read(t, f.page, filter)
}

// checkLocks lists, describes and releases exclusive locks. It leaves those of hostileIDs held.
func (f fleet) checkLocks(t *testing.T) {
	for _, id := range hostileIDs { // which fall on every shard of a cluster
		hold(t, f.there, id)
	}
	stuck := hold(t, f.there, "stuck", weblocker.WithMeta(map[string]string{"job": "export"}))
	next := queue(t, f.third, "stuck")
	awaitTickets(t, f.here, "stuck", 1)
	own := hold(t, f.here, "own")
	after := queue(t, f.here, "own")

	r := f.freshly(t, "job=export")
	equal(t, "coverage", r.Redis, complete)
	equal(t, "totals", r.Totals, totals{Locks: len(hostileIDs) + 2, Holders: len(hostileIDs) + 2, Waiters: 2})
	equal(t, "another instance's lock", outline(r), "stuck: there < third")
	equal(t, "this instance's lock", outline(read(t, f.page, "project:own")), "own: here* < here*")
	holder := r.Locks[0].Holders[0]
	equal(t, "value", holder.Value, stuck.Value())
	equal(t, "a lease of nearly an hour", time.Duration(holder.TTL*int64(time.Millisecond)).Round(time.Hour), time.Hour)
	for _, id := range hostileIDs {
		equal(t, "found", read(t, f.page, "project:"+displayText(id)).Locks[0].ID, displayText(id))
	}

	equal(t, "release", serve(f.page, releaseRequest(holder.Token)).Body.String(), `{"released":true}`+"\n")
	awaitLoss(t, stuck)
	successor := <-next
	equal(t, "after the release", outline(f.freshly(t, "stuck")), "stuck: third")
	equal(t, "a second release", serve(f.page, releaseRequest(holder.Token)).Code, http.StatusConflict)
	redistest.Must(t, successor.Release(t.Context()))
	redistest.Must(t, own.Release(t.Context()))
	redistest.Must(t, (<-after).Release(t.Context()))
}

func (f fleet) checkReaders(t *testing.T) {
	gone, kept := hold(t, f.there, "read", weblocker.WithShared()), hold(t, f.third, "read", weblocker.WithShared())
	row := f.freshly(t, "project:read").Locks[0]
	equal(t, "readers", row.HolderCount, 2)
	equal(t, "mode", row.Holders[0].Mode, weblocker.ModeShared)
	contains(t, serve(f.page, releaseRequest(newHolderRef(gone.Key(), gone.Value(), participants.First).String())).Body.String(), `"other_holders":1`)
	equal(t, "after the release", outline(f.freshly(t, "project:read")), "read: third")
	redistest.Must(t, kept.Release(t.Context()))
}

// awaitWholeList waits until the page has all that checkLocks left. Until then it must say that it has not.
func (f fleet) awaitWholeList(t *testing.T) {
	t.Helper()
	var r listResponse
	scene.Eventually(t, "a complete list", func() bool {
		r = f.freshly(t, "there")
		return r.Redis == complete
	})
	equal(t, "locks", r.Matched, len(hostileIDs))
}

func TestOnSentinel(t *testing.T) {
	t.Parallel()
	set := redistest.StartSentinel(t, 1)
	f := newFleet(func(host string) *weblocker.WebLocker { return newLocker(t, set.Client(), host) })
	f.checkLocks(t)
	f.checkReaders(t)

	redistest.Must(t, set.Nodes[1].WaitInSync(set.Nodes[0]))
	_, err := set.KillPrimary()
	redistest.Must(t, err)
	f.awaitWholeList(t)
}

func TestOnACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 0)
	f := newFleet(func(host string) *weblocker.WebLocker { return newLocker(t, cluster.Client(), host) })
	f.checkLocks(t)
	f.checkReaders(t)
	f.awaitWholeList(t)

	// With one shard down the list is not whole, and the others' locks can be found by name.
	alive, err := cluster.Primary("lock:web:project:7")
	redistest.Must(t, err)
	for _, node := range cluster.Nodes {
		if node != alive {
			node.Kill()
			break
		}
	}
	r := f.freshly(t, "project:7")
	equal(t, "coverage with a shard down", r.Redis, unavailable)
	equal(t, "a lock on another shard", fmt.Sprint(r.Locks[0].ID, " ", r.Locks[0].Holders[0].Host), "7 there")
}

func TestOnAQuorum(t *testing.T) {
	t.Parallel()
	servers := []*redistest.Server{redistest.Start(t), redistest.Start(t), redistest.Start(t)}
	f := newFleet(func(host string) *weblocker.WebLocker {
		l, err := weblocker.NewQuorum([]redis.UniversalClient{servers[0].Client(), servers[1].Client(), servers[2].Client()}, quiet(host)...)
		redistest.Must(t, err)
		t.Cleanup(func() { _ = l.Close(t.Context()) })
		return l
	})
	f.checkLocks(t)

	const stray = "lock:web:project:stray"
	redistest.Must(t, servers[0].Do("set", stray, valueAt("there", time.Now())).Err())
	equal(t, "a value on a minority", f.freshly(t, "stray").Matched, 0)

	servers[0].Kill()
	f.awaitWholeList(t)
	servers[1].Kill()
	equal(t, "coverage without a majority", f.freshly(t, "").Redis, unavailable)
}
