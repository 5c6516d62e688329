package admin

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

func TestJoinsThisProcessWithRedis(t *testing.T) {
	redistest.Each(t, func(t *testing.T, addr string) {
		client := redistest.Client(t, addr)
		here, there := newLocker(t, client, "here"), newLocker(t, client, "there")
		hold(t, here, "ours", weblocker.WithMeta(map[string]string{"job": "export"}))
		queue(t, there, "ours")
		awaitTickets(t, here, "ours", 1)
		queue(t, here, "ours") // of whom Redis knows nothing
		hold(t, there, "theirs")
		queue(t, here, "theirs") // of whom both know
		queue(t, here, "theirs")
		awaitTickets(t, here, "theirs", 1)

		h := newTestHandler(here)
		all := read(t, h, "")
		equal(t, "coverage", all.Redis, complete)
		equal(t, "totals", all.Totals, totals{Locks: 2, Holders: 2, Waiters: 4})
		equal(t, "theirs", outline(read(t, h, "theirs")), "theirs: there < here* here*")
		ours := read(t, h, "EXPORT").Locks[0]
		equal(t, "waiters", len(ours.Waiters), 2)
		equal(t, "one is ours", ours.Waiters[0].Local, !ours.Waiters[1].Local)
		equal(t, "longest first", ours.Waiters[0].Waited >= ours.Waiters[1].Waited, true)
		equal(t, "metadata", ours.Holders[0].Meta["job"], "export")
		contains(t, ours.Holders[0].CallSite, "scene.go:")
	})
}

func TestMarksSlowHoldersAndShowsOtherClients(t *testing.T) {
	client := redistest.Start(t).Client()
	for id, value := range map[string]string{
		"old": valueAt("a", time.Now().Add(-time.Hour)), "young": valueAt("b", time.Now().Add(-time.Minute)),
		"ahead":  "locked:host=c:pid=7:random=ab:time=999999999999999:count=1",
		"rested": valueAt("d", time.Now().Add(-2*time.Hour)) + fmt.Sprintf(":rest=%d", time.Now().Add(time.Hour).UnixMilli()),
	} {
		redistest.Must(t, client.Set(t.Context(), "lock:web:project:"+id, value, time.Hour).Err())
	}
	redistest.Must(t, client.Set(t.Context(), "lock:web:project:foreign", "1", 0).Err())
	here := newLocker(t, client, "here")
	hold(t, here, "own", weblocker.WithSlowThreshold(time.Nanosecond))

	h := newTestHandler(here, WithSlowThreshold(30*time.Minute))
	for id, slow := range map[string]bool{"old": true, "own": true, "young": false, "ahead": false, "rested": false, "foreign": false} {
		equal(t, id+" is slow", read(t, h, "project:"+id).Locks[0].Holders[0].Slow, slow)
	}
	contains(t, outline(read(t, h, "")), "rested: d; old: a; young: b; ")
	contains(t, get(h, "/?format=json&filter=foreign").Body.String(), `"value":"1"`, `"held_ms":null`, `"ttl_ms":-1`)
	equal(t, "the hold by a clock that is ahead", *read(t, h, "ahead").Locks[0].Holders[0].Held, 0)
	equal(t, "slow with no threshold", read(t, newTestHandler(here, WithSlowThreshold(0)), "").Totals.Slow, 1)
}

func TestAHolderThatCameDuringTheScan(t *testing.T) {
	const ex, sh = weblocker.ModeExclusive, weblocker.ModeShared
	for _, c := range []struct {
		name         string
		theirs, ours weblocker.Mode
		held         time.Duration
		want         int
	}{
		{"replaces the one that the scan saw", ex, ex, time.Millisecond, 1},
		{"replaces readers", sh, ex, time.Millisecond, 1},
		{"joins readers", sh, sh, time.Millisecond, 2},
		{"is not one that lost its key before", ex, ex, time.Minute, 2},
	} {
		now := time.Now()
		ours := weblocker.LocalHolder{Holder: weblocker.Holder{Caller: weblocker.Caller{Value: "ours", Mode: c.ours}}, Held: c.held}
		scanned := weblocker.LockInfo{
			Holders: []weblocker.Holder{{Caller: weblocker.Caller{Value: "theirs", Mode: c.theirs}}},
			Waiters: []weblocker.Waiter{{Caller: ours.Caller}},
		}
		l := new(lister).merge(weblocker.QueueInfo{Holders: []weblocker.LocalHolder{ours}}, storedLock{scanned, now.Add(-time.Second), now}, now)
		equal(t, c.name, len(l.holders), c.want)
		equal(t, "waiters", len(l.waiters), 0)
	}
}

func TestWaitersKeepTheirOrderHoweverOldTheScan(t *testing.T) {
	waiting := func(host string, count int, waited time.Duration) weblocker.Waiter {
		return weblocker.Waiter{Caller: weblocker.Caller{Host: host, Value: fmt.Sprintf("%s:time=1:count=%d", host, count)}, Waited: waited}
	}
	local := weblocker.QueueInfo{Waiters: []weblocker.Waiter{waiting("here", 2, 5*time.Second)}} // it has retried since
	for want, scanned := range map[string][]weblocker.Waiter{
		"[a here b]": {waiting("a", 1, 1001*time.Millisecond), waiting("here", 1, time.Second), waiting("b", 1, 999*time.Millisecond)},
		"[a here c]": {waiting("a", 1, 3*time.Second), waiting("c", 1, time.Second)},
	} {
		now := time.Now()
		remote := storedLock{weblocker.LockInfo{Waiters: scanned}, now.Add(-4 * time.Second), now.Add(-3 * time.Second)}
		var hosts []string
		for _, w := range new(lister).merge(local, remote, now).waiters {
			hosts = append(hosts, w.Host)
		}
		equal(t, "order", fmt.Sprint(hosts), want)
	}
}

