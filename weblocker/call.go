package weblocker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weblock/weblock/internal/callsite"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// A stage is what a call's own goroutine is doing.
type stage uint8

const (
	waiting   stage = iota // for the lock. It delivers its own events, and nothing can revoke what it has not begun
	working                // under the lock, so couriers deliver its events
	releasing              // it waits for the store's verdict, and delivers its own events again
)

// A call is one caller's dealings with one key, as far as the lock table does not
// have them: its context, its channel and its reports.
type call struct {
	// These are set before the call joins the table, and do not change.
	core      *core
	ctx       context.Context
	key       Key
	name      string // of the key in the store
	options   *lockOptions
	use       locktable.Usage
	group     *locktable.MultiKeyCall // nil unless the call is for one of several keys
	site      callsite.Site
	start     time.Time
	deadline  wire.Time
	value     string
	serial    uint64
	count     uint64  // in its value
	outer     *Lock   // the innermost lock of ctx
	enclosing []*call // whose leases ctx held when the call began; only for a lock that outlives ctx or joins another
	attempts  int     // made before its last lease lapsed
	recursed  bool    // ctx itself holds this lock
	reporting reporting
	wake      chan struct{} // signalled when there is a result or an event

	deadlock atomic.Pointer[Deadlock] // the one that it was last found in, while it waits

	// core.mu guards the rest.
	contended bool // it has found the lock taken
	stage     stage
	waiter    *locktable.Waiter
	result    *locktable.Effect // the Admit, Refuse or Finish that the caller waits for, once it has come
	room      locktable.Effect  // for result to point to
	outbox    outbox
	hold      hold
}

// successor returns a call that goes on waiting in place of c, whose hold was
// reported and then ended before the work could start. It has a serial of its own,
// so that no call reports two holds, or a hold and a refusal.
func (c *call) successor() *call {
	next := &call{
		core: c.core, ctx: c.ctx, key: c.key, name: c.name, options: c.options, use: c.use, group: c.group, site: c.site,
		start: c.start, deadline: c.deadline, outer: c.outer, enclosing: c.enclosing, attempts: c.attempts, recursed: c.recursed,
		reporting: c.reporting, hold: hold{token: c.hold.token},
	}
	next.sign()
	next.serial = next.count
	return next
}

func (c *call) String() string { return c.value }

func (l *WebLocker) newCall(ctx context.Context, key Key, use locktable.Usage, site callsite.Site, t *lockOptions) *call {
	c := &call{core: l.core, ctx: ctx, key: key, options: t, use: use, site: site, start: time.Now()}
	c.deadline = c.core.timeOf(c.start).Add(t.maxWait)
	return c
}

// check also prepares the call to be reported, whether or not it passes.
func (c *call) check() error {
	t, err := c.core.resolve(c.key)
	if err == nil {
		c.key, c.name, c.options = t.Key, t.name, c.options.forNamespace(t.Namespace)
		err = c.options.invalid
	}
	c.reporting = c.core.reportingFor(c)
	if err != nil {
		return err
	}
	if c.options.noWait() {
		c.deadline = c.core.timeOf(c.start).Add(c.core.commandTimeout)
	}
	c.sign()
	c.serial = c.count
	return c.ctx.Err()
}

// sign gives the call a new value.
func (c *call) sign() {
	c.value, c.count = c.core.signer.Sign(c.start, c.options.spec.Mode, c.options.meta, c.options.slow)
	if c.options.spec.Relay {
		c.value = wire.RelayValue(c.value, c.core.signer.CallID(c.count), 0)
	}
}

// applyLocked carries out an effect of the table on this call.
func (c *call) applyLocked(e *locktable.Effect, now wire.Time) {
	if e.Waiter != c.waiter { // the call has given that waiter up, and joined again
		return
	}
	if e.Err != nil {
		e.Err = c.core.store.Explain(c.name, e.Err)
	}
	if e.Reason == locktable.Locked || e.Reason == locktable.KeyFull {
		c.contendLocked(now)
	}
	switch e.Kind {
	case locktable.Admit:
		c.room, c.result = *e, &c.room // the driver wakes it
	case locktable.Refuse:
		if c.stage != waiting { // the hold has been reported, and is given up before its work
			c.finishLocked(&locktable.Effect{Reason: locktable.OK})
		}
		c.settleLocked(e)
	case locktable.Revoke:
		c.revokeLocked(e.Reason, now)
	case locktable.Finish:
		c.finishLocked(e)
		c.settleLocked(e)
	default:
		c.reportLocked(e, now)
	}
}

func (c *call) settleLocked(e *locktable.Effect) {
	c.room, c.result = *e, &c.room
	c.signal()
}

func (c *call) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// awaitVerdict sleeps on the call's channel until its release has ended. It delivers
// no events, since an observer could ask to release the same lock and wait for itself.
func (c *call) awaitVerdict() locktable.Effect {
	for {
		<-c.wake
		c.core.mu.Lock()
		result := c.result
		c.result = nil
		c.core.mu.Unlock()
		if result != nil {
			return *result
		}
	}
}

// await sleeps on the call's channel until the table has a result for it, or stop
// closes. Meanwhile it delivers the call's events.
func (c *call) await(stop <-chan struct{}) (result locktable.Effect, ok bool) {
	for {
		if stop == nil {
			<-c.wake
		} else {
			select {
			case <-c.wake:
			case <-stop:
				return result, false
			}
		}
		c.core.mu.Lock()
		if ok = c.result != nil; ok {
			result, c.result = *c.result, nil
		}
		c.deliverAndUnlock()
		if ok {
			return result, true
		}
	}
}
