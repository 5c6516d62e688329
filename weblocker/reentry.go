package weblocker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// Reentry says what a call does when its context already holds the lock. It is
// known from the context alone, so goroutines that share one all count as the
// holder; give background work a context from [Detach].
//
// In every mode, a shared or limited holder that asks for a stronger or a
// different kind of lock gets [ErrReentrant] at once.
type Reentry int

const (
	// ReentryWait queues like any other caller, and so times out unless the
	// outer lock ends. A reader enters again at once, but only while no writer
	// is waiting. It is the default.
	ReentryWait Reentry = iota
	// ReentryJoin runs inside the outer lease, on its terms, except that the call's
	// own [WithAutoRenew] keeps that lease renewed while the call is inside. The
	// lock is released when the last one inside has returned.
	ReentryJoin
	// ReentryExtend is ReentryJoin, after extending the lease to the inner TTL.
	ReentryExtend
	// ReentryFail returns [ErrReentrant] at once.
	ReentryFail
)

// WithReentry sets what a call does when its context already holds the lock.
func WithReentry(mode Reentry) LockOption {
	return func(t *lockOptions) { t.reentry = mode }
}

// reenterOrWait joins the lock that the call's context holds, if the call may, and otherwise queues.
func (c *call) reenterOrWait() (*Lock, error) {
	if c.outer = innermost(c.ctx); c.outer == nil {
		return c.wait()
	}
	outer := c.core.heldBy(c.ctx, c.name)
	if outer != nil || c.use == locktable.Detached {
		c.enclosing = holdersOf(c.outer)
	}
	if outer == nil {
		return c.wait()
	}
	if err := c.options.mayReenter(outer); err != nil {
		return nil, c.refuse(err, nil)
	}
	if c.options.reentry == ReentryWait {
		c.recursed = true
		return c.wait()
	}
	if c.options.reentry == ReentryExtend {
		if err := c.extend(outer); err != nil {
			return nil, c.refuse(err, nil)
		}
	}
	if k := outer.join(c); k != nil {
		if c.beginJoined(k) {
			return k, nil
		}
		c = c.successor()
	}
	if err := c.ctx.Err(); err != nil {
		return nil, c.refuse(err, nil)
	}
	if c.core.now() >= c.deadline {
		return nil, c.refuse(c.lapseReason(outer.endedHold()), nil)
	}
	return c.wait()
}

// beginJoined is begin for a call that has joined another's lease as k. It reports
// whether the work may start, and lets go of k if not.
func (c *call) beginJoined(k *Lock) (begun bool) {
	defer func() {
		if !begun { // also if an observer has ended the goroutine
			_ = k.Release(c.ctx)
		}
	}()
	c.emit(Event{Kind: EventReentered})
	if c.use == locktable.MultiKey { // RunWithLocks checks and begins all its keys together
		return true
	}
	if k.Validity() == 0 || c.ctx.Err() != nil {
		return false
	}
	k.renewFor(c.options.maxHold)
	return true
}

// extend retries transient faults until the wait limit. An outer lock that ends
// meanwhile is no error: the call then queues.
func (c *call) extend(outer *Lock) error {
	left := c.deadline.Sub(c.core.now())
	ctx, cancel := context.WithTimeout(c.ctx, left)
	defer cancel()
	err := retryTransient(ctx, !c.options.noWait(), func() error { return outer.Extend(ctx, c.options.lease()) })
	if err == nil || outer.Validity() == 0 {
		return nil
	}
	// Earlier keys may have used up the wait. So short a silence is no outage, and a caller may fail open on one.
	if errors.Is(err, wire.ErrNoAnswer) && left < min(max(c.options.maxWait/2, locktable.MinSilence), c.core.commandTimeout) {
		err = ErrTimeout
	}
	return cmp.Or(c.ctx.Err(), err)
}

// retryTransient calls ask, and if retry is set repeats it after each transient
// fault. When ctx ends it returns the last fault.
func retryTransient(ctx context.Context, retry bool, ask func() error) error {
	fault := unavailable(wire.ErrNoAnswer)
	for try := 0; ctx.Err() == nil; try++ {
		switch err := ask(); {
		case err != nil && errors.Is(err, ctx.Err()):
			return fault
		case !retry || !errors.Is(err, ErrUnavailable) || batch.Permanent(err):
			return err
		default:
			fault = err
		}
		select {
		case <-time.After(locktable.RetryPause(try)):
		case <-ctx.Done():
		}
	}
	return fault
}

func (t *lockOptions) mayReenter(lock *Lock) error {
	outer := lock.holder.options
	_, fenced := lock.Fence() // a resumed lock has its hold's, whatever its own terms
	switch {
	case t.reentry == ReentryFail:
		return ErrReentrant
	case !outer.exclusive() && !outer.mode().Mixes(t.mode()):
		return fmt.Errorf("%w, together with others: two that did this would wait for each other", ErrReentrant)
	case t.reentry == ReentryWait && t.takeover:
		return fmt.Errorf("%w, and a takeover would evict it", ErrReentrant)
	case t.reentry == ReentryWait:
		return nil
	case t.fenced && !fenced:
		return invalidOption("the call wants a fence, but the lock that it would join has none")
	case t.minHold > outer.minHold:
		return invalidOption("the call wants a longer minimum hold than the lock that it would join has")
	}
	return nil
}

// join returns a Lock for c on the same lease, or nil if k has just ended.
func (k *Lock) join(c *call) *Lock {
	c.core.mu.Lock()
	open := k.inside > 0 && k.holder.hold.ended == nil
	if open {
		k.inside++
	}
	c.core.mu.Unlock()
	if !open {
		return nil
	}
	inner := new(Lock)
	inner.init(k.holder, c, k)
	inner.follow()
	return inner
}

// renewFor starts the automatic renewal of a joined lock, unless maxHold is 0.
func (k *Lock) renewFor(maxHold time.Duration) {
	if maxHold > 0 {
		k.renewUntil(k.holder.core.now().Add(maxHold))
	}
}

// renewUntil has the lease that k joined renewed until then for k's sake, or with 0 no longer.
func (k *Lock) renewUntil(until wire.Time) {
	c := k.holder
	c.core.mu.Lock()
	switch _, renewing := c.hold.renewers[k]; {
	case until != 0 && c.hold.renewers == nil:
		c.hold.renewers = map[*Lock]wire.Time{k: until}
	case until != 0:
		c.hold.renewers[k] = until
	case renewing:
		delete(c.hold.renewers, k)
	default:
		c.core.mu.Unlock()
		return
	}
	for _, other := range c.hold.renewers {
		until = max(until, other)
	}
	c.core.stepAndUnlock(locktable.RenewUntil{Waiter: c.waiter, Until: until})
}
