package differential

import (
	"bytes"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/adaptertest"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblocker/weblockertest"
)

// ShortTimeout is the timeout for a service under [LoadWithTimeouts].
const ShortTimeout = 20 * time.Millisecond

// A Service has a lock on the path value "id", and records its warnings.
type Service struct {
	Locker *weblockertest.Locker
	Lock   adaptertest.Lock

	mu  sync.Mutex
	log bytes.Buffer
}

// NewService returns a Service whose lock has these options.
func NewService(t *testing.T, opts ...middleware.Option) *Service {
	s := &Service{}
	s.Locker = adaptertest.NewLocker(t, weblocker.WithLogger(slog.New(slog.NewTextHandler(s, nil))))
	s.Lock = middleware.Lock(s.Locker.WebLocker, adaptertest.Namespace, middleware.PathValue("id"), opts...)
	return s
}

// Write adds to the service's log.
func (s *Service) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

// Logged returns how many times the log has this text.
func (s *Service) Logged(text string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count(s.log.String(), text)
}

// LoadWithTimeouts checks a service that has a timeout of [ShortTimeout]
// outside its lock. Some clients wait for a lock that is never freed, some
// compete for one whose holder overruns the timeout, and the rest call a route
// with no lock. The first two kinds must get one of the statuses, and the third
// must be unaffected. No two holders may overlap.
//
// serve mounts locked on POST /projects/{id}/edits, and open on POST /open with no timeout.
func LoadWithTimeouts(t *testing.T, statuses []int, serve func(lock adaptertest.Lock, locked, open http.HandlerFunc) http.Handler) {
	s := NewService(t)
	s.Locker.Hold(adaptertest.Namespace, "held")
	var holders atomic.Int32
	locked := func(w http.ResponseWriter, r *http.Request) {
		if holders.Add(1) > 1 {
			t.Error("two handlers hold the lock")
		}
		defer holders.Add(-1)
		<-r.Context().Done()
		time.Sleep(5 * time.Millisecond) // the overrun
		w.WriteHeader(statuses[0])
	}
	open := func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write([]byte(r.URL.Path)) }
	url := Serve(t, serve(s.Lock, locked, open))

	Load(t, 24, func(client int) {
		path := []string{"/projects/held/edits", "/projects/7/edits", "/open"}[client%3]
		status, _, body := Post(t, url+path)
		if path != "/open" {
			if !slices.Contains(statuses, status) {
				t.Errorf("%s: got %d %q, want one of %v", path, status, body, statuses)
			}
		} else if status != http.StatusOK || body != path {
			t.Errorf("the route with no lock answered %d %q", status, body)
		}
	})
}

// TimeoutAround puts [http.TimeoutHandler] around the whole router of a service
// under [LoadWithTimeouts], for the requests to its locked route.
func TimeoutAround(router http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/projects/", http.TimeoutHandler(router, ShortTimeout, ""))
	mux.Handle("/open", router)
	return mux
}
