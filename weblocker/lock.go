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
	hold   *hold // whose lease it rests on
	ctx    context.Context
	cancel context.CancelCauseFunc
	scope  scope

	reentered *Lock // the lock that this one re-entered, if it did
	// follows has the holds whose loss ends this lock's context, since its parent context might not say so.
	follows []*hold

	// hold.mu guards these.
	users  int               // this caller until it lets go, and the locks that have joined this one
	onLoss func(cause error) // called when the lease is lost, even if the context has ended already

	once   sync.Once // for letting go
	result error     // of letting go
}

// init makes k the lock of r, on the lease of h.
func (k *Lock) init(h *hold, r *request, reentered *Lock) {
	parent, detached := r.ctx, r.usage == locktable.Manual
	if detached {
		parent = context.WithoutCancel(parent)
	}
	k.hold, k.reentered, k.users = h, reentered, 1
	k.scope = scope{Context: parent, lock: k, outer: r.outer}
	if rs := h.reservation; rs != nil && reentered == nil {
		k.scope.Context, k.scope.outer = rs.previous.ctx, rs.previous
	}
	k.ctx, k.cancel = context.WithCancelCause(&k.scope)
	if detached || reentered != nil {
		k.follow(r.enclosing)
	}
}

// Key returns the name of the lock.
func (k *Lock) Key() Key { return k.hold.request.key }

// Value returns the string that stands for this holder in Redis.
func (k *Lock) Value() string { return k.hold.tableRecord().Value }

// Context returns a context that ends with the lock: [context.Cause] is
// [ErrLockLost] or [ErrReleased]. For a lock from Acquire it has the values of
// the context given there but not its deadline or cancellation, and it also ends
// if a lock which that context held is lost.
func (k *Lock) Context() context.Context { return k.ctx }

// Fence returns the fencing token, or false without [WithFencing].
func (k *Lock) Fence() (int64, bool) {
	fence := k.hold.waiter.Hold().Fence // it does not change after the grant
	return fence, fence != 0
}

// Validity returns how much longer the lock is safely held, or 0 once it has
// ended. It reads only the clock. A lock that was waited for may start with a
// few seconds, and rise to its TTL within moments.
func (k *Lock) Validity() time.Duration {
	if k.hasLeft() {
		return 0
	}
	return k.hold.validity()
}

// hasLeft reports whether every user of k has let go. A lease that k had joined may go on.
func (k *Lock) hasLeft() bool {
	k.hold.mu.Lock()
	defer k.hold.mu.Unlock()
	return k.users == 0
}

// endError returns nil while k is held, and otherwise why it is not.
func (k *Lock) endError() error {
	if err := k.hold.endError(); err != nil || !k.hasLeft() {
		return err
	}
	return ErrReleased
}

// Extend makes the lease last at least ttl from now. It never shortens a lease,
// and never retakes one: it returns [ErrLockLost] or [ErrReleased] instead. After
// [ErrUnavailable] the lease stands as it was.
func (k *Lock) Extend(ctx context.Context, ttl time.Duration) error {
	if ttl < minLease || ttl > maxLease {
		return extension.mistake(ttl).explain(invalidOption("an extension must be from %v to a year, got %v", minLease, ttl))
	}
	defer k.hold.request.events.flush()
	_, err := k.extend(ctx, ttl.Truncate(time.Millisecond))
	return err
}

// Check asks Redis whether the lock is still held, and returns the TTL that it
// has there. If it is not, the lock ends and the error is [ErrLockLost].
func (k *Lock) Check(ctx context.Context) (time.Duration, error) {
	defer k.hold.request.events.flush()
	return k.extend(ctx, 0)
}

func (k *Lock) extend(ctx context.Context, ttl time.Duration) (time.Duration, error) {
	if err := k.endError(); err != nil {
		return 0, err
	}
	return k.hold.extend(ctx, ttl)
}

// Release lets go of the lock. It returns [ErrLockLost] if the lease had ended
// first, and [ErrReleaseFailed] if Redis did not confirm it. It takes one command
// timeout at most, whatever the state of the context, and with [WithBackgroundRelease]
// does not wait for Redis at all. A second call returns nil.
// While callers that re-entered the lock are still inside, it stays held for them.
// On the nil lock of a failed Acquire it does nothing.
func (k *Lock) Release(context.Context) (err error) {
	if k == nil {
		return nil
	}
	k.letGo(func() error {
		err = k.leave()
		return err
	})
	return err
}

// letGo runs fn if the lock has not been let go of yet, and waits for that if it is under way.
// Events are delivered only afterwards, since an observer that released the same lock would wait for itself.
func (k *Lock) letGo(fn func() error) {
	k.once.Do(func() { k.result = fn() })
	k.hold.request.events.flush()
}

// finish releases the lock if its work has not, and returns how that went.
func (k *Lock) finish() error {
	k.letGo(k.leave)
	return k.result
}

// leave counts one user out, and ends k when that was the last.
func (k *Lock) leave() error {
	h := k.hold
	lost := h.endError()
	if !errors.Is(lost, ErrLockLost) {
		lost = nil
	}
	h.mu.Lock()
	k.users--
	last := k.users == 0
	h.mu.Unlock()
	if !last {
		return lost
	}
	k.stopFollowing()
	// Cancel before the release, so that the holder is cancelled before its successor starts.
	if lost != nil {
		k.cancel(lossCause(lost))
	} else {
		k.cancel(ErrReleased)
	}
	if k.reentered == nil {
		return h.release()
	}
	h.renewFor(k, 0)
	return k.reentered.leave()
}

func (k *Lock) loseLocked(cause error) {
	k.cancel(cause)
	if k.onLoss != nil {
		k.onLoss(cause)
	}
}

// follow has the loss of any of these holds cancel k, also if it has happened already.
func (k *Lock) follow(holds []*hold) {
	k.follows = holds
	for _, h := range holds {
		h.mu.Lock()
		switch {
		case h.ended == nil:
			if h.dependents == nil {
				h.dependents = make(map[*Lock]struct{})
			}
			h.dependents[k] = struct{}{}
		case errors.Is(h.ended, ErrLockLost):
			k.cancel(lossCause(h.ended))
		}
		h.mu.Unlock()
	}
}

func (k *Lock) stopFollowing() {
	for _, h := range k.follows {
		h.mu.Lock()
		delete(h.dependents, k)
		h.mu.Unlock()
	}
}
