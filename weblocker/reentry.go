package weblocker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/protocol"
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
	// ReentryJoin runs inside the outer lease, on its terms. The lock is
	// released when the last one inside has returned.
	ReentryJoin
	// ReentryExtend is ReentryJoin, after extending the lease to the inner TTL.
	ReentryExtend
	// ReentryFail returns [ErrReentrant] at once.
	ReentryFail
)

// WithReentry sets what a call does when its context already holds the lock.
func WithReentry(mode Reentry) LockOption {
	return func(t *terms) { t.reentry = mode }
}

// reenter returns neither a lock nor an error if the call is to queue.
func (w *waiter) reenter() (*Lock, error) {
	outer := w.core.heldBy(w.ctx, w.name)
	if outer == nil {
		return nil, nil
	}
	if err := w.mayReenter(outer.lease); err != nil {
		return nil, w.refuse(err)
	}
	if w.reentry == ReentryWait {
		w.recursed = true
		return nil, nil
	}
	if w.reentry == ReentryExtend {
		if err := w.extend(outer); err != nil {
			return nil, w.refuse(err)
		}
	}
	k := outer.join(&w.call)
	if k != nil {
		w.emit(Event{Kind: EventReentered})
	}
	return k, nil
}

// extend retries passing faults until the wait limit. An outer lock that ends
// meanwhile is no error: the call then queues.
func (w *waiter) extend(outer *Lock) error {
	ctx, cancel := context.WithDeadline(w.ctx, w.deadline)
	defer cancel()
	fault := unavailable(protocol.ErrNoAnswer)
	for try := 0; ctx.Err() == nil; try++ {
		err := outer.Extend(ctx, w.lease())
		if err == nil || outer.Validity() == 0 {
			return nil
		}
		if errors.Is(err, ErrUnavailable) {
			fault = err
		}
		if w.noWait() || protocol.Lasting(err) {
			break
		}
		select {
		case <-time.After(retryPause(try)):
		case <-ctx.Done():
		}
	}
	return cmp.Or(w.ctx.Err(), fault)
}

func (w *waiter) mayReenter(outer *lease) error {
	sameKind := (outer.mode() == protocol.Shared) == w.shared && !w.exclusive()
	switch {
	case w.reentry == ReentryFail:
		return ErrReentrant
	case !outer.exclusive() && !sameKind:
		return fmt.Errorf("%w, together with others: two that did this would wait for each other", ErrReentrant)
	case w.reentry == ReentryWait && w.takeover:
		return fmt.Errorf("%w, and a takeover would evict it", ErrReentrant)
	case w.reentry == ReentryWait:
		return nil
	case w.fenced && !outer.fenced:
		return invalidOption("the call wants a fence, but the lock that it would join has none")
	case w.minHold > outer.minHold:
		return invalidOption("the call wants a longer minimum hold than the lock that it would join has")
	}
	return nil
}

// join returns a Lock on the same lease, or nil if k has just ended.
func (k *Lock) join(c *call) *Lock {
	l := k.lease
	l.mu.Lock()
	open := k.inside > 0 && l.ended == nil
	if open {
		k.inside++
	}
	l.mu.Unlock()
	if !open {
		return nil
	}
	inner := new(Lock)
	inner.init(l, c, k)
	return inner
}

// lostOrNil is the verdict for a caller that leaves while the lease goes on.
func (l *lease) lostOrNil() error {
	if err := l.state(); errors.Is(err, ErrLockLost) {
		return err
	}
	return nil
}
