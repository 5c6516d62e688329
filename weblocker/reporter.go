package weblocker

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/weblock/weblock/internal/callsite"
	"github.com/weblock/weblock/internal/dispatch"
	"github.com/weblock/weblock/internal/wire"
)

// maxQueuedEvents wait for one call's observers. Past that, attempts and renewals are dropped.
const maxQueuedEvents = 64

// A reporter sends the events of one call to the metrics, the log and the observers.
//
// The metrics get each event at once. Log handlers and observers are the user's code, which may
// block, so for them it is queued (package dispatch). Whoever records an event must see to it that
// flush or schedule follows: flush on the caller's goroutine while that is inside the library,
// and schedule while it is busy with its work.
type reporter struct {
	*reporting
	ctx  context.Context
	key  Key
	site callsite.Site

	// Who gets the events is decided once, so that sampling keeps or drops a call as a whole.
	series   *series // nil without WithMetrics
	logged   bool
	observed bool

	serial  uint64
	waiting bool // EventQueued has been recorded under this serial, so the call counts as a waiter
	queue   dispatch.Queue
}

// init asks the samplers, which are the user's code, unless alwaysSampled is set.
func (rp *reporter) init(ctx context.Context, to *reporting, key Key, site callsite.Site, alwaysSampled bool) {
	rp.reporting, rp.ctx, rp.key, rp.site = to, ctx, key, site
	if to.metrics != nil {
		rp.series = to.metrics.forNamespace(key.Namespace)
	}
	keeps := func(sm sampling) bool { return alwaysSampled || sm.keeps(ctx, key) }
	rp.logged = to.options.log.debugEnabled(ctx) && keeps(to.options.logSampling)
	rp.observed = len(to.options.observers) > 0 && keeps(to.options.eventSampling)
}

// startSerial has later events count as those of a new call.
func (rp *reporter) startSerial(serial uint64) { rp.serial, rp.waiting = serial, false }

// record counts an event that happened at the given time, and queues it if anybody is to see it.
// Only the first EventQueued of a serial counts.
func (rp *reporter) record(ev Event, at wire.Time) {
	if ev.Kind == EventQueued {
		if rp.waiting {
			return
		}
		rp.waiting = true
	}
	if rp.series != nil {
		rp.series.record(&ev, rp.waiting)
	}
	wanted := rp.logged || rp.observed || ev.isWarning()
	repetitive := ev.Kind == EventAttempt || ev.Kind == EventExtended
	overflows := repetitive && rp.queue.Len() >= maxQueuedEvents
	if wanted && !overflows {
		rp.queueEvent(ev, at)
	}
}

// A timedEvent is an event that has been kept back, and when it happened.
type timedEvent struct {
	Event
	at wire.Time
}

func (rp *reporter) recordAll(events []timedEvent) {
	for _, ev := range events {
		rp.record(ev.Event, ev.at)
	}
}

// queueEvent is apart from record so that only an event that is wanted moves to the heap.
func (rp *reporter) queueEvent(ev Event, at wire.Time) {
	ev.Key, ev.Serial, ev.Time = rp.key, rp.serial, rp.clock.wallTime(at)
	rp.add(eventDelivery{rp, ev}.run)
}

// add queues a function that logs or observes, in order with the call's events.
func (rp *reporter) add(fn func()) { rp.dispatcher.Add(&rp.queue, fn) }

func (rp *reporter) hasQueued() bool { return rp.queue.Len() > 0 }

// flush delivers what is queued on this goroutine.
func (rp *reporter) flush() { rp.dispatcher.Flush(&rp.queue) }

// schedule has what is queued delivered on another goroutine.
func (rp *reporter) schedule() {
	if rp.hasQueued() { // one that has nothing may not have been through init
		rp.dispatcher.Schedule(&rp.queue)
	}
}

// location returns the file and line that asked for the lock.
func (rp *reporter) location() string { return rp.site.Location(rp.ctx) }

// An eventDelivery is one event on its way to the log and the observers.
type eventDelivery struct {
	from  *reporter
	event Event
}

func (ed eventDelivery) run() {
	rp := ed.from
	if rp.logged || ed.event.isWarning() {
		rp.logEvent(ed.event)
	}
	if rp.observed {
		for _, observe := range rp.options.observers {
			rp.notify(observe, ed.event)
		}
	}
}

func (rp *reporter) notify(observe func(context.Context, Event), ev Event) {
	defer func() {
		if p := recover(); p != nil {
			rp.options.log.write(rp.ctx, slog.LevelError, "weblock: an observer panicked",
				slog.String("event", ev.Kind.String()), slog.String("panic", fmt.Sprint(p)), slog.String("stack", string(debug.Stack())))
		}
	}()
	observe(rp.ctx, ev)
}

func (rp *reporter) logEvent(ev Event) {
	level, message := slog.LevelDebug, "weblock: "+ev.Kind.String()
	attrs := append(keyAttrs(ev.Key), slog.Uint64("serial", ev.Serial), slog.Duration("waited", ev.Waited), slog.Int("attempts", ev.Attempts))
	if ev.Held > 0 {
		attrs = append(attrs, slog.Duration("held", ev.Held))
	}
	if ev.Holder != "" {
		attrs = append(attrs, slog.String("holder", printable(ev.Holder)))
	}
	if ev.Err != nil {
		attrs = append(attrs, slog.Any("error", ev.Err))
	}
	if ev.isWarning() {
		level = slog.LevelWarn
		attrs = append(attrs, slog.String("caller", rp.location()))
		switch ev.Kind {
		case EventSlow:
			message = "weblock: slow holder"
		case EventLost:
			message = "weblock: lock lost"
		default:
			message = "weblock: release failed"
		}
	}
	rp.options.log.write(rp.ctx, level, message, attrs...)
}

func (rp *reporter) countResume() {
	if rp.series != nil {
		rp.series.resumes.Inc()
	}
}

func (rp *reporter) countPark() {
	if rp.series != nil {
		rp.series.parks.Inc()
	}
}

// recordDeadlock counts a deadlock that the call waits in, and queues a warning if log is set.
func (rp *reporter) recordDeadlock(dl *Deadlock, log, endsWait bool) {
	if rp.series != nil {
		rp.series.deadlocks.Inc()
	}
	if log {
		rp.add(func() {
			rp.options.log.write(rp.ctx, slog.LevelWarn, "weblock: deadlock", append(keyAttrs(rp.key),
				slog.String("cycle", dl.String()), slog.String("caller", rp.location()), slog.Bool("ended", endsWait))...)
		})
	}
}
