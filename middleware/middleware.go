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
//
// The pattern has the name "route" in the metadata, unless that name is set already. Nothing from
// the URL is stored. To keep the inner of two middlewares from joining, set a re-entry mode in its
// lock options, or give the locker a default other than [weblocker.ReentryWait].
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
