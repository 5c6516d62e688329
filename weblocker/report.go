package weblocker

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// Every event feeds the metrics at once. Logs and observers are the user's code,
// which may block or panic, so for them it goes in the call's outbox. That is
// emptied in order by one goroutine at a time: the caller's own while it is inside
// the library, and otherwise a courier's. So user code never runs on a goroutine
// that a queue depends on.

const (
	maxCouriers = 64
	// maxOutbox events wait for one call. Past that, attempts and renewals are dropped.
	maxOutbox = 64
)

var errAttemptCutShort = errors.New("stopped waiting for Redis")

// reporting is who hears of a call. It is settled once, so that sampling keeps or
// drops a call as a whole.
type reporting struct {
	series   *series
	logged   bool
	observed bool
}

func (c *core) reportingFor(call *call) (r reporting) {
	if c.metrics != nil {
		r.series = c.metrics.forNamespace(call.key.Namespace)
	}
	insists := call.options.sampled
	r.logged = c.logsDebug(call.ctx) && (insists || c.logSampling.keeps(call.ctx, call.key))
	r.observed = len(c.observers) > 0 && (insists || c.eventSampling.keeps(call.ctx, call.key))
	return r
}

// An outbox is a call's events that have yet to be delivered. core.mu guards it.
type outbox struct {
	events  []Event
	carrier carrier
	listing *list.Element // in couriers.listed, while the carrier is anyCourier
	queued  bool          // EventQueued has been recorded, so the call counts as a waiter
}

// A carrier is who is to empty an outbox.
type carrier uint8

const (
	nobody     carrier = iota
	anyCourier         // it is listed for the couriers, but the caller may get there first
	underWay           // some goroutine is delivering from it
)

// couriers deliver the events of calls whose own goroutine is doing its work. Each
// stops when no outbox is listed. core.mu guards them.
type couriers struct {
	listed  list.List // of *call
	running int
}

// reportLocked turns an effect of the table that is only news into an event.
func (c *call) reportLocked(e *locktable.Effect, now wire.Time) {
	switch {
	case e.Kind == locktable.Joined && !c.outbox.queued:
		c.outbox.queued = true
		c.recordLocked(Event{Kind: EventQueued}, now)
	case e.Kind == locktable.Attempted:
		c.recordLocked(Event{Kind: EventAttempt, Err: resultError(e), Holder: e.Holder}, now)
	case e.Kind == locktable.TookOver:
		c.outbox.events = append(c.outbox.events, Event{Kind: eventTookOver, Holder: e.Holder})
		c.signal()
	case c.stage == waiting: // the hold has not begun, as far as the caller's story goes
	case e.Kind == locktable.Extended:
		c.recordLocked(Event{Kind: EventExtended, Err: resultError(e)}, now)
	case e.Kind == locktable.Slow:
		c.recordLocked(Event{Kind: EventSlow}, now)
	}
}

// eventTookOver is logged and counted as an eviction, and no observer sees it.
const eventTookOver EventKind = -1

func resultError(e *locktable.Effect) error {
	switch e.Reason {
	case locktable.OK:
		return nil
	case locktable.Locked:
		return ErrLocked
	case locktable.Ended:
		return ErrHoldEnded
	case locktable.Unavailable:
		return unavailable(e.Err)
	}
	return errAttemptCutShort
}

// emit reports an event from the caller's own goroutine.
func (c *call) emit(e Event) {
	c.core.mu.Lock()
	c.recordLocked(e, c.core.now())
	c.deliverAndUnlock()
}

