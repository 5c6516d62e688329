package weblocker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/callsite"
	"github.com/weblock/weblock/internal/locktable"
)

const (
	maxKeys = 1000
	// rollbackGrace is how long a refused call waits for the release of the keys that
	// it had taken, so that on a healthy Redis they are free when it returns.
	rollbackGrace = 25 * time.Millisecond
)

// RunWithLocks is [WebLocker.RunWithLock] for up to 1,000 keys, all or none.
// Duplicates are merged and the keys are taken in one fixed order, so calls
// that name them in different orders cannot deadlock. One wait limit covers
// them all, and the first are kept alive until the last is taken. Losing or
// releasing any cancels fn. With [WithNoWait] each key gets one attempt.
// Use [WebLocker.Held] for each key's [Lock]. It refuses [WithTakeover].
func (l *WebLocker) RunWithLocks(ctx context.Context, keys []Key, fn func(context.Context) error, opts ...LockOption) (err error) {
	mk := multiKey{overall: newRequest(ctx, l.core, Key{}, locktable.Scoped, callsite.Caller(), l.optionsFor(opts))}
	if err := mk.sortKeys(keys); err != nil {
		return mk.overall.refuseUnchecked(err)
	}
	if len(mk.targets) == 1 || fn == nil {
		return mk.overall.run(fn)
	}
	// This also lets go of the keys taken so far if a sampler panics.
	defer func() {
		if len(mk.locks) > 0 {
			err = workResult(err, releaseAll(mk.locks))
		}
	}()
	if err := mk.acquire(); err != nil {
		return err
	}
	return fn(mk.locks[len(mk.locks)-1].ctx)
}

// A multiKey is a call for more than one key. It makes a request for each.
type multiKey struct {
	overall *request // has the call's context, options and deadline, and never joins a queue
	targets []target
	locks   []*Lock // taken so far
}

// sortKeys checks the keys, and sorts them by their names in Redis. It leaves the
// overall request with the first of them, or with the one at fault.
func (mk *multiKey) sortKeys(keys []Key) error {
	r := mk.overall
	if len(keys) == 0 || len(keys) > maxKeys {
		return fmt.Errorf("%w: a call takes 1 to %d keys, got %d", ErrInvalidKey, maxKeys, len(keys))
	}
	for _, key := range keys {
		t, err := r.core.options.resolve(key)
		if err != nil {
			r.key = key
			return err
		}
		mk.targets = append(mk.targets, t)
	}
	// A key function may give two namespaces one lock. If only one of them is shared, the other's mode is used.
	sharedLast := func(t target) int { return -int(r.options.forNamespace(t.Namespace).mode()) }
	slices.SortFunc(mk.targets, func(a, b target) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(sharedLast(a), sharedLast(b)))
	})
	mk.targets = slices.CompactFunc(mk.targets, func(a, b target) bool { return a.name == b.name })
	r.key = mk.targets[0].Key
	if r.options.takeover {
		return invalidOption("a takeover cannot be all or none, so it is for one key only")
	}
	return nil
}

// acquire takes all the keys. If it loses one before it has the last, it lets go
// and starts again, as far as its limits allow.
func (mk *multiKey) acquire() error {
	r := mk.overall
	for round := 1; ; round++ {
		err := mk.takeEach()
		lost := slices.IndexFunc(mk.locks, func(k *Lock) bool { return k.Validity() == 0 })
		// The loss of one key cancels the request for the next.
		onlyLossStoppedIt := err == nil || errors.Is(err, context.Canceled)
		switch {
		case err == nil && r.ctx.Err() != nil: // the context ended while an observer ran
			err = r.refuseUnchecked(r.ctx.Err())
		case err == nil && lost < 0:
			mk.begin()
			return nil
		case lost < 0 || r.ctx.Err() != nil || !onlyLossStoppedIt:
		case r.mayTryAgain(round):
			mk.rollBack(r.deadline.Sub(r.core.clock.now()))
			continue
		default:
			r.key = mk.locks[lost].Key()
			err = r.refuseUnchecked(r.reasonForLapse(mk.locks[lost].hold.record()))
		}
		return mk.refuse(err)
	}
}

// takeEach takes each key on the context of the one before, so that losing any cancels the rest.
func (mk *multiKey) takeEach() error {
	r := mk.overall
	ctx, parent := r.ctx, new(locktable.MultiKeyCall)
	for _, t := range mk.targets {
		next := newRequest(ctx, r.core, t.Key, locktable.MultiKey, r.site, r.options)
		next.deadline, next.parent = r.deadline, parent
		lock, err := next.acquire()
		if err != nil {
			return err
		}
		mk.locks, ctx = append(mk.locks, lock), lock.ctx
	}
	return nil
}

// begin starts the holds proper: their TTL, automatic renewal and slow threshold count from now.
func (mk *multiKey) begin() {
	for _, k := range mk.locks {
		if k.joined == nil {
			k.hold.beginInTable()
		} else {
			k.hold.renewFor(k, mk.overall.options.maxHold)
		}
	}
}

// refuse lets go of the keys taken so far, and turns one key's error into the whole call's.
func (mk *multiKey) refuse(err error) error {
	if e, ok := backport.AsType[*AcquireError](err); ok {
		overall := *e // observers have the original
		overall.Waited = time.Since(mk.overall.start)
		err = &overall
	}
	if errors.Is(err, ErrUnavailable) {
		mk.rollBack(0)
	} else {
		mk.rollBack(rollbackGrace)
	}
	return err
}

// rollBack releases the keys taken so far. It waits for that up to limit, and then
// leaves it to a goroutine, which ends within one command timeout.
func (mk *multiKey) rollBack(limit time.Duration) {
	locks, done := mk.locks, make(chan struct{})
	if mk.locks = nil; len(locks) == 0 {
		return
	}
	go func() {
		defer close(done)
		_ = releaseAll(locks) // no work ran under them
	}()
	ctx := context.Background()
	if limit > rollbackGrace {
		ctx = mk.overall.ctx
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// releaseAll releases the locks side by side, so that together they take one command timeout.
func releaseAll(locks []*Lock) error {
	var wg sync.WaitGroup
	for _, k := range locks {
		wg.Go(func() { _ = k.Release(k.ctx) }) // an observer may end this goroutine
	}
	wg.Wait()
	results := make([]error, len(locks))
	for i, k := range locks {
		results[i] = k.result
	}
	return errors.Join(slices.DeleteFunc(results, func(err error) bool { return !errors.Is(err, ErrLockLost) })...)
}
