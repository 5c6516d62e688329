package middleware_test

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
)

func TestWhichRequestsAreLocked(t *testing.T) {
	skip := func(method string) middleware.Option {
		return middleware.WithSkip(func(r *http.Request) bool { return r.Method == method })
	}
	for _, tt := range []struct {
		name   string
		opts   []middleware.Option
		locked string
	}{
		{"default", nil, "GET HEAD POST post PUT OPTIONS"},
		{"methods", []middleware.Option{middleware.WithMethods("post"), middleware.WithMethods("PUT")}, "POST post PUT"},
		{"GET brings HEAD", []middleware.Option{middleware.WithMethods("GET")}, "GET HEAD"},
		{"shared reads", []middleware.Option{middleware.WithMethods("PUT"), middleware.WithSharedReads()}, "GET HEAD PUT"},
		{"skips", []middleware.Option{skip("OPTIONS"), skip("GET")}, "HEAD POST post PUT"},
	} {
		f := newFixture(t)
		f.Hold(namespace, id)
		h := f.route(succeed, append(tt.opts, noWait)...)
		for method := range strings.FieldsSeq("GET HEAD POST post PUT OPTIONS") {
			want := http.StatusOK
			if slices.Contains(strings.Fields(tt.locked), method) {
				want = http.StatusLocked
			}
			if got := call(h, method, path).status; got != want {
				t.Errorf("%s: %s got %d, want %d", tt.name, method, got, want)
			}
		}
	}
}

func TestSharedReadsRunTogetherAndKeepWritesOut(t *testing.T) {
	f := newFixture(t)
	var inside, readers sync.WaitGroup
	finish := make(chan struct{})
	h := f.route(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			inside.Done()
			<-finish
		}
		succeed(w, r)
	}, middleware.WithSharedReads(), noWait)
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodGet} {
		inside.Add(1)
		readers.Go(func() {
			if got := call(h, method, path); got.status != http.StatusOK {
				t.Errorf("%s got %d %s", method, got.status, got.body)
				inside.Done()
			}
		})
		inside.Wait()
	}
	post(h).wantProblem(t, http.StatusLocked, middleware.TypeBusy)
	close(finish)
	readers.Wait()
	post(h).want(t, http.StatusOK, "done")
}

func TestServerTimingGivesTheWaitAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		h := f.route(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Second)
			w.Header().Add("Server-Timing", "db;dur=1000")
		}, middleware.WithServerTiming(), middleware.WithLockOptions(weblocker.WithMaxWait(2*time.Second)))

		release := f.Hold(namespace, id)
		if got := post(h).header["Server-Timing"]; !slices.Equal(got, []string{"lock;dur=2000.0"}) {
			t.Errorf("a refusal has %q", got)
		}
		time.AfterFunc(1500*time.Millisecond, release)
		if got := post(h).header["Server-Timing"]; !slices.Equal(got, []string{"lock;dur=1500.0", "db;dur=1000"}) {
			t.Errorf("a success has %q", got)
		}
		if got := post(f.route(succeed)).header["Server-Timing"]; got != nil {
			t.Errorf("by default there is %q", got)
		}
	})
}
