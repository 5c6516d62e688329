package weblocker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/callsite"
)

const maxKeys = 1000

// RunWithLocks is [WebLocker.RunWithLock] for up to 1,000 keys, all or none.
// Duplicates are merged and the keys are taken in one fixed order, so calls
// that name them in different orders cannot deadlock. One wait limit covers
// them all, and the first are kept alive until the last is taken. Losing or
// releasing any cancels fn. With [WithNoWait] each key gets one attempt.
// Use [WebLocker.Held] for each key's [Lock]. It refuses [WithTakeover].
func (l *WebLocker) RunWithLocks(ctx context.Context, keys []Key, fn func(context.Context) error, opts ...LockOption) (err error) {
	whole := l.newWaiter(ctx, Key{}, callsite.Caller(), opts)
	targets, err := whole.order(keys)
	if err != nil {
		return whole.refuse(err)
	}
	if len(targets) == 1 || fn == nil {
		return whole.run(fn)
	}
	var locks []*Lock
	for locks == nil {
		if locks, err = whole.acquireAll(targets); err != nil {
			return err
		}
	}
	defer func() { err = outcome(err, finishAll(locks)) }()
	return fn(locks[len(locks)-1].ctx)
}

// order checks the keys, and sorts them by their names in Redis. It leaves w
// with the first of them, or with the one at fault.
func (w *waiter) order(keys []Key) ([]target, error) {
	if len(keys) == 0 || len(keys) > maxKeys {
		return nil, fmt.Errorf("%w: a call takes 1 to %d keys, got %d", ErrInvalidKey, maxKeys, len(keys))
	}
	targets := make([]target, len(keys))
	for i, key := range keys {
		var err error
		if targets[i], err = w.core.resolve(key); err != nil {
			w.Key = key
			return nil, err
		}
	}
	slices.SortFunc(targets, func(a, b target) int { return cmp.Compare(a.name, b.name) })
	targets = slices.CompactFunc(targets, func(a, b target) bool { return a.name == b.name })
	w.Key = targets[0].Key
	if w.takeover {
		return nil, invalidOption("a takeover cannot be all or none, so it is for one key only")
	}
	return targets, nil
}

// acquireAll takes each key on the context of the one before, so that losing
// any cancels the rest. If that happens before the work has begun, it lets go
// and returns neither locks nor an error, to be called again.
func (w *waiter) acquireAll(targets []target) ([]*Lock, error) {
	locks := make([]*Lock, 0, len(targets))
	ctx := w.ctx
	for _, t := range targets {
		next := &waiter{call: w.call}
		next.ctx, next.Key, next.start, next.pinned = ctx, t.Key, time.Now(), true
		lock, err := next.acquire()
		if err != nil {
			cutShort := w.ctx.Err() == nil && ctx.Err() != nil && errors.Is(err, context.Canceled)
			_ = finishAll(locks)
			if cutShort {
				return nil, nil
			}
			if e, ok := errors.AsType[*AcquireError](err); ok {
				overall := *e // observers have the original
				overall.Waited = time.Since(w.start)
				err = &overall
			}
			return nil, err
		}
		w.delayed = time.Since(w.start) > w.maxWait/2
		locks, ctx = append(locks, lock), lock.ctx
	}
	if slices.ContainsFunc(locks, func(k *Lock) bool { return k.Validity() == 0 }) {
		_ = finishAll(locks)
		return nil, nil
	}
	for _, k := range locks {
		if k.joined == nil {
			k.lease.unpin()
		}
	}
	return locks, nil
}

// unpin begins the hold proper: its TTL, longest hold and slow threshold count from now.
func (l *lease) unpin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); l.ended == nil {
		l.short = l.short || now.Sub(l.since) > confirmAfter
		l.since, l.waitingOn = now, false
		l.startClocks(now)
		l.rearm()
	}
}

// finishAll releases the locks side by side, so that together they take one command timeout.
func finishAll(locks []*Lock) error {
	results := make([]error, len(locks))
	var wg sync.WaitGroup
	for i, k := range locks {
		wg.Go(func() { results[i] = k.finish() })
	}
	wg.Wait()
	return errors.Join(slices.DeleteFunc(results, func(err error) bool { return !errors.Is(err, ErrLockLost) })...)
}
