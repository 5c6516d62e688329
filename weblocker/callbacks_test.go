package weblocker_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	wl "github.com/weblock/weblock/weblocker"
)

// These tests are about user code that runs between a grant and the work, or inside a release.

// onFirst runs fn in an observer, at the first event of this kind for this key.
func onFirst(kind wl.EventKind, key wl.Key, fn func()) wl.Option {
	var seen atomic.Bool
	return wl.WithObserver(func(_ context.Context, e wl.Event) {
		if e.Kind == kind && e.Key == key && !seen.Swap(true) {
			fn()
		}
	})
}

func (w *world) mustNotRun(context.Context) error {
	w.Error("the work ran")
	return nil
}

func TestObserverThatOutlastsTheLeaseSendsTheCallBackToTheQueue(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		p := w.process(wl.WithTTL(time.Second), onFirst(wl.EventAcquired, last, func() { time.Sleep(2 * time.Second) }))
		slow := p.start()
		other := w.process().hold(wl.WithTTL(time.Minute))
		time.Sleep(5 * time.Second)
		slow.waits()
		w.ok(other.finish())
		w.true(slow.enters().lock.Validity() > 0, "the work started with no lease")
		w.ok(slow.finish())
		p.wantMetric(0, "holders")
		p.wantMetric(0, "waiters")
	})
}

func TestLeasesThatASlowObserverUsesUpCountAsAttempts(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		p := w.process(wl.WithObserver(func(_ context.Context, e wl.Event) {
			if e.Kind == wl.EventAcquired {
				time.Sleep(2 * time.Second)
			}
		}))
		err := p.RunWithLock(w.Context(), ns, id, w.mustNotRun, wl.WithTTL(time.Second), wl.WithMaxAttempts(3))
		w.true(w.refused(err, wl.ErrTimeout).Attempts == 3, "%v", err)
	})
}

func TestWorkDoesNotStartIfAnOuterLockIsLostDuringAnObserver(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		p := w.process(onFirst(wl.EventAcquired, last, func() { time.Sleep(2 * time.Second) }))
		outer, err := p.Acquire(w.Context(), early.Namespace, early.ID, wl.WithTTL(time.Second))
		w.ok(err)
		w.refused(p.RunWithLock(outer.Context(), ns, id, w.mustNotRun, wl.WithMinHold(time.Hour)), context.Canceled)
		w.ok(p.try(wl.WithNoWait())) // no work ran, so there is no minimum hold
		p.wantMetric(0, "holders")
	})
}

func TestAcquiredLockEndsWithAnOuterLockThatWasLostDuringItsWait(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		p := w.process(onFirst(wl.EventAcquired, last, func() { time.Sleep(2 * time.Second) }))
		outer, err := p.Acquire(w.Context(), early.Namespace, early.ID, wl.WithTTL(time.Second))
		w.ok(err)
		ctx := context.WithoutCancel(outer.Context())
		inner, err := p.Acquire(ctx, ns, id)
		w.ok(err)
		w.is(context.Cause(inner.Context()), wl.ErrLockLost)
		w.ok(inner.Release(ctx))

		later, err := p.Acquire(ctx, ns, id) // by now the context holds nothing
		w.ok(err)
		w.ok(later.Context().Err())
	})
}

func TestJoinedWorkDoesNotStartOnALeaseThatEndedDuringAnObserver(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		p := w.process(onFirst(wl.EventReentered, last, func() { time.Sleep(time.Minute) }))
		outer := p.acquire(wl.WithTTL(time.Second))
		err := p.RunWithLock(outer.Context(), ns, id, w.mustNotRun, wl.WithReentry(wl.ReentryJoin), wl.WithAutoRenew(wl.Forever))
		w.refused(err, context.Canceled)
	})
}

func TestACallThatHangsBeforeItJoinsKeepsNoLock(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		stuck, done := make(chan struct{}), make(chan error)
		p := w.process(onFirst(wl.EventReentered, last, func() { <-stuck }))
		outer := p.acquire(wl.WithTTL(time.Second), wl.WithAutoRenew(wl.Forever))
		go func() { done <- p.RunWithLock(outer.Context(), ns, id, w.mustNotRun, wl.WithReentry(wl.ReentryJoin)) }()
		time.Sleep(time.Second)
		w.release(outer)
		time.Sleep(time.Minute)
		taken := w.keys()
		close(stuck)
		err := <-done
		w.true(len(taken) == 0, "%q are still taken", taken)
		w.refused(err, context.Canceled)
	})
}

// A callbackHandler passes the message of each record to a function.
type callbackHandler struct {
	slog.Handler
	handle func(message string)
}

func logTo(handle func(message string)) wl.Option {
	return wl.WithLogger(slog.New(callbackHandler{slog.DiscardHandler, handle}))
}

func (callbackHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h callbackHandler) Handle(_ context.Context, r slog.Record) error {
	h.handle(r.Message)
	return nil
}

