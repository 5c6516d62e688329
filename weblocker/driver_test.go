package weblocker_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

func TestSeveralKeysWithNoWaitNeverStartAgain(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		p.takeOneByOne()
		before := len(p.seen(wl.EventAttempt))
		p.link.OnRequest(func(args []string) faultlink.Fault {
			if anyRequest(args) {
				return faultlink.Fault{Reply: faultlink.Hold, Wait: 60 * time.Millisecond}
			}
			return faultlink.Fault{}
		})
		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		err := p.RunWithLocks(ctx, []wl.Key{early, last}, nothing, wl.WithNoWait(), wl.WithTTL(100*time.Millisecond))
		attempts := len(p.seen(wl.EventAttempt)) - before
		w.true(attempts <= 2, "%d attempts for two keys", attempts)
		w.refused(err, wl.ErrUnavailable)
	})
}

func TestSeveralKeysKeepTheirLimitWhenRedisHangs(t *testing.T) {
	simulated(t, func(w *world) {
		var p *process
		p = w.process(wl.WithObserver(func(ctx context.Context, e wl.Event) {
			if e.Kind == wl.EventAcquired && ctx.Value(testKey{}) != nil {
				p.link.Hang()
			}
		}))
		p.takeOneByOne()
		start, ctx := time.Now(), context.WithValue(w.Context(), testKey{}, 1)
		w.refused(p.RunWithLocks(ctx, []wl.Key{early, last}, nothing, wl.WithMaxWait(200*time.Millisecond)), wl.ErrUnavailable)
		w.took(start, 200*time.Millisecond, 200*time.Millisecond)
		p.link.Resume()
		w.emptied()
		w.took(start, 0, time.Second) // the rollback went on, and the key was not left to its TTL
	})
}

func TestNoWaitCallOnAFullLimitIsRefusedAtOnceAfterAHandOff(t *testing.T) {
	simulated(t, func(w *world) {
		p, two := w.process(), wl.WithLimit(2)
		first, _ := p.hold(two), p.hold(two)
		third, fourth := p.start(two), p.start(two)
		w.ok(first.finish())
		third.enters()
		fourth.waits()
		start := time.Now()
		w.refused(p.try(two, wl.WithNoWait()), wl.ErrLocked)
		w.took(start, 0, 0)
	})
}

// A trippedHandler panics at the nth record.
type trippedHandler struct {
	slog.Handler
	n *atomic.Int32
}

func (trippedHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h trippedHandler) Handle(context.Context, slog.Record) error {
	if h.n.Add(-1) == 0 {
		panic("a broken log handler")
	}
	return nil
}

func TestLogHandlerThatPanicsHarmsNoQueueOrLock(t *testing.T) {
	simulated(t, func(w *world) {
		for nth := range int32(4) { // queued, attempt, acquired, released
			var n atomic.Int32
			n.Store(nth + 1)
			p := w.process(wl.WithLogger(slog.New(trippedHandler{slog.DiscardHandler, &n})))
			func() {
				defer func() { _ = recover() }() // as net/http does
				w.ok(p.try())
			}()
			w.true(n.Load() <= 0, "the handler never panicked")
			w.ok(p.try(wl.WithNoWait()))
			w.true(len(p.Snapshot()) == 0 && w.value() == "", "left %v and %q", p.Snapshot(), w.value())
		}
	})
}

func TestJoinedCallRenewsWhileItIsInside(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(wl.WithTTL(10 * time.Second))
		join := func(outer *job) *wl.Lock {
			inner, err := p.Acquire(outer.ctx, ns, id, wl.WithReentry(wl.ReentryJoin), wl.WithAutoRenew(time.Hour))
			w.ok(err)
			return inner
		}
		request := p.hold()
		background := join(request)
		w.ok(request.finish())
		time.Sleep(5 * time.Minute)
		w.true(background.Context().Err() == nil && w.value() == background.Value(), "lost: %v", context.Cause(background.Context()))
		w.ok(background.Release(w.Context()))

		request = p.hold()
		background = join(request)
		time.Sleep(time.Minute)
		w.ok(background.Release(w.Context()))
		start := time.Now()
		request.loses()
		w.took(start, 0, 10*time.Second)
	})
}

func TestEventsKeepTheirOrderPastASlowObserver(t *testing.T) {
	simulated(t, func(w *world) {
		story := make(chan wl.EventKind, 16)
		p := w.process(wl.WithObserver(func(_ context.Context, e wl.Event) {
			if e.Kind == wl.EventAcquired {
				time.Sleep(2 * time.Second)
			}
			story <- e.Kind
		}))
		w.refused(p.try(wl.WithTTL(time.Second), wl.WithMaxWait(time.Second)), wl.ErrTimeout)
		want := []wl.EventKind{wl.EventQueued, wl.EventAttempt, wl.EventAcquired, wl.EventLost, wl.EventGaveUp}
		got := []wl.EventKind{<-story, <-story, <-story, <-story, <-story}
		w.true(slices.Equal(got, want), "events %v", got)
	})
}

// A holder's context also ends when a lock around it is released, as happens at the
// end of every call for several keys. That is not a caller running out of time.
func TestReleaseOfAnOuterLockIsNoSignOfOverload(t *testing.T) {
	simulated(t, func(w *world) {
		const work = 100 * time.Millisecond
		p := w.process()
		nested := func(ctx context.Context, parent string) *job {
			return p.startWith(func(_ context.Context, _ func(context.Context) error) error {
				outer, err := p.Acquire(ctx, "outer", parent)
				if err != nil {
					return err
				}
				return p.RunWithLock(outer.Context(), ns, id, func(ctx context.Context) error {
					time.Sleep(work)
					return outer.Release(ctx)
				})
			})
		}
		for _, parent := range []string{"a", "b", "c", "d", "e"} {
			nested(w.Context(), parent)
		}
		pressed := p.startWith(func(ctx context.Context, fn func(context.Context) error) error {
			ctx, cancel := context.WithTimeout(ctx, 6*work+work/2) // time for its turn and its work
			defer cancel()
			return p.RunWithLock(ctx, ns, id, fn)
		})
		behind := p.start()
		select {
		case <-pressed.entered:
		case <-behind.entered:
			w.Error("a waiter with time enough was passed over")
		}
		w.ok(errors.Join(pressed.finish(), behind.finish()))
	})
}

func TestBlockedDispatchersKeepNoFinishedCallInMemory(t *testing.T) {
	onLocal(t, func(w *world) {
		const dispatchers = 64
		stuck := make(chan struct{})
		defer close(stuck)
		l, err := wl.NewLocal(wl.WithSlowThreshold(time.Millisecond), wl.WithLogger(slog.New(slog.DiscardHandler)),
			wl.WithObserver(func(_ context.Context, e wl.Event) {
				if e.Kind == wl.EventSlow && e.Key.Namespace == "stuck" {
					<-stuck
				}
			}))
		w.ok(err)
		defer l.Close(w.Context())
		slowly := func(context.Context) error { time.Sleep(time.Second); return nil }
		for range dispatchers {
			w.ok(l.RunWithLock(w.Context(), "stuck", id, slowly))
		}

		type key struct{}
		payload := new([1024]byte)
		kept := weak.Make(payload)
		w.ok(l.RunWithLock(context.WithValue(w.Context(), key{}, payload), ns, id, slowly))
		w.ok(l.RunWithLock(w.Context(), ns, id, nothing)) // overwrites the scratch space of the last step
		if runtime.GC(); kept.Value() != nil {
			w.Error("the locker still has the context of a call that has returned")
		}
	})
}
