// Package adaptertest holds a router's or a framework's adapter to the
// middleware's promises, through a real server on loopback.
package adaptertest

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblocker/weblockertest"
)

// Namespace is that of every lock in the suite.
const Namespace = "project"

// A Lock is what [middleware.Lock] returns.
type Lock = func(http.Handler) http.Handler

// A Call is what the framework gives a handler.
type Call struct {
	Context   context.Context
	Reply     func(text string) // answers with a success
	Committed func() error
	Unlock    func() error
}

// An Answer is what a client got. It is empty for a failure that is not the middleware's.
type Answer struct {
	Reply      string // of a success, or any trace of one in a failure
	Problem    string // its type
	RetryAfter time.Duration
}

// A Client makes a call about an id, and leaves when ctx ends.
type Client func(ctx context.Context, id string) Answer

// An Adapter is the subject of the suite.
type Adapter struct {
	Key   middleware.KeyFunc // finds the id that a Client sends
	Route string             // what a holder shows
	// Serve starts a server whose one route has these locks, outermost first,
	// inside whatever recovers from a panic.
	Serve func(t *testing.T, handler func(Call), locks ...Lock) Client
}

// NewLocker returns a locker that logs nothing.
func NewLocker(t *testing.T, opts ...weblocker.Option) *weblockertest.Locker {
	return weblockertest.New(t, append([]weblocker.Option{quiet, weblocker.WithMaxWait(time.Minute)}, opts...)...)
}

var quiet = weblocker.WithLogger(slog.New(slog.DiscardHandler))

type suite struct {
	*testing.T
	Adapter
	locker *weblockertest.Locker
}

// Run tests the promises that hold under every protocol.
func Run(t *testing.T, adapter Adapter) {
	for name, test := range map[string]func(suite){
		"exclusion":          suite.exclusion,
		"refusals":           suite.refusals,
		"client that leaves": suite.clientThatLeaves,
		"lost lock":          suite.lostLock,
		"committed":          suite.committed,
		"unlock":             suite.unlock,
		"panic":              suite.panicking,
		"same lock twice":    suite.sameLockTwice,
		"route":              suite.route,
		"fail open":          suite.failOpen,
		"background release": suite.backgroundRelease,
	} {
		t.Run(name, func(t *testing.T) { test(suite{t, adapter, NewLocker(t, weblocker.WithMaxWaiters(1))}) })
	}
}

func (s suite) lock(opts ...middleware.Option) Lock {
	return middleware.Lock(s.locker.WebLocker, Namespace, middleware.Int(s.Key), opts...)
}

func (s suite) serve(handler func(Call), opts ...middleware.Option) Client {
	return s.Serve(s.T, handler, s.lock(opts...))
}

func (s suite) want(client Client, id string, want Answer) {
	s.Helper()
	if got := client(s.Context(), id); got != want {
		s.Errorf("for the id %q, got %+v, want %+v", id, got, want)
	}
}

func (s suite) holders() []weblocker.Holder {
	info, err := s.locker.Inspect(s.Context(), Namespace, "7")
	if err != nil {
		s.Error(err)
	}
	return info.Holders
}

func (s suite) lose() {
	if n, err := s.locker.ForceRelease(s.Context(), Namespace, "7"); n != 1 {
		s.Errorf("forced out %d holders, %v; want 1", n, err)
	}
}

func (s suite) mustNotRun(Call) { s.Error("the handler ran") }

var (
	saved  = Answer{Reply: "saved"}
	lost   = Answer{Problem: middleware.TypeLockLost}
	noWait = middleware.WithLockOptions(weblocker.WithNoWait())
)

// exclusion uses two instances of a service, and several spellings of one id.
func (s suite) exclusion() {
	redistest.Each(s.T, func(t *testing.T, addr string) {
		var version atomic.Int64
		edit := func(call Call) {
			read := version.Load()
			time.Sleep(time.Millisecond) // room for another to overlap
			version.Store(read + 1)
			call.Reply("saved")
		}
		var wg sync.WaitGroup
		for range 2 {
			locker, err := weblocker.New(redistest.Client(t, addr), quiet, weblocker.WithMaxWait(time.Minute))
			redistest.Must(t, err)
			t.Cleanup(func() { _ = locker.Close(context.Background()) })
			client := s.Serve(t, edit, middleware.Lock(locker, Namespace, middleware.Int(s.Key)))
			for i := range 12 {
				wg.Go(func() { suite{T: t}.want(client, []string{"7", "007", "+7"}[i%3], saved) })
			}
		}
		if wg.Wait(); version.Load() != 24 {
			t.Errorf("24 edits left version %d", version.Load())
		}
	})
}

