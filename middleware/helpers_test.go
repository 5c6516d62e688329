package middleware_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weblock/weblock/internal/testkit/leaks"
	"github.com/weblock/weblock/internal/testkit/transcript"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblocker/weblockertest"
)

func TestMain(m *testing.M) { leaks.VerifyTestMain(m) }

// The lock that a request for path takes.
const (
	namespace = "project"
	id        = "secret-7"
	pattern   = "/projects/{id}"
	path      = "/projects/" + id
)

// A fixture is a locker on an embedded Redis, with its logs and metrics.
type fixture struct {
	*weblockertest.Locker
	t        *testing.T
	registry *prometheus.Registry
	log      *transcript.Buffer
}

func newFixture(t *testing.T, opts ...weblocker.Option) *fixture {
	f := &fixture{t: t, registry: prometheus.NewRegistry(), log: &transcript.Buffer{}}
	f.Locker = weblockertest.New(t, append(opts,
		weblocker.WithMetrics(f.registry), weblocker.WithLogger(slog.New(slog.NewTextHandler(f.log, nil))))...)
	return f
}

func route(locker *weblocker.WebLocker, handler http.HandlerFunc, opts ...middleware.Option) http.Handler {
	return serveMux(pattern)(middleware.Lock(locker, namespace, middleware.PathValue("id"), opts...)(handler))
}

func (f *fixture) route(handler http.HandlerFunc, opts ...middleware.Option) http.Handler {
	return route(f.WebLocker, handler, opts...)
}

// mustNotRun is the handler of a request that should be refused.
func (f *fixture) mustNotRun(http.ResponseWriter, *http.Request) { f.t.Error("the handler ran") }

// lose takes the lock from its holder. Unlike Expire, it may be called from a handler.
func (f *fixture) lose() {
	if n, err := f.ForceRelease(f.t.Context(), namespace, id); n != 1 || err != nil {
		f.t.Errorf("forced out %d holders, %v; want 1", n, err)
	}
}

// held asks Redis whether anyone holds the lock.
func (f *fixture) held() bool {
	info, err := f.Inspect(f.t.Context(), namespace, id)
	if err != nil {
		f.t.Error(err)
	}
	return info.Held()
}

func (f *fixture) wantCount(name string, want float64) {
	f.t.Helper()
	families, err := f.registry.Gather()
	if err != nil {
		f.t.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == name {
			if got := family.GetMetric()[0].GetCounter().GetValue(); got != want {
				f.t.Errorf("%s is %v, want %v", name, got, want)
			}
			return
		}
	}
	f.t.Errorf("there is no %s", name)
}

var (
	noWait = middleware.WithLockOptions(weblocker.WithNoWait())
	quiet  = slog.New(slog.DiscardHandler)
)

func succeed(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "done") }

// An answer is a response that has been read to its end.
type answer struct {
	status          int
	header, trailer http.Header
	body            string
	err             error
}

func read(response *http.Response, err error) answer {
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, response.Trailer, string(body), err}
}

// record serves r with no network, as synctest needs.
func record(h http.Handler, r *http.Request) answer {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return read(w.Result(), nil)
}

func call(h http.Handler, method, target string) answer {
	return record(h, httptest.NewRequest(method, target, nil))
}

func post(h http.Handler) answer { return call(h, http.MethodPost, path) }

func (a answer) want(t *testing.T, status int, body string) {
	t.Helper()
	if a.status != status || a.body != body || a.err != nil {
		t.Errorf("got %d %.200q, %v; want %d %.200q", a.status, a.body, a.err, status, body)
	}
}

func (a answer) wantProblem(t *testing.T, status int, typ string) {
	t.Helper()
	var p middleware.Problem
	if err := json.Unmarshal([]byte(a.body), &p); err != nil || a.status != status || p.Status != status || p.Type != typ || p.Title == "" {
		t.Errorf("got %d %.200q, %v; want a %d of type %s", a.status, a.body, a.err, status, typ)
	}
	if got := a.header.Get("Content-Type"); got != "application/problem+json" {
		t.Errorf("Content-Type is %q", got)
	}
	retry := status == http.StatusLocked || status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
	if got := a.header.Get("Retry-After"); (got == "1") != retry {
		t.Errorf("Retry-After is %q on a %d", got, status)
	}
	for _, secret := range []string{id, namespace, "weblockertest", "Redis", "EOF"} {
		if strings.Contains(a.body, secret) {
			t.Errorf("the answer reveals %q: %s", secret, a.body)
		}
	}
}

func (a answer) wantLost(t *testing.T) {
	t.Helper()
	a.wantProblem(t, http.StatusInternalServerError, middleware.TypeLockLost)
}

// A server is a real one, speaking one version of HTTP.
type server struct{ *httptest.Server }

func startServer(t *testing.T, h http.Handler, edits ...func(*httptest.Server)) server {
	s := httptest.NewUnstartedServer(h)
	for _, edit := range edits {
		edit(s)
	}
	if s.EnableHTTP2 {
		s.StartTLS()
	} else {
		s.Start()
	}
	s.Client().Timeout = time.Minute
	t.Cleanup(s.Close)
	return server{s}
}

// eachProtocol runs test over HTTP/1.1 and over HTTP/2.
func eachProtocol(t *testing.T, test func(t *testing.T, f *fixture, start func(http.Handler) server)) {
	for _, proto := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(proto, func(t *testing.T) {
			test(t, newFixture(t), func(h http.Handler) server {
				return startServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if r.Proto != proto {
						t.Errorf("the request came over %s", r.Proto)
					}
					h.ServeHTTP(w, r)
				}), func(s *httptest.Server) { s.EnableHTTP2 = proto == "HTTP/2.0" })
			})
		})
	}
}

func (s server) request(body io.Reader) *http.Request {
	r, err := http.NewRequest(http.MethodPost, s.URL+path, body)
	if err != nil {
		panic(err)
	}
	return r
}

func (s server) do(r *http.Request) answer {
	return read(s.Client().Do(r))
}

func (s server) post() answer { return s.do(s.request(nil)) }

// async runs fn in a goroutine, which ends when fn does.
func async[T any](fn func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- fn() }()
	return result
}