// recordLocked completes an event that happened at the given time, counts it, and
// puts it in the outbox if anybody is to see it.
func (c *call) recordLocked(e Event, at wire.Time) {
	waitEnded := at
	if c.waiter != nil {
		e.Attempts = c.waiter.Attempts()
	}
	if c.stage != waiting {
		h := c.waiter.Hold()
		waitEnded, e.Held = h.Admitted, at.Sub(h.Began)
	}
	if e.Kind != EventQueued {
		e.Waited = waitEnded.Sub(c.core.timeOf(c.start))
	}
	if c.contended && (e.Kind == EventAcquired || e.Kind == EventGaveUp) {
		c.tallyLocked(&e, at)
	}
	if s := c.reporting.series; s != nil {
		s.record(&e, c.outbox.queued)
	}
	wanted := c.reporting.logged || c.reporting.observed || e.warning()
	if !wanted || len(c.outbox.events) >= maxOutbox && (e.Kind == EventAttempt || e.Kind == EventExtended) {
		return
	}
	now := time.Now()
	e.Key, e.Serial, e.Time = c.key, c.serial, now.Add(at.Sub(c.core.timeOf(now)))
	c.outbox.events = append(c.outbox.events, e)
	if c.stage == working {
		c.core.callCourierLocked(c)
	} else {
		c.signal()
	}
}

func (c *core) callCourierLocked(call *call) {
	if call.outbox.carrier != nobody {
		return
	}
	call.outbox.carrier, call.outbox.listing = anyCourier, c.couriers.listed.PushBack(call)
	if c.couriers.running < maxCouriers {
		c.couriers.running++
		go c.runCourier()
	}
}

func (c *core) runCourier() {
	idle := false
	defer func() {
		if !idle { // user code has ended the goroutine
			go c.runCourier()
		}
	}()
	for !idle {
		c.mu.Lock()
		next := c.couriers.listed.Front()
		if idle = next == nil; idle {
			c.couriers.running--
			c.mu.Unlock()
		} else {
			next.Value.(*call).deliverAndUnlock()
		}
	}
}

// deliverPending delivers the call's events on this goroutine.
func (c *call) deliverPending() {
	c.core.mu.Lock()
	c.deliverAndUnlock()
}

// deliverAndUnlock empties the outbox, unless another goroutine is doing so. It
// does not wait for that one, which may be an observer that has called the locker.
func (c *call) deliverAndUnlock() {
	box := &c.outbox
	if box.carrier == anyCourier {
		c.core.couriers.listed.Remove(box.listing)
	}
	if box.carrier != underWay {
		for box.carrier = underWay; len(box.events) > 0; c.core.mu.Lock() {
			e := box.events[0]
			box.events = box.events[1:]
			c.core.mu.Unlock()
			c.deliverOrHandOver(e)
		}
		box.carrier = nobody
	}
	c.core.mu.Unlock()
}

// deliverOrHandOver leaves the rest of the outbox to a courier if user code ends the goroutine.
func (c *call) deliverOrHandOver(e Event) {
	returned := false
	defer func() {
		if !returned {
			c.core.mu.Lock()
			c.outbox.carrier = nobody
			c.core.callCourierLocked(c)
			c.core.mu.Unlock()
		}
	}()
	c.deliver(e)
	returned = true
}

func (c *call) deliver(e Event) {
	if e.Kind == eventTookOver {
		c.core.reportEviction(c.ctx, c.key, e.Holder)
		return
	}
	if refusal, ok := backport.AsType[*AcquireError](e.Err); ok && e.Kind == eventDeadlock {
		c.logDeadlock(refusal.Deadlock)
		return
	}
	if c.reporting.logged || e.warning() {
		c.logEvent(e)
	}
	if c.reporting.observed {
		for _, observe := range c.core.observers {
			c.notify(observe, e)
		}
	}
}

func (c *call) notify(observe func(context.Context, Event), e Event) {
	defer func() {
		if p := recover(); p != nil {
			c.core.log(c.ctx, slog.LevelError, "weblock: an observer panicked",
				slog.String("event", e.Kind.String()), slog.String("panic", fmt.Sprint(p)), slog.String("stack", string(debug.Stack())))
		}
	}()
	observe(c.ctx, e)
}
