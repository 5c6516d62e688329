package topology

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
)

// A feature is a test that any setup can be put through.
type feature func(*testing.T, fleet)

var (
	// basics work everywhere, and need no channel.
	basics = []feature{exclusion, localOrder, renewal, reentry, severalKeys, metadata, httpMiddleware, minHold, barging, anyBytes}
	// A quorum refuses these two groups.
	ordered = []feature{fencing, takeover, waiterCount, deadlock, holdTokens, runs}
	grouped = []feature{shared, limited}

	onQuorum   = slices.Concat(basics, operator, []feature{wakeUp})
	everything = slices.Concat(onQuorum, ordered, grouped)
)

// try runs the features side by side, and returns when all have ended.
func try(t *testing.T, name string, s site, features []feature) {
	t.Run(name, func(t *testing.T) {
		for _, test := range features {
			full := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
			t.Run(full[strings.LastIndex(full, ".")+1:], func(t *testing.T) {
				t.Parallel()
				test(t, newFleet(t, s))
			})
		}
	})
}

// contend has three callers on each locker take one lock again and again, until
// enough says so. It fails on any error, and on two inside at once.
func contend(t testing.TB, id string, enough func(holds int64) bool, lockers ...*weblocker.WebLocker) {
	var inside, holds atomic.Int64
	var wg sync.WaitGroup
	for _, l := range slices.Repeat(lockers, 3) {
		wg.Go(func() {
			for !enough(holds.Load()) {
				err := l.RunWithLock(t.Context(), ns, id, func(context.Context) error {
					defer inside.Add(-1)
					holds.Add(1)
					if inside.Add(1) > 1 {
						return errors.New("two holders at once")
					}
					time.Sleep(time.Millisecond)
					return nil
				})
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func exclusion(t *testing.T, f fleet) {
	quick := weblocker.WithBackoff(time.Millisecond, 20*time.Millisecond) // for setups with no channel
	contend(t, "1", func(holds int64) bool { return holds >= 30 }, f.locker(quick), f.locker(quick), f.locker(quick))
}

func localOrder(t *testing.T, f fleet) {
	l := f.locker()
	held := acquire(t, f.locker(), "1")
	served := make(chan int, 5)
	var wg sync.WaitGroup
	for i := range cap(served) {
		wg.Go(func() {
			if err := l.RunWithLock(t.Context(), ns, "1", func(context.Context) error { served <- i; return nil }); err != nil {
				t.Error(err)
			}
		})
		eventually(t, "a caller to queue", func() bool {
			queues := l.Snapshot()
			return len(queues) == 1 && len(queues[0].Waiters) == i+1
		})
	}
	release(t, held)
	wg.Wait()
	for want := range len(served) {
		if got := <-served; got != want {
			t.Fatalf("caller %d was served in position %d", got, want)
		}
	}
}

// longTickets lets a waiter go without polling.
var longTickets = weblocker.WithTicketTTL(3 * never)

func wakeUp(t *testing.T, f fleet) { wantWakeUps(t, f.locker(), f.locker(longTickets)) }

// wantWakeUps waits until releases reach a waiter that never polls. It takes
// three in a row, since a new subscription also makes a waiter look once.
func wantWakeUps(t *testing.T, holder, waiter *weblocker.WebLocker) {
	t.Helper()
	streak, id := 0, "woken"
	eventually(t, "releases to wake a waiter", func() bool {
		id += "."
		held := acquire(t, holder, id)
		done := queueUp(t, waiter, id, weblocker.WithBackoff(never, never), weblocker.WithMaxWait(2*time.Second))
		release(t, held)
		if streak++; <-done != nil {
			streak = 0
		}
		return streak == 3
	})
}

func renewal(t *testing.T, f fleet) {
	const ttl = 2 * time.Second
	held := acquire(t, f.locker(), "1", weblocker.WithTTL(ttl), weblocker.WithAutoRenew(weblocker.Forever))
	other := f.locker()
	wantError(t, use(t, other, "1", weblocker.WithMaxWait(ttl+brief)), weblocker.ErrTimeout)
	must(t, held.Extend(t.Context(), never))
	if left, err := held.Check(t.Context()); err != nil || left < never/2 || held.Validity() < never/2 {
		t.Fatalf("after Extend, Redis has %v (%v) and the holder %v", left, err, held.Validity())
	}
	release(t, held)
}

func reentry(t *testing.T, f fleet) {
	l := f.locker()
	held := acquire(t, l, "1", weblocker.WithTTL(patience))
	must(t, l.RunWithLock(held.Context(), ns, "1", nothing, weblocker.WithReentry(weblocker.ReentryJoin)))
	must(t, l.RunWithLock(held.Context(), ns, "1", nothing, weblocker.WithReentry(weblocker.ReentryExtend)))
	if held.Validity() <= patience {
		t.Errorf("re-entry left the lease at %v", held.Validity())
	}
	wantLocked(t, f.locker(), "1")
	release(t, held)
}

func severalKeys(t *testing.T, f fleet) {
	l, other := f.locker(), f.locker()
	var keys []weblocker.Key
	for _, id := range strings.Split("abcdefgh", "") {
		keys = append(keys, weblocker.Key{Namespace: ns, ID: id})
	}
	must(t, l.RunWithLocks(t.Context(), keys, func(context.Context) error {
		for _, key := range keys {
			wantLocked(t, other, key.ID)
		}
		return nil
	}))
	acquire(t, other, "h")
	wantError(t, l.RunWithLocks(t.Context(), keys, nothing, weblocker.WithMaxWait(brief)), weblocker.ErrNotAcquired)
	must(t, use(t, other, "a"))
}

func metadata(t *testing.T, f fleet) {
	acquire(t, f.locker(), "1", weblocker.WithMeta(map[string]string{"job": "a b:c"}))
	err := use(t, f.locker(), "1", weblocker.WithNoWait())
	if e, ok := backport.AsType[*weblocker.AcquireError](err); !ok || e.Holder == nil || e.Holder.Meta["job"] != "a b:c" {
		t.Fatalf("the refusal does not describe the holder: %v", err)
	}
}

func httpMiddleware(t *testing.T, f fleet) {
	lock := middleware.Lock(f.locker(weblocker.WithNoWait()), ns, middleware.PathValue("id"))
	mux := http.NewServeMux()
	mux.Handle("/{id}", lock(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) })))
	acquire(t, f.locker(), "taken")
	for path, want := range map[string]int{"/taken": http.StatusLocked, "/free": http.StatusCreated} {
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, httptest.NewRequest(http.MethodPost, path, nil))
		if response.Code != want {
			t.Errorf("%s: got %d, want %d", path, response.Code, want)
		}
	}
}

func minHold(t *testing.T, f fleet) {
	l, other := f.locker(), f.locker()
	began := time.Now()
	must(t, use(t, l, "1", weblocker.WithMinHold(brief)))
	must(t, use(t, other, "1"))
	if took := time.Since(began); took < brief-5*time.Millisecond {
		t.Fatalf("the key was free after %v", took)
	}
}

func barging(t *testing.T, f fleet) {
	attempts, refusals := watchAttempts()
	held := acquire(t, f.locker(), "1")
	done := start(t, f.locker(attempts), "1", weblocker.WithBarging())
	wantError(t, await(t, "an attempt", refusals), weblocker.ErrLocked)
	release(t, held)
	must(t, <-done)
}

// oddIDs could each send a lock and its helper keys to different cluster slots.
var oddIDs = []string{"{", "}", "{}", "{a}", "}{", "{}{a}", "{{a}}", "a{b", "\x00\xff\r\n", "* ?[\\", strings.Repeat("{é}", 256)}

func anyBytes(t *testing.T, f fleet) {
	l, other := f.locker(), f.locker()
	for _, id := range oddIDs {
		held := acquire(t, l, id)
		done := queueUp(t, other, id)
		release(t, held)
		must(t, <-done)
	}
}

func fencing(t *testing.T, f fleet) {
	var last int64
	for _, l := range slices.Repeat([]*weblocker.WebLocker{f.locker(), f.locker()}, 3) {
		held := acquire(t, l, "}{", weblocker.WithFencing())
		fence, ok := held.Fence()
		if !ok || fence <= last {
			t.Fatalf("fence %d followed %d", fence, last)
		}
		last = fence
		release(t, held)
	}
}

func takeover(t *testing.T, f fleet) {
	held := acquire(t, f.locker(), "1")
	must(t, use(t, f.locker(), "1", weblocker.WithTakeover(), weblocker.WithMaxWait(2*time.Second)))
	wantError(t, held.Release(t.Context()), weblocker.ErrLockLost)
}

func shared(t *testing.T, f fleet) {
	a, b, writer := f.locker(), f.locker(), f.locker()
	for _, id := range oddIDs {
		first, second := acquire(t, a, id, weblocker.WithShared()), acquire(t, b, id, weblocker.WithShared())
		done := queueUp(t, writer, id)
		must(t, first.Extend(t.Context(), 2*never))
		release(t, first)
		if len(done) > 0 {
			t.Fatalf("the writer did not wait for the second reader: %v", <-done)
		}
		release(t, second)
		must(t, <-done)
	}
}

func limited(t *testing.T, f fleet) {
	two := weblocker.WithLimit(2)
	first, _ := acquire(t, f.locker(), "{}", two), acquire(t, f.locker(), "{}", two)
	third := f.locker()
	wantLocked(t, third, "{}", two)
	release(t, first)
	must(t, use(t, third, "{}", two))
}
