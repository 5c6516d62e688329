package weblocker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// A driver runs the lock table, which makes every decision: it gives the table the time
// and each input, and carries out its effects. It has no goroutine of its own. A step runs
// on whichever goroutine brings the input: a caller's, one of the store's workers, or the timer's.
type driver struct {
	clock clock
	store wire.Store

	// mu guards the rest, and the table's waiters. Nothing outside this file takes it.
	mu           sync.Mutex
	table        *locktable.Table
	effects      locktable.Effects // reused by every step
	timer        *time.Timer
	extensions   map[uint64]chan<- locktable.Effect // the calls of extend that wait for a result
	lastExtendID uint64
	idle         chan struct{} // made by awaitIdle, and closed when the table is no longer busy
}

// An effectTarget is the Caller of each waiter in the table.
type effectTarget interface {
	// apply carries out an effect. It runs under the driver's mutex, so it must not block or use the driver.
	apply(effect *locktable.Effect, now wire.Time)
	// wake wakes the caller's goroutine. It follows an Admit, a Refuse or a Finish, outside the mutex.
	wake()
}

func newDriver(clk clock, cfg locktable.Config) *driver {
	d := &driver{clock: clk, table: locktable.New(cfg), extensions: make(map[uint64]chan<- locktable.Effect)}
	d.timer = time.AfterFunc(Forever, func() { d.step(locktable.Tick{}) })
	d.timer.Stop()
	return d
}

// step gives the table one input.
func (d *driver) step(in locktable.Input) {
	d.mu.Lock()
	d.stepAndUnlock(in)
}

// stepAndUnlock applies the effects on calls under the mutex, so that those of two steps cannot
// change places. That is why a holder is always cancelled before its successor starts. Requests
// are sent afterwards, since a store may answer before Send returns.
func (d *driver) stepAndUnlock(in locktable.Input) {
	requests, admitted, ended := make([]*wire.Request, 0, 4), make([]effectTarget, 0, 2), make([]effectTarget, 0, 2)
	now := d.clock.now()
	d.table.Step(now, in, &d.effects)
	for i := range d.effects {
		switch effect := &d.effects[i]; effect.Kind {
		case locktable.Send:
			requests = append(requests, effect.Request)
		case locktable.SetTimer:
			d.timer.Reset(effect.At.Sub(now))
		case locktable.ExtendResult:
			d.extensions[effect.ExtendID] <- *effect
			delete(d.extensions, effect.ExtendID)
		default:
			target := effect.Waiter.Call().Caller.(effectTarget)
			switch target.apply(effect, now); effect.Kind {
			case locktable.Admit:
				admitted = append(admitted, target)
			case locktable.Refuse, locktable.Finish:
				ended = append(ended, target)
			}
		}
	}
	clear(d.effects)
	d.effects = d.effects[:0]
	if d.idle != nil && !d.table.Busy() {
		close(d.idle)
		d.idle = nil
	}
	d.mu.Unlock()
	if len(requests) > 1 {
		d.store.SendAll(slices.Clone(requests)) // a copy, so that the usual one request stays off the heap
	} else if len(requests) == 1 {
		d.store.Send(requests[0])
	}
	for _, caller := range ended {
		caller.wake()
	}
	// Wake the new holders last. Go first runs the goroutine that was woken last, and a lock is unused until its holder runs.
	for _, holder := range admitted {
		holder.wake()
	}
}

// extend steps a [locktable.Extend], and returns the channel that its result will come on.
func (d *driver) extend(w *locktable.Waiter, ttl time.Duration) <-chan locktable.Effect {
	result := make(chan locktable.Effect, 1)
	d.mu.Lock()
	d.lastExtendID++
	d.extensions[d.lastExtendID] = result
	d.stepAndUnlock(locktable.Extend{Waiter: w, TTL: ttl, ID: d.lastExtendID})
	return result
}

// read calls fn with the table, under the mutex. fn must be quick, and must not change the table.
func (d *driver) read(fn func(table *locktable.Table, now wire.Time)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fn(d.table, d.clock.now())
}

// validity returns how much longer the waiter safely holds.
func (d *driver) validity(w *locktable.Waiter) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return w.Validity(d.clock.now())
}

// holdRecord returns a copy of the table's record of the waiter's hold.
func (d *driver) holdRecord(w *locktable.Waiter) locktable.Hold {
	d.mu.Lock()
	defer d.mu.Unlock()
	return *w.Hold()
}

// awaitIdle waits until nobody waits or holds, and nothing is left to clean up.
func (d *driver) awaitIdle(ctx context.Context) error {
	d.mu.Lock()
	if !d.table.Busy() {
		d.mu.Unlock()
		return nil
	}
	if d.idle == nil {
		d.idle = make(chan struct{})
	}
	idle := d.idle
	d.mu.Unlock()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
