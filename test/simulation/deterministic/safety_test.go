package deterministic

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// This file has the promises that hold in any weather, but for a holder that was evicted.

// checkStart judges the lease that a caller is admitted on.
func (w *world) checkStart(c *caller) {
	left := c.validity()
	if left == 0 {
		w.breach(exclusion, "%v was admitted on a lease that had ended", c)
	}
	whole := c.spec.TTL*98/100 - 3*ms - w.trip
	if c.spec.Relay {
		whole = min(whole, c.spec.TTL/2)
	}
	if c.use == locktable.Detached && left < whole && w.calmSince(c.k) < c.joined {
		w.breach(honesty, "%v is owed a whole lease, and has %v", c, left)
	}
}

// checkExclusion runs at each admission. Validity never comes back, so any overlap shows at the later one.
func (w *world) checkExclusion(c *caller) {
	mode, together, room := c.spec.Mode, 0, c.spec.Mode
	for _, h := range c.k.holders {
		// An eviction excuses nothing within a locker, which knows that it has a holder.
		excused := w.marked(h.held, evicted) || w.marked(c.held, evicted)
		switch {
		case h == c || h.validity() == 0:
		case !h.spec.Mode.Mixes(mode) && (!excused || h.l == c.l):
			w.breach(exclusion, "%v was admitted to %s, which %v holds", c, c.key, h)
		case !excused:
			together, room = together+1, max(room, h.spec.Mode)
		}
	}
	if mode > wire.Exclusive && together >= int(room) {
		w.breach(exclusion, "%v was admitted to %s beside %d others", c, c.key, together)
	}
	if w.now < c.k.restsUntil && !w.marked(c.held, evicted) {
		w.breach(exclusion, "%v was admitted to %s in a minimum hold that lasts until %v", c, c.key, c.k.restsUntil)
	}
}

// checkReuse does not wait for the rare order in which a late release frees the value's next hold.
func (w *world) checkReuse(l *locker, r *wire.Request) {
	for _, t := range r.Candidates {
		if w.marked(t.Value, letGo) {
			w.breach(exclusion, "%v claims with %s after releasing it", l, t.Value)
		}
	}
	if r.Verb == wire.Release {
		w.mark(r.Value, letGo)
	}
}

// checkFence lets the tokens of holders that can overlap come in either order.
func (w *world) checkFence(c *caller) {
	if !c.spec.Fenced {
		return
	}
	fence, kind := c.waiter.Hold().Fence, min(c.spec.Mode, 2)
	for other, highest := range c.k.fences {
		if fence <= 0 || fence <= highest && !kind.Mixes(wire.Mode(other)) && !w.marked(c.held, evicted) {
			w.breach(fencing, "%v has the fence %d for %s, after %d", c, fence, c.key, highest)
		}
	}
	c.k.fences[kind] = max(c.k.fences[kind], fence)
}

// audit compares what holders trust with what the store has. It finds a broken
// lease even when no rival happens to be there.
func (w *world) audit(k *lock) {
	if w.hasty || len(k.holders) == 0 {
		return
	}
	state := w.store.Inspect(w.micros(), k.name)
	for _, h := range k.holders {
		left := h.validity()
		if left == 0 {
			continue
		}
		if h.l.clock() >= h.trusted {
			w.breach(exclusion, "the lease of %v has come back", h)
		}
		h.trusted = h.l.clock().Add(left)
		// A key lasts through its last millisecond, part of which has gone.
		if stored, ok := leaseIn(state, h.held); (!ok || stored+ms-w.now%ms < h.l.until(h.trusted)) && !w.marked(h.held, evicted) {
			w.breach(backing, "%v trusts %s for %v, and the store has it for %v", h, k.name, left, stored)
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
		w.breach(progress, "nothing more will happen, and %d calls have not returned or a locker is busy", w.open)
	}
	for _, name := range slices.Sorted(maps.Keys(w.locks)) {
		w.checkSwept(name)
	}
}

// checkSwept looks for the values of lockers that have nothing left to do.
func (w *world) checkSwept(name string) {
	state := w.store.Inspect(w.micros(), name)
	for _, e := range slices.Concat(state.Holders, state.Waiters) {
		l := w.channels[wire.OwnerChannel(prefix, e.Value)]
		if l != nil && l.idle() && !l.dead && !l.closed && !l.careless && !w.marked(e.Value, stray) && !strings.Contains(e.Value, ":rest=") {
			w.breach(leftovers, "%v has nothing left to do, and the store still has %s in %s", l, e.Value, name)
		}
	}
}

// checkEmpty runs when nothing is left to happen.
func (w *world) checkEmpty() {
	if len(w.violations) > 0 {
		return
	}
	for _, l := range w.lockers {
		if text := l.table.String(); text != "" || l.table.Busy() {
			w.breach(leftovers, "%v still has %s", l, text)
		}
	}
	if w.now += w.aftermath() + w.turns.Every + w.turns.Gap; !w.store.Empty(w.micros()) {
		w.breach(leftovers, "the store does not empty by itself")
	}
}
