// Package middleware makes HTTP requests for the same resource run one at a
// time, across every instance of a service.
//
//	lock := middleware.Lock(locker, "project", middleware.PathValue("id"))
//	mux.Handle("POST /projects/{id}/edits", lock(edit))
//
// Put it around a route's handler, not around the router, which has not yet
// set the path values; and inside [http.TimeoutHandler], which returns while
// the handler is still running.
//
// A request that cannot have its lock is answered with a [Problem], and its
// handler does not run. If the lock is lost while the handler runs, the
// request's context ends with the cause [weblocker.ErrLockLost], and the client
// gets a 500 unless the response has begun. A response begins when the handler
// flushes, hijacks or has written more than 64 KiB; any other is held back
// until the release has shown that the lock was kept to the end.
package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/callsite"
	"github.com/weblock/weblock/weblocker"
)

// Lock returns middleware that runs each request's handler while holding the
// lock on the id that key finds in the request. Inside the handler,
// [weblocker.FromContext] gives the lock.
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
	return build(callsite.Caller(), locker, slices.Clone(resources), opts)
}

func build(site callsite.Site, locker *weblocker.WebLocker, resources []Resource, opts []Option) func(http.Handler) http.Handler {
	g := &gate{locker: locker, resources: resources, site: site}
	if err := g.configure(opts); err != nil {
		panic(fmt.Errorf("weblock/middleware: %w", err))
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if g.exempts(r) {
				next.ServeHTTP(w, r)
				return
			}
			g.serve(w, r, next)
		})
	}
}

// A gate is one configured middleware. It does not change once built.
type gate struct {
	config
	locker    *weblocker.WebLocker
	resources []Resource
	site      callsite.Site
}

// serve follows one request: name the locks, read the body, queue, run, answer.
func (g *gate) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	keys, err := g.keys(r)
	if err != nil {
		g.refuse(w, r, keyProblem(err))
		return
	}
	r, streaming, err := readAhead(r, g.bodyLimit)
	if err != nil {
		g.refuse(w, r, bodyProblem(err))
		return
	}

	var res *response                // set once the locks are held
	defer func() { res.discard() }() // for a panic
	queued := time.Now()
	err = g.run(r, keys, func(ctx context.Context) error {
		g.reportWait(w, queued)
		h := newHold(ctx, r.Context(), g.locker, keys)
		defer h.end()
		res = newResponse(w, h, streaming && r.ProtoMajor == 1)
		if h.check() == nil {
			runHandler(next, res, r, streaming)
		}
		return nil
	})
	if res == nil {
		g.reportWait(w, queued)
		g.notAcquired(w, r, next, keys, err)
		return
	}
	if lost := cmp.Or(err, res.hold.loss()); lost != nil && !res.begun {
		res.discard()
		g.refuse(w, r, lockLost.because(lost))
		return
	}
	res.send()
}

func runHandler(next http.Handler, res *response, r *http.Request, streaming bool) {
	inner := r.WithContext(res.hold)
	defer removeUploads(r, inner)
	if streaming {
		inner.Body = guardBody(res.dst, r.Body, res.hold)
	}
	next.ServeHTTP(res.writer(), inner)
}

func (g *gate) keys(r *http.Request) ([]weblocker.Key, error) {
	keys := make([]weblocker.Key, len(g.resources))
	for i, resource := range g.resources {
		id, err := resource.Key.nonEmpty(r)
		if err != nil {
			return nil, err
		}
		keys[i] = weblocker.Key{Namespace: resource.Namespace, ID: id}
	}
	return keys, nil
}

func (g *gate) run(r *http.Request, keys []weblocker.Key, fn func(context.Context) error) error {
	ctx, opts := callsite.WithRoute(r.Context(), g.site), g.lockOptionsFor(r.Method)
	if len(keys) == 1 {
		return g.locker.RunWithLock(ctx, keys[0].Namespace, keys[0].ID, fn, opts...)
	}
	return g.locker.RunWithLocks(ctx, keys, fn, opts...)
}

// notAcquired refuses the request, or runs it unlocked if the user chose that for outages.
func (g *gate) notAcquired(w http.ResponseWriter, r *http.Request, next http.Handler, keys []weblocker.Key, err error) {
	if !g.failOpen || !errors.Is(err, weblocker.ErrUnavailable) || r.Context().Err() != nil {
		g.refuse(w, r, acquireProblem(err))
		return
	}
	for i, key := range keys {
		if !slices.Contains(keys[:i], key) {
			g.locker.ReportUnlocked(r.Context(), key.Namespace, key.ID, err)
		}
	}
	inner := r.WithContext(r.Context())
	defer removeUploads(r, inner)
	next.ServeHTTP(w, inner)
}

func (g *gate) refuse(w http.ResponseWriter, r *http.Request, p Problem) {
	if p.Type == TypeMisconfigured {
		g.locker.Logger().ErrorContext(r.Context(), "weblock: the route cannot take its lock",
			"namespace", g.resources[0].Namespace, "route", r.Pattern, "error", p.Err)
	}
	if p.RetryAfter > 0 {
		p.RetryAfter = g.retryAfter
	}
	g.onError(w, r, p)
}

func (g *gate) reportWait(w http.ResponseWriter, since time.Time) {
	if g.serverTiming {
		w.Header().Add("Server-Timing", fmt.Sprintf("lock;dur=%.1f", time.Since(since).Seconds()*1000))
	}
}
