package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
)

// connect returns a locker that stands for one process.
func connect(t *testing.T, addr string) *weblocker.WebLocker {
	locker, err := weblocker.New(redistest.Client(t, addr), weblocker.WithLogger(quiet), weblocker.WithMaxWait(time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { redistest.Must(t, locker.Close(context.Background())) })
	return locker
}

func TestRequestsRunOneAtATimeAcrossInstancesAndRouters(t *testing.T) {
	redistest.Each(t, func(t *testing.T, addr string) {
		client := redistest.Client(t, addr)
		increment := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			n, _ := client.Get(r.Context(), "count").Int()
			client.Set(r.Context(), "count", n+1, 0)
			succeed(w, r)
		})
		var instances []http.Handler
		for range 2 {
			instances = append(instances, serveMux(pattern)(middleware.Lock(connect(t, addr), namespace, middleware.Int(middleware.PathValue("id")))(increment)))
		}
		const requests = 60
		spellings := []string{"7", "007", "%37"}
		var wg sync.WaitGroup
		for i := range requests {
			wg.Go(func() {
				call(instances[i%2], http.MethodPost, "/projects/"+spellings[i%3]).want(t, http.StatusOK, "done")
			})
		}
		wg.Wait()
		if got, err := client.Get(t.Context(), "count").Int(); got != requests {
			t.Errorf("the count is %d, %v; want %d", got, err, requests)
		}
	})
}

func TestOtherIDsDoNotWait(t *testing.T) {
	f := newFixture(t)
	f.Hold(namespace, "another")
	post(f.route(succeed, noWait)).want(t, http.StatusOK, "done")
}

func TestHandlerContextKeepsTheRequestsValuesAndDeadline(t *testing.T) {
	type userKey struct{}
	f := newFixture(t)
	deadline := time.Now().Add(time.Hour)
	ctx, cancel := context.WithDeadline(context.WithValue(t.Context(), userKey{}, "ann"), deadline)
	defer cancel()
	var inner context.Context
	record(f.route(func(w http.ResponseWriter, r *http.Request) {
		inner = r.Context()
		if got, _ := inner.Deadline(); !got.Equal(deadline) || inner.Value(userKey{}) != "ann" {
			t.Errorf("the deadline is %v and the value %v", got, inner.Value(userKey{}))
		}
		if lock, ok := weblocker.FromContext(inner); !ok || lock.Key() != (weblocker.Key{Namespace: namespace, ID: id}) {
			t.Error("the context does not hold the lock")
		}
		succeed(w, r)
	}), httptest.NewRequestWithContext(ctx, http.MethodPost, path, nil)).want(t, http.StatusOK, "done")
	if inner.Err() == nil || f.held() {
		t.Errorf("afterwards the context's error is %v, and held is %v", inner.Err(), f.held())
	}
}

func TestLockOutlastsTimeoutHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		finish := make(chan struct{})
		h := http.TimeoutHandler(f.route(func(_ http.ResponseWriter, r *http.Request) {
			<-finish
			if !errors.Is(r.Context().Err(), context.DeadlineExceeded) {
				t.Errorf("the context's error is %v", r.Context().Err())
			}
		}), time.Second, "too slow")
		post(h).want(t, http.StatusServiceUnavailable, "too slow")
		if !f.held() {
			t.Error("the lock was released under a running handler")
		}
		close(finish)
		synctest.Wait()
		if f.held() {
			t.Error("the lock was not released")
		}
	})
}

func TestIDIsCopiedOutOfTheRoutersBuffer(t *testing.T) {
	f := newFixture(t)
	buffer := []byte(id)
	view := fixed(unsafe.String(&buffer[0], len(buffer)))
	var lock *weblocker.Lock
	post(middleware.Lock(f.WebLocker, namespace, view)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		lock, _ = weblocker.FromContext(r.Context())
	})))
	clear(buffer)
	if got := lock.Key().ID; got != id {
		t.Errorf("the id became %q", got)
	}
}

