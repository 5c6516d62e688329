package weblocker_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

// The key that most tests lock sorts last, so the others are taken before it.
var (
	early = wl.Key{Namespace: ns, ID: "0"}
	last  = wl.Key{Namespace: ns, ID: id}
)

func (p *process) startBoth(opts ...wl.LockOption) *job {
	p.w.Helper()
	return p.startWith(func(ctx context.Context, fn func(context.Context) error) error {
		return p.RunWithLocks(ctx, []wl.Key{last, early, last}, fn, opts...)
	})
}

func TestOppositeOrdersNeverDeadlock(t *testing.T) {
	each(t, func(w *world) {
		var wg sync.WaitGroup
		for _, keys := range [][]wl.Key{{early, last}, {last, early}, {last, early, last}} {
			p := w.process()
			for range 10 {
				wg.Go(func() {
					err := p.RunWithLocks(w.Context(), keys, func(ctx context.Context) error {
						for _, key := range keys {
							if lock, ok := p.Held(ctx, key.Namespace, key.ID); !ok || w.redis.Get(ctx, "lock:web:"+key.String()).Val() != lock.Value() {
								w.Errorf("%v is not held", key)
							}
						}
						return nil
					})
					if err != nil {
						w.Error(err)
					}
				})
			}
		}
		wg.Wait()
		w.emptied()
	})
}

func TestSeveralKeysAreAllOrNoneUnderOneLimit(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		a, p := w.process(), w.process()
		_, err := a.Acquire(w.Context(), early.Namespace, early.ID, wl.WithTTL(600*time.Millisecond))
		w.ok(err)
		a.hold()
		e := p.startBoth(wl.WithMaxWait(time.Second), wl.WithMinHold(time.Hour)).fails(wl.ErrTimeout)
		w.true(e.Waited == time.Second && e.Key == last, "%v", e)
		w.ok(a.RunWithLock(w.Context(), early.Namespace, early.ID, nothing, wl.WithNoWait()))
	})
}

func TestEarlyKeysStayAliveAndTheirTTLStartsWithTheWork(t *testing.T) {
	simulated(t, func(w *world) {
		holder, p := w.process().hold(), w.process()
		j := p.startBoth(wl.WithTTL(time.Second), wl.WithSlowThreshold(2*time.Second))
		time.Sleep(5500 * time.Millisecond)
		w.ok(holder.finish())
		start := time.Now()
		j.enters().loses()
		w.took(start, 980*time.Millisecond, time.Second)
		w.true(len(p.seen(wl.EventAcquired)) == 2 && len(p.seen(wl.EventSlow)) == 0, "events %v", p.seen())
	})
}

func TestLosingAnyKeyCancelsTheWorkOrStartsTheWaitAgain(t *testing.T) {
	each(t, func(w *world) {
		a, p := w.process(), w.process()
		evict := func() {
			n, err := a.ForceRelease(w.Context(), early.Namespace, early.ID)
			w.true(n == 1 && err == nil, "evicted %d: %v", n, err)
		}
		holder, j := a.hold(), p.startBoth()
		p.awaitEvents(wl.EventAcquired, 1)
		evict()
		p.awaitEvents(wl.EventAcquired, 2)
		w.ok(holder.finish())
		j.enters()
		evict()
		j.loses()
		w.emptied()
	})
}

func TestSeveralKeysJoinOneThatIsHeld(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		p := w.process(wl.WithReentry(wl.ReentryJoin))
		outer := p.hold()
		w.ok(p.RunWithLocks(outer.ctx, []wl.Key{early, last}, nothing))
		w.true(len(w.keys()) == 1 && outer.lock.Validity() > 0, "keys %q", w.keys())
	})
}

func TestEachOfSeveralKeysGetsItsOneAttempt(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		p.link.OnRequest(func(args []string) faultlink.Fault {
			if stepRequest("acquire")(args) {
				return faultlink.Fault{Request: faultlink.Hold, Wait: 300 * time.Millisecond}
			}
			return faultlink.Fault{}
		})
		var keys []wl.Key
		for _, id := range "abcdefgh" { // more round trips than fit in one command timeout
			keys = append(keys, wl.Key{Namespace: ns, ID: string(id)})
		}
		w.ok(p.RunWithLocks(w.Context(), keys, nothing, wl.WithNoWait()))
	})
}
