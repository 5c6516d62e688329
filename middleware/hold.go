package middleware

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/weblock/weblock/internal/peek"
	"github.com/weblock/weblock/weblocker"
)

// Unlock releases, before the handler returns, every lock that this package
// took for r. The request's context stays live, so a stream or a websocket can
// go on without holding up others.
//
// The error matches [weblocker.ErrLockLost] if a lock had been lost: the
// request's context has then ended, and a response that has not begun will be
// a 500, unless [Committed] came first. If Redis cannot be reached the work was
// still protected, so Unlock returns nil and the release is retried in the
// background. A second call, or one for a request that holds nothing, is harmless.
func Unlock(r *http.Request) error {
	var errs []error
	for h := holdOf(r.Context()); h != nil; h = h.outer {
		errs = append(errs, h.release())
	}
	return errors.Join(errs...)
}

// Committed says that the handler's work is durable, so that a later loss of
// the request's locks no longer turns its answer into a 500. The locks stay
// held, and a loss still ends the request's context.
//
// It asks Redis about each lock, since a key that has vanished shows in no other
// way, and goes by the clock if Redis cannot be reached. If a lock has already
// been lost, the error matches [weblocker.ErrLockLost] and the 500 stands. For a
// request that holds nothing it returns nil.
//
// It costs a round trip for each lock. A later loss is still logged.
func Committed(r *http.Request) error {
	var lost error
	innermost := holdOf(r.Context())
	for h := innermost; h != nil && lost == nil; h = h.outer {
		lost = h.confirm()
	}
	for h := innermost; h != nil; h = h.outer {
		lost = h.commit(lost)
	}
	return lost
}

type holdKey struct{}

// holdOf returns the hold of the innermost middleware that ctx has passed, or nil.
func holdOf(ctx context.Context) *hold {
	h, _ := ctx.Value(holdKey{}).(*hold)
	return h
}

// A hold is the locks that one middleware has taken for one request. It is also
// the handler's context: a lock's own context ends on a release, and this one
// must outlive Unlock. It ends with the request, on a loss, or when the handler
// has returned.
type hold struct {
	context.Context
	cancel      context.CancelCauseFunc
	locks       []*weblocker.Lock
	releaseLock func(context.Context, *weblocker.Lock) error // for Unlock
	outer       *hold                                        // of the middleware around this one, if any

	mu        sync.Mutex // guards the rest
	lost      error      // the first loss seen
	committed bool       // the answer stands, whatever is lost
	interrupt func()     // called on the first loss
}

// newHold finds the locks on keys in locked, which derives from request.
// The caller must end the hold.
func newHold(locked, request context.Context, locker *weblocker.WebLocker, keys []weblocker.Key) *hold {
	h := &hold{outer: holdOf(request), releaseLock: release}
	h.Context, h.cancel = context.WithCancelCause(withValues{request, context.WithoutCancel(locked)})
	for _, key := range keys {
		if lock, ok := locker.Held(locked, key.Namespace, key.ID); ok {
			h.locks = append(h.locks, lock)
		} else {
			h.lose(weblocker.ErrLockLost)
		}
	}
	// A lock's context cannot be relied on to tell of a loss: it may have ended
	// already, with the request or with the release of an earlier key.
	onLoss := h.noticeLoss
	for _, lock := range h.locks {
		peek.OnLoss(lock, onLoss)
	}
	return h
}

// noticeLoss runs under the locker's mutex, so it leaves the interruption to a goroutine.
func (h *hold) noticeLoss(cause error) {
	h.cancel(cause)
	go h.lose(cause)
}

func (h *hold) end() {
	for _, lock := range h.locks {
		peek.OnLoss(lock, nil)
	}
	h.onLoss(nil)
	h.cancel(nil)
}

// check returns an error if any lock has been lost. It goes by the clock, since
// after a pause the timers that cancel contexts are late.
func (h *hold) check() error {
	for _, lock := range h.locks {
		if lock.Validity() > 0 {
			continue
		}
		// For a lock that has ended, Check says how without asking Redis.
		if _, err := lock.Check(context.Background()); errors.Is(err, weblocker.ErrLockLost) {
			h.lose(weblocker.ErrLockLost)
		}
	}
	return h.loss()
}

// confirm is check, with a request to Redis for each lock.
func (h *hold) confirm() error {
	for _, lock := range h.locks {
		if _, err := lock.Check(context.WithoutCancel(h)); errors.Is(err, weblocker.ErrLockLost) {
			h.lose(weblocker.ErrLockLost)
		}
	}
	return h.check()
}

// commit makes the handler's answer stand, unless this hold or another of the
// request's has had a loss. It returns that loss.
func (h *hold) commit(lostElsewhere error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	lost := cmp.Or(lostElsewhere, h.lost)
	if h.committed = lost == nil; h.committed {
		h.interrupt = nil // an interrupted read would spoil the connection that the answer keeps open
	}
	return lost
}

// unlessCommitted returns loss, or nil if the work is committed and the handler's answer stands.
func (h *hold) unlessCommitted(loss error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.committed {
		return nil
	}
	return loss
}

// has reports whether lock belongs to this hold or one around it.
func (h *hold) has(lock *weblocker.Lock) bool {
	return h != nil && (slices.Contains(h.locks, lock) || h.outer.has(lock))
}

func release(ctx context.Context, lock *weblocker.Lock) error { return lock.Release(ctx) }

func (h *hold) release() error {
	for _, lock := range h.locks {
		if err := h.releaseLock(h, lock); errors.Is(err, weblocker.ErrLockLost) {
			h.lose(weblocker.ErrLockLost)
		}
	}
	return h.loss()
}

func (h *hold) loss() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lost
}

// lose records a loss. A cause on one of the locks' contexts is more exact, and wins.
func (h *hold) lose(cause error) {
	if exact := h.lossFromLockContexts(); exact != nil {
		cause = exact
	}
	h.cancel(cause) // first: an interrupted read ends the request's context with another cause
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lost == nil {
		h.lost = cause
		if h.interrupt != nil {
			h.interrupt()
		}
	}
}

// onLoss sets the function that the first loss calls, replacing any other. nil means none.
func (h *hold) onLoss(interrupt func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.interrupt = interrupt
}

// lossFromLockContexts returns the loss that has ended one of the locks' contexts, if any.
func (h *hold) lossFromLockContexts() error {
	for _, lock := range h.locks {
		if cause := context.Cause(lock.Context()); errors.Is(cause, weblocker.ErrLockLost) {
			return cause
		}
	}
	return nil
}

func (h *hold) Value(key any) any {
	if key == (holdKey{}) {
		return h
	}
	return h.Context.Value(key)
}

// withValues is a context with the values of another laid over its own.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}
