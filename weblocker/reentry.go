package weblocker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// Reentry says what a call does when its context already holds the lock. It is
// known from the context alone, so goroutines that share one all count as the
// holder; give background work a context from [Detach].
//
// In every mode, a shared or limited holder that asks for a stronger or a different kind of lock
// gets [ErrReentrant] at once. Two that waited to upgrade would wait for each other. An exclusive
// holder may join as any kind. A call that would join is refused if it asks for fencing or a
// minimum hold that the outer lock lacks.
type Reentry int

const (
	// ReentryWait queues like any other caller, and so times out unless the
	// outer lock ends. A reader enters again at once, but only while no writer
	// is waiting. It is the default.
	ReentryWait Reentry = iota
	// ReentryJoin runs inside the outer lease, with its options, except that the call's
	// own [WithAutoRenew] keeps that lease renewed while the call is inside. The
	// lock is released when the last one inside has returned.
	ReentryJoin
	// ReentryExtend is ReentryJoin, after extending the lease to the inner TTL.
	ReentryExtend
	// ReentryFail returns [ErrReentrant] at once.
	ReentryFail
)

// reenter joins the lock that the request's context holds, if it may. It returns neither
// a lock nor an error if the request is to wait.
func (r *request) reenter() (*Lock, error) {
	if r.outer = innermost(r.ctx); r.outer == nil {
		return nil, nil
	}
	if err := r.checkRunReentry(); err != nil {
		return nil, r.refuse(err, nil)
	}
	var outer *Lock
	if r.resumes == nil {
		outer = findHeld(r.outer, r.core, r.name)
	}
	if outer != nil || r.usage == locktable.Manual {
		r.enclosing = liveHolds(r.outer)
	}
	if outer == nil {
		return nil, nil
	}
	if err := r.options.checkReentry(outer); err != nil {
		return nil, r.refuse(err, nil)
	}
	switch r.options.reentry {
	case ReentryWait:
		r.recursive = true
		return nil, nil
	case ReentryExtend:
		if err := r.extendOuter(outer); err != nil {
			return nil, r.refuse(err, nil)
		}
	}
	if outer.Validity() > 0 {
		// Observers run before the call joins, so that one that hangs cannot keep the outer lock taken.
		now := r.core.clock.now()
		r.events.record(Event{Kind: EventReentered, Waited: r.waitedUntil(now)}, now)
		r.events.flush()
		if k := outer.reenter(r); k != nil && r.beginReentered(k) {
			return k, nil
		}
		r.startSerial()
	}
	// The outer lock has just ended, so the context no longer holds it.
	switch {
	case r.ctx.Err() != nil:
		return nil, r.refuse(r.ctx.Err(), nil)
	case r.core.clock.now() >= r.deadline:
		return nil, r.refuse(r.reasonForLapse(outer.hold.tableRecord()), nil)
	}
	return nil, nil
}

func (o *lockOptions) checkReentry(lock *Lock) error {
	outer := lock.hold.request.options
	_, fenced := lock.Fence() // a resumed lock has its hold's, whatever its own options
	switch {
	case o.reentry == ReentryFail:
		return ErrReentrant
	case !outer.exclusive() && !outer.mode().Mixes(o.mode()):
		return fmt.Errorf("%w, together with others: two that did this would wait for each other", ErrReentrant)
	case o.reentry == ReentryWait && o.takeover:
		return fmt.Errorf("%w, and a takeover would evict it", ErrReentrant)
	case o.reentry == ReentryWait:
		return nil
	case o.fenced && !fenced:
		return invalidOption("the call wants a fence, but the lock that it would join has none")
	case o.minHold > outer.minHold:
		return invalidOption("the call wants a longer minimum hold than the lock that it would join has")
	}
	return nil
}

// extendOuter retries transient faults until the wait limit. An outer lock that ends
// meanwhile is no error: the request then waits.
func (r *request) extendOuter(outer *Lock) error {
	left := r.deadline.Sub(r.core.clock.now())
	ctx, cancel := context.WithTimeout(r.ctx, left)
	defer cancel()
	err := retryTransient(ctx, !r.options.noWait(), func() error { return outer.Extend(ctx, r.options.lease()) })
	if err == nil || outer.Validity() == 0 {
		return nil
	}
	// Earlier keys may have used up the wait. So short a silence is no outage, and a caller may fail open on one.
	minSilence := min(max(r.options.maxWait/2, locktable.MinSilence), r.core.options.commandTimeout)
	if errors.Is(err, wire.ErrNoAnswer) && left < minSilence {
		err = ErrTimeout
	}
	return cmp.Or(r.ctx.Err(), err)
}

// reenter returns a Lock for r on the same lease, or nil if k has just ended.
func (k *Lock) reenter(r *request) *Lock {
	h := k.hold
	h.mu.Lock()
	open := k.users > 0 && h.ended == nil
	if open {
		k.users++
	}
	h.mu.Unlock()
	if !open {
		return nil
	}
	inner := new(Lock)
	inner.init(h, r, k)
	return inner
}

// beginReentered is hold.begin for a request that has joined another's lease as k. It reports
// whether the work may start, and lets go of k if not.
func (r *request) beginReentered(k *Lock) bool {
	if r.usage == locktable.MultiKey { // RunWithLocks checks and begins all its keys together
		return true
	}
	if k.Validity() == 0 || r.ctx.Err() != nil {
		_ = k.Release(r.ctx) // no work ran under it
		return false
	}
	k.hold.renewFor(k, r.options.maxHold)
	return true
}

// renewFor keeps the lease renewed for the sake of k, which has joined it, until maxHold
// from now. With 0 it stops doing so. The table is told the latest end among all such locks.
func (h *hold) renewFor(k *Lock, maxHold time.Duration) {
	c := h.request.core
	h.renewalMu.Lock()
	defer h.renewalMu.Unlock()
	switch _, renewing := h.renewers[k]; {
	case maxHold > 0:
		if h.renewers == nil {
			h.renewers = make(map[*Lock]wire.Time)
		}
		h.renewers[k] = c.clock.now().Add(maxHold)
	case renewing:
		delete(h.renewers, k)
	default:
		return
	}
	var latest wire.Time
	for _, until := range h.renewers {
		latest = max(latest, until)
	}
	c.driver.step(locktable.RenewUntil{Waiter: h.waiter, Until: latest})
}
