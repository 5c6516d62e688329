package middleware_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
)

// refusals are the ways to be turned away. Each types its URN out, since clients depend on the text.
var refusals = []struct {
	name   string
	status int
	typ    string
	send   func(f *fixture, h http.Handler) answer
}{
	{"busy", 423, "urn:weblock:problem:busy", func(f *fixture, h http.Handler) answer {
		f.Hold(namespace, id)
		return post(h)
	}},
	{"deadlock", 423, "urn:weblock:problem:busy", func(f *fixture, _ http.Handler) answer {
		other, _ := f.Acquire(f.t.Context(), namespace, "other")
		defer func() { _ = other.Release(f.t.Context()) }()
		held, _ := f.Acquire(f.t.Context(), namespace, id)
		go func() {
			_ = f.RunWithLock(held.Context(), namespace, "other", func(context.Context) error { return nil }, weblocker.WithMaxWait(time.Hour))
		}()
		start := time.Now()
		failing := middleware.WithLockOptions(weblocker.WithFailOnDeadlock(), weblocker.WithMaxWait(time.Hour))
		got := record(f.route(f.mustNotRun, failing), httptest.NewRequestWithContext(other.Context(), http.MethodPost, path, nil))
		if time.Since(start) > 2*time.Second {
			f.t.Errorf("the deadlock lasted %v", time.Since(start))
		}
		return got
	}},
	{"queue full", 429, "urn:weblock:problem:queue-full", func(f *fixture, h http.Handler) answer {
		f.Hold(namespace, id)
		first := async(func() answer { return post(h) })
		defer func() { <-first }()
		f.WaitForWaiters(namespace, id, 1)
		return post(h)
	}},
	{"closed", 503, "urn:weblock:problem:closed", func(f *fixture, h http.Handler) answer {
		_ = f.Close(f.t.Context())
		return post(h)
	}},
	{"deadline", 503, "urn:weblock:problem:canceled", func(f *fixture, h http.Handler) answer {
		f.Hold(namespace, id)
		return postWithin(time.Second, h)
	}},
	{"deadline in an outage", 503, "urn:weblock:problem:canceled", func(f *fixture, h http.Handler) answer {
		f.StopRedis()
		return postWithin(time.Second, h)
	}},
	{"long id", 400, "urn:weblock:problem:bad-id", func(_ *fixture, h http.Handler) answer {
		return call(h, http.MethodPost, path+strings.Repeat("x", 1024))
	}},
}

func postWithin(d time.Duration, h http.Handler) answer {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	return record(h, httptest.NewRequestWithContext(ctx, http.MethodPost, path, nil))
}

func TestRefusalsHoldEvenWithFailOpen(t *testing.T) {
	for _, tt := range refusals {
		t.Run(tt.name, func(t *testing.T) {
			for _, opts := range [][]middleware.Option{nil, {middleware.WithFailOpen()}} {
				synctest.Test(t, func(t *testing.T) {
					f := newFixture(t, weblocker.WithMaxWaiters(1))
					tt.send(f, f.route(f.mustNotRun, opts...)).wantProblem(t, tt.status, tt.typ)
				})
			}
		})
	}
}

func TestOutageRefusesUnlessFailOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.StopRedis()
		post(f.route(f.mustNotRun)).wantProblem(t, http.StatusServiceUnavailable, "urn:weblock:problem:unavailable")
		f.wantCount("weblock_unlocked_runs_total", 0)

		record(f.route(func(w http.ResponseWriter, r *http.Request) {
			if _, held := f.Held(r.Context(), namespace, id); held || middleware.Unlock(r) != nil {
				t.Error("the request seems to hold a lock")
			}
			echo(w, r)
		}, middleware.WithFailOpen()), httptest.NewRequest(http.MethodPost, path, strings.NewReader("body"))).want(t, http.StatusOK, "body")
		f.wantCount("weblock_unlocked_runs_total", 1)
	})
}

func TestBadIDShowsNothingOfTheError(t *testing.T) {
	f := newFixture(t)
	failing := func(*http.Request) (string, error) { return "", errors.New("no row " + id) }
	for _, key := range []middleware.KeyFunc{failing, fixed(""), middleware.Int(fixed(id)), middleware.Header("X-Absent")} {
		post(middleware.Lock(f.WebLocker, namespace, key)(http.HandlerFunc(f.mustNotRun))).wantProblem(t, http.StatusBadRequest, middleware.TypeBadID)
	}
	if log := f.log.String(); log != "" {
		t.Errorf("a client's mistake was logged: %s", log)
	}
}

func TestLockAroundTheRouterSaysHowToMendIt(t *testing.T) {
	f := newFixture(t)
	lock := middleware.Lock(f.WebLocker, namespace, middleware.PathValue("id"))
	post(lock(serveMux(pattern)(http.HandlerFunc(f.mustNotRun)))).wantProblem(t, http.StatusInternalServerError, "urn:weblock:problem:misconfigured")
	if log := f.log.String(); strings.Count(log, "level=ERROR") != 1 || !strings.Contains(log, "not around the router") {
		t.Errorf("the log says: %s", log)
	}
}

func TestErrorHandler(t *testing.T) {
	f := newFixture(t)
	f.Hold(namespace, id)
	with := func(handle func(http.ResponseWriter, *http.Request, middleware.Problem)) answer {
		return post(f.route(f.mustNotRun, noWait, middleware.WithRetryAfter(2001*time.Millisecond), middleware.WithErrorHandler(handle)))
	}

	own := with(func(w http.ResponseWriter, _ *http.Request, p middleware.Problem) {
		if refusal, ok := backport.AsType[*weblocker.AcquireError](p.Err); !ok || refusal.Key.ID != id || !errors.Is(p.Err, weblocker.ErrLocked) {
			t.Errorf("the cause is %v", p.Err)
		}
		http.Error(w, p.Type, http.StatusConflict)
	})
	own.want(t, http.StatusConflict, middleware.TypeBusy+"\n")
	if got := own.header.Get("Retry-After"); got != "3" {
		t.Errorf("Retry-After is %q, want it rounded up to 3", got)
	}

	// Silence must not reach the client as a 200.
	with(func(http.ResponseWriter, *http.Request, middleware.Problem) {}).want(t, http.StatusLocked, "")
}
