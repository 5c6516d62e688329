package weblocker_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

const farRoundTrip = 20 * time.Millisecond

func numberedKeys(namespace string, n int) (keys []wl.Key) {
	for i := range n {
		keys = append(keys, wl.Key{Namespace: namespace, ID: fmt.Sprintf("%04d", i)})
	}
	return keys
}

func (w *world) isTaken(key wl.Key) bool {
	return w.redis.Exists(w.Context(), "lock:web:"+key.String()).Val() == 1
}

func TestFreeKeysAreTakenTogether(t *testing.T) {
	for _, c := range []struct {
		name       string
		keys       []wl.Key
		opts       []wl.LockOption
		roundTrips time.Duration
	}{
		{"2 keys", numberedKeys(ns, 2), nil, 1},
		{"100 keys", numberedKeys(ns, 100), nil, 1},
		{"1,000 keys", numberedKeys(ns, 1000), nil, 4},
		{"fenced, with no wait", numberedKeys(ns, 3), []wl.LockOption{wl.WithFencing(), wl.WithNoWait()}, 1},
		{"a parent and its child", append(numberedKeys(ns, 1), numberedKeys("project", 1)...), []wl.LockOption{wl.WithSharedNamespaces("project")}, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulated(t, func(w *world) {
				p := w.processWith(nil, wl.WithLogSampleRate(0))
				w.ok(p.RunWithLocks(w.Context(), numberedKeys("warm-up", 2), nothing)) // opens connections and loads the scripts
				p.link.SetDelay(farRoundTrip / 2)
				start := time.Now()
				w.ok(p.RunWithLocks(w.Context(), c.keys, func(ctx context.Context) error {
					w.took(start, farRoundTrip, c.roundTrips*farRoundTrip)
					for _, key := range c.keys {
						_, held := p.Held(ctx, key.Namespace, key.ID)
						w.true(held, "%v is not held", key)
					}
					return nil
				}, c.opts...))
				p.wantMetric(float64(len(c.keys)+2), "acquisitions_total", "acquired")
				p.wantMetric(0, "waiters")
				w.emptied()
			})
		})
	}
}

func TestCallThatMustWaitKeepsOnlyTheKeysBeforeAndShowsNoOtherHold(t *testing.T) {
	for taken := range 3 {
		t.Run(fmt.Sprint("key ", taken), func(t *testing.T) {
			each(t, func(w *world) {
				keys, p := numberedKeys(ns, 4), w.process()
				holder, err := w.process().Acquire(w.Context(), ns, keys[taken].ID)
				w.ok(err)
				j := p.startWith(func(ctx context.Context, fn func(context.Context) error) error {
					return p.RunWithLocks(ctx, keys, fn, wl.WithMinHold(time.Hour))
				})
				p.awaitEvents(wl.EventAttempt, taken+1)
				w.eventually("the later keys to be free", func() bool { return !w.isTaken(keys[taken+1]) && !w.isTaken(keys[3]) })
				w.true(len(p.seen(wl.EventAcquired)) == taken && len(p.seen(wl.EventReleased, wl.EventGaveUp)) == 0, "events %v", p.seen())
				p.wantMetric(float64(taken), "holders")
				w.ok(holder.Release(w.Context()))
				j.passes()
				p.wantMetric(4, "acquisitions_total")
			})
		})
	}
}

func TestLaterKeysAreFreedWhileAnObserverHangs(t *testing.T) {
	simulated(t, func(w *world) {
		keys, stuck, done := numberedKeys(ns, 2), make(chan struct{}), make(chan error)
		holder, err := w.process().Acquire(w.Context(), ns, keys[0].ID)
		w.ok(err)
		p := w.process(onFirst(wl.EventQueued, keys[0], func() { <-stuck }))
		go func() { done <- p.RunWithLocks(w.Context(), keys, nothing) }()
		time.Sleep(10 * time.Millisecond)
		w.true(!w.isTaken(keys[1]), "it waits for one key and holds a later one")
		close(stuck)
		w.ok(holder.Release(w.Context()))
		w.ok(<-done)
	})
}

func TestReservationPassesNoWaiter(t *testing.T) {
	each(t, func(w *world) {
		reader, p := w.process().hold(wl.WithShared()), w.process()
		writer := w.process().queue()
		both := p.startBoth(wl.WithShared())
		p.awaitEvents(wl.EventAttempt, 2)
		both.waits()
		w.ok(reader.finish())
		writer.passes()
		both.passes()
	})
}

func TestReservationUsesUpNoRoomInAQueue(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(wl.WithMaxWaiters(1))
		p.link.SetDelay(farRoundTrip / 2)
		both := p.startBoth()
		single := p.start()
		both.passes()
		single.passes()
	})
}

// takeOneByOne has the process wait for the early key. For the next second it then asks for no later key together with that.
func (p *process) takeOneByOne() {
	p.w.Helper()
	_, err := p.w.process().Acquire(p.w.Context(), early.Namespace, early.ID, wl.WithTTL(10*time.Millisecond))
	p.w.ok(err)
	p.w.ok(p.RunWithLocks(p.w.Context(), []wl.Key{early, last}, nothing))
}

func TestNoKeyIsReservedBehindOneThatWasLatelyTaken(t *testing.T) {
	simulated(t, func(w *world) {
		keys, p := []wl.Key{early, last}, w.process()
		p.takeOneByOne()
		p.link.SetDelay(farRoundTrip / 2)
		for _, roundTrips := range []time.Duration{2, 1} {
			start := time.Now()
			w.ok(p.RunWithLocks(w.Context(), keys, func(context.Context) error {
				w.took(start, roundTrips*farRoundTrip, roundTrips*farRoundTrip)
				return nil
			}))
			time.Sleep(time.Second)
		}
	})
}

func TestRefusedCallLeavesNothingThatRefusesTheNextCaller(t *testing.T) {
	for name, c := range map[string]struct {
		taken, free wl.Key
		mode        wl.LockOption
	}{
		"a discarded reservation":  {early, last, wl.WithLimit(1)},
		"a shared key rolled back": {last, early, wl.WithShared()},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(w *world) {
				_, err := w.process().Acquire(w.Context(), ns, c.taken.ID)
				w.ok(err)
				p := w.process()
				w.ok(p.RunWithLocks(w.Context(), numberedKeys("warm-up", 2), nothing)) // loads the scripts
				p.delayReleases(100 * time.Millisecond)
				w.refused(p.RunWithLocks(w.Context(), []wl.Key{early, last}, nothing, c.mode, wl.WithNoWait()), wl.ErrLocked)
				time.Sleep(time.Millisecond)
				w.ok(p.RunWithLock(w.Context(), ns, c.free.ID, nothing, wl.WithNoWait()))
			})
		})
	}
}

// The first clean-up overtakes the reservation's attempt, so the key is freed only by a second one.
func TestUnansweredReservationRefusesNoLaterCaller(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		w.ok(p.RunWithLocks(w.Context(), numberedKeys("warm-up", 2), nothing))
		arrives := make(chan struct{})
		attempt := p.link.Once(func(args []string) bool { return slices.Contains(args, lockKey) },
			faultlink.Fault{Before: func() { <-arrives }, Reply: faultlink.Hold})
		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Millisecond)
		defer cancel()
		w.refused(p.RunWithLocks(ctx, []wl.Key{early, last}, nothing), context.DeadlineExceeded)
		time.Sleep(time.Millisecond)
		close(arrives)
		await(w, attempt.Answered, "the grant")
		next := p.start(wl.WithNoWait())
		attempt.Release()
		next.passes()
		w.emptied()
	})
}
