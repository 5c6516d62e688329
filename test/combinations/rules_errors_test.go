package combinations

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// Work runs once at most. Its call returns its error, with ErrLockLost exactly if a
// lease ended first.
func checkResults(m *model, report reporter) {
	for _, c := range m.calls {
		if !c.ran() {
			continue
		}
		expired := len(c.notHeld) > 0 || slices.ContainsFunc(c.holds, func(held *hold) bool { return held.leftAtLetGo == 0 })
		lost := errors.Is(c.err, weblocker.ErrLockLost)
		switch {
		case c.runs > 1:
			report("the work of %v ran %d times", c, c.runs)
		case errors.Is(c.err, weblocker.ErrNotAcquired), !errors.Is(c.err, errWork):
			report("the work of %v ran, and it returned %q", c, c.err)
		case c.startedCancelled:
			report("the work of %v ran, though its context had ended before the call", c)
		case c.mustNotReenter() != nil && !c.stalled(c.arrived, c.began) && len(c.keys) == 1:
			report("%v ran inside a lock that it may not join", c)
		case expired && !lost:
			report("a lease of %v ended before its work, and it returned %q", c, c.err)
		case lost && !expired && !slices.ContainsFunc(c.holds, m.mayFindLoss):
			report("the work of %v was protected, and it returned %q", c, c.err)
		}
	}
}

// mayFindLoss reports whether letting go of a lease that is still valid may give ErrLockLost.
func (m *model) mayFindLoss(held *hold) bool {
	c := held.call
	if m.evicted(held.lease, c.returned) || c.process.cancelledHolders(c.returned) {
		return true
	}
	// A parking that reaches the store after the lease has ended keeps nothing.
	parked := slices.ContainsFunc(m.parkings, func(p *parking) bool { return p.hold.root == held.root })
	return parked && (held.leftAtLetGo <= m.lateness(c) || c.stalled(held.letGo, c.returned))
}

