package weblocker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// The ways to lose a lease.
var (
	errClosedUnder = fmt.Errorf("%w: %w", ErrLockLost, ErrClosed)

	lossErrors = map[locktable.Reason]error{
		locktable.Expired: errors.New("the lease ran out"),
		locktable.Evicted: errors.New("it was released by force or taken over"),
		locktable.NotHeld: errors.New("the key is gone or has another holder"),
	}
)

// A hold is the Locks that rest on a call's lease. core.mu guards it.
type hold struct {
	root       Lock
	dependents map[*Lock]struct{}  // locks to cancel on a loss, besides the root
	renewers   map[*Lock]wire.Time // joined locks that renew the lease, and until when
	ended      error               // ErrReleased or ErrLockLost, once it has

	token       holdToken // once the hold has one; a call that resumes has it from the start
	keepParking bool      // the root was let go with Park(0)
}

// begin returns the call's Lock, or nil if its work must not start after all. Observers
// and log handlers hear of the hold first, and may take any time. So the lease and the
// context are checked again after them, and only then does automatic renewal start.
func (c *call) begin() *Lock {
	k := &c.hold.root
	k.init(c, c, nil)
	k.follow()
	c.core.mu.Lock()
	if c.waiter.Validity(c.core.now()) == 0 {
		c.core.mu.Unlock()
		return nil
	}
	c.recordLocked(Event{Kind: EventAcquired}, c.waiter.Hold().Admitted)
	c.stage = working
	if c.use == locktable.MultiKey { // RunWithLocks checks and begins all its keys together
		c.deliverAndUnlock()
		return k
	}
	if len(c.outbox.events) > 0 {
		c.deliverAndUnlock()
		if c.ctx.Err() != nil {
			return nil
		}
		c.core.mu.Lock()
	}
	switch {
	case c.waiter.Validity(c.core.now()) == 0:
		k = nil
	case c.options.maxHold > 0:
		c.core.stepAndUnlock(locktable.Begin{Waiter: c.waiter})
		return k
	}
	c.core.mu.Unlock()
	return k
}

// abandon takes a call whose work will not start out of the table. A lock that it has won passes on.
func (c *call) abandon() {
	if c.waiter == nil {
		return
	}
	if k := &c.hold.root; k.holder != nil {
		k.unfollow()
		k.cancel(ErrReleased)
	}
	c.core.mu.Lock()
	if c.stage == working {
		c.stage = releasing
	}
	c.core.stepAndUnlock(locktable.Cancel{Waiter: c.waiter})
}

// revokeLocked tells the holder that its lease has ended.
func (c *call) revokeLocked(why locktable.Reason, now wire.Time) {
	if c.stage == waiting {
		return // begin finds out
	}
	c.hold.ended = c.lossError(why)
	c.reportLossLocked(now)
}

func (c *call) reportLossLocked(at wire.Time) {
	cause := lossCause(c.hold.ended)
	c.hold.root.loseLocked(cause)
	for k := range c.hold.dependents {
		if k.holder == c {
			k.loseLocked(cause)
		} else {
			k.cancel(cause) // its own lease goes on
		}
	}
	c.recordLocked(Event{Kind: EventLost, Err: c.hold.ended}, at)
}

func (c *call) lossError(why locktable.Reason) error {
	if why == locktable.Closed {
		return fmt.Errorf("%w: %v", errClosedUnder, c.key)
	}
	return fmt.Errorf("%w: %v: %w", ErrLockLost, c.key, lossErrors[why])
}

// lossCause is the cause to cancel a context with.
func lossCause(err error) error {
	if errors.Is(err, ErrClosed) {
		return errClosedUnder
	}
	return ErrLockLost
}

// endingLocked returns nil while the lease is valid, and otherwise why it is not.
// It goes by the clock, since the timer is late after a pause.
func (c *call) endingLocked() error {
	switch {
	case c.hold.ended != nil:
		return c.hold.ended
	case c.waiter.Validity(c.core.now()) == 0:
		return c.lossError(locktable.Expired)
	}
	return nil
}

// release passes the lock on. Its error matches ErrLockLost if the work was not
// protected to the end, and ErrReleaseFailed if it was but the store has yet to hear.
func (c *call) release() error {
	cutOff := c.cutOff()
	c.core.mu.Lock()
	c.stage = releasing
	if c.hold.ended == nil {
		c.hold.ended = ErrReleased
	}
	c.core.stepAndUnlock(locktable.Release{Waiter: c.waiter, CutOff: cutOff, KeepParking: c.hold.keepParking})
	result := c.awaitVerdict()
	switch result.Reason {
	case locktable.OK:
		return nil
	case locktable.Unavailable:
		return c.releaseError(result.Err)
	}
	return c.lossError(result.Reason)
}

// cutOff reports whether the caller ran out of time during its work. The end of a
// lock around it also ends its context, as it does whenever several keys are
// released together, and that says nothing about this key's queue.
func (c *call) cutOff() bool {
	if c.use == locktable.Detached || c.ctx.Err() == nil {
		return false
	}
	cause := context.Cause(c.ctx)
	return !errors.Is(cause, ErrReleased) && !errors.Is(cause, ErrLockLost)
}

func (c *call) releaseError(cause error) error {
	return fmt.Errorf("%w: %v: %w", ErrReleaseFailed, c.key, cause)
}

// finishLocked reports the end of a hold, unless its loss has been reported already.
func (c *call) finishLocked(e *locktable.Effect) {
	switch h := c.waiter.Hold(); {
	case h.Loss != locktable.OK:
	case e.Reason == locktable.OK:
		c.recordLocked(Event{Kind: EventReleased}, h.Ended)
	case e.Reason == locktable.Unavailable:
		c.recordLocked(Event{Kind: EventReleased, Err: c.releaseError(e.Err)}, h.Ended)
	default:
		c.hold.ended = c.lossError(e.Reason)
		c.reportLossLocked(h.Ended)
	}
}

// ask has the store raise the lease to at least ttl, or with 0 only look at it,
// and returns what is left of it.
func (c *call) ask(ctx context.Context, ttl time.Duration) (time.Duration, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	answer := make(chan locktable.Effect, 1)
	c.core.mu.Lock()
	c.core.asked++
	c.core.questions[c.core.asked] = answer
	c.core.stepAndUnlock(locktable.Extend{Waiter: c.waiter, TTL: ttl, ID: c.core.asked})
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case e := <-answer:
		switch e.Reason {
		case locktable.OK:
			return e.LeaseLeft, nil
		case locktable.Unavailable:
			return 0, unavailable(c.core.store.Explain(c.name, e.Err))
		case locktable.Released:
			return 0, ErrReleased
		}
		return 0, c.lossError(e.Reason)
	}
}

func (c *core) answerLocked(e *locktable.Effect) {
	c.questions[e.ExtendID] <- *e
	delete(c.questions, e.ExtendID)
}

// storeError is the error of a request that is outside the table.
func storeError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return unavailable(err)
}
