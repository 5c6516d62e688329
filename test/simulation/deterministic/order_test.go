package deterministic

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// handOff is the longest that a lock may stand idle with no fault to blame: a
// release, a grant and its confirmation, behind a request that was in flight.
func (w *world) handOff() time.Duration { return 4*w.roundTrip + 3*ms }

// tie is how close two arrivals in different lockers must be to go in either order.
// A queue position is worked out from the time waited, so drift counts too.
func (w *world) tie(first *caller) time.Duration { return 2*w.roundTrip + 2*us + w.driftSince(first) }

func (w *world) driftSince(c *caller) time.Duration {
	if !w.drifting {
		return 0
	}
	return (w.now - c.arrived) / 49
}

// checkOrder checks c's admission against everybody who came before it and still waits.
func (w *world) checkOrder(c *caller) {
	for _, first := range c.k.waiters {
		if first == c || c.opts.Takeover {
			return
		}
		if first.opts.Barging || first.opts.Mode.Mixes(c.opts.Mode) || first.skippable() {
			continue
		}
		if why := w.unfair(first, c); why != "" {
			w.violate(order, "%v (came at %v) passed %v (came at %v), %s", c, c.arrived, first, first.joined, why)
		}
	}
}

// skippable reports whether a caller in the same queue has run out of time since c came.
func (c *caller) skippable() bool {
	return c.k.lockerView(c.l).outOfTimeAt >= c.arrived && !c.opts.Takeover && c.opts.MaxWait > 0
}

// unfair returns why later may not pass first, or "".
func (w *world) unfair(first, later *caller) string {
	calm := w.now >= w.calmSince(first.k)
	if first.l == later.l {
		// Those who enter together can all be granted, and one's provisional lease can run out unused.
		if calm || first.opts.Mode == wire.Exclusive && later.opts.Mode == wire.Exclusive {
			return "which is in the same locker"
		}
		return ""
	}
	var slack time.Duration
	if later.opts.Relay {
		slack = later.opts.RelaySlack * 102 / 100
	}
	switch s := first.k.lockerView(first.l); {
	case later.opts.Barging, w.marked(later.held, wonAtExpiry):
	case calm && later.arrived > first.joined+slack+w.tie(first):
		return "with no fault to blame"
	case s.ticket == first.value && w.now < s.ends && later.arrived > s.enqueuedAt+slack+2*us+w.driftSince(first) && !w.marked(later.held, wonBySetNX):
		return "whose ticket was in the store all along"
	}
	return ""
}

// checkProgress runs just before a lock's holders or waiters change, and looks
// back for a wait that nothing explains.
func (w *world) checkProgress(k *lock) {
	if len(k.waiters) == 0 {
		return
	}
	first, allowed := k.waiters[0], w.handOff()+w.foreignTurns.Gap*11/10
	since := max(k.changed, first.joined, w.calmSince(k), k.minHoldUntil, k.unattendedUntil)
	if c := k.minHolder; c != nil {
		since = max(since, c.began+c.opts.MinHold*103/100+w.roundTrip)
	}
	if first.opts.Barging {
		allowed += w.config.TicketTTL / 2
	}
	if w.now-since > allowed && w.hasRoom(k) {
		w.violate(progress, "%v has waited for %s since %v with nobody in its way", first, k.name, since)
	}
}

// hasRoom reports whether the next waiter could enter, whichever way a tie goes.
func (w *world) hasRoom(k *lock) bool {
	if len(k.holders) == 0 {
		return true
	}
	first := k.waiters[0]
	if w.foreignTurns.Every > 0 || first.skippable() {
		return false
	}
	for _, c := range k.waiters {
		if c.arrived > first.joined+2*w.tie(first) {
			continue
		}
		for _, h := range k.holders {
			if !h.opts.Mode.Mixes(c.opts.Mode) || c.opts.Mode > wire.Exclusive && len(k.holders) >= int(c.opts.Mode) {
				return false
			}
		}
	}
	return true
}

// checkPollRate catches a key that polls as fast as it is answered. While nobody comes
// or goes, the quickest proper polls are those that watch for a foreign turn's end.
func (w *world) checkPollRate(l *locker, r *wire.Request) {
	isPoll := r.Verb == wire.Acquire || r.Value == wire.NoValue && r.Participant == nil
	if !isPoll {
		return
	}
	const burst, quickest = 16, 4 * ms
	k := w.lock(r.Key)
	s := k.lockerView(l)
	if s.polls == 0 || s.pollsFrom < k.changed {
		s.polls, s.pollsFrom = 0, w.now
	}
	if s.polls++; s.polls > burst+int((w.now-s.pollsFrom)/quickest) {
		w.violate(pollRate, "%v has polled %s %d times since %v", l, k.name, s.polls, s.pollsFrom)
	}
}
