package weblocker

import (
	"context"

	"github.com/weblock/weblock/internal/callsite"
	"github.com/weblock/weblock/internal/locktable"
)

// RunWithLock waits its turn for the lock, runs fn once on the caller's
// goroutine, and releases the lock, on a panic too.
//
// fn's context is ctx, also cancelled when the lock ends. The lock stays held
// until fn returns or the lease ends, even if ctx is cancelled.
//
// If fn did not run, the error matches [ErrNotAcquired]. If the lease ended
// before fn did, it matches [ErrLockLost] and fn's error. Otherwise it is fn's.
func (l *WebLocker) RunWithLock(ctx context.Context, namespace, id string, fn func(context.Context) error, opts ...LockOption) error {
	return newRequest(ctx, l.core, Key{namespace, id}, locktable.Scoped, callsite.Caller(), l.optionsFor(opts)).run(fn)
}

// Run is [WebLocker.RunWithLock] for work that returns a value. If fn ran, its
// value is returned, even with [ErrLockLost].
func Run[T any](ctx context.Context, l *WebLocker, namespace, id string, fn func(context.Context) (T, error), opts ...LockOption) (T, error) {
	var result T
	var work func(context.Context) error
	if fn != nil {
		work = func(ctx context.Context) (err error) {
			result, err = fn(ctx)
			return err
		}
	}
	err := newRequest(ctx, l.core, Key{namespace, id}, locktable.Scoped, callsite.Caller(), l.optionsFor(opts)).run(work)
	return result, err
}

// Acquire waits its turn for the lock and returns it, for work that does not
// fit in one function. The caller must [Lock.Release] it. ctx bounds only the
// wait, and any error matches [ErrNotAcquired].
func (l *WebLocker) Acquire(ctx context.Context, namespace, id string, opts ...LockOption) (*Lock, error) {
	return newRequest(ctx, l.core, Key{namespace, id}, locktable.Manual, callsite.Caller(), l.optionsFor(opts)).acquire()
}
