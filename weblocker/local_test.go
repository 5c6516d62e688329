package weblocker_test

import (
	"testing"
	"time"

	wl "github.com/weblock/weblock/weblocker"
)

// The scenarios that NewLocal shares with Redis go through alsoLocal.

func TestLocalLeaseExpiresOnTheRealClock(t *testing.T) {
	t.Parallel()
	w := &world{T: t}
	p := w.process()
	start := time.Now()
	forgotten := p.acquire(wl.WithTTL(200 * time.Millisecond))
	next := p.acquire()
	w.took(start, 199*time.Millisecond, 0)
	w.lost(forgotten.Context())
	w.is(forgotten.Release(w.Context()), wl.ErrLockLost)
	w.true(w.value() == next.Value(), "the successor's key did not survive")
}

func TestRenewalFenceMinimumHoldAndForcedReleaseInOneProcess(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		p := w.process(wl.WithIdentity("web-1"))
		w.ok(p.Ping(w.Context()))
		first := p.hold(wl.WithFencing(), wl.WithTTL(time.Second), wl.WithAutoRenew(wl.Forever))
		second := p.start(wl.WithFencing(), wl.WithMinHold(time.Second))
		time.Sleep(5 * time.Second)
		second.waits()

		start := time.Now()
		n, err := p.ForceReleaseHost(w.Context(), "web-1")
		w.true(n == 1 && err == nil, "evicted %d: %v", n, err)
		first.loses()
		second.passes()
		before, _ := first.lock.Fence()
		after, _ := second.lock.Fence()
		w.true(0 < before && before < after, "fence %d after %d", after, before)

		w.true(w.refused(p.try(wl.WithNoWait()), wl.ErrLocked).Holder.Resting, "the holder is not in its minimum hold")
		w.ok(p.try())
		w.took(start, 998*time.Millisecond, 1005*time.Millisecond)
		w.emptied()
	})
}

func TestLocalLockersKnowNothingOfEachOther(t *testing.T) {
	onLocal(t, func(w *world) {
		w.process().hold()
		w.ok(w.open("local:").try(wl.WithNoWait()))
	})
}
