package middleware

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/weblocker"
)

const (
	defaultBodyLimit  = 256 << 10
	defaultBodyBudget = 256 << 20
	defaultRetryAfter = time.Second
)

// An Option changes how [Lock] and [LockAll] behave.
type Option func(*config) error

type config struct {
	lockOptions   []weblocker.LockOption
	optionFuncs   []func(*http.Request) []weblocker.LockOption
	sharedReads   bool
	tokenHeader   string
	methods       []string // in capitals; nil means all
	skips         []func(*http.Request) bool
	onError       func(http.ResponseWriter, *http.Request, Problem)
	bodyLimit     int64
	bodyBudget    int64
	retryAfter    time.Duration
	failOpen      bool
	serverTiming  bool
	pauseTimeouts bool
}

// WithLockOptions sets the lease, the wait limit and the other options of each
// lock, over the locker's defaults. Several uses add up.
func WithLockOptions(opts ...weblocker.LockOption) Option {
	return func(c *config) error {
		c.lockOptions = append(c.lockOptions, opts...)
		return nil
	}
}

// WithLockOptionsFunc adds options for one request, over those of
// [WithLockOptions]: its id as metadata, say, or its tenant's limit. If the
// locker refuses them, the answer is a 500 of [TypeMisconfigured] and the log
// says why. options must not read the body. Several uses add up.
func WithLockOptionsFunc(options func(*http.Request) []weblocker.LockOption) Option {
	return func(c *config) error {
		if options == nil {
			return errors.New("WithLockOptionsFunc needs a function")
		}
		c.optionFuncs = append(c.optionFuncs, options)
		return nil
	}
}

// WithMethods locks only requests with these methods, in any letter case; the
// rest go straight to the handler. GET brings HEAD with it, as it does in
// [http.ServeMux]. By default every method is locked. Several uses add up.
func WithMethods(methods ...string) Option {
	return func(c *config) error {
		if len(methods) == 0 {
			return errors.New("WithMethods needs a method, or nothing would be locked")
		}
		for _, method := range methods {
			if method == "" || strings.ContainsAny(method, ", \t") {
				return fmt.Errorf("WithMethods: %q is not a method; give each as its own argument", method)
			}
			c.methods = append(c.methods, strings.ToUpper(method))
		}
		if slices.Contains(c.methods, http.MethodGet) {
			c.methods = append(c.methods, http.MethodHead)
		}
		return nil
	}
}

// WithSharedReads makes GET and HEAD take the shared lock, whatever
// [WithMethods] says: they run together, but never during a request that holds
// the exclusive lock.
func WithSharedReads() Option {
	return func(c *config) error {
		c.sharedReads = true
		return nil
	}
}

// WithSkip sends a request straight to the handler, with no lock, when skip
// returns true. With several uses, any one of them is enough.
func WithSkip(skip func(*http.Request) bool) Option {
	return func(c *config) error {
		if skip == nil {
			return errors.New("WithSkip needs a function")
		}
		c.skips = append(c.skips, skip)
		return nil
	}
}

// WithErrorHandler has handle write the answer to each [Problem]; calling
// [Problem.ServeHTTP] gives the usual one. The response already has the
// problem's Retry-After, and gets its status if handle writes nothing.
func WithErrorHandler(handle func(w http.ResponseWriter, r *http.Request, p Problem)) Option {
	return func(c *config) error {
		if handle == nil {
			return errors.New("WithErrorHandler needs a function")
		}
		c.onError = func(w http.ResponseWriter, r *http.Request, p Problem) {
			p.setRetryAfter(w.Header())
			tracked := &problemWriter{ResponseWriter: w}
			handle(tracked, r, p)
			if !tracked.answered {
				w.WriteHeader(p.Status) // or net/http would say 200
			}
		}
		return nil
	}
}

// WithRetryAfter sets how long a 423, 429 or 503 tells the client to wait,
// rounded up to whole seconds. The default is one second.
func WithRetryAfter(d time.Duration) Option {
	return func(c *config) error {
		if d <= 0 {
			return fmt.Errorf("WithRetryAfter(%v): must be positive", d)
		}
		c.retryAfter = d
		return nil
	}
}

// WithBodyBuffer sets the longest request body, in bytes, that is read into
// memory before the request queues. The default is 256 KiB, and 0 reads none.
// A stalled upload of such a body holds no lock, and a client that has left
// never runs. A longer body, or one of unknown length, is left to the handler,
// whose reads fail with [weblocker.ErrLockLost] once the lock is lost.
//
// A read that is blocked on a stalled client fails too, unless the response has begun. When the
// key's queue is full, a request is refused before its body is read, unless the id is in the body.
func WithBodyBuffer(limit int64) Option {
	return func(c *config) error {
		if limit < 0 {
			return fmt.Errorf("WithBodyBuffer(%d): must not be negative", limit)
		}
		c.bodyLimit = limit
		return nil
	}
}

