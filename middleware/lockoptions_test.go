package middleware_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
)

// showMeta answers with what an operator would see of the holder.
func (f *fixture) showMeta(w http.ResponseWriter, r *http.Request) {
	info, err := f.Inspect(r.Context(), namespace, id)
	redistest.Must(f.t, err)
	fmt.Fprint(w, info.Holders[0].Meta)
}

func meta(name, value string) weblocker.LockOption {
	return weblocker.WithMeta(map[string]string{name: value})
}

func TestHolderShowsItsRoute(t *testing.T) {
	f := newFixture(t)
	lock := middleware.Lock(f.WebLocker, namespace, fixed(id))(http.HandlerFunc(f.showMeta))
	full := strings.Repeat("x", 4095)
	for _, tt := range []struct {
		handler http.Handler
		want    string
	}{
		{serveMux("POST " + pattern)(lock), "route:POST " + pattern},
		{lock, ""},
		{f.route(f.showMeta, middleware.WithLockOptions(meta("a", "b"))), "a:b route:" + pattern},
		{f.route(f.showMeta, middleware.WithLockOptions(meta("route", "mine"))), "route:mine"},
		{route(f.With(meta("route", "mine")), f.showMeta), "route:mine"},
		{f.route(f.showMeta, middleware.WithLockOptions(meta("a", full))), "a:" + full},
	} {
		call(tt.handler, http.MethodPost, path+"?token=secret").want(t, http.StatusOK, "map["+tt.want+"]")
	}
}

func TestLockOptionsFunc(t *testing.T) {
	f := newFixture(t)
	h := f.route(f.showMeta,
		middleware.WithLockOptionsFunc(func(r *http.Request) []weblocker.LockOption {
			if !r.URL.Query().Has("by") {
				return nil
			}
			return []weblocker.LockOption{nil, meta("by", r.FormValue("by"))}
		}),
		middleware.WithLockOptions(meta("by", "nobody")))
	call(h, http.MethodPost, path+"?by=ann").want(t, http.StatusOK, "map[by:ann route:"+pattern+"]")
	post(h).want(t, http.StatusOK, "map[by:nobody route:"+pattern+"]")

	call(h, http.MethodPost, path+"?by="+long).wantProblem(t, http.StatusInternalServerError, middleware.TypeMisconfigured)
	if log := f.log.String(); !strings.Contains(log, "level=ERROR") || !strings.Contains(log, "the limit is 4096") {
		t.Errorf("the log says: %s", log)
	}
}

func TestSameLockTwiceJoinsUnlessTheUserChose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		twice := func(locker *weblocker.WebLocker, opts ...weblocker.LockOption) answer {
			lock := middleware.Lock(locker, namespace, middleware.PathValue("id"), middleware.WithLockOptions(opts...))
			return postBody(serveMux(pattern)(lock(lock(http.HandlerFunc(echo)))), path, "body")
		}
		twice(f.WebLocker).want(t, http.StatusOK, "body")
		if f.held() {
			t.Error("the lock is still held")
		}
		wait, fail := weblocker.WithReentry(weblocker.ReentryWait), weblocker.WithReentry(weblocker.ReentryFail)
		twice(f.WebLocker, wait).wantProblem(t, http.StatusLocked, middleware.TypeBusy)
		twice(f.WebLocker, fail).wantProblem(t, http.StatusInternalServerError, middleware.TypeMisconfigured)
		twice(f.With(fail)).wantProblem(t, http.StatusInternalServerError, middleware.TypeMisconfigured)
	})
}

func TestLockInTheServersContextIsNotJoined(t *testing.T) {
	f := newFixture(t)
	base, err := f.Acquire(t.Context(), namespace, id)
	redistest.Must(t, err)
	inner := f.route(f.mustNotRun, noWait)
	for _, h := range []http.Handler{inner, middleware.Lock(f.WebLocker, "other", fixed("x"))(inner)} {
		record(h, httptest.NewRequestWithContext(base.Context(), http.MethodPost, path, nil)).wantProblem(t, http.StatusLocked, middleware.TypeBusy)
	}
}

func TestEachOfManyRoutesBehindOneMiddlewareHasItsOwnPattern(t *testing.T) {
	f := newFixture(t)
	lock := middleware.Lock(f.WebLocker, namespace, fixed(id))(http.HandlerFunc(f.showMeta))
	const routes = 300 // more than the middleware keeps options for
	for i := range 2 * routes {
		r := httptest.NewRequest(http.MethodPost, path, nil)
		r.Pattern = fmt.Sprintf("/%d", i%routes)
		record(lock, r).want(t, http.StatusOK, "map[route:"+r.Pattern+"]")
	}
}
