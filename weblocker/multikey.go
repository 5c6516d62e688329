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
	// reservationsPerKey bounds the attempts that a call throws away when many of its keys
	// are taken. After that many for each key, it takes the rest one by one.
	reservationsPerKey = 3
	// rollbackGrace is how long a refused call waits for the release of the keys that
	// it had taken, so that on a healthy Redis they are free when it returns.
	rollbackGrace = 25 * time.Millisecond
)

// RunWithLocks is [WebLocker.RunWithLock] for up to 1,000 keys, all or none.
// Duplicates are merged and the keys are taken in one fixed order, so calls
// that name them in different orders cannot deadlock. One wait limit covers
// them all, and the first are kept alive until the last is taken. Keys that are
// free are taken together, in one round trip. Losing or releasing any cancels fn.
// With [WithNoWait] each key gets one attempt.
// Use [WebLocker.Held] for each key's [Lock]. It refuses [WithTakeover].
//
// One round trip takes up to 256 free keys, from every primary of a cluster at once. If a key is
// busy, the call keeps the keys before it, gives back those after it, and waits there. A key that
// it gives back shows in no event or metric, passes no waiter and leaves no minimum hold. For a
// second after such a wait, the process asks for the busy key separately. Every key's TTL starts
// again with the work.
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
	overall  *request // has the call's context, options and deadline, and never joins a queue
	targets  []target
	locks    []*Lock // taken so far
	reserved int     // how many reservations it has made
}

// sortKeys checks the keys and their options, and sorts them by their names in Redis. It leaves the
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
	// A reservation does not go through request.check, so every key's options are checked here.
	for _, t := range mk.targets {
		if err := r.options.forNamespace(t.Namespace).invalid; err != nil {
			r.key = t.Key
			return err
		}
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
			err = r.refuseUnchecked(r.reasonForLapse(mk.locks[lost].hold.tableRecord()))
		}
		return mk.refuse(err)
	}
}

// takeEach takes each key on the context of the one before, so that losing any cancels the rest.
func (mk *multiKey) takeEach() error {
	parent := new(locktable.MultiKeyCall)
	for len(mk.locks) < len(mk.targets) {
		if err := mk.takeNext(parent); err != nil {
			return err
		}
	}
	return nil
}

// takeNext waits for the next key, and in the same round trip takes as many after it as are free.
func (mk *multiKey) takeNext(parent *locktable.MultiKeyCall) error {
	c, left := mk.overall.core, mk.targets[len(mk.locks):]
	head := mk.newRequest(left[0], parent)
	unconfirmed := mk.reserveAfter(left, parent)
	head.reservations = unconfirmed
	defer func() {
		for _, rs := range unconfirmed {
			rs.cancel()
			rs.request.events.schedule() // if an observer has ended the goroutine
		}
	}()

	lock, err := head.acquire()
	if head.contended {
		c.contendedKeys.add(head.name, c.clock.now())
	}
	if err != nil {
		return err
	}
	mk.locks = append(mk.locks, lock)
	for len(unconfirmed) > 0 {
		if lock, err = unconfirmed[0].confirm(lock); lock == nil {
			break
		}
		mk.locks, unconfirmed = append(mk.locks, lock), unconfirmed[1:]
	}
	return err
}

func (mk *multiKey) newRequest(t target, parent *locktable.MultiKeyCall) *request {
	overall := mk.overall
	ctx := overall.ctx
	if len(mk.locks) > 0 {
		ctx = mk.locks[len(mk.locks)-1].ctx
	}
	r := newRequest(ctx, overall.core, t.Key, locktable.MultiKey, overall.site, overall.options)
	r.deadline, r.parent = overall.deadline, parent
	return r
}

// reserveAfter returns reservations for the keys that follow the first of targets, as far as they may well be free.
func (mk *multiKey) reserveAfter(targets []target, parent *locktable.MultiKeyCall) (reservations []*reservation) {
	overall := mk.overall
	c, outer := overall.core, innermost(overall.ctx)
	if c.options.backend == inMemory { // memory has no round trips to save
		return nil
	}
	for i, t := range targets {
		mayNotBeFree := findHeld(outer, c, t.name) != nil || c.contendedKeys.has(t.name, c.clock.now())
		if mayNotBeFree || mk.reserved >= reservationsPerKey*len(mk.targets) {
			break
		}
		if i > 0 {
			r := mk.newRequest(t, parent)
			r.name, r.options = t.name, r.options.forNamespace(t.Namespace)
			reservations = append(reservations, newReservation(r))
			mk.reserved++
		}
	}
	return reservations
}

// begin starts the holds proper: their TTL, automatic renewal and slow threshold count from now.
func (mk *multiKey) begin() {
	for _, k := range mk.locks {
		if k.reentered == nil {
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
