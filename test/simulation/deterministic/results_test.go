package deterministic

import (
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// This file checks that what a caller is told is true, and comes in time.

func (w *world) watchRefusal(c *caller, e *locktable.Effect) {
	s, now := c.k.lockerView(c.l), c.l.clock()
	if !w.explains(c, e) {
		w.violate(results, "%v was refused as %q, which is not what happened", c, e.Reason)
	}
	if c.stage == waiting {
		due := c.deadline()
		if c.opts.Takeover {
			due = due.Add(w.config.CommandTimeout)
		}
		w.checkDeadline(c, "its refusal", due)
	}
	if now >= min(c.deadline(), c.waiter.Call().ContextEnd) || c.contextEnded && s.cutOffs >= 2 {
		s.outOfTimeAt = w.now
	}
	w.remove(c)
	w.excuseLeaving(c, e.Reason)
	if w.foreignTurns.Every > 0 && len(c.k.holders) == 0 { // only the first waiter is told of a gap
		w.excuseKey(c.k, 0)
	}
}

// checkDeadline holds an event to its time, unless the process was paused.
func (w *world) checkDeadline(c *caller, what string, due wire.Time) {
	if late := c.l.clock().Sub(due); late > us && (c.l.pausedUntil == 0 || c.l.pausedUntil+ms < c.arrived) {
		w.violate(deadlines, "%v got %s %v late", c, what, late)
	}
}

func (w *world) explains(c *caller, e *locktable.Effect) bool {
	opts, k := c.opts, c.k
	spent := c.l.clock() >= c.deadline() || opts.MaxAttempts > 0 && c.waiter.Attempts() >= opts.MaxAttempts
	troubled := w.calmSince(k) > c.arrived
	// Too short a wait leaves the store no time to answer.
	tooShort := opts.MaxWait > 0 && opts.MaxWait <= 2*w.handOff()
	switch e.Reason {
	case locktable.Cancelled:
		return c.stage == leaving
	case locktable.Closed:
		return c.l.closed
	case locktable.KeyFull:
		return k.waitersIn(c.l) >= w.config.MaxWaiters
	case locktable.TableFull:
		return c.l.calls > w.config.MaxTotalWaiters
	case locktable.Ended:
		return c.resumed && w.holdMayHaveEnded(c)
	case locktable.Locked:
		return opts.MaxWait == 0 && (troubled || w.contended(c))
	case locktable.Timeout:
		return opts.MaxWait > 0 && spent && (troubled || tooShort || w.contended(c))
	case locktable.Unavailable:
		return e.Err != nil && (w.excusedUntil > c.arrived || (tooShort || c.cameBeforeOwnHold()) && spent)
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
	k, since := c.k, c.arrived-w.handOff()-w.foreignTurns.Gap
	others := len(k.holders) > 0 || len(k.waiters) > 1 || len(k.waiters) == 1 && k.waiters[0] != c
	return others || max(k.changed, k.unattendedUntil) >= since || k.minHolder != nil && k.minHolder.began+k.minHolder.opts.MinHold*103/100 >= since || w.foreignTurns.Every > 0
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
		explained = c.l.clock() >= c.trusted && (w.excusedUntil > c.arrived || w.marked(c.held, evicted) || w.overran(c))
		if !w.skipVerify {
			w.checkDeadline(c, "the revocation", c.trusted)
		}
	}
	if !explained {
		w.violate(results, "%v lost its lock as %q, which nothing should have caused", c, why)
	}
	w.excuseKey(c.k, w.maxTTL/30) // the key outlasts its validity, and then only a poll finds it free
}

// overran reports whether c has held for about as long as it asked to.
func (w *world) overran(c *caller) bool {
	if c.opts.TTL < 4*w.handOff() { // too short to renew
		return true
	}
	if c.usage == locktable.MultiKey && c.began == 0 {
		return false
	}
	promised := max(c.opts.TTL, c.opts.MaxHold, c.renewUntil)
	return w.now-max(c.won, c.began) >= promised-c.opts.TTL/20-promised/50-2*w.handOff()-extensionAllowance-c.startUp
}

// extensionAllowance is how long a MultiKey caller may have held before Begin without getting a new lease.
const extensionAllowance = 21 * time.Millisecond

func (w *world) watchExtendResult(c *caller, e *locktable.Effect) {
	c.pendingExtends--
	var explained bool
	switch e.Reason {
	case locktable.OK:
		explained = c.validity() > 0 && (e.ExtendID == holdTokenExtendID || e.LeaseLeft >= c.extendTTL)
	case locktable.Unavailable:
		explained = w.excusedUntil > c.arrived
	case locktable.Released:
		explained = c.stage >= releasing
	default:
		explained = e.Reason == c.revoked
	}
	if !explained || c.pendingExtends < 0 {
		w.violate(results, "%v was answered %q with %v left, which is not so", c, e.Reason, e.LeaseLeft)
	}
}

// watchRelease records how things stand as the work ends.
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
	if s := c.k.lockerView(c.l); c.cutOff {
		if s.cutOffs++; s.cutOffs >= 2 {
			s.outOfTimeAt = w.now
		}
	}
	w.remove(c)
	switch {
	case c.opts.MinHold == 0 || c.began == 0:
	case c.protected && !w.marked(c.held, evicted):
		c.k.minHolder = c
	default:
		w.excuseKey(c.k, c.opts.MinHold)
	}
}

func (w *world) watchReleaseResult(c *caller, result locktable.Reason) {
	w.tally.releaseResults[result]++
	w.checkDeadline(c, "the result of its release", c.l.clockAt(c.ended).Add(w.config.CommandTimeout))
	lost := result != locktable.OK && result != locktable.Unavailable
	// A release that is answered late, or sent twice, cannot tell an eviction from its own doing.
	unknowable := c.l.clock() >= c.trusted || w.marked(c.held, resent|restored)
	// A Park fails if the hold has expired by the time it arrives, however well the work went.
	parkedTooLate := c.parks > 0 && c.l.clock() >= c.trusted
	// The table takes an error in reply to a participant's release to mean that nothing was
	// applied. If it was, the repeat finds the hold gone, just as after a copy of the release.
	looksLost := parkedTooLate || w.marked(c.held, evicted|copied|leftWithError)
	if result == locktable.OK {
		w.watchParking(c)
	}
	var complaint string
	switch {
	case !lost && !c.protected:
		complaint = "its lease ended before its work"
	case result == locktable.OK && c.unbacked && !unknowable:
		complaint = "it was evicted before its work ended"
	case lost && c.protected && !looksLost:
		complaint = "its work was protected"
	case result == locktable.Unavailable && w.excusedUntil <= c.arrived:
		complaint = "the store was in good health"
	default:
		return
	}
	w.violate(results, "the release of %v ended as %q, but %s", c, result, complaint)
}