func TestLockLapsesWhileUserCodeHangsBeforeTheWork(t *testing.T) {
	hooks := map[string]func(hang func()) wl.Option{
		"queued":   func(hang func()) wl.Option { return onFirst(wl.EventQueued, last, hang) },
		"attempt":  func(hang func()) wl.Option { return onFirst(wl.EventAttempt, last, hang) },
		"acquired": func(hang func()) wl.Option { return onFirst(wl.EventAcquired, last, hang) },
		"log": func(hang func()) wl.Option {
			return logTo(func(message string) {
				if message == "weblock: acquired" {
					hang()
				}
			})
		},
	}
	for name, hook := range hooks {
		for count, keys := range map[string][]wl.Key{"one key": {last}, "two keys": {early, last}} {
			t.Run(name+", "+count, func(t *testing.T) {
				alsoLocal(t, simulated, func(w *world) {
					stuck, done := make(chan struct{}), make(chan error)
					p := w.process(hook(func() { <-stuck }), wl.WithTTL(time.Second), wl.WithAutoRenew(wl.Forever))
					go func() { done <- p.RunWithLocks(w.Context(), keys, w.mustNotRun, wl.WithMaxWait(time.Second)) }()
					time.Sleep(1100 * time.Millisecond)
					taken := w.keys()
					close(stuck)
					err := <-done
					w.true(len(taken) == 0, "%q are still taken", taken)
					w.refused(err, wl.ErrTimeout) // Redis is healthy, so nobody may fail open
				})
			})
		}
	}
}

func TestSeveralKeysDoNotStartIfAnEarlierOneWasLostWhileTheLastWasTaken(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		var p *process
		p = w.process(onFirst(wl.EventAcquired, last, func() {
			if n, err := p.ForceRelease(w.Context(), early.Namespace, early.ID); n != 1 || err != nil {
				w.Errorf("evicted %d: %v", n, err)
			}
		}))
		w.ok(p.RunWithLocks(w.Context(), []wl.Key{early, last}, func(ctx context.Context) error {
			if _, held := p.Held(ctx, early.Namespace, early.ID); !held {
				return errors.New("the work started without the earlier key")
			}
			return nil
		}))
	})
}

func TestObserverMayReleaseTheLockOfItsEvent(t *testing.T) {
	endings := map[string]func(*wl.Lock) error{
		"Release": func(lock *wl.Lock) error { return lock.Release(context.Background()) },
		"Park": func(lock *wl.Lock) error {
			_, err := lock.Park(context.Background(), time.Second)
			return err
		},
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			onRedis(t, func(w *world) { // a mutex that is never unlocked would stop a fake clock
				var lock *wl.Lock
				p := w.process(wl.WithObserver(func(ctx context.Context, e wl.Event) {
					if e.Kind == wl.EventLost {
						_ = lock.Release(ctx)
					}
				}))
				lock = p.acquire()
				w.ok(w.redis.Del(w.Context(), lockKey).Err())
				var err error
				done := make(chan struct{})
				go func() { defer close(done); err = end(lock) }()
				await(w, done, name)
				w.is(err, wl.ErrLockLost)
			})
		})
	}
}

func TestEventsArriveAfterObserversHaveEndedTheirGoroutines(t *testing.T) {
	onLocal(t, func(w *world) {
		const calls = 100
		p := w.process(wl.WithSlowThreshold(time.Millisecond), wl.WithObserver(func(_ context.Context, e wl.Event) {
			if e.Kind == wl.EventSlow {
				runtime.Goexit()
			}
		}))
		for i := range calls {
			w.ok(p.RunWithLock(w.Context(), ns, id, func(context.Context) error {
				time.Sleep(time.Second)
				w.true(len(p.seen(wl.EventSlow)) == i+1, "call %d was not reported as slow", i)
				return nil
			}))
		}
		w.true(len(p.seen(wl.EventReleased)) == calls, "%d releases were reported", len(p.seen(wl.EventReleased)))
	})
}

func TestObserverThatEndsItsGoroutineHidesNoLossOfOneOfSeveralKeys(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(onFirst(wl.EventLost, last, runtime.Goexit))
		err := p.RunWithLocks(w.Context(), []wl.Key{early, last}, func(ctx context.Context) error {
			return w.redis.Del(ctx, lockKey).Err()
		})
		w.is(err, wl.ErrLockLost)
	})
}

func TestBackgroundLogLinesArriveAfterAHandlerHasEndedItsGoroutine(t *testing.T) {
	onLocal(t, func(w *world) {
		var mu sync.Mutex
		var messages []string
		p := w.process(logTo(func(message string) {
			if strings.Contains(message, "hot key") {
				mu.Lock()
				defer mu.Unlock()
				messages = append(messages, message)
				runtime.Goexit()
			}
		}))
		p.hold(wl.WithTTL(time.Hour))
		for range 2 {
			for range 5 {
				w.refused(p.try(wl.WithMaxWait(time.Millisecond)), wl.ErrTimeout)
			}
			time.Sleep(time.Minute)
		}
		synctest.Wait()
		w.true(slices.Equal(messages, []string{"weblock: hot key", "weblock: hot key"}), "logged %q", messages)
	})
}
