package combinations

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// callField is the metadata by which a value in the store is traced to its call.
const callField = "call"

// unknownToken is well formed, and stands for no hold.
const unknownToken = "AAAAAAAAAAAAAAAAAAAAAAAAAA-0"

var errWork = errors.New("the work's own error")

type callKey struct{}

func callOf(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

func (c *call) options() []weblocker.LockOption {
	options := []weblocker.LockOption{
		weblocker.WithTTL(c.ttl), weblocker.WithMaxWait(c.wait), weblocker.WithMeta(map[string]string{callField: strconv.Itoa(c.id)}),
	}
	for _, f := range c.featureSet {
		if f.option != nil {
			options = append(options, f.option(c))
		}
	}
	return options
}

// perform makes one call.
func (w *world) perform(ctx context.Context, c *call) {
	// The context is not cancelled when the call returns: only the lock's end may end an inner call's context.
	ctx, cancel := context.WithCancel(context.WithValue(ctx, callKey{}, c))
	if timer := time.AfterFunc(c.cancelAfter, cancel); c.inner == nil {
		defer timer.Stop()
	}
	w.locked(func() {
		c.arrived, c.startedCancelled = w.now(), ctx.Err() != nil
		for around := c.outer; around != nil; around = around.outer {
			for _, held := range around.holds {
				if held.lock.Validity() > 0 {
					c.heldOutside = append(c.heldOutside, held)
				}
			}
		}
		w.tracef("%v arrives: %v", c, description{c})
	})
	kind := c.featureSet[slices.IndexFunc(c.featureSet, func(f *feature) bool { return f.invoke != nil })]
	err := kind.invoke(ctx, c, func(ctx context.Context) error { return w.work(ctx, c) })
	w.locked(func() {
		c.returned, c.err, c.contextErr = w.now(), err, ctx.Err()
		w.tracef("%v returns: %v", c, err)
	})
	w.auditAfter(c, w.slack(), 3*time.Second)
}

// A description is a call that prints in full.
type description struct{ *call }

func (d description) String() string { return d.describe() }

func invokeRunWithLock(ctx context.Context, c *call, work func(context.Context) error) error {
	return c.process.locker.RunWithLock(ctx, c.keys[0].Namespace, c.keys[0].ID, work, c.options()...)
}

func invokeRunWithLocks(ctx context.Context, c *call, work func(context.Context) error) error {
	return c.process.locker.RunWithLocks(ctx, c.keys, work, c.options()...)
}

func invokeAcquire(ctx context.Context, c *call, work func(context.Context) error) error {
	lock, err := c.process.locker.Acquire(ctx, c.keys[0].Namespace, c.keys[0].ID, c.options()...)
	if err != nil {
		return err
	}
	return c.workAndRelease(lock, work)
}

func invokeResume(ctx context.Context, c *call, work func(context.Context) error) error {
	lock, err := c.process.locker.Resume(ctx, c.keys[0].Namespace, c.keys[0].ID, cmp.Or(c.token, unknownToken), c.options()...)
	if err != nil {
		return err
	}
	return c.workAndRelease(lock, work)
}

// invokeRunWithToken hides the work's error from a run that is to succeed, and returns it all the same.
func invokeRunWithToken(ctx context.Context, c *call, work func(context.Context) error) error {
	var hidden error
	err := c.process.locker.RunWithToken(ctx, c.keys[0].Namespace, c.keys[0].ID, cmp.Or(c.token, unknownToken), func(ctx context.Context) error {
		if err := work(ctx); !c.succeeds {
			return err
		}
		hidden = errWork
		return nil
	}, c.options()...)
	return errors.Join(hidden, err)
}

// workAndRelease gives the error that RunWithLock would.
func (c *call) workAndRelease(lock *weblocker.Lock, work func(context.Context) error) error {
	_ = work(lock.Context()) // errWork, and perhaps an inner call's refusal
	if err := errors.Join(lock.Release(context.Background()), c.releaseErr); errors.Is(err, weblocker.ErrLockLost) {
		return errors.Join(errWork, err)
	}
	return errWork
}

// work is the function under the lock. It ignores cancellation, as the worst work does.
func (w *world) work(ctx context.Context, c *call) error {
	var pause time.Duration
	w.locked(func() {
		w.begin(ctx, c)
		pause = c.dice.upTo(c.work)
	})
	// One audit falls early, before a provisional lease is raised, or else near the end.
	if c.id%2 == 0 && !c.has(overrun) {
		w.auditAfter(c, 50*time.Microsecond, c.work)
	} else {
		w.auditAfter(c, c.work*3/4, c.work)
	}
	time.Sleep(pause)
	for _, f := range c.featureSet {
		if f.act != nil && len(c.notHeld) == 0 {
			f.act(w, ctx, c)
		}
	}
	time.Sleep(c.work - pause)

	w.mu.Lock()
	defer w.mu.Unlock()
	c.finished = w.now()
	for _, held := range c.holds {
		w.letGo(held)
	}
	w.running = slices.DeleteFunc(w.running, func(other *call) bool { return other == c })
	w.tracef("%v finishes", c)
	if inner := c.inner; inner != nil && errors.Is(inner.err, weblocker.ErrNotAcquired) {
		return errors.Join(errWork, inner.err) // the outer call must hide this refusal
	}
	return errWork
}

// begin records the start of the work. The caller holds w.mu.
func (w *world) begin(ctx context.Context, c *call) {
	c.runs++
	c.began, c.workContext, w.running = w.now(), ctx, append(w.running, c)
	w.tracef("%v begins", c)
	for _, key := range c.distinctKeys() {
		lock, ok := c.process.locker.Held(ctx, key.Namespace, key.ID)
		if !ok || slices.ContainsFunc(c.heldOutside, func(outer *hold) bool { return outer.lock == lock }) {
			c.notHeld = append(c.notHeld, key)
			continue
		}
		value := lock.Value()
		held := &hold{call: c, key: key, lock: lock, value: value, owner: ownerOf(value), lease: leaseOf(value), letGo: never}
		held.fence, _ = lock.Fence()
		held.root = held
		if i := slices.IndexFunc(c.heldOutside, func(outer *hold) bool { return outer.owner == held.owner }); i >= 0 {
			held.root = c.heldOutside[i].root
		}
		c.holds, w.holds = append(c.holds, held), append(w.holds, held)
		w.sample(key)
	}
}

// letGo records that the work is about to give up a lock. The caller holds w.mu.
func (w *world) letGo(held *hold) {
	if held.letGo == never {
		held.letGo, held.leftAtLetGo = w.now(), held.lock.Validity()
	}
}

// use calls one of the methods of the call's first lock, and records how that went.
func (w *world) use(c *call, method name, do func(*weblocker.Lock) error) action {
	held := c.holds[0]
	a := action{interval: interval{from: w.now()}, name: method, hold: held, validBefore: held.lock.Validity() > 0}
	w.locked(func() { w.tracef("%v calls %s", c, method) })
	a.err = do(held.lock)
	a.to, a.validAfter = w.now(), held.lock.Validity()
	w.locked(func() {
		c.actions = append(c.actions, a)
		w.tracef("%v: %s returns %v", c, method, a.err)
	})
	return a
}

func (w *world) extend(_ context.Context, c *call) {
	w.use(c, extend, func(lock *weblocker.Lock) error { return lock.Extend(context.Background(), c.extension) })
}

func (w *world) check(_ context.Context, c *call) {
	w.use(c, check, func(lock *weblocker.Lock) error {
		_, err := lock.Check(context.Background())
		return err
	})
}

func (w *world) lend(_ context.Context, c *call) {
	var token string
	w.use(c, holdToken, func(lock *weblocker.Lock) (err error) {
		token, err = lock.HoldToken(context.Background())
		return err
	})
	if !c.has(park) {
		w.startResumers(c, token)
	}
}

func (w *world) park(_ context.Context, c *call) {
	held := c.holds[0]
	if held.supportsTokens() {
		w.locked(func() {
			w.letGo(held)
			if c.parkFor == 0 {
				held.keptParking = true
				held.root.keptParking = held.root.keptParking || held.root.isRun()
			}
		})
	}
	var token string
	a := w.use(c, park, func(lock *weblocker.Lock) (err error) {
		token, err = lock.Park(context.Background(), c.parkFor)
		return err
	})
	w.locked(func() {
		if c.releaseErr = a.err; c.parkFor > 0 && held.supportsTokens() && a.validBefore {
			w.parkings = append(w.parkings, &parking{a.interval, held, c.parkFor, a.err == nil})
		}
	})
	w.startResumers(c, token)
}

func (h *hold) supportsTokens() bool {
	return h.mode() == exclusive && !h.root.call.has(relay) && !h.call.has(onQuorum)
}

// startResumers passes the token on. If there is none, they try one that must be refused.
func (w *world) startResumers(c *call, token string) {
	for _, resumer := range c.resumers {
		if token != "" {
			w.locked(func() { resumer.token, resumer.tokenLease = token, c.holds[0].lease })
		}
		w.after(resumer.delay, func() { w.perform(context.Background(), resumer) })
	}
}

func (w *world) releaseEarly(_ context.Context, c *call) {
	w.locked(func() { w.letGo(c.holds[0]) })
	a := w.use(c, earlyRelease, func(lock *weblocker.Lock) error { return lock.Release(context.Background()) })
	w.locked(func() { c.releaseErr = a.err })
}

func (w *world) nest(ctx context.Context, c *call) {
	switch {
	case c.inner == nil: // the plan goes no deeper
	case c.inner.concurrent:
		w.after(time.Microsecond, func() { w.perform(ctx, c.inner) })
	default:
		w.perform(ctx, c.inner)
	}
}

// forceRelease has an operator in any process free the call's first key, now or soon after the work.
func (w *world) forceRelease(_ context.Context, c *call) {
	var operator *process
	var delay time.Duration
	w.locked(func() { operator, delay = oneOf(c.dice, w.processes...), 1+c.dice.upTo(c.work) })
	w.after(delay, func() {
		n, err := operator.locker.ForceRelease(context.Background(), c.keys[0].Namespace, c.keys[0].ID)
		w.locked(func() { w.tracef("%v has forced %d out of %s: %v", operator, n, c.keys[0].ID, err) })
	})
}
