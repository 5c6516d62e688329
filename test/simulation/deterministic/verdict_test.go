package deterministic

import (
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// This file checks that what a caller is told is true, and comes in time.

func (w *world) watchRefusal(c *caller, e *locktable.Effect) {
	s, now := c.k.side(c.l), c.l.clock()
	if !w.explains(c, e) {
		w.breach(honesty, "%v was refused as %q, which is not what happened", c, e.Reason)
	}
	if c.stage == waiting {
		due := c.deadline()
		if c.spec.Takeover {
			due = due.Add(w.config.CommandTimeout)
		}
		w.checkDeadline(c, "its refusal", due)
	}
	if now >= min(c.deadline(), c.waiter.Call().ContextEnd) || c.gone && s.cutOffs >= 2 {
		s.lapsed = w.now
	}
	w.remove(c)
	if w.turns.Every > 0 && len(c.k.holders) == 0 { // only the first waiter is told of a gap
		w.disturb(c.k, 0)
	}
}

// checkDeadline holds an event to its time, unless the process was paused.
func (w *world) checkDeadline(c *caller, what string, due wire.Time) {
	if late := c.l.clock().Sub(due); late > us && (c.l.pausedUntil == 0 || c.l.pausedUntil+ms < c.arrived) {
		w.breach(deadlines, "%v got %s %v late", c, what, late)
	}
}

func (w *world) explains(c *caller, e *locktable.Effect) bool {
	spec, k := c.spec, c.k
	spent := c.l.clock() >= c.deadline() || spec.MaxAttempts > 0 && c.waiter.Attempts() >= spec.MaxAttempts
	troubled := w.calmSince(k) > c.arrived
	// Too short a wait leaves the store no time to answer.
	hurried := spec.MaxWait > 0 && spec.MaxWait <= 2*w.handOff()
	switch e.Reason {
	case locktable.Cancelled:
		return c.stage == leaving
	case locktable.Closed:
		return c.l.closed
	case locktable.KeyFull:
		return k.waitersIn(c.l) >= w.config.MaxWaiters
	case locktable.TableFull:
		return c.l.calls > w.config.MaxTotalWaiters
	case locktable.Locked:
		return spec.MaxWait == 0 && (troubled || w.contended(c))
	case locktable.Timeout:
		return spec.MaxWait > 0 && spent && (troubled || hurried || w.contended(c))
	case locktable.Unavailable:
		return e.Err != nil && (w.troubledUntil > c.arrived || hurried && spent)
	}
	return false
}

func (k *lock) waitersIn(l *locker) (n int) {
	for _, c := range k.waiters {
		if c.l == l {
			n++
		}
	}
	return n
}

// contended reports whether anybody else has wanted the key at about c's time.
func (w *world) contended(c *caller) bool {
	k, since := c.k, c.arrived-w.handOff()-w.turns.Gap
	others := len(k.holders) > 0 || len(k.waiters) > 1 || len(k.waiters) == 1 && k.waiters[0] != c
	return others || k.changed >= since || k.resting != nil && k.resting.began+k.resting.spec.MinHold*103/100 >= since || w.turns.Every > 0
}

func (w *world) watchRevoke(c *caller, why locktable.Reason) {
	c.revoked = why
	var explained bool
	switch why {
	case locktable.Closed:
		explained = c.l.closed
	case locktable.Evicted, locktable.NotHeld:
		explained = w.marked(c.held, evicted)
	case locktable.Expired:
		explained = c.l.clock() >= c.trusted && (w.troubledUntil > c.arrived || w.marked(c.held, evicted) || w.overran(c))
		if !w.hasty {
			w.checkDeadline(c, "word of its loss", c.trusted)
		}
	}
	if !explained {
		w.breach(honesty, "%v lost its lock as %q, which nothing should have caused", c, why)
	}
	w.disturb(c.k, w.maxTTL/30) // the key outlasts its validity, and then only a poll finds it free
}

// overran reports whether c has held for about as long as it asked to.
func (w *world) overran(c *caller) bool {
	if c.spec.TTL < 4*w.handOff() { // too short to renew
		return true
	}
	if c.use == locktable.MultiKey && c.began == 0 {
		return false
	}
	promised := max(c.spec.TTL, c.spec.MaxHold, c.renewUntil)
	return w.now-max(c.won, c.began) >= promised-c.spec.TTL/20-promised/50-2*w.handOff()-raiseAllowance-c.startUp
}

// raiseAllowance is how long a Pinned caller may have held before Begin without getting a new lease.
const raiseAllowance = 21 * time.Millisecond

func (w *world) watchAnswer(c *caller, e *locktable.Effect) {
	c.questions--
	var explained bool
	switch e.Reason {
	case locktable.OK:
		explained = c.validity() > 0 && e.LeaseLeft >= c.extend
	case locktable.Unavailable:
		explained = w.troubledUntil > c.arrived
	case locktable.Released:
		explained = c.stage >= releasing
	default:
		explained = e.Reason == c.revoked
	}
	if !explained || c.questions < 0 {
		w.breach(honesty, "%v was answered %q with %v left, which is not so", c, e.Reason, e.LeaseLeft)
	}
}

// watchRelease notes how things stand as the work ends.
func (w *world) watchRelease(c *caller) {
	w.logf("%v ends its work", c)
	left := c.validity()
	if c.protected = left > 0; c.protected {
		c.trusted = c.l.clock().Add(left)
	}
	if w.marked(c.held, evicted) {
		_, backed := leaseIn(w.store.Inspect(w.micros(), c.key), c.held)
		c.unbacked = !backed
	}
	if s := c.k.side(c.l); c.cutOff {
		if s.cutOffs++; s.cutOffs >= 2 {
			s.lapsed = w.now
		}
	}
	w.remove(c)
	switch {
	case c.spec.MinHold == 0 || c.began == 0:
	case c.protected && !w.marked(c.held, evicted):
		c.k.resting = c
	default:
		w.disturb(c.k, c.spec.MinHold)
	}
}

func (w *world) watchVerdict(c *caller, verdict locktable.Reason) {
	w.tally.verdicts[verdict]++
	w.checkDeadline(c, "its verdict", c.l.clockAt(c.ended).Add(w.config.CommandTimeout))
	lost := verdict != locktable.OK && verdict != locktable.Unavailable
	// A release that is answered late, or sent twice, cannot tell an eviction from its own doing.
	unknowable := c.l.clock() >= c.trusted || w.marked(c.held, resent|restored)
	var complaint string
	switch {
	case !lost && !c.protected:
		complaint = "its lease ended before its work"
	case verdict == locktable.OK && c.unbacked && !unknowable:
		complaint = "it was evicted before its work ended"
	case lost && c.protected && !w.marked(c.held, evicted|copied):
		complaint = "its work was protected"
	case verdict == locktable.Unavailable && w.troubledUntil <= c.arrived:
		complaint = "the store was in good health"
	default:
		return
	}
	w.breach(honesty, "the verdict on %v is %q, but %s", c, verdict, complaint)
}
