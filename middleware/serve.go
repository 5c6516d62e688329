package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weblock/weblock/internal/callsite"
	"github.com/weblock/weblock/weblocker"
)

// An exchange is the state of one request, from its arrival at the middleware to its response.
type exchange struct {
	middleware *lockMiddleware
	w          http.ResponseWriter
	r          *http.Request // a copy, whose body can be replaced
	timeouts   serverTimeouts

	keys        []weblocker.Key
	body        *body       // nil if the request has none
	reservation reservation // the short body's part of the budget, until the wait ends
	cannotWait  error       // why the request may not wait, or nil if it may
	queued      time.Time
	response    *response // set once the locks are held

	prefetcher     *prefetcher // nil unless a long HTTP/2 body is read during the wait
	bodyLeftUnread atomic.Bool // such a body stayed unread, in whole or in part
}

// serve handles one request. It finds the keys, reads a short body, waits for
// the locks, runs the handler, and sends its response or a problem.
func (m *lockMiddleware) serve(w http.ResponseWriter, outer *http.Request, next http.Handler) {
	r := outer.WithContext(outer.Context())
	e := &exchange{middleware: m, w: w, r: r, timeouts: timeoutsOf(w, r), reservation: reservation{budget: &m.budget, limit: m.budget.size}}
	defer func() { // also runs if the handler panics
		e.reservation.release()
		if e.prefetcher != nil {
			e.prefetcher.finish()
		}
		e.response.discard()
		removeUploads(outer, r)
	}()

	if err := e.findKeys(); err != nil {
		m.refuse(w, r, keyProblem(err))
		return
	}
	if err := e.readShortBody(); err != nil {
		m.refuse(w, r, bodyProblem(err))
		return
	}
	err := e.withLocks(func(locked context.Context) { e.runHandler(locked, next) })
	if e.response == nil {
		e.notAcquired(next, err)
	} else {
		e.answer(err)
	}
	m.logTimeout(r, &e.timeouts)
	e.warnOfUnreadBody()
}

func (e *exchange) findKeys() error {
	bufferBody(e.r, e.middleware.bodyLimit) // so that JSONField finds the limit
	e.keys = make([]weblocker.Key, len(e.middleware.resources))
	for i, resource := range e.middleware.resources {
		id, err := resource.Key.nonEmpty(e.r)
		if err != nil {
			return err
		}
		e.keys[i] = weblocker.Key{Namespace: resource.Namespace, ID: id}
	}
	e.body = bufferBody(e.r, e.middleware.bodyLimit) // a key function may have put another in its place
	return nil
}

// withLocks queues, and calls work with the locks held. Its error is the locker's.
func (e *exchange) withLocks(work func(locked context.Context)) error {
	locker, err := e.locker()
	e.beginWait()
	if err == nil {
		err = e.acquire(locker, func(locked context.Context) error {
			e.endWait()
			work(locked)
			return nil
		})
	}
	if e.response == nil {
		e.endWait()
	}
	return err
}

func (e *exchange) acquire(locker *weblocker.WebLocker, fn func(context.Context) error) error {
	ctx := callsite.WithRoute(e.r.Context(), e.middleware.site)
	if e.token() != "" {
		return e.resume(ctx, locker, fn)
	}
	if len(e.keys) == 1 {
		return locker.RunWithLock(ctx, e.keys[0].Namespace, e.keys[0].ID, fn)
	}
	return locker.RunWithLocks(ctx, e.keys, fn)
}

func (e *exchange) beginWait() {
	e.queued = time.Now()
	if e.body.streaming() {
		e.startPrefetch()
		e.r.Body = e.timeouts.watchUpload(e.r.Body)
	}
	if e.middleware.pauseTimeouts {
		e.timeouts.pause()
	}
}

func (e *exchange) endWait() {
	waited := time.Since(e.queued)
	e.reservation.release()
	if e.prefetcher != nil {
		e.prefetcher.stop()
	}
	e.timeouts.resume(waited)
	if e.middleware.serverTiming {
		e.w.Header().Add("Server-Timing", fmt.Sprintf("lock;dur=%.1f", waited.Seconds()*1000))
	}
}

func (e *exchange) runHandler(locked context.Context, next http.Handler) {
	h := newHold(locked, e.r.Context(), e.middleware.locker, e.keys)
	defer h.end()
	if e.token() != "" {
		h.releaseLock = leaveParked
	}
	http1Upload := e.body.streaming() && e.r.ProtoMajor == 1
	e.response = newResponse(e.w, h, http1Upload)
	if h.check() != nil {
		return
	}
	inner := e.r.WithContext(h)
	defer removeUploads(e.r, inner)
	if e.body.streaming() {
		inner.Body = guardBody(e.w, e.r.Body, h)
	}
	next.ServeHTTP(e.response.writer(), inner)
}

// answer sends the handler's response, or a 500 if a lock was lost.
// releaseErr is the locker's error, which may be the first news of a loss.
func (e *exchange) answer(releaseErr error) {
	res := e.response
	if lost := res.hold.unlessCommitted(cmp.Or(releaseErr, res.hold.loss())); lost != nil && !res.begun {
		res.discard()
		e.middleware.refuse(e.w, e.r, lockLost.because(lost))
		return
	}
	res.send()
}

// notAcquired refuses the request, or runs it unlocked if the user chose that for outages.
func (e *exchange) notAcquired(next http.Handler, err error) {
	m, ctx := e.middleware, e.r.Context()
	if e.cannotWait != nil && errors.Is(err, weblocker.ErrLocked) {
		err = fmt.Errorf("%w: %w", e.cannotWait, err)
	}
	runUnlocked := m.failOpen && errors.Is(err, weblocker.ErrUnavailable) && ctx.Err() == nil
	if !runUnlocked {
		m.refuse(e.w, e.r, acquireProblem(err))
		return
	}
	for i, key := range e.keys {
		if !slices.Contains(e.keys[:i], key) {
			m.locker.ReportUnlocked(ctx, key.Namespace, key.ID, err)
		}
	}
	next.ServeHTTP(e.w, e.r)
}

func (m *lockMiddleware) refuse(w http.ResponseWriter, r *http.Request, p Problem) {
	m.logRefusal(r, p)
	if p.RetryAfter > 0 {
		p.RetryAfter = m.retryAfter
	}
	if recorder, ok := unwrapTo[problemRecorder](w); ok {
		recorder.RecordProblem(p)
	}
	m.onError(w, r, p)
}

// A problemRecorder is the writer of an adapter that must know of each problem,
// whatever a user's error handler writes. The gRPC adapter has one.
type problemRecorder interface{ RecordProblem(Problem) }