// mustNotReenter returns the error for a call that may not wait for, or join, a lock that its context holds.
func (c *call) mustNotReenter() error {
	for _, key := range c.distinctKeys() {
		if err := c.reentryError(key); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) reentryError(key weblocker.Key) error {
	i := slices.IndexFunc(c.heldOutside, func(outer *hold) bool { return outer.key == key })
	if i < 0 {
		return nil
	}
	outer, wanted := c.heldOutside[i], c.modeOn(key)
	switch {
	case c.has(reentryFail), outer.mode() != exclusive && !outer.mode().mixesWith(wanted):
		return weblocker.ErrReentrant
	case !c.joins() && c.has(takeover) && wanted == exclusive:
		return weblocker.ErrReentrant
	case c.joins() && (c.has(fencing) && outer.fence == 0 || c.minHoldOn(key) > outer.root.call.minHold):
		return weblocker.ErrInvalidOption
	}
	return nil
}

// refusalReasons says when each reason of ErrNotAcquired is true.
var refusalReasons = []struct {
	err    error
	isTrue func(*model, *call, *weblocker.AcquireError) bool
}{
	{weblocker.ErrTimeout, func(m *model, c *call, e *weblocker.AcquireError) bool {
		// A slow callback may use up the lease of a Resume, which can give no ErrLocked.
		mayWait := c.wait > 0 || c.usesToken() && c.stalled(c.arrived, c.returned)
		return mayWait && c.outOfTime(e) && m.contended(c) && !m.unheard(c, e.Key)
	}},
	{weblocker.ErrLocked, func(m *model, c *call, _ *weblocker.AcquireError) bool { return c.wait == 0 && m.contended(c) }},
	// A caller may run unlocked on this one, so it must never stand for a busy key or a slow caller.
	{weblocker.ErrUnavailable, func(m *model, c *call, e *weblocker.AcquireError) bool {
		failed := c.process.hadFault(c.arrived, c.returned) || m.disturbedByDeath(c)
		return failed && (c.outOfTime(e) || c.has(outageLimit))
	}},
	{weblocker.ErrQueueFull, func(m *model, c *call, e *weblocker.AcquireError) bool {
		return m.has(maxWaiters) && m.waitersBeside(c, e.Key) >= waiterCap
	}},
	{weblocker.ErrClosed, func(_ *model, c *call, _ *weblocker.AcquireError) bool { return c.process.closeAt <= c.returned }},
	{weblocker.ErrReentrant, func(_ *model, c *call, e *weblocker.AcquireError) bool {
		return errors.Is(c.reentryError(e.Key), weblocker.ErrReentrant)
	}},
	{weblocker.ErrInvalidOption, func(_ *model, c *call, e *weblocker.AcquireError) bool {
		return errors.Is(c.reentryError(e.Key), weblocker.ErrInvalidOption)
	}},
	{weblocker.ErrDeadlock, func(m *model, c *call, _ *weblocker.AcquireError) bool {
		return c.has(failOnDeadlock) && (c.outer != nil || c.has(runWithLocks)) && m.contended(c)
	}},
	{weblocker.ErrHoldEnded, func(m *model, c *call, e *weblocker.AcquireError) bool {
		return c.usesToken() && !m.holdLasted(e.Key, c.tokenLease, c.arrived, c.returned)
	}},
	{errors.ErrUnsupported, func(_ *model, c *call, e *weblocker.AcquireError) bool {
		return c.usesToken() && c.modeOn(e.Key) != exclusive
	}},
	{context.Canceled, func(_ *model, c *call, _ *weblocker.AcquireError) bool { return c.contextErr != nil }},
}

// A call whose work did not run returns ErrNotAcquired with one reason, which is true.
func checkRefusals(m *model, report reporter) {
	for _, c := range m.calls {
		if c.ran() || c.arrived == never {
			continue
		}
		var refusal *weblocker.AcquireError
		if !errors.As(c.err, &refusal) || !errors.Is(c.err, weblocker.ErrNotAcquired) || errors.Is(c.err, weblocker.ErrLockLost) {
			report("the work of %v did not run, and it returned %q", c, c.err)
			continue
		}
		matched := 0
		for _, reason := range refusalReasons {
			if errors.Is(c.err, reason.err) {
				if matched++; !reason.isTrue(m, c, refusal) {
					report("%q is not what happened to %v, from %v to %v: %v", reason.err, c, c.arrived, c.returned, c.err)
				}
			}
		}
		if matched != 1 {
			report("%v was refused for %d reasons: %v", c, matched, c.err)
		}
	}
}

func (c *call) outOfTime(e *weblocker.AcquireError) bool {
	// A call for several keys also spends an attempt each time that it starts again.
	spent := c.has(maxAttempts) && (e.Attempts >= c.attempts || c.has(runWithLocks))
	return spent || c.returned >= c.deadlineAfter(c.arrived)
}

func (m *model) disturbedByDeath(c *call) bool {
	return interval{m.death.at, m.death.at + m.slack()}.overlaps(c.arrived, c.returned)
}

// contended reports whether anything but an outage can have kept the call from one of its keys.
func (m *model) contended(c *call) bool {
	from := c.arrived
	if m.has(foreignTurns) {
		from -= turnGap
	}
	// The call's own callbacks, or its round trips, may have used up its time.
	tooBrief := c.wait > 0 && c.wait <= 3*m.roundTrip*time.Duration(len(c.keys))
	if tooBrief || c.stalled(c.arrived, c.returned) {
		return true
	}
	return slices.ContainsFunc(c.keys, func(key weblocker.Key) bool {
		// After a hold that expired, the gap begins with the next request, for as long as the key's queue is stored.
		lateGap := m.has(foreignTurns) && m.endedByExpiry(key, from-m.ticketTTL-turnEvery, c.returned)
		return lateGap || m.disturbed(key, from, c.returned) ||
			slices.ContainsFunc(m.may[key], func(r reason) bool { return r.call != c && r.overlaps(from, c.returned) })
	})
}

// endedByExpiry reports whether the key may have come free with no request to free it.
func (m *model) endedByExpiry(key weblocker.Key, from, to time.Duration) bool {
	return m.ranOutBetween(key, from, to) || m.disturbed(key, from, to) ||
		slices.ContainsFunc(m.may[key], func(r reason) bool { return r.kind == forMinHold && r.overlaps(from, to) })
}

// unheard reports whether the call's process had long known nothing of the key: it was
// cut off from well before the call to its end, and none of its callers held the key.
func (m *model) unheard(c *call, key weblocker.Key) bool {
	const leastSilence = 25 * ms // a shorter one is no sign of an outage
	since := c.arrived - 2*m.commandTimeout
	return c.returned-c.arrived > 2*leastSilence && c.process.outage.contains(since) && c.process.outage.contains(c.returned) &&
		!slices.ContainsFunc(m.may[key], func(r reason) bool {
			return r.call.process == c.process && (r.kind == forLease || len(r.call.stalls) > 0) && r.overlaps(since, c.returned)
		})
}

func (m *model) waitersBeside(c *call, key weblocker.Key) (n int) {
	for _, k := range m.claims {
		if k.call != c && k.call.process == c.process && k.key == key && k.queued <= c.returned && k.served() >= c.arrived {
			n++
		}
	}
	return n
}

// holdLasted reports whether one party or one parking surely kept a hold from one time to the other.
func (m *model) holdLasted(key weblocker.Key, lease string, from, to time.Duration) bool {
	if m.evicted(lease, to) || m.mayBeFinished(lease, to) {
		return false
	}
	return slices.ContainsFunc(m.must[key], func(r reason) bool {
		return r.kind == forParking && r.lease == lease && r.contains(from) && r.contains(to)
	}) || slices.ContainsFunc(m.holds, func(party *hold) bool {
		// Only HoldToken confirms that the store knows the token while its first holder stays.
		confirmed := party.call.usesToken() || slices.ContainsFunc(party.call.actions, func(a action) bool { return a.name == holdToken && a.err == nil })
		return party.lease == lease && confirmed && party.call.began <= from && to < party.letGo && party.leftAtLetGo > 0
	})
}

// The methods of a Lock succeed only on a valid lease, and fail only for a true reason.
func checkMethods(m *model, report reporter) {
	for _, c := range m.calls {
		for _, a := range c.actions {
			unsupported := (a.name == holdToken || a.name == park) && !a.hold.supportsTokens()
			var isTrue bool
			switch {
			case unsupported:
				isTrue = errors.Is(a.err, errors.ErrUnsupported)
			case a.err == nil:
				isTrue = a.validBefore
			case errors.Is(a.err, weblocker.ErrLockLost) && a.hold.letGo == a.from:
				isTrue = !a.validBefore || m.mayFindLoss(a.hold)
			case errors.Is(a.err, weblocker.ErrLockLost):
				isTrue = a.validAfter == 0
			case errors.Is(a.err, weblocker.ErrHoldEnded):
				isTrue = a.name == park && m.mayBeFinished(a.hold.lease, a.to)
			case errors.Is(a.err, weblocker.ErrUnavailable), errors.Is(a.err, weblocker.ErrReleaseFailed):
				// With one server dead, a holder that lacks another's vote cannot be confirmed.
				lacksVote := m.death.at <= a.to && m.mayLoseEarly(a.hold, a.to)
				isTrue = c.process.hadFault(a.from, a.to) || lacksVote || m.evicted(a.hold.lease, a.to) && m.has(onQuorum)
				isTrue = isTrue || errors.Is(a.err, weblocker.ErrReleaseFailed) && m.mayFinishTooLate(a.hold.root, a)
			}
			if !isTrue {
				report("%s of %v returned %v at %v, which is not what happened", a.name, a.hold, a.err, a.to)
			}
		}
	}
}

var eventOrder = regexp.MustCompile(`^(reentered|(queued )?(attempt )*(gave up|acquired (extended |slow )*(released|lost))) $`)

// A call's events on one key come in order, and tell how it ended.
func checkEvents(m *model, report reporter) {
	for _, k := range m.claims {
		var story strings.Builder
		for _, kind := range k.events {
			story.WriteString(kind.String() + " ")
		}
		if !eventOrder.MatchString(story.String()) {
			report("%v had the events %v", k, k.events)
		}
	}
	for _, held := range m.holds {
		if m.claimOf(held) == nil {
			report("%v ran with no EventAcquired", held)
		}
	}
}
