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
	// rollbackGrace is how long past its end a refused call waits for the keys that
	// it had to be released, so that on a healthy Redis they are free when it returns.
	rollbackGrace = 25 * time.Millisecond
)

// RunWithLocks is [WebLocker.RunWithLock] for up to 1,000 keys, all or none.
// Duplicates are merged and the keys are taken in one fixed order, so calls
// that name them in different orders cannot deadlock. One wait limit covers
// them all, and the first are kept alive until the last is taken. Losing or
// releasing any cancels fn. With [WithNoWait] each key gets one attempt.
// Use [WebLocker.Held] for each key's [Lock]. It refuses [WithTakeover].
func (l *WebLocker) RunWithLocks(ctx context.Context, keys []Key, fn func(context.Context) error, opts ...LockOption) (err error) {
	s := several{locker: l, whole: l.newCall(ctx, Key{}, locktable.Scoped, callsite.Caller(), l.optionsFor(opts))}
	if err := s.order(keys); err != nil {
		return s.whole.reject(err)
	}
	if len(s.targets) == 1 || fn == nil {
		return s.whole.run(fn)
	}
	// This also lets go of the keys taken so far if a sampler panics.
	defer func() {
		if len(s.locks) > 0 {
			err = outcome(err, finishAll(s.locks))
		}
	}()
	if err := s.acquire(); err != nil {
		return err
	}
	return fn(s.locks[len(s.locks)-1].ctx)
}

// several is a call for more than one key.
type several struct {
	locker  *WebLocker
	whole   *call // its context, terms and deadline; it never joins a queue
	targets []target
	locks   []*Lock // taken so far
}

// order checks the keys, and sorts them by their names in Redis. It leaves the
// whole call with the first of them, or with the one at fault.
func (s *several) order(keys []Key) error {
	if len(keys) == 0 || len(keys) > maxKeys {
		return fmt.Errorf("%w: a call takes 1 to %d keys, got %d", ErrInvalidKey, maxKeys, len(keys))
	}
	for _, key := range keys {
		t, err := s.whole.core.resolve(key)
		if err != nil {
			s.whole.key = key
			return err
		}
		s.targets = append(s.targets, t)
	}
	// A key function may give two namespaces one lock. It is then taken the stronger way.
	weakness := func(t target) int { return -int(s.whole.options.forNamespace(t.Namespace).spec.Mode) }
	slices.SortFunc(s.targets, func(a, b target) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(weakness(a), weakness(b)))
	})
	s.targets = slices.CompactFunc(s.targets, func(a, b target) bool { return a.name == b.name })
	s.whole.key = s.targets[0].Key
	if s.whole.options.takeover {
		return invalidOption("a takeover cannot be all or none, so it is for one key only")
	}
	return nil
}

// acquire takes all the keys. If it loses one before it has the last, it lets go
// and starts again, as far as its limits allow.
func (s *several) acquire() error {
	c := s.whole
	for round := 1; ; round++ {
		err := s.takeEach()
		lost := slices.IndexFunc(s.locks, func(k *Lock) bool { return k.Validity() == 0 })
		if err == nil && c.ctx.Err() != nil { // it ended while an observer ran
			return s.refuse(c.reject(c.ctx.Err()))
		}
		if err == nil && lost < 0 {
			s.begin()
			return nil
		}
		cutShort := lost >= 0 && c.ctx.Err() == nil && (err == nil || errors.Is(err, context.Canceled))
		switch {
		case cutShort && c.mayTryAgain(round):
			s.rollBack(c.deadline.Sub(c.core.now()))
			continue
		case cutShort:
			c.key = s.locks[lost].Key()
			err = c.reject(c.lapseReason(s.locks[lost].endedHold()))
		}
		return s.refuse(err)
	}
}

// takeEach takes each key on the context of the one before, so that losing any cancels the rest.
func (s *several) takeEach() error {
	ctx, group := s.whole.ctx, new(locktable.MultiKeyCall)
	for _, t := range s.targets {
		next := s.locker.newCall(ctx, t.Key, locktable.MultiKey, s.whole.site, s.whole.options)
		next.deadline, next.group = s.whole.deadline, group
		lock, err := next.acquire()
		if err != nil {
			return err
		}
		s.locks, ctx = append(s.locks, lock), lock.ctx
	}
	return nil
}

// begin starts the holds proper: their TTL, longest hold and slow threshold count from now.
func (s *several) begin() {
	for _, k := range s.locks {
		if k.joined == nil {
			s.whole.core.step(locktable.Begin{Waiter: k.holder.waiter})
		} else {
			k.renewFor(s.whole.options.maxHold)
		}
	}
}

func (s *several) refuse(err error) error {
	if e, ok := backport.AsType[*AcquireError](err); ok {
		overall := *e // observers have the original
		overall.Waited = time.Since(s.whole.start)
		err = &overall
	}
	if errors.Is(err, ErrUnavailable) {
		s.rollBack(0)
	} else {
		s.rollBack(rollbackGrace)
	}
	return err
}

// rollBack releases the keys taken so far. It waits for that up to limit, and then
// leaves it to a goroutine, which ends within one command timeout.
func (s *several) rollBack(limit time.Duration) {
	locks, done := s.locks, make(chan struct{})
	if s.locks = nil; len(locks) == 0 {
		return
	}
	go func() {
		defer close(done)
		_ = finishAll(locks) // no work ran under them
	}()
	ctx := context.Background()
	if limit > rollbackGrace {
		ctx = s.whole.ctx
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// finishAll releases the locks side by side, so that together they take one command timeout.
func finishAll(locks []*Lock) error {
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
