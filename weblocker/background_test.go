package weblocker_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

// delayReleases holds each release back on its way to Redis.
func (p *process) delayReleases(d time.Duration) {
	p.link.OnRequest(func(args []string) faultlink.Fault {
		if stepRequest("release")(args) {
			return faultlink.Fault{Request: faultlink.Hold, Wait: d}
		}
		return faultlink.Fault{}
	})
}

func TestBackgroundReleaseIsNotWaitedForExceptByClose(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(wl.WithBackgroundRelease())
		p.delayReleases(100 * time.Millisecond)
		start := time.Now()
		w.ok(p.try())
		w.took(start, 0, 0)
		w.true(w.value() != "", "the release was not delayed")
		w.ok(p.Close(w.Context()))
		w.true(w.value() == "", "Close left the key taken")
		p.awaitEvents(wl.EventReleased, 1)
	})
}

func TestBackgroundReleaseReportsAForgottenKeyEverywhereButInTheError(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithBackgroundRelease())
		w.ok(p.RunWithLock(w.Context(), ns, id, func(ctx context.Context) error { return w.redis.Del(ctx, lockKey).Err() }))
		p.awaitEvents(wl.EventLost, 1)
		p.wantMetric(1, "lost_locks_total")
		w.true(strings.Contains(p.logged(), "weblock: lock lost"), "log:\n%s", p.logged())
	})
}

func TestBackgroundReleaseStillReportsALeaseThatRanOut(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		w.process().hold(wl.WithBackgroundRelease(), wl.WithTTL(time.Second)).loses()
	})
}

func TestBackgroundReleaseRefusesNoLaterCallerInItsProcess(t *testing.T) {
	exclusive, shared, limited := wl.WithLimit(1), wl.WithShared(), wl.WithLimit(2)
	for name, modes := range map[string][2]wl.LockOption{
		"exclusive": {exclusive, exclusive}, "writer after readers": {shared, exclusive},
		"reader after writer": {exclusive, shared}, "limited": {limited, limited},
	} {
		for limit, oneAttempt := range map[string]wl.LockOption{"no wait": wl.WithNoWait(), "one attempt": wl.WithMaxAttempts(1)} {
			t.Run(name+", "+limit, func(t *testing.T) {
				simulated(t, func(w *world) {
					p := w.process(wl.WithBackgroundRelease())
					p.delayReleases(100 * time.Millisecond)
					for range 3 {
						w.ok(p.try(modes[0], oneAttempt))
						w.ok(p.try(modes[1], oneAttempt))
					}
					w.emptied()
				})
			})
		}
	}
}

func TestAKeyThatIsTakenAgainDuringItsBackgroundReleaseCostsNoScript(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(wl.WithBackgroundRelease())
		p.delayReleases(time.Millisecond)
		polls := p.link.Count(stepRequest("acquire"))
		for range 3 {
			w.ok(p.RunWithLock(w.Context(), ns, id, nothing))
		}
		w.true(polls() == 0, "a free key took %d polls", polls())
	})
}

func TestLockWithAHoldTokenWaitsForItsRelease(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(wl.WithBackgroundRelease())
		p.delayReleases(100 * time.Millisecond)
		token, err := p.acquire().Park(w.Context(), time.Minute)
		w.ok(err)
		lock, err := w.process().Resume(w.Context(), ns, id, token)
		w.ok(err)
		_, err = lock.Park(w.Context(), 0)
		w.ok(err)
		lock, err = p.Resume(w.Context(), ns, id, token)
		w.ok(errors.Join(err, lock.Release(w.Context())))
		w.true(w.value() == "", "Release returned before the hold had ended")
	})
}

func TestBackgroundReleasesAreBounded(t *testing.T) {
	onRedis(t, func(w *world) {
		const bound = 4096
		p := w.process(wl.WithBackgroundRelease(), wl.WithTTL(time.Hour), wl.WithCommandTimeout(time.Hour),
			wl.WithSlowThreshold(0), wl.WithLogSampleRate(0), wl.WithEventSampleRate(0))
		locks := make(chan *wl.Lock)
		for i := range bound + 1 {
			go func() {
				lock, err := p.Acquire(w.Context(), ns, strconv.Itoa(i))
				if locks <- lock; err != nil {
					w.Error(err)
				}
			}()
		}
		var held []*wl.Lock
		for range bound + 1 {
			held = append(held, <-locks)
		}
		p.link.Hang()
		for _, lock := range held[:bound] {
			w.ok(lock.Release(w.Context()))
		}
		remaining := make(chan string)
		go func() {
			_ = held[bound].Release(w.Context())
			remaining <- w.redis.Get(w.Context(), "lock:web:"+held[bound].Key().String()).Val()
		}()
		await(w, held[bound].Context().Done(), "the last release to begin")
		p.link.Resume()
		w.true(<-remaining == "", "the release beyond the bound was not waited for")
	})
}

