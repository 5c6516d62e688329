package deterministic

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// This file has the promises that hold under any fault. Only a holder that was evicted is excused.

// checkStart checks the lease that a caller is admitted on.
func (w *world) checkStart(c *caller) {
	left := c.validity()
	if left == 0 {
		w.violate(exclusion, "%v was admitted on a lease that had ended", c)
	}
	full := c.opts.TTL*98/100 - 3*ms - w.roundTrip
	if c.opts.Relay {
		full = min(full, c.opts.TTL/2)
	}
	if c.usage == locktable.Manual && left < full && w.calmSince(c.k) < c.joined {
		w.violate(results, "%v is owed a full lease, and has %v", c, left)
	}
}

// checkExclusion runs at each admission. Validity never comes back, so any overlap shows at the later one.
func (w *world) checkExclusion(c *caller) {
	mode, together, room := c.opts.Mode, 0, c.opts.Mode
	for _, h := range c.k.holders {
		// An eviction excuses nothing within a locker, which knows that it has a holder.
		excused := w.marked(h.held, evicted) || w.marked(c.held, evicted)
		switch {
		case h == c || h.validity() == 0 || h.sharesHoldWith(c):
		case !h.opts.Mode.Mixes(mode) && (!excused || h.l == c.l):
			w.violate(exclusion, "%v was admitted to %s, which %v holds", c, c.key, h)
		case !excused:
			together, room = together+1, max(room, h.opts.Mode)
		}
	}
	if mode > wire.Exclusive && together >= int(room) {
		w.violate(exclusion, "%v was admitted to %s beside %d others", c, c.key, together)
	}
	if w.now < c.k.minHoldUntil && !c.resumed && !w.marked(c.held, evicted) {
		w.violate(exclusion, "%v was admitted to %s in a minimum hold that lasts until %v", c, c.key, c.k.minHoldUntil)
	}
}

// checkReuse forbids a candidate whose value has been released. A late copy of that release
// could free the value's next hold, but the order of events that shows it is rare.
func (w *world) checkReuse(l *locker, r *wire.Request) {
	for _, t := range r.Candidates {
		if w.marked(t.Value, releaseSent) {
			w.violate(exclusion, "%v asks for the lock with %s after releasing it", l, t.Value)
		}
	}
	if r.Verb == wire.Release {
		w.mark(r.Value, releaseSent)
	}
}

// checkFence lets the fencing tokens of holders that can overlap come in either order.
func (w *world) checkFence(c *caller) {
	if !c.opts.Fenced {
		return
	}
	fence, kind := c.waiter.Hold().Fence, min(c.opts.Mode, 2)
	for other, highest := range c.k.fences {
		if fence <= 0 || fence <= highest && !kind.Mixes(wire.Mode(other)) && !w.marked(c.held, evicted) {
			w.violate(fencing, "%v has the fencing token %d for %s, after %d", c, fence, c.key, highest)
		}
	}
	c.k.fences[kind] = max(c.k.fences[kind], fence)
}

// checkBacking compares what holders trust with what the store has. It finds a broken
// lease even when no other caller happens to want the lock.
func (w *world) checkBacking(k *lock) {
	if w.skipVerify || len(k.holders) == 0 {
		return
	}
	state := w.store.Inspect(w.micros(), k.name)
	for _, h := range k.holders {
		left := h.validity()
		if left == 0 {
			continue
		}
		if h.l.clock() >= h.trusted {
			w.violate(exclusion, "the lease of %v has come back", h)
		}
		h.trusted = h.l.clock().Add(left)
		// A key lasts through its last millisecond, part of which has gone.
		if stored, ok := leaseIn(state, h.held); (!ok || stored+ms-w.now%ms < h.l.until(h.trusted)) && !w.marked(h.held, evicted) {
			w.violate(backing, "%v trusts %s for %v, and the store has it for %v", h, k.name, left, stored)
		}
	}
}

func leaseIn(state wire.State, value string) (time.Duration, bool) {
	for _, e := range state.Holders {
		if wire.EntryID(e.Value) == wire.EntryID(value) {
			return e.Time, true
		}
	}
	return 0, false
}

// checkLeftovers runs once every call has returned and every locker says that it has cleaned up.
func (w *world) checkLeftovers() {
	if len(w.violations) > 0 {
		return
	}
	if !w.quiet() {
		w.violate(progress, "nothing more will happen, and %d calls have not returned or a locker is busy", w.open)
	}
	for _, name := range slices.Sorted(maps.Keys(w.locks)) {
		w.checkCleanedUp(name)
	}
}

// checkCleanedUp looks for the values of lockers that have nothing left to do.
func (w *world) checkCleanedUp(name string) {
	state := w.store.Inspect(w.micros(), name)
	for _, e := range slices.Concat(state.Holders, state.Waiters) {
		if _, digest, lent := wire.ParseHold(e.Value); lent {
			w.checkNobodyAtWork(w.lock(name), digest, e)
			continue
		}
		l := w.channels[wire.OwnerChannel(prefix, e.Value)]
		if l != nil && l.hasCleanedUp() && !w.marked(e.Value, lateCandidate) && !strings.Contains(e.Value, ":rest=") {
			w.violate(leftovers, "%v has nothing left to do, and the store still has %s in %s", l, e.Value, name)
		}
	}
}

// holdMemory is how long the store may keep the record of a hold that has ended.
func (w *world) holdMemory() time.Duration {
	for _, k := range w.locks {
		if len(k.holds) > 0 {
			return wire.HoldMemory
		}
	}
	return 0
}

// checkEmpty runs when nothing is left to happen.
func (w *world) checkEmpty() {
	if len(w.violations) > 0 {
		return
	}
	for _, l := range w.lockers {
		if text := l.table.String(); text != "" || l.table.Busy() {
			w.violate(leftovers, "%v still has %s", l, text)
		}
	}
	if w.now += w.recoveryTime() + w.holdMemory() + w.foreignTurns.Every + w.foreignTurns.Gap; !w.store.Empty(w.micros()) {
		w.violate(leftovers, "the store does not empty by itself")
	}
}
