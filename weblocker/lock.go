package weblocker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/locktable"
)

// A Lock is one acquisition. [WebLocker.Acquire] returns one, and work that runs
// under a lock finds it with [FromContext].
type Lock struct {
	holder *call // whose lease it rests on
	ctx    context.Context
	cancel context.CancelCauseFunc
	scope  scope

	joined *Lock // the lock that this one re-entered, if it did
	inside int   // this caller until it releases, and those that joined it; core.mu guards it
	// follows has the holders whose loss ends this lock's context, though its parent might not say so.
	follows []*call
	// onLoss is called when the lease is lost, even if the context has ended already. core.mu guards it.
	onLoss func(cause error)

	once   sync.Once
	result error
}

// init makes k the lock of caller, on the lease of holder.
func (k *Lock) init(holder, caller *call, joined *Lock) {
	parent, detached := caller.ctx, caller.use == locktable.Detached
	if detached {
		parent = context.WithoutCancel(parent)
	}
	k.holder, k.joined, k.inside = holder, joined, 1
	if detached || joined != nil {
		k.follows = caller.enclosing
	}
	k.scope = scope{Context: parent, lock: k, outer: innermost(parent)}
	k.ctx, k.cancel = context.WithCancelCause(&k.scope)
}

func (k *Lock) loseLocked(cause error) {
	k.cancel(cause)
	if k.onLoss != nil {
		k.onLoss(cause)
	}
}

// Key returns the name of the lock.
func (k *Lock) Key() Key { return k.holder.key }

// Value returns the string that stands for this holder in Redis.
func (k *Lock) Value() string {
	k.holder.core.mu.Lock()
	defer k.holder.core.mu.Unlock()
	return k.holder.waiter.Hold().Value
}

// Context returns a context that ends with the lock: [context.Cause] is
// [ErrLockLost] or [ErrReleased]. For a lock from Acquire it has the values of
// the context given there but not its deadline or cancellation, and it also ends
// if a lock which that context held is lost.
func (k *Lock) Context() context.Context { return k.ctx }

// Fence returns the fencing token, or false without [WithFencing].
func (k *Lock) Fence() (int64, bool) {
	fence := k.holder.waiter.Hold().Fence
	return fence, fence != 0
}

// Validity returns how much longer the lock is safely held, or 0 once it has
// ended. It reads only the clock. A lock that was waited for may start with a
// few seconds, and rise to its TTL within moments.
func (k *Lock) Validity() time.Duration {
	c := k.holder.core
	c.mu.Lock()
	defer c.mu.Unlock()
	if k.inside == 0 {
		return 0
	}
	return k.holder.waiter.Validity(c.now())
}

// endedHold returns the table's record of a hold whose lease is no longer valid.
func (k *Lock) endedHold() *locktable.Hold {
	k.holder.core.mu.Lock()
	defer k.holder.core.mu.Unlock()
	h := *k.holder.waiter.Hold()
	return &h
}

// Extend makes the lease last at least ttl from now. It never shortens a lease,
// and never retakes one: it returns [ErrLockLost] or [ErrReleased] instead. After
// [ErrUnavailable] the lease stands as it was.
func (k *Lock) Extend(ctx context.Context, ttl time.Duration) error {
	if ttl < minLease || ttl > maxLease {
		return extension.mistake(ttl).explain(invalidOption("an extension must be from %v to a year, got %v", minLease, ttl))
	}
	defer k.holder.deliverPending()
	_, err := k.ask(ctx, ttl.Truncate(time.Millisecond))
	return err
}

// Check asks Redis whether the lock is still held, and returns the TTL that it
// has there. If it is not, the lock ends and the error is [ErrLockLost].
func (k *Lock) Check(ctx context.Context) (time.Duration, error) {
	defer k.holder.deliverPending()
	return k.ask(ctx, 0)
}

func (k *Lock) ask(ctx context.Context, ttl time.Duration) (time.Duration, error) {
	k.holder.core.mu.Lock()
	ended, left := k.holder.endingLocked(), k.inside == 0
	k.holder.core.mu.Unlock()
	switch {
	case ended != nil:
		return 0, ended
	case left:
		return 0, ErrReleased // it had joined a lease that goes on
	}
	return k.holder.ask(ctx, ttl)
}

// Release lets go of the lock. It returns [ErrLockLost] if the lease had ended
// first, and [ErrReleaseFailed] if Redis could not be told. It takes one command
// timeout at most, whatever the state of the context. A second call returns nil.
// While callers that re-entered the lock are still inside, it stays held for them.
// On the nil lock of a failed Acquire it does nothing.
func (k *Lock) Release(context.Context) (err error) {
	if k == nil {
		return nil
	}
	err = k.releaseOnce()
	k.holder.deliverPending()
	return err
}

// releaseOnce is Release without the delivery of events, which must not happen inside
// k.once: an observer that released the same lock would wait for itself.
func (k *Lock) releaseOnce() (err error) {
	k.once.Do(func() {
		k.result = k.leave()
		err = k.result
	})
	return err
}

// finish releases the lock if its work has not, and returns how that went.
func (k *Lock) finish() error {
	_ = k.Release(k.ctx)
	return k.result
}

// leave counts one caller out, and ends k when it was the last.
func (k *Lock) leave() error {
	c := k.holder
	c.core.mu.Lock()
	k.inside--
	last, lost := k.inside == 0, c.endingLocked()
	c.core.mu.Unlock()
	if !errors.Is(lost, ErrLockLost) {
		lost = nil
	}
	if !last {
		return lost
	}
	k.unfollow()
	// Before the release, so that the holder is cancelled before its successor starts.
	if lost != nil {
		k.cancel(lossCause(lost))
	} else {
		k.cancel(ErrReleased)
	}
	if k.joined == nil {
		return c.release()
	}
	k.renewUntil(0)
	return k.joined.leave()
}
