package weblocker

import (
	"context"
	"time"

	"github.com/weblock/weblock/internal/callsite"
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
	return l.newWaiter(ctx, Key{namespace, id}, callsite.Caller(), opts).run(fn)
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
	err := l.newWaiter(ctx, Key{namespace, id}, callsite.Caller(), opts).run(work)
	return result, err
}

// Acquire waits its turn for the lock and returns it, for work that does not
// fit in one function. The caller must [Lock.Release] it. ctx bounds only the
// wait, and any error matches [ErrNotAcquired].
func (l *WebLocker) Acquire(ctx context.Context, namespace, id string, opts ...LockOption) (*Lock, error) {
	w := l.newWaiter(ctx, Key{namespace, id}, callsite.Caller(), opts)
	w.detached = true
	return w.acquire()
}

var errNilWork = invalidOption("the function to run is nil")

func (w *waiter) run(fn func(context.Context) error) (err error) {
	if fn == nil {
		return w.refuse(errNilWork)
	}
	lock, err := w.acquire()
	if err != nil {
		return err
	}
	defer func() { err = outcome(err, lock.finish()) }()
	return fn(lock.ctx)
}

// acquire is the whole way to a lock: check, queue, claim, hold.
func (w *waiter) acquire() (*Lock, error) {
	if err := w.check(); err != nil {
		return nil, w.refuse(err)
	}
	if lock, err := w.reenter(); lock != nil || err != nil {
		return lock, err
	}
	if err := w.enqueue(); err != nil {
		return nil, w.refuse(err)
	}
	held, err := w.claim()
	if err != nil {
		return nil, w.refuse(err)
	}
	return held.begin(), nil
}

func (l *WebLocker) newWaiter(ctx context.Context, key Key, site callsite.Site, opts []LockOption) *waiter {
	w := &waiter{call: call{core: l.core, ctx: ctx, target: target{Key: key}, terms: l.termsFor(opts), site: site, start: time.Now()}}
	w.deadline = after(w.start, w.maxWait)
	return w
}

// check also prepares the call to be reported, whether or not it passes.
func (w *waiter) check() error {
	t, err := w.core.resolve(w.Key)
	if err != nil {
		return err
	}
	w.target = t
	if err := w.core.checkTerms(w.terms); err != nil {
		return err
	}
	if w.noWait() {
		w.deadline = w.start.Add(w.core.commandTimeout) // for each of several keys
	}
	w.value, w.serial = w.core.signer.Sign(w.start, w.mode(), w.meta)
	w.watch()
	return w.ctx.Err()
}
