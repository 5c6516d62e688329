package deterministic

import (
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// A locker is a table and its driver, in a process with a clock of its own.
type locker struct {
	w       *world
	name    string
	table   *locktable.Table
	signer  *wire.Signer
	channel string
	effects locktable.Effects

	booted          time.Duration
	drift           time.Duration // in parts per million
	timer           int           // counts SetTimer effects, since only the last stands
	pendingRequests int           // requests whose outcome it has not received
	calls           int           // calls that have not returned

	dead, closed      bool
	gaveUpCleanUp     bool // a permanent fault has made it give up a clean-up
	pausedUntil       time.Duration
	frozenUntil       time.Duration // its link carries nothing until then
	unsubscribedUntil time.Duration // its subscription is down until then
}

func (l *locker) String() string { return l.name }

// boot starts a process.
func (w *world) boot(drift time.Duration) *locker {
	n := len(w.channels)
	config, id := w.config, fmt.Sprintf("a%x", n)
	config.Seed += uint64(n)
	l := &locker{w: w, name: fmt.Sprint("p", n), table: locktable.New(config), channel: wire.Channel(prefix, id), booted: w.now, drift: drift}
	l.signer = wire.NewSigner(l.name, 1, id)
	w.channels[l.channel] = l
	return l
}

func (l *locker) clock() wire.Time { return l.clockAt(l.w.now) }

func (l *locker) clockAt(t time.Duration) wire.Time {
	up := t - l.booted
	return wire.Time(ms + up + up*l.drift/1e6)
}

// until returns the true time that is left before the locker's clock says at.
func (l *locker) until(at wire.Time) time.Duration {
	left := min(at.Sub(l.clock()), 2*endOfTime)
	d := max(left-left*l.drift/(1e6+l.drift)-2, 0)
	for d < endOfTime && l.clockAt(l.w.now+d) < at {
		d++
	}
	return d
}

// step gives the table one input, and carries out its effects.
func (l *locker) step(in locktable.Input) {
	w := l.w
	w.tally.steps++
	if w.traced {
		w.logf("%v gets %s", l, describeInput(in))
	}
	l.effects = l.effects[:0]
	l.table.Step(l.clock(), in, &l.effects)
	for i := range l.effects {
		l.carryOut(&l.effects[i])
	}
	if w.skipVerify || w.replaying {
		return
	}
	if err := l.table.Verify(); err != nil {
		w.violate(invariants, "%v: %v", l, err)
	}
}

func (l *locker) carryOut(e *locktable.Effect) {
	w := l.w
	switch e.Kind {
	case locktable.Send:
		if w.traced {
			w.logf("  %v sends %s", l, describeRequest(e.Request))
		}
		w.tally.requests[e.Request.Verb]++
		w.checkPollRate(l, e.Request)
		w.checkReuse(l, e.Request)
		l.pendingRequests++
		w.scheduler.carry(&packet{from: l, request: e.Request, sent: l.clock()})
	case locktable.SetTimer:
		l.setTimer(e.At)
	default:
		c := e.Waiter.Call().Caller.(*caller)
		if w.traced {
			w.logf("  %v: %v, %v", c, e.Kind, e.Reason)
		}
		c.receive(e)
	}
}

func (l *locker) setTimer(at wire.Time) {
	l.timer++
	if timer, d := l.timer, l.until(at); d < endOfTime {
		l.w.after(d, l, func() {
			if l.timer == timer {
				l.step(locktable.Tick{})
			}
		})
	}
}

// receive gives the table the one outcome of a request.
func (l *locker) receive(p *packet, o wire.Outcome) {
	p.delivered = true
	l.pendingRequests--
	l.gaveUpCleanUp = l.gaveUpCleanUp || o.Fault == wire.Permanent
	if o.Resent && p.request.Verb == wire.Release {
		l.w.mark(l.w.subjectOf(p.request), resent)
	}
	l.step(locktable.Outcome{Outcome: o})
	l.w.checkBacking(l.w.lock(p.request.Key))
	if l.idle() && !l.w.skipVerify && !l.w.replaying {
		l.w.checkCleanedUp(p.request.Key)
	}
}

func (l *locker) busy() bool { return l.pendingRequests > 0 || l.table.Busy() }

// hasCleanedUp reports whether the store should have nothing of the locker's.
func (l *locker) hasCleanedUp() bool { return l.idle() && !l.dead && !l.closed && !l.gaveUpCleanUp }

func (l *locker) idle() bool { return l.calls == 0 && !l.busy() }