// WithBodyBudget sets how many bytes of bodies this middleware's waiting
// requests may keep in memory, all together. The default is 256 MiB. A request
// whose body would go over it does not wait: it runs if its lock is free, and
// otherwise gets [TypeQueueFull]. A body that is left to the handler, as
// [WithBodyBuffer] describes, is never refused for its size.
//
// A body within [WithBodyBuffer] counts until its request's wait ends. A request that is refused
// for the budget counts as "locked" in the metrics. With [weblocker.WithTakeover], which has to
// wait, a request over the budget is always refused.
//
// The requests on an HTTP/2 connection share one flow-control window, 1 MiB by default, which a
// waiter's unread body can fill. So once a request has waited for 10 ms, its long body is read into
// memory in the background, and counts until the handler has read it. This sends 100 Continue to a
// client that asked for it, and never delays the handler. The body is left unread, with one
// warning, and the request waits all the same, if:
//
//   - reading it would take the budget's use above half, since the rest is kept for short bodies;
//   - WithBodyBuffer is 0, or the request announces trailers;
//   - its length is unknown and outer middleware has wrapped it, since a read from a wrapper cannot
//     be interrupted. If the length is known, such a request's answer waits for the read in
//     progress.
func WithBodyBudget(bytes int64) Option {
	return func(c *config) error {
		if bytes < 0 {
			return fmt.Errorf("WithBodyBudget(%d): must not be negative", bytes)
		}
		c.bodyBudget = bytes
		return nil
	}
}

// WithServerTimeoutsPaused keeps the wait for the lock from counting against
// the [http.Server]'s ReadTimeout and WriteTimeout. A connection's deadlines
// cannot be read back, so they are set anew from the server's fields, counted
// from when the request reached this middleware. That replaces any deadline
// that was set further out with [http.ResponseController].
//
// It needs a writer that a ResponseController can unwrap, which [http.TimeoutHandler]'s is not.
func WithServerTimeoutsPaused() Option {
	return func(c *config) error {
		c.pauseTimeouts = true
		return nil
	}
}

// WithFailOpen runs the handler with no lock when the wait ends in
// [weblocker.ErrUnavailable], and logs and counts that it did. Requests for one
// resource can then overlap, so use it only where the lock saves work rather
// than guards data. A busy lock, a full queue and a closed locker still refuse.
//
// It also runs the handler after a permanent fault, such as a wrong password. The request still
// waits first, so give the route a short wait limit or [weblocker.WithOutageLimit].
func WithFailOpen() Option {
	return func(c *config) error {
		c.failOpen = true
		return nil
	}
}

// WithServerTiming adds the time spent waiting for the lock, in milliseconds,
// to the response: "Server-Timing: lock;dur=12.5".
func WithServerTiming() Option {
	return func(c *config) error {
		c.serverTiming = true
		return nil
	}
}

func (m *lockMiddleware) configure(opts []Option) error {
	m.config = config{
		bodyLimit:  defaultBodyLimit,
		bodyBudget: defaultBodyBudget,
		retryAfter: defaultRetryAfter,
		onError:    func(w http.ResponseWriter, r *http.Request, p Problem) { p.ServeHTTP(w, r) },
	}
	for _, opt := range opts {
		if opt == nil {
			return errors.New("an option is nil")
		}
		if err := opt(&m.config); err != nil {
			return err
		}
	}
	return m.validate()
}

func (m *lockMiddleware) validate() error {
	if m.locker == nil {
		return errors.New("the locker is nil")
	}
	if len(m.resources) == 0 {
		return errors.New("there is no resource to lock")
	}
	for _, resource := range m.resources {
		if resource.Key == nil {
			return fmt.Errorf("the key function for namespace %q is nil", resource.Namespace)
		}
		for _, method := range []string{http.MethodPost, http.MethodGet} {
			if err := m.locker.Validate(resource.Namespace, slices.Concat(m.lockOptions, m.modeFor(method))...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *config) isSharedRead(method string) bool {
	return c.sharedReads && (method == http.MethodGet || method == http.MethodHead)
}

func (c *config) modeFor(method string) []weblocker.LockOption {
	if c.isSharedRead(method) {
		return []weblocker.LockOption{weblocker.WithShared()}
	}
	return nil
}

func (c *config) exempts(r *http.Request) bool {
	methodIsLocked := c.methods == nil || c.isSharedRead(r.Method) || slices.Contains(c.methods, strings.ToUpper(r.Method))
	if !methodIsLocked {
		return true
	}
	return slices.ContainsFunc(c.skips, func(skip func(*http.Request) bool) bool { return skip(r) })
}
