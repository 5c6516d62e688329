// Package middleware makes HTTP requests for the same resource run one at a
// time, across every instance of a service.
//
//	lock := middleware.Lock(locker, "project", middleware.PathValue("id"))
//	mux.Handle("POST /projects/{id}/edits", lock(edit))
//
// Most routes need only [Lock], a locker from [weblocker.Open], and a [KeyFunc]
// such as [PathValue]. Wrap that in [Int] or [UUID] if one id can be spelled in
// several ways. Close the locker after the HTTP server has stopped.
//
// Three options cover most other needs:
//
//   - [WithLockOptions] takes [weblocker.WithTTL], [weblocker.WithAutoRenew] and
//     [weblocker.WithMaxWait].
//   - [WithSharedReads] lets reads run together.
//   - [WithErrorHandler] answers refusals in your own format.
//
// Two answers matter most to a client. After a 423 the handler has not run, and
// the request is safe to send again. After a 500 of [TypeLockLost] it has run.
//
// # Where it goes
//
// Put it around a route's handler, not around the router, which has not yet set
// the path values. Put it inside [http.TimeoutHandler], which returns while the
// handler is still running. Put it outside any middleware that loads or saves
// the guarded state, such as a session.
//
// # Refusals and lost locks
//
// A request that cannot have its lock is answered with a [Problem], and its
// handler does not run. If the lock is lost while the handler runs, the
// request's context ends with the cause [weblocker.ErrLockLost], and the client
// gets a 500 unless the response has begun. A response begins when the handler
// flushes, hijacks or has written more than 64 KiB; any other is held back
// until the release has shown that the lock was kept to the end.
//
// The request's context stays live after [Unlock], and after Release or Park on
// the request's lock, although the request then no longer holds that lock.
package middleware

import (
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/weblock/weblock/internal/barenumber"
	"github.com/weblock/weblock/internal/callsite"
	"github.com/weblock/weblock/internal/peek"
	"github.com/weblock/weblock/internal/throttle"
	"github.com/weblock/weblock/weblocker"
)

// Lock returns middleware that runs each request's handler while holding the
// lock on the id that key finds in the request. Inside the handler,
// [weblocker.FromContext] gives the lock. Its metadata names the route's pattern.
// If middleware further out holds the same lock for the request, this one joins
// it, unless [weblocker.WithReentry] says otherwise.
//
// Like [http.ServeMux.Handle], Lock panics on an argument that could never
// work, such as a nil key or an invalid namespace or option.
func Lock(locker *weblocker.WebLocker, namespace string, key KeyFunc, opts ...Option) func(http.Handler) http.Handler {
	return build(callsite.Caller(), locker, []Resource{{Namespace: namespace, Key: key}}, opts)
}

// A Resource is one of the things that [LockAll] locks.
type Resource struct {
	Namespace string
	Key       KeyFunc
}

// LockAll is [Lock] for a request that changes several resources, such as a
// transfer between two accounts. It takes a separate lock for each, all or
// none, in an order that cannot deadlock. Two resources may name the same
// lock. Inside the handler, [weblocker.WebLocker.Held] gives each lock.
func LockAll(locker *weblocker.WebLocker, resources []Resource, opts ...Option) func(http.Handler) http.Handler {
	return build(callsite.Caller(), locker, slices.Clone(resources), append(slices.Clip(opts), withoutHoldTokens))
}

func build(site callsite.Site, locker *weblocker.WebLocker, resources []Resource, opts []Option) func(http.Handler) http.Handler {
	m := &lockMiddleware{locker: locker, resources: resources, site: site, logs: throttle.New[string](logInterval, logCauses)}
	if err := m.configure(opts); err != nil {
		panic(fmt.Errorf("weblock/middleware: %w", err))
	}
	barenumber.Warn(locker.Logger(), "middleware.WithRetryAfter", m.retryAfter)
	m.peek, m.budget.size = peek.At(locker), m.bodyBudget
	return func(next http.Handler) http.Handler {
		miswired := m.checkWiring(next)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case m.exempts(r):
				next.ServeHTTP(w, r)
			case miswired != nil:
				m.refuse(w, r, misconfigured.because(miswired))
			default:
				m.serve(w, r, next)
			}
		})
	}
}

// A lockMiddleware is the result of one call of Lock or LockAll: its configuration,
// and the state that its requests have in common.
type lockMiddleware struct {
	config
	locker    *weblocker.WebLocker
	peek      peek.Locker
	resources []Resource
	site      callsite.Site

	lockers            lockerCache
	budget             budget
	logs               *throttle.Throttle[string] // by cause
	warnedOfWiring     sync.Once
	warnedOfTimeout    sync.Once
	warnedOfUnreadBody sync.Once
}
