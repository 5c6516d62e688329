package deterministic

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// handOff is the longest that a lock may stand idle with no fault to blame: a
// release, a grant and its confirmation, behind a request that was in flight.
func (w *world) handOff() time.Duration { return 4*w.trip + 3*ms }

// tie is how close two arrivals in different lockers must be to go in either order.
// A place is worked out from the time waited, so drift counts too.
func (w *world) tie(first *caller) time.Duration { return 2*w.trip + 2*us + w.driftSince(first) }

func (w *world) driftSince(c *caller) time.Duration {
	if !w.drifting {
		return 0
	}
	return (w.now - c.arrived) / 49
}

// checkOrder judges c's admission against everybody who came before it and still waits.
func (w *world) checkOrder(c *caller) {
	for _, first := range c.k.waiters {
		if first == c || c.spec.Takeover {
			return
		}
		if first.spec.Barging || first.spec.Mode.Mixes(c.spec.Mode) || first.skippable() {
			continue
		}
		if why := w.unfair(first, c); why != "" {
			w.breach(order, "%v (came at %v) passed %v (came at %v), %s", c, c.arrived, first, first.joined, why)
		}
	}
}

// skippable reports whether a caller in the same queue has run out of time since c came.
func (c *caller) skippable() bool {
	return c.k.side(c.l).lapsed >= c.arrived && !c.spec.Takeover && c.spec.MaxWait > 0
}

// unfair returns why later may not pass first, or "".
func (w *world) unfair(first, later *caller) string {
	calm := w.now >= w.calmSince(first.k)
	if first.l == later.l {
		// Those who enter together can all be seated, and a short lease run out unused.
		if calm || first.spec.Mode == wire.Exclusive && later.spec.Mode == wire.Exclusive {
			return "which is in the same locker"
		}
		return ""
	}
	var slack time.Duration
	if later.spec.Relay {
		slack = later.spec.RelaySlack * 102 / 100
	}
	switch s := first.k.side(first.l); {
	case later.spec.Barging:
	case calm && later.arrived > first.joined+slack+w.tie(first):
		return "with no fault to blame"
	case s.ticket == first.value && w.now < s.ends && later.arrived > s.filed+slack+2*us+w.driftSince(first) && !w.marked(later.held, unchecked):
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
	first, allowed := k.waiters[0], w.handOff()+w.turns.Gap*11/10
	since := max(k.changed, first.joined, w.calmSince(k), k.restsUntil)
	if c := k.resting; c != nil {
		since = max(since, c.began+c.spec.MinHold*103/100+w.trip)
	}
	if first.spec.Barging {
		allowed += w.config.TicketTTL / 2
	}
	if w.now-since > allowed && w.hasRoom(k) {
		w.breach(progress, "%v has waited for %s since %v with nobody in its way", first, k.name, since)
	}
}

// hasRoom reports whether the next waiter could enter, whichever way a tie goes.
func (w *world) hasRoom(k *lock) bool {
	if len(k.holders) == 0 {
		return true
	}
	first := k.waiters[0]
	if w.turns.Every > 0 || first.skippable() {
		return false
	}
	for _, c := range k.waiters {
		if c.arrived > first.joined+2*w.tie(first) {
			continue
		}
		for _, h := range k.holders {
			if !h.spec.Mode.Mixes(c.spec.Mode) || c.spec.Mode > wire.Exclusive && len(k.holders) >= int(c.spec.Mode) {
				return false
			}
		}
	}
	return true
}

// checkPace catches a key that polls as fast as it is answered. While nobody comes
// or goes, the quickest honest polls are those that watch for a foreign turn's end.
func (w *world) checkPace(l *locker, r *wire.Request) {
	if r.Verb != wire.Acquire && r.Value != wire.NoValue {
		return
	}
	const burst, quickest = 16, 4 * ms
	k := w.lock(r.Key)
	s := k.side(l)
	if s.polls == 0 || s.pollsFrom < k.changed {
		s.polls, s.pollsFrom = 0, w.now
	}
	if s.polls++; s.polls > burst+int((w.now-s.pollsFrom)/quickest) {
		w.breach(pace, "%v has polled %s %d times since %v", l, k.name, s.polls, s.pollsFrom)
	}
}
