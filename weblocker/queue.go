package weblocker

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// This is where callers queue. Each joins its key's queue in the lock table and
// sleeps on a channel of its own. The key, not the caller, polls the store.

var errLapsed = errors.New("the lease ended before the work could start")

// acquire is the whole way to a lock: check, re-enter or queue, and begin.
func (c *call) acquire() (*Lock, error) {
	if err := c.check(); err != nil {
		return nil, c.refuse(err, nil)
	}
	return c.reenterOrWait()
}

// wait takes a call that has been checked through the table. Work must not start on a
// lease that has ended, as after a pause or a slow observer, so the call may queue again.
func (c *call) wait() (lock *Lock, err error) {
	defer func() {
		if lock == nil && err == nil { // an observer has ended the goroutine
			c.abandon()
		}
	}()
	for {
		c.join()
		result, settled := c.await(c.ctx.Done())
		if err := c.ctx.Err(); err != nil && (!settled || result.Kind == locktable.Admit) {
			return nil, c.refuse(err, c.leave())
		}
		if result.Kind == locktable.Refuse {
			return nil, c.refuse(c.refusalOf(&result), &result)
		}
		if lock := c.begin(); lock != nil {
			return lock, nil
		}
		left := c.leave()
		reason := c.lapseReason(c.waiter.Hold())
		if c.attempts = c.waiter.Attempts(); c.stage == waiting {
			c.sign()
		} else {
			c = c.successor()
		}
		if c.ctx.Err() != nil || !c.mayTryAgain(c.attempts) {
			return nil, c.refuse(cmp.Or(c.ctx.Err(), reason), left)
		}
	}
}

// mayTryAgain reports whether a call that has made so many attempts has time for another, and may make it.
func (c *call) mayTryAgain(attempts int) bool {
	spent := c.options.maxAttempts > 0 && attempts >= c.options.maxAttempts
	return !spent && !c.options.noWait() && c.core.now() < c.deadline
}

func (c *call) join() {
	if c.wake == nil {
		c.wake = make(chan struct{}, 1)
	}
	joining := locktable.Call{
		Caller: c, Options: &c.options.spec, Usage: c.use, Parent: c.group, Attempts: c.attempts, Key: c.name, Namespace: c.key.Namespace, Value: c.value,
		Since: c.core.timeOf(c.start), Deadline: c.deadline, ContextEnd: wire.Never,
		Nested: c.recursed && c.core.foreignTurns != wire.ForeignTurns{},
	}
	if end, ok := c.ctx.Deadline(); ok {
		joining.ContextEnd = c.core.timeOf(end)
	}
	if c.options.outageLimit > 0 {
		joining.Shard = c.core.store.Shard(c.name)
	}
	if token := c.hold.token; token.text != nil {
		joining.Resume = &locktable.HoldRef{Digest: token.digest(), ParticipantID: c.core.signer.ParticipantID(c.count), Fence: token.fence}
	}
	w := locktable.NewWaiter(joining)
	c.core.mu.Lock()
	c.waiter = w
	c.core.stepAndUnlock(locktable.Join{Waiter: w})
}

// leave takes the call out of the table, and returns the table's refusal.
func (c *call) leave() *locktable.Effect {
	c.abandon()
	refusal, _ := c.await(nil)
	return &refusal
}

// refusalOf turns the table's reason for a refusal into the API's.
func (c *call) refusalOf(e *locktable.Effect) error {
	switch e.Reason {
	case locktable.Locked:
		return ErrLocked
	case locktable.Ended:
		return ErrHoldEnded
	case locktable.KeyFull:
		if e.Err != nil {
			return fmt.Errorf("%w: %w", ErrQueueFull, e.Err)
		}
		return fmt.Errorf("%w: %d for this key", ErrQueueFull, e.Queued)
	case locktable.TableFull:
		return fmt.Errorf("%w: %d in this process", ErrQueueFull, c.core.maxTotalWaiters)
	case locktable.Unavailable:
		if c.core.backend != inMemory { // where only a pause of this process can delay an answer
			return unavailable(e.Err)
		}
	case locktable.Closed:
		return ErrClosed
	case locktable.Deadlock:
		return ErrDeadlock
	}
	if c.ctx.Err() != nil { // both came due at once
		return c.ctx.Err()
	}
	if c.recursed {
		return fmt.Errorf("%w: %s; see WithReentry", ErrTimeout, ErrReentrant.Error())
	}
	return ErrTimeout
}

// lapseReason is the reason for a call that won, lost the lease before its work began, and may not try again.
func (c *call) lapseReason(h *locktable.Hold) error {
	resumed := c.hold.token.text != nil
	switch {
	case h.Loss == locktable.Closed:
		return ErrClosed
	case h.RenewalFailed && c.core.backend != inMemory:
		return unavailable(errLapsed)
	case resumed && (h.Loss == locktable.Evicted || h.Loss == locktable.NotHeld):
		return ErrHoldEnded
	case c.options.noWait() && !resumed:
		return fmt.Errorf("%w: %w", ErrLocked, errLapsed)
	}
	// The caller itself was slow, which is no reason to fail open.
	return fmt.Errorf("%w: %w", ErrTimeout, errLapsed)
}

// refuse ends a call that will not get its lock, and returns its error. refusal is
// the table's, or nil if the call never joined it.
func (c *call) refuse(reason error, refusal *locktable.Effect) error {
	e := &AcquireError{Key: c.key, Reason: c.core.withUnitHint(c.options, reason), Waited: time.Since(c.start), Deadlock: c.deadlock.Load()}
	event := Event{Kind: EventGaveUp, Err: e}
	if refusal != nil {
		e.Attempts, e.QueueLength, event.Holder = refusal.Waiter.Attempts(), refusal.Queued, refusal.Holder
	}
	if event.Holder != "" {
		e.Holder = backport.New(describeHolder(event.Holder))
	}
	c.emit(event)
	return e
}