func TestBackgroundReleaseRefusesNoCallerBehindAnotherWaiter(t *testing.T) {
	exclusive, shared, limited := wl.WithLimit(1), wl.WithShared(), wl.WithLimit(2)
	const replyDelay = 10 * time.Millisecond
	for name, c := range map[string]struct {
		holders []wl.LockOption
		mode    wl.LockOption
	}{
		"limited":              {[]wl.LockOption{limited, limited}, limited},
		"readers after writer": {[]wl.LockOption{exclusive}, shared},
	} {
		for _, waiterComes := range []string{"before the releases", "with the caller", "well before the caller"} {
			t.Run(name+", the waiter comes "+waiterComes, func(t *testing.T) {
				simulated(t, func(w *world) {
					p := w.process(wl.WithBackgroundRelease())
					var locks []*wl.Lock
					for _, mode := range c.holders {
						locks = append(locks, p.acquire(mode))
					}
					p.link.OnRequest(func(args []string) faultlink.Fault {
						if stepRequest("release")(args) {
							return faultlink.Fault{Request: faultlink.Hold, Wait: 100 * time.Millisecond}
						}
						return faultlink.Fault{Reply: faultlink.Hold, Wait: replyDelay}
					})
					var waiter *job
					if waiterComes == "before the releases" {
						waiter = p.start(c.mode)
						time.Sleep(time.Second)
					}
					for _, lock := range locks {
						w.ok(lock.Release(w.Context()))
					}
					if waiter == nil {
						waiter = p.start(c.mode)
					}
					if waiterComes == "well before the caller" {
						time.Sleep(2 * replyDelay)
					}
					w.ok(p.try(c.mode, wl.WithNoWait()))
					waiter.passes()
					w.emptied()
				})
			})
		}
	}
}

func TestCallerThatWaitedForABackgroundReleaseIsRefusedIfTheKeyIsStillTaken(t *testing.T) {
	simulated(t, func(w *world) {
		limited, p, other := wl.WithLimit(3), w.process(wl.WithBackgroundRelease()), w.process()
		lock := p.acquire(limited)
		other.hold(limited)
		other.hold(limited)
		other.queue(limited) // the released permit goes to this one
		p.queue(limited)
		p.delayReleases(100 * time.Millisecond)
		w.ok(lock.Release(w.Context()))
		start := time.Now()
		w.refused(p.try(limited, wl.WithNoWait()), wl.ErrLocked)
		w.took(start, 0, 100*time.Millisecond)
	})
}

func TestHungBackgroundReleaseIsAnOutageToTheCallerBehindIt(t *testing.T) {
	exclusive, shared, limited := wl.WithLimit(1), wl.WithShared(), wl.WithLimit(2)
	for name, modes := range map[string][2]wl.LockOption{
		"exclusive": {exclusive, exclusive}, "writer after reader": {shared, exclusive}, "limited": {limited, limited},
	} {
		for limit, opts := range map[string][]wl.LockOption{
			"no wait":                     {wl.WithNoWait()},
			"a short wait":                {wl.WithMaxAttempts(3), wl.WithMaxWait(time.Second)},
			"a wait past the release end": {wl.WithMaxAttempts(3), wl.WithMaxWait(3 * time.Second)},
		} {
			t.Run(name+", "+limit, func(t *testing.T) {
				simulated(t, func(w *world) {
					p := w.process(wl.WithBackgroundRelease())
					lock := p.acquire(modes[0])
					p.link.Hang()
					w.ok(lock.Release(w.Context()))
					time.Sleep(time.Millisecond)
					w.refused(p.try(append(opts, modes[1])...), wl.ErrUnavailable)
				})
			})
		}
	}
}

func TestCloseWaitsForTheEventsOfABackgroundRelease(t *testing.T) {
	simulated(t, func(w *world) {
		var delivered atomic.Bool
		p := w.process(wl.WithBackgroundRelease(), onFirst(wl.EventLost, last, func() {
			time.Sleep(time.Second)
			delivered.Store(true)
		}))
		p.delayReleases(100 * time.Millisecond)
		w.ok(p.RunWithLock(w.Context(), ns, id, func(ctx context.Context) error { return w.redis.Del(ctx, lockKey).Err() }))
		w.ok(p.Close(w.Context()))
		inTime := delivered.Load()
		time.Sleep(time.Second)
		w.true(inTime, "Close returned before the loss was reported")
	})
}

func TestObserverOfABackgroundReleaseMayCallClose(t *testing.T) {
	simulated(t, func(w *world) {
		var p *process
		var start time.Time
		closed := make(chan error)
		p = w.process(wl.WithBackgroundRelease(), onFirst(wl.EventReleased, last, func() {
			start = time.Now()
			closed <- p.Close(context.Background())
		}))
		p.delayReleases(time.Millisecond)
		w.ok(p.try())
		w.ok(<-closed)
		w.took(start, 0, 2*time.Second) // one command timeout
	})
}
