package weblocker_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	wl "github.com/weblock/weblock/weblocker"
)

const backlogWork = 100 * time.Millisecond

var foreignTurns = wl.WithForeignTurns(time.Second, 60*time.Millisecond)

// A backlog is two lockers whose callers ask again as soon as they have finished.
type backlog struct {
	w    *world
	stop func()

	mu        sync.Mutex // guards the rest
	holds     int
	inside    int
	lastAsked time.Time // the latest arrival of those who have entered
	overtaken time.Duration
}

func (w *world) backlog(mode wl.LockOption, opts ...wl.Option) *backlog {
	ctx, cancel := context.WithCancel(w.Context())
	var callers sync.WaitGroup
	b := &backlog{w: w, stop: func() { cancel(); callers.Wait() }}
	for range 2 {
		p := w.process(append(opts, wl.WithMaxWait(10*time.Second))...)
		for range 2 {
			callers.Go(func() {
				for ctx.Err() == nil {
					asked := time.Now()
					if err := p.RunWithLock(w.Context(), ns, id, func(context.Context) error { return b.work(asked) }, mode); err != nil {
						w.Error(err)
					}
				}
			})
			time.Sleep(backlogWork / 4) // so that readers overlap, and never leave the key free by themselves
		}
	}
	return b
}

func (b *backlog) work(asked time.Time) error {
	b.mu.Lock()
	b.inside++
	if b.overtaken = max(b.overtaken, b.lastAsked.Sub(asked)); asked.After(b.lastAsked) {
		b.lastAsked = asked
	}
	b.mu.Unlock()
	time.Sleep(backlogWork)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inside, b.holds = b.inside-1, b.holds+1
	return nil
}

// poll takes the lock as Overleaf's own locker does, and reports whether it did within limit.
func (b *backlog) poll(limit time.Duration) bool {
	w := b.w
	for start := time.Now(); !w.redis.SetNX(w.Context(), lockKey, "theirs", time.Minute).Val(); time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > limit {
			return false
		}
	}
	time.Sleep(backlogWork)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.inside > 0 || w.redis.GetDel(w.Context(), lockKey).Val() != "theirs" {
		w.Error("the poller did not have the lock to itself")
	}
	return true
}

func eachBacklog(t *testing.T, test func(t *testing.T, mode wl.LockOption)) {
	t.Parallel()
	t.Run("writers", func(t *testing.T) { test(t, nil) })
	t.Run("readers", func(t *testing.T) { test(t, wl.WithShared()) })
}

func TestPollerStarvesWithoutForeignTurns(t *testing.T) {
	eachBacklog(t, func(t *testing.T, mode wl.LockOption) {
		simulated(t, func(w *world) {
			b := w.backlog(mode)
			defer b.stop()
			w.true(!b.poll(2*time.Second), "the backlog leaves the key free by itself")
		})
	})
}

func TestForeignTurnsServeAPollerAndKeepOurOrder(t *testing.T) {
	eachBacklog(t, func(t *testing.T, mode wl.LockOption) {
		each(t, func(w *world) {
			rounds, limit := 2, patience
			if w.exact {
				rounds, limit = 11, 2*time.Second
			}
			b := w.backlog(mode, foreignTurns)
			defer b.stop()
			for i := range rounds {
				w.true(b.poll(limit), "the poller timed out")
				time.Sleep(time.Duration(i+1) * 37 * time.Millisecond) // to come back at every point of a turn
			}
			b.stop()
			// Readers that are let in together start in any order.
			w.true(b.overtaken == 0 || mode != nil || !w.exact, "a caller was passed by one that came %v later", b.overtaken)
			w.true(b.holds >= 5*rounds || !w.exact, "only %d holds of ours", b.holds)
		})
	})
}

func TestForeignTurnsCostLittleWithNoPoller(t *testing.T) {
	eachBacklog(t, func(t *testing.T, mode wl.LockOption) {
		holds := func(opts ...wl.Option) (n int) {
			simulated(t, func(w *world) {
				b := w.backlog(mode, opts...)
				time.Sleep(6 * time.Second)
				b.mu.Lock()
				n = b.holds
				b.mu.Unlock()
				b.stop()
			})
			return n
		}
		without, with := holds(), holds(foreignTurns)
		if t.Logf("%d holds, and %d without turns", with, without); with*10 < without*9 {
			t.Error("less than 90% of the rate is left")
		}
	})
}

// shortTurns come due soon enough for a test on the real clock.
var shortTurns = wl.WithForeignTurns(100*time.Millisecond, 100*time.Millisecond)

func TestATakeoverWinsWhenAForeignTurnIsDue(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		victim := w.process(shortTurns).hold()
		taker := w.process(shortTurns).hold(wl.WithTakeover(), wl.WithMaxWait(500*time.Millisecond))
		victim.loses()
		w.ok(taker.finish())
	})
}

func TestAForeignTurnKeepsOutNewcomersButNotANestedCall(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]wl.LockOption{"shared": wl.WithShared(), "limited": wl.WithLimit(3)} {
		t.Run(name, func(t *testing.T) {
			alsoLocal(t, each, func(w *world) {
				p, other := w.process(shortTurns), w.process(shortTurns)
				outer := p.hold(mode)
				time.Sleep(150 * time.Millisecond)
				w.refused(other.try(mode, wl.WithNoWait()), wl.ErrLocked)
				w.ok(p.RunWithLock(outer.ctx, ns, id, nothing, mode, wl.WithNoWait()))

				// These wait for the outer call, so the nested one must not wait for them.
				slow := wl.WithBackoff(time.Second, time.Second)
				elsewhere, here := other.start(mode, slow), p.start(mode, slow)
				start := time.Now()
				w.ok(p.RunWithLock(outer.ctx, ns, id, nothing, mode))
				w.took(start, 0, time.Millisecond)
				elsewhere.waits()
				here.waits()
				w.ok(outer.finish())
				elsewhere.passes()
				here.passes()
			})
		})
	}
}

func TestATakeoverThatCameInAGapEvictsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		locker, err := wl.NewLocal(shortTurns)
		if err != nil {
			t.Fatal(err)
		}
		defer locker.Close(ctx)
		holdFor := func(d time.Duration) error {
			return locker.RunWithLock(ctx, ns, id, func(context.Context) error {
				time.Sleep(d)
				return nil
			})
		}
		if err := holdFor(150 * time.Millisecond); err != nil { // its release begins the gap
			t.Fatal(err)
		}
		next := make(chan error)
		go func() { next <- holdFor(time.Second) }()
		synctest.Wait()
		if err := locker.RunWithLock(ctx, ns, id, nothing, wl.WithTakeover(), wl.WithMaxWait(200*time.Millisecond)); !errors.Is(err, wl.ErrTimeout) {
			t.Errorf("the takeover returned %v, want ErrTimeout", err)
		}
		if err := <-next; err != nil {
			t.Errorf("the holder that came after the gap got %v", err)
		}
	})
}
