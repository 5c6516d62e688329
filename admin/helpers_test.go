package admin

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/scene"
	"github.com/weblock/weblock/internal/testkit/transcript"
	"github.com/weblock/weblock/weblocker"
)

var (
	hostileIDs   = scene.HostileIDs
	quiet        = scene.Quiet
	newLocker    = scene.NewLocker
	hold         = scene.Hold
	queue        = scene.Queue
	awaitTickets = scene.AwaitTickets
	awaitLoss    = scene.AwaitLoss
	valueAt      = scene.ValueAt
	plant        = scene.Plant
	contains     = scene.Contains
)

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	scene.Equal(t, what, got, want)
}

var anyone = WithRelease(func(*http.Request) (string, bool) { return "ada", true })

// newTestHandler returns a handler whose scan no busy machine can cut short.
func newTestHandler(l *weblocker.WebLocker, opts ...Option) *handler {
	h := Handler(l, opts...).(*handler)
	h.lister.maxTime = time.Minute
	return h
}

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func get(h http.Handler, target string) *httptest.ResponseRecorder {
	return serve(h, httptest.NewRequest(http.MethodGet, target, nil))
}

func decode(t testing.TB, w *httptest.ResponseRecorder) (r listResponse) {
	t.Helper()
	if err := json.Unmarshal(w.Body.Bytes(), &r); err != nil || w.Code != http.StatusOK {
		t.Fatalf("status %d, error %v, body %.500s", w.Code, err, w.Body)
	}
	return r
}

func read(t testing.TB, h http.Handler, filter string) listResponse {
	t.Helper()
	return decode(t, get(h, "/?format=json&filter="+url.QueryEscape(filter)))
}

func releaseRequest(token string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"holder":"`+token+`"}`))
	r.Header.Set("Content-Type", "application/json")
	return r
}

// outline is a report in short, as in "42: here* < there here*", with * on this process's callers.
func outline(r listResponse) string {
	var locks []string
	for _, l := range r.Locks {
		words := []string{l.ID + ":"}
		add := func(c callerRow) { words = append(words, c.Host+map[bool]string{true: "*"}[c.Local]) }
		for _, h := range l.Holders {
			add(h.callerRow)
		}
		if len(l.Waiters) > 0 {
			words = append(words, "<")
		}
		for _, w := range l.Waiters {
			add(w.callerRow)
		}
		locks = append(locks, strings.Join(words, " "))
	}
	return strings.Join(locks, "; ")
}

type logBuffer struct{ transcript.Buffer }

func (b *logBuffer) option() weblocker.Option {
	return weblocker.WithLogger(slog.New(slog.NewTextHandler(b, nil)))
}