func (s suite) refusals() {
	s.locker.Hold(Namespace, "7")
	client := s.serve(s.mustNotRun, noWait, middleware.WithRetryAfter(3*time.Second))
	s.want(client, "7", Answer{Problem: middleware.TypeBusy, RetryAfter: 3 * time.Second})
	s.want(client, "seven", Answer{Problem: middleware.TypeBadID})
	s.locker.StopRedis()
	s.want(client, "8", Answer{Problem: middleware.TypeUnavailable, RetryAfter: 3 * time.Second})
}

func (s suite) clientThatLeaves() {
	s.locker.Hold(Namespace, "7")
	problems := make(chan string, 2)
	client := s.serve(s.mustNotRun, middleware.WithErrorHandler(func(w http.ResponseWriter, r *http.Request, p middleware.Problem) {
		problems <- p.Type
		p.ServeHTTP(w, r)
	}))
	ctx, leave := context.WithCancel(s.Context())
	go client(ctx, "7")
	s.locker.WaitForWaiters(Namespace, "7", 1)
	s.want(client, "7", Answer{Problem: middleware.TypeQueueFull, RetryAfter: time.Second})
	<-problems

	leave()
	if got := <-problems; got != middleware.TypeCanceled {
		s.Errorf("the request stayed in the queue until it was %s", got)
	}
}

func (s suite) lostLock() {
	s.want(s.serve(func(call Call) {
		s.lose()
		<-call.Context.Done()
		if cause := context.Cause(call.Context); !errors.Is(cause, weblocker.ErrLockLost) {
			s.Errorf("the context's cause is %v", cause)
		}
		if err := call.Committed(); !errors.Is(err, weblocker.ErrLockLost) {
			s.Errorf("Committed returned %v", err)
		}
		call.Reply("saved")
	}), "7", lost)

	s.want(s.serve(func(call Call) {
		call.Reply("saved")
		s.lose()
	}), "7", lost)
}

func (s suite) committed() {
	s.want(s.serve(func(call Call) {
		if err := call.Committed(); err != nil {
			s.Error(err)
		}
		s.lose()
		call.Reply("saved")
	}), "7", saved)
}

func (s suite) unlock() {
	s.want(s.serve(func(call Call) {
		if err := call.Unlock(); err != nil || len(s.holders()) != 0 || call.Context.Err() != nil {
			s.Errorf("Unlock returned %v, the holders are %v, and the context's error is %v", err, s.holders(), call.Context.Err())
		}
		call.Reply("saved")
	}), "7", saved)
}

func (s suite) panicking() {
	s.want(s.serve(func(call Call) {
		call.Reply("saved")
		panic("a bug")
	}), "7", Answer{})
	if holders := s.holders(); len(holders) != 0 {
		s.Errorf("the lock is still held by %v", holders)
	}
}

func (s suite) sameLockTwice() {
	lock := s.lock(noWait)
	s.want(s.Serve(s.T, func(call Call) { call.Reply(strconv.Itoa(len(s.holders()))) }, lock, lock), "7", Answer{Reply: "1"})
	s.want(s.Serve(s.T, func(Call) { s.lose() }, lock, lock), "7", lost)
}

func (s suite) route() {
	s.want(s.serve(func(call Call) {
		for _, holder := range s.holders() {
			call.Reply(holder.Meta["route"])
		}
	}), "7", Answer{Reply: s.Route})
}

func (s suite) failOpen() {
	s.locker.StopRedis()
	s.want(s.serve(func(call Call) { call.Reply("saved") }, noWait, middleware.WithFailOpen()), "7", saved)
}

// backgroundRelease has Redis hang from the end of the work until the client has its answer.
func (s suite) backgroundRelease() {
	redistest.Each(s.T, func(t *testing.T, addr string) {
		link, err := faultlink.Proxy(addr)
		redistest.Must(t, err)
		t.Cleanup(link.Close)
		locker, err := weblocker.New(redistest.Client(t, link.Addr()), quiet, weblocker.WithCommandTimeout(time.Hour))
		redistest.Must(t, err)
		t.Cleanup(func() { _ = locker.Close(context.Background()) })
		defer link.Resume()

		lock := middleware.Lock(locker, Namespace, s.Key, middleware.WithLockOptions(weblocker.WithBackgroundRelease()))
		client := s.Serve(t, func(call Call) { link.Hang(); call.Reply("saved") }, lock)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if got := client(ctx, "7"); got != saved {
			t.Errorf("got %+v, want %+v", got, saved)
		}
	})
}
