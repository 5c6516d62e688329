package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/weblocker"
)

const (
	namespace = "suite"
	lookEvery = 10 * time.Millisecond
)

// A call is one use of the locker, with what was seen of it.
type call struct {
	*worker
	ctx    context.Context
	style  *style
	keys   []key
	length time.Duration // of the work
	asked  instant

	runs    int
	watches []*watch
}

// work is one caller's life.
func (w *worker) work(ctx context.Context, rng *rand.Rand) {
	var urn []*style
	for _, st := range stylesOf(w.Shape) {
		urn = append(urn, slices.Repeat([]*style{&st}, st.weight)...)
	}
	for sleep(ctx, between(rng, 0, 30*time.Millisecond)) == nil {
		st := urn[rng.IntN(len(urn))]
		c := &call{worker: w, ctx: ctx, style: st, length: between(rng, 0, cmp.Or(st.work, moment))}
		for _, i := range rng.Perm(len(st.lanes)) {
			c.keys = append(c.keys, key{Lane: st.lanes[i]})
		}
		var others sync.WaitGroup
		for range st.extraCallers {
			others.Go(backport.New(*c).make)
		}
		c.make()
		others.Wait()
	}
}

// beginVigil asks for k, and keeps it until dismissed. One worker comes as a
// reader, so any two that get in conflict.
func (w *worker) beginVigil(ctx context.Context, wg *sync.WaitGroup, k key) (dismiss func()) {
	st := &style{name: "vigil", wait: time.Hour, opts: []weblocker.LockOption{weblocker.WithTTL(longestLease), weblocker.WithAutoRenew(weblocker.Forever)}}
	if w.Index == 0 && w.Shape != quorum {
		st.mode = weblocker.ModeShared
	}
	ctx, dismiss = context.WithCancel(ctx)
	wg.Go((&call{worker: w, ctx: ctx, style: st, keys: []key{k}, length: time.Hour}).make)
	return dismiss
}

func (c *call) make() {
	via := c.style.via
	if via == nil {
		via = (*call).run
	}
	c.asked = now()
	err := via(c)
	if complaint := c.contradiction(err); complaint != "" {
		c.emit(record{Complaint: fmt.Sprintf("worker %d, %s asked at %v: %s: %v", c.Index, c.style.name, c.asked, complaint, err)})
	}
	// With several keys the error does not say which was lost.
	if len(c.watches) == 1 && errors.Is(err, weblocker.ErrLockLost) {
		c.watches[0].lost()
	}
}

func (c *call) run() error {
	return c.locker.RunWithLock(c.ctx, namespace, c.keys[0].id(), c.inside, c.style.options()...)
}

func (c *call) acquire() error {
	lock, err := c.locker.Acquire(c.ctx, namespace, c.keys[0].id(), c.style.options()...)
	if err != nil {
		return err
	}
	_ = lock.Extend(c.ctx, usualLease+brief) // Validity shows how it went
	c.occupy(lock)
	if err := lock.Release(c.ctx); !errors.Is(err, weblocker.ErrReleaseFailed) {
		return err
	}
	return nil
}

func (c *call) several() error {
	var keys []weblocker.Key
	for _, k := range c.keys {
		keys = append(keys, weblocker.Key{Namespace: namespace, ID: k.id()})
	}
	return c.locker.RunWithLocks(c.ctx, keys, c.inside, c.style.options()...)
}

// reenter works after an inner call has come and gone, which must not free the lock.
func (c *call) reenter() error {
	id := c.keys[0].id()
	return c.locker.RunWithLock(c.ctx, namespace, id, func(ctx context.Context) error {
		_ = c.locker.RunWithLock(ctx, namespace, id, func(context.Context) error { return nil }, weblocker.WithReentry(weblocker.ReentryExtend))
		return c.inside(ctx)
	}, c.style.options()...)
}

// cancel gives up at about the time when the lock arrives.
func (c *call) cancel() error {
	var stop func()
	c.ctx, stop = context.WithTimeout(c.ctx, 2*c.length)
	defer stop()
	return c.run()
}

func (c *call) inside(ctx context.Context) error {
	var locks []*weblocker.Lock
	for _, k := range c.keys {
		if lock, ok := c.locker.Held(ctx, namespace, k.id()); ok {
			locks = append(locks, lock)
		}
	}
	c.occupy(locks...)
	return nil
}

// occupy is the work. Like careless real work it goes on after a loss, and then writes.
func (c *call) occupy(locks ...*weblocker.Lock) {
	c.runs++
	for _, lock := range locks {
		if w := c.watch(lock); w != nil {
			c.watches = append(c.watches, w)
		}
	}
	end := time.Now().Add(c.length)
	for sleep(c.ctx, min(time.Until(end), lookEvery)) == nil && time.Now().Before(end) {
		for _, w := range c.watches {
			w.look()
		}
	}
	for _, w := range c.watches {
		if w.Token != 0 {
			c.emit(record{Write: w.Value})
		}
		w.leave()
	}
}

// contradiction compares a call's error with what happened in it.
func (c *call) contradiction(err error) string {
	refused := errors.Is(err, weblocker.ErrNotAcquired)
	switch {
	case c.runs > 1:
		return "the work ran twice"
	case refused == (c.runs == 1):
		return fmt.Sprintf("the work ran %d times", c.runs)
	case refused && !errors.Is(err, errNotHandedOver) && c.ctx.Err() == nil && time.Duration(now()-c.asked) < c.style.maxWait():
		return "it gave up before its wait limit"
	case refused || errors.Is(err, weblocker.ErrLockLost):
		return ""
	case err != nil:
		return "the error is not the work's own"
	case slices.ContainsFunc(c.watches, func(w *watch) bool { return w.Lost != 0 }):
		return "the lease ended during the work, and the error does not say so"
	}
	return ""
}
