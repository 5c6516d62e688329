package weblocker

import (
	"log/slog"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/store/redis/redisurl"
	"github.com/weblock/weblock/internal/wire"
)

// A core is what a locker shares with those that With derives from it. It drives
// the lock table, which makes every decision: the core gives it the time and each
// input, and carries out its effects. The core has no goroutine of its own. A step
// runs on whichever goroutine brings the input: a caller's, one of the store's
// workers, or the timer's.
type core struct {
	lockerOptions
	backend backend
	store   wire.Store
	clients *redisurl.Set // nil unless Open made them
	signer  *wire.Signer
	metrics *metrics // nil without WithMetrics
	units   unitWarnings
	epoch   time.Time // the table's time 0

	// mu guards the rest, and the fields of calls and Locks that say so. It is the
	// locker's only mutex, and is never held across a request, an observer or a log handler.
	mu        sync.Mutex
	table     *locktable.Table
	effects   locktable.Effects // reused by every step
	timer     *time.Timer
	questions map[uint64]chan<- locktable.Effect // Extend and Check calls that await an Answer
	asked     uint64
	couriers  couriers
	notices   notices
	watch     watch
	deaf      bool // messages are not arriving
	closed    bool
	idle      chan struct{} // made by Close, and closed when the table is no longer busy
}

func (c *core) now() wire.Time { return wire.Time(time.Since(c.epoch)) }

func (c *core) timeOf(t time.Time) wire.Time { return wire.Time(t.Sub(c.epoch)) }

// step gives the table one input.
func (c *core) step(in locktable.Input) {
	c.mu.Lock()
	c.stepAndUnlock(in)
}

// stepAndUnlock is step for a caller that holds the mutex. Effects on calls happen
// under it, so that those of two steps cannot change places: a holder is cancelled
// before its successor can start. Requests leave afterwards, since a store may
// answer before Send returns.
func (c *core) stepAndUnlock(in locktable.Input) {
	var room [4]*wire.Request
	requests, admitted := room[:0], make([]*call, 0, 2)
	now := c.now()
	c.table.Step(now, in, &c.effects)
	for i := range c.effects {
		switch e := &c.effects[i]; e.Kind {
		case locktable.Send:
			requests = append(requests, e.Request)
		case locktable.SetTimer:
			c.timer.Reset(e.At.Sub(now))
		case locktable.ExtendResult:
			c.answerLocked(e)
		default:
			caller := e.Waiter.Call().Caller.(*call)
			if caller.applyLocked(e, now); e.Kind == locktable.Admit {
				admitted = append(admitted, caller)
			}
		}
	}
	clear(c.effects)
	c.effects = c.effects[:0]
	if c.idle != nil && !c.table.Busy() {
		close(c.idle)
		c.idle = nil
	}
	c.mu.Unlock()
	for _, r := range requests {
		c.store.Send(r)
	}
	// Go runs the goroutine that was woken last first, and the lock stands idle until its holder runs.
	for _, holder := range admitted {
		holder.signal()
	}
}

func (c *core) tick() { c.step(locktable.Tick{}) }

// A core is the sink of its store.
var _ wire.Sink = (*core)(nil)

func (c *core) Outcome(o wire.Outcome) { c.step(locktable.Outcome{Outcome: o}) }

func (c *core) Message(m wire.Message) { c.step(locktable.Message{Message: m}) }

func (c *core) Idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.table.InUse()
}

func (c *core) Listening(err error) {
	c.mu.Lock()
	deaf, closed := err != nil && !c.closed, c.closed
	changed := deaf != c.deaf
	c.deaf = deaf
	if changed && c.metrics != nil {
		c.metrics.setDeaf(deaf)
	}
	c.mu.Unlock()

	if err == nil && !closed {
		c.step(locktable.Subscribed{})
	}
	switch {
	case changed && deaf:
		c.notice(slog.LevelWarn, "weblock: no messages from Redis; waiters poll until they resume", slog.Any("error", err))
	case changed && !closed:
		c.notice(slog.LevelInfo, "weblock: messages from Redis have resumed")
	}
}

func (c *core) MayEvict(policy string) {
	c.notice(slog.LevelWarn,
		"weblock: Redis evicts keys when it is full, and a lock that is evicted can get a second holder; set maxmemory-policy to noeviction",
		slog.String("maxmemory_policy", printable(policy)))
}