func TestWithAKeyFunction(t *testing.T) {
	layout := weblocker.WithKeyFunc(func(namespace, id string) string { return id + "@" + namespace })
	testUnlisted(t, redistest.Start(t).Client(), "key function", layout)
}

func TestWithoutPermissionToScan(t *testing.T) {
	server := redistest.Start(t)
	redistest.Must(t, server.Do("acl", "setuser", "default", "-scan").Err())
	testUnlisted(t, server.Client(), "may not SCAN")
}

func testUnlisted(t *testing.T, client *redis.Client, notice string, opts ...weblocker.Option) {
	here, there := newLocker(t, client, "here", opts...), newLocker(t, client, "there", opts...)
	hold(t, there, "wanted")
	queue(t, here, "wanted")
	unseen := hold(t, there, "unseen")

	h := newTestHandler(here, anyone)
	r := read(t, h, "")
	equal(t, "coverage", r.Redis, unlisted)
	contains(t, r.Notice, notice)
	equal(t, "locks", outline(r), "wanted: there < here*")
	equal(t, "a free lock", read(t, h, "project:free").Matched, 0)
	equal(t, "not a key", read(t, h, "no good:1").Matched, 0)

	r = read(t, h, "project:unseen")
	equal(t, "looked up", outline(r), "unseen: there")
	equal(t, "release", serve(h, releaseRequest(r.Locks[0].Holders[0].Token)).Code, http.StatusOK)
	awaitLoss(t, unseen)
}

func TestShowsThisProcessWhileRedisIsAway(t *testing.T) {
	for name, fail := range map[string]func(*faultlink.Link){"down": (*faultlink.Link).Cut, "hung": (*faultlink.Link).Hang} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			link, client := linked(t)
			var logs logBuffer
			here := newLocker(t, client, "here", weblocker.WithCommandTimeout(500*time.Millisecond), logs.option())
			hold(t, here, "42")
			queue(t, here, "42")
			fail(link)

			h := newTestHandler(here, anyone)
			r := read(t, h, "project:42")
			equal(t, "coverage", r.Redis, unavailable)
			contains(t, r.Notice, "Redis could not be read", weblocker.ErrUnavailable.Error())
			equal(t, "locks", outline(r), "42: here* < here*")
			equal(t, "release", serve(h, releaseRequest(r.Locks[0].Holders[0].Token)).Code, http.StatusServiceUnavailable)
			contains(t, logs.String(), "an operator's release failed")
		})
	}
}

func linked(t *testing.T) (*faultlink.Link, *redis.Client) {
	link := faultlink.New(faultlink.TCP(redistest.Start(t).Addr))
	t.Cleanup(link.Close)
	return link, redistest.Client(t, "link", func(o *redis.Options) { o.Dialer = link.Dial })
}

func TestAScanStopsAtItsLimits(t *testing.T) {
	link, client := linked(t)
	plant(t, client, 50)
	here := newLocker(t, client, "here", weblocker.WithCommandTimeout(time.Minute))
	queue(t, here, "49")

	for name, limit := range map[string]func(*lister){
		"locks": func(lr *lister) { lr.maxLocks = 10 },
		"bytes": func(lr *lister) { lr.maxBytes = 700 },
		"time": func(lr *lister) {
			lr.maxTime = 50 * time.Millisecond
			link.OnRequest(func(args []string) (f faultlink.Fault) {
				if args[0] == "scan" {
					f.Reply = faultlink.Drop
				}
				return f
			})
		},
	} {
		link.OnRequest(nil)
		h := newTestHandler(here)
		limit(&h.lister)
		r := read(t, h, "")
		equal(t, name, r.Redis, partial)
		equal(t, name+": within the limit", r.Totals.Locks <= 12, true)
		contains(t, outline(r), "49: web-9 < here*")
		for id := range 50 {
			equal(t, "looked up", read(t, h, fmt.Sprintf("project:%d", id)).Locks[0].ID, fmt.Sprint(id))
		}
	}
}

func TestViewersShareOneScan(t *testing.T) {
	link, client := linked(t)
	plant(t, client, 3)
	h := newTestHandler(newLocker(t, client, "here"))
	scans, start := link.Count(faultlink.Command("scan")), time.Now()
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() {
			if body := get(h, "/?format=json").Body.String(); !strings.Contains(body, `"matched":3`) {
				t.Errorf("got %s", body)
			}
		})
	}
	wg.Wait()
	if n, allowed := scans(), 1+int(time.Since(start)/minCacheTTL); n < 1 || n > allowed {
		t.Errorf("%d scans, want 1 to %d", n, allowed)
	}
}

func TestAKeyOfAnotherTypeHidesNoLock(t *testing.T) {
	client := redistest.Start(t).Client()
	plant(t, client, 3)
	redistest.Must(t, client.HSet(t.Context(), "lock:web:project:hash", "a", "b").Err())
	equal(t, "locks", outline(read(t, newTestHandler(newLocker(t, client, "here")), "")), "0: web-0; 1: web-1; 2: web-2")
}

// BenchmarkListing measures one scan of 10,000 locks on a loopback server.
func BenchmarkListing(b *testing.B) {
	client := redistest.Start(b).Client()
	plant(b, client, 10_000)
	lr := newTestHandler(newLocker(b, client, "here")).lister
	for b.Loop() {
		equal(b, "locks", lr.list().totals.Locks, 10_000)
	}
}