// transfers locks both accounts of /{from}/{to}.
func transfers(locker *weblocker.WebLocker, handler http.HandlerFunc, opts ...middleware.Option) http.Handler {
	return serveMux("/{from}/{to}")(middleware.LockAll(locker, []middleware.Resource{
		{Namespace: namespace, Key: middleware.PathValue("from")},
		{Namespace: namespace, Key: middleware.PathValue("to")},
	}, opts...)(handler))
}

func TestTransfersInEveryDirection(t *testing.T) {
	redistest.Each(t, func(t *testing.T, addr string) {
		var inside [3]atomic.Int32
		instance := func(locker *weblocker.WebLocker) http.Handler {
			return transfers(locker, func(w http.ResponseWriter, r *http.Request) {
				for account := range map[string]bool{r.PathValue("from"): true, r.PathValue("to"): true} {
					count := &inside[account[0]-'0']
					if _, ok := locker.Held(r.Context(), namespace, account); count.Add(1) != 1 || !ok {
						t.Errorf("account %s is not held alone", account)
					}
					defer count.Add(-1)
				}
				if _, err := locker.Inspect(r.Context(), namespace, "0"); err != nil { // takes a round trip
					t.Error(err)
				}
				succeed(w, r)
			})
		}
		instances := []http.Handler{instance(connect(t, addr)), instance(connect(t, addr))}
		var wg sync.WaitGroup
		for i := range 36 {
			wg.Go(func() {
				call(instances[i%2], http.MethodPost, fmt.Sprintf("/%d/%d", i%3, i/3%3)).want(t, http.StatusOK, "done")
			})
		}
		wg.Wait()
	})
}

func TestLockAllIsAllOrNone(t *testing.T) {
	f := newFixture(t)
	f.Hold(namespace, "z")
	call(transfers(f.WebLocker, f.mustNotRun, noWait), http.MethodPost, "/z/"+id).wantProblem(t, http.StatusLocked, middleware.TypeBusy)
	if f.held() {
		t.Error("the other lock stayed held")
	}
}

func TestLosingEitherLockFailsTheTransfer(t *testing.T) {
	for _, other := range []string{"a", "z"} {
		f := newFixture(t)
		call(transfers(f.WebLocker, func(w http.ResponseWriter, r *http.Request) {
			f.lose()
			wantCancelledByLoss(t, r)
			succeed(w, r)
		}), http.MethodPost, "/"+other+"/"+id).wantLost(t)
	}
}

func TestBadArgumentsPanicAtOnce(t *testing.T) {
	f := newFixture(t)
	with := func(opts ...middleware.Option) func() {
		return func() { middleware.Lock(f.WebLocker, namespace, fixed(id), opts...) }
	}
	for want, build := range map[string]func(){
		"locker is nil":   func() { middleware.Lock(nil, namespace, fixed(id)) },
		"namespace":       func() { middleware.Lock(f.WebLocker, "a b", fixed(id)) },
		"key function":    func() { middleware.Lock(f.WebLocker, namespace, nil) },
		"no resource":     func() { middleware.LockAll(f.WebLocker, nil) },
		"Join":            func() { middleware.Join() },
		"UUID":            func() { middleware.UUID(nil) },
		"option is nil":   with(nil),
		"TTL":             with(middleware.WithLockOptions(weblocker.WithTTL(-1))),
		"invalid option":  with(middleware.WithSharedReads(), middleware.WithLockOptions(weblocker.WithTakeover())),
		"needs a method":  with(middleware.WithMethods()),
		"is not a method": with(middleware.WithMethods("POST, PUT")),
		"WithSkip":        with(middleware.WithSkip(nil)),
		"WithError":       with(middleware.WithErrorHandler(nil)),
		"WithRetryAfter":  with(middleware.WithRetryAfter(0)),
		"WithBodyBuffer":  with(middleware.WithBodyBuffer(-1)),
		"WithBodyBudget":  with(middleware.WithBodyBudget(-1)),
		"OptionsFunc":     with(middleware.WithLockOptionsFunc(nil)),
	} {
		if got := fmt.Sprint(panicOf(build)); !strings.Contains(got, want) {
			t.Errorf("the panic is %q, want one with %q", got, want)
		}
	}
}

func panicOf(fn func()) (value any) {
	defer func() { value = recover() }()
	fn()
	return nil
}
