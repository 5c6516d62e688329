package combinations

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// observe records an event in its claim, and may then stall.
func (w *world) observe(ctx context.Context, e weblocker.Event) {
	c := callOf(ctx)
	w.locked(func() {
		k, at := w.claimFor(c, e), e.Time.Sub(w.start)
		k.events = append(k.events, e.Kind)
		switch e.Kind {
		case weblocker.EventQueued:
			k.queued = at
		case weblocker.EventAcquired:
			k.acquired = at
		case weblocker.EventGaveUp:
			k.gaveUp = at
		case weblocker.EventReleased, weblocker.EventLost:
			k.ended, k.lost = at, e.Kind == weblocker.EventLost
		}
		w.tracef("%v: %v at %v: %v", k, e.Kind, at, e.Err)
	})
	if w.has(slowObserver) {
		w.mayStall(c, e.Kind.String())
	}
}

func (w *world) claimFor(c *call, e weblocker.Event) *claim {
	for _, k := range slices.Backward(w.claims) {
		if k.call == c && k.serial == e.Serial {
			return k
		}
	}
	k := &claim{call: c, key: e.Key, serial: e.Serial, queued: never, acquired: never, gaveUp: never, ended: never}
	w.claims = append(w.claims, k)
	return k
}

// mayStall is at times slow, and at times hangs for several TTLs.
func (w *world) mayStall(c *call, event string) {
	var length time.Duration
	w.locked(func() {
		if c.dice.chance(0.03) {
			length = oneOf(c.dice, c.dice.between(100*time.Microsecond, c.ttl), c.dice.between(c.ttl*9/10, 4*c.ttl))
			c.stalls = append(c.stalls, stall{interval{w.now(), w.now() + length}, event})
			w.tasks++
			w.tracef("%v stalls for %v on %q", c, length, event)
		}
	})
	if length == 0 {
		return
	}
	w.auditAfter(c, length/20, length/10)
	w.auditAfter(c, length*9/10, length)
	time.Sleep(length)
	w.locked(func() { w.tasks-- })
}

// A logHandler records evictions, which no event tells of, and may stall.
type logHandler struct{ w *world }

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn || h.w.has(slowLog)
}

func (h logHandler) Handle(ctx context.Context, r slog.Record) error {
	w, c := h.w, callOf(ctx)
	for attr := range r.Attrs {
		if r.Message != "weblock: evicted a holder" || attr.Key != "holder" {
			continue
		}
		w.locked(func() {
			if victim := attr.Value.String(); c == nil {
				w.recordEviction(victim, w.now(), true)
			} else {
				w.recordEviction(victim, c.deadlineAfter(c.arrived), false)
				c.tookOver = leaseOf(victim)
			}
		})
	}
	if c != nil && w.has(slowLog) {
		w.mayStall(c, strings.TrimPrefix(r.Message, "weblock: "))
	}
	return nil
}

func (h logHandler) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h logHandler) WithGroup(string) slog.Handler      { return h }
