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

// A visit is one request's way through a gate.
type visit struct {
	gate     *gate
	w        http.ResponseWriter
	r        *http.Request // a copy, whose body can be replaced
	timeouts serverTimeouts

	keys     []weblocker.Key
	body     *body // nil if the request has none
	share    share // of the body budget, until the wait ends
	noWait   error // why the request may not wait, or nil if it may
	queued   time.Time
	response *response // set once the locks are held

	prefetcher     *prefetcher // nil unless a long HTTP/2 body is read during the wait
	bodyLeftUnread atomic.Bool // such a body could not be
}

// serve follows one request: name the locks, read the body, queue, run, answer.
func (g *gate) serve(w http.ResponseWriter, outer *http.Request, next http.Handler) {
	r := outer.WithContext(outer.Context())
	v := &visit{gate: g, w: w, r: r, timeouts: timeoutsOf(w, r), share: share{budget: &g.budget, limit: g.budget.size}}
	defer func() { // for a panic too
		v.share.giveBack()
		if v.prefetcher != nil {
			v.prefetcher.finish()
		}
		v.response.discard()
		removeUploads(outer, r)
	}()

	if err := v.findKeys(); err != nil {
		g.refuse(w, r, keyProblem(err))
		return
	}
	if err := v.takeBody(); err != nil {
		g.refuse(w, r, bodyProblem(err))
		return
	}
	err := v.withLocks(func(locked context.Context) { v.runHandler(locked, next) })
	if v.response == nil {
		v.notAcquired(next, err)
	} else {
		v.answer(err)
	}
	g.logTimeout(r, &v.timeouts)
	v.warnOfUnreadBody()
}

func (v *visit) findKeys() error {
	bufferBody(v.r, v.gate.bodyLimit) // so that JSONField finds the limit
	v.keys = make([]weblocker.Key, len(v.gate.resources))
	for i, resource := range v.gate.resources {
		id, err := resource.Key.nonEmpty(v.r)
		if err != nil {
			return err
		}
		v.keys[i] = weblocker.Key{Namespace: resource.Namespace, ID: id}
	}
	v.body = bufferBody(v.r, v.gate.bodyLimit) // a key function may have put another in its place
	return nil
}

// withLocks queues, and calls work with the locks held. Its error is the locker's.
func (v *visit) withLocks(work func(locked context.Context)) error {
	opts, err := v.lockOptions()
	v.beginWait()
	if err == nil {
		err = v.acquire(opts, func(locked context.Context) error {
			v.endWait()
			work(locked)
			return nil
		})
	}
	if v.response == nil {
		v.endWait()
	}
	return err
}

func (v *visit) acquire(opts []weblocker.LockOption, fn func(context.Context) error) error {
	locker, ctx := v.gate.locker, callsite.WithRoute(v.r.Context(), v.gate.site)
	if v.token() != "" {
		return v.resume(ctx, opts, fn)
	}
	if len(v.keys) == 1 {
		return locker.RunWithLock(ctx, v.keys[0].Namespace, v.keys[0].ID, fn, opts...)
	}
	return locker.RunWithLocks(ctx, v.keys, fn, opts...)
}

func (v *visit) beginWait() {
	v.queued = time.Now()
	if v.body.streaming() {
		v.startPrefetch()
		v.r.Body = v.timeouts.watchUpload(v.r.Body)
	}
	if v.gate.pauseTimeouts {
		v.timeouts.pause()
	}
}

func (v *visit) endWait() {
	waited := time.Since(v.queued)
	v.share.giveBack()
	if v.prefetcher != nil {
		v.prefetcher.stop()
	}
	v.timeouts.resume(waited)
	if v.gate.serverTiming {
		v.w.Header().Add("Server-Timing", fmt.Sprintf("lock;dur=%.1f", waited.Seconds()*1000))
	}
}

func (v *visit) runHandler(locked context.Context, next http.Handler) {
	h := newHold(locked, v.r.Context(), v.gate.locker, v.keys)
	defer h.end()
	if v.token() != "" {
		h.letGo = leaveParked
	}
	v.response = newResponse(v.w, h, v.body.streaming() && v.r.ProtoMajor == 1)
	if h.check() != nil {
		return
	}
	inner := v.r.WithContext(h)
	defer removeUploads(v.r, inner)
	if v.body.streaming() {
		inner.Body = guardBody(v.w, v.r.Body, h)
	}
	next.ServeHTTP(v.response.writer(), inner)
}

// answer sends the handler's response, or a 500 if the release or the hold tells of a loss.
func (v *visit) answer(released error) {
	res := v.response
	if lost := res.hold.veto(cmp.Or(released, res.hold.loss())); lost != nil && !res.begun {
		res.discard()
		v.gate.refuse(v.w, v.r, lockLost.because(lost))
		return
	}
	res.send()
}

// notAcquired refuses the request, or runs it unlocked if the user chose that for outages.
func (v *visit) notAcquired(next http.Handler, err error) {
	g, ctx := v.gate, v.r.Context()
	if v.noWait != nil && errors.Is(err, weblocker.ErrLocked) {
		err = fmt.Errorf("%w: %w", v.noWait, err)
	}
	if !g.failOpen || !errors.Is(err, weblocker.ErrUnavailable) || ctx.Err() != nil {
		g.refuse(v.w, v.r, acquireProblem(err))
		return
	}
	for i, key := range v.keys {
		if !slices.Contains(v.keys[:i], key) {
			g.locker.ReportUnlocked(ctx, key.Namespace, key.ID, err)
		}
	}
	next.ServeHTTP(v.w, v.r)
}

func (g *gate) refuse(w http.ResponseWriter, r *http.Request, p Problem) {
	g.logRefusal(r, p)
	if p.RetryAfter > 0 {
		p.RetryAfter = g.retryAfter
	}
	if recorder, ok := unwrapTo[problemRecorder](w); ok {
		recorder.RecordProblem(p)
	}
	g.onError(w, r, p)
}

// A problemRecorder is the writer of an adapter that must know of each problem,
// whatever a user's error handler writes. The gRPC adapter has one.
type problemRecorder interface{ RecordProblem(Problem) }
