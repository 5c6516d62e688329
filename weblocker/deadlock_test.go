package weblocker_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	wl "github.com/weblock/weblock/weblocker"
)

// An acquirer is a process, or a locker that has no Redis.
type acquirer interface {
	Acquire(ctx context.Context, namespace, id string, opts ...wl.LockOption) (*wl.Lock, error)
}

// ring has each locker hold one key, and then ask for the next one's. Each lets go when its wait ends.
func (w *world) ring(lockers []acquirer, opts ...wl.LockOption) <-chan error {
	var held []*wl.Lock
	for i, l := range lockers {
		lock, err := l.Acquire(w.Context(), ns, fmt.Sprint(i))
		w.ok(err)
		held = append(held, lock)
	}
	results := make(chan error, len(lockers))
	for i, l := range lockers {
		go func() {
			next, err := l.Acquire(held[i].Context(), ns, fmt.Sprint((i+1)%len(lockers)), opts...)
			_ = next.Release(w.Context())
			_ = held[i].Release(w.Context())
			results <- err
		}()
	}
	return results
}

// oneFails waits for n results, and returns the only error among them.
func (w *world) oneFails(results <-chan error, n int, reason error) wl.AcquireError {
	w.Helper()
	var failed []error
	for range n {
		if err := <-results; err != nil {
			failed = append(failed, err)
		}
	}
	w.true(len(failed) == 1, "want one wait to end, got %v", failed)
	return w.refused(failed[0], reason)
}

func TestDeadlockIsReportedOnce(t *testing.T) {
	each(t, func(w *world) {
		a, b, operator := w.process(wl.WithIdentity("web-a")), w.process(wl.WithIdentity("web-b")), w.process()
		start := time.Now()
		results := w.ring([]acquirer{a, b})
		w.eventually("a warning", func() bool { return strings.Contains(a.logged()+b.logged(), `msg="weblock: deadlock"`) })
		w.took(start, 500*time.Millisecond, 2*time.Second)

		var found *wl.Deadlock
		w.eventually("Inspect to show it", func() bool {
			for _, id := range []string{"0", "1"} { // each holder's own locker must have found it
				info, err := operator.Inspect(w.Context(), ns, id)
				if w.ok(err); info.Deadlock == nil {
					return false
				}
				found = info.Deadlock
			}
			return true
		})
		w.took(start, 0, 2*time.Second)
		for _, want := range []string{"doc:0 is held by web-a pid", "doc:1 is held by web-b pid", "deadlock_test.go:", "which waits for doc:0"} {
			w.true(strings.Contains(found.String(), want), "%v lacks %q", found, want)
		}
		for info, err := range operator.List(w.Context(), "") {
			w.true(err == nil && fmt.Sprint(info.Deadlock) == found.String(), "List gave %v, %v", info.Deadlock, err)
		}
		if w.exact {
			time.Sleep(3 * time.Second)
		}
		logs := a.logged() + b.logged()
		w.true(strings.Count(logs, "weblock: deadlock") == 1 && strings.Contains(logs, found.String()), "want one warning of %v, got %s", found, logs)
		w.true(a.metric("deadlocks_total")+b.metric("deadlocks_total") == 1, "want a count of 1")

		_, err := operator.ForceRelease(w.Context(), ns, "0")
		w.ok(err)
		w.is(errors.Join(<-results, <-results), context.Canceled) // the evicted holder's wait
		w.emptied()
	})
}

func TestTimeoutNamesTheDeadlock(t *testing.T) {
	simulated(t, func(w *world) {
		e := w.oneFails(w.ring([]acquirer{w.process(wl.WithMaxWait(3 * time.Second)), w.process()}), 2, wl.ErrTimeout)
		w.true(len(e.Deadlock.Links) == 2 && strings.Contains(e.Error(), "deadlock: doc:"), "got %v", &e)
	})
}

func TestFailOnDeadlockEndsOneWait(t *testing.T) {
	each(t, func(w *world) {
		a, b, c := w.process(), w.process(wl.WithFailOnDeadlock()), w.process(wl.WithFailOnDeadlock())
		start := time.Now()
		e := w.oneFails(w.ring([]acquirer{a, b, c, a, b}), 5, wl.ErrDeadlock)
		w.took(start, 0, 2*time.Second)
		w.true(len(e.Deadlock.Links) == 5 && e.Deadlock.Links[0].WaitsFor == e.Key, "got %v", &e)
		w.true(b.metric("acquisitions_total", "deadlock")+c.metric("acquisitions_total", "deadlock") == 1, "want one with that outcome")
		w.true(strings.Count(b.logged()+c.logged(), "weblock: deadlock") == 1, "want the warning before the call returns")
		w.emptied()
	})
}

func TestLongDeadlockWithoutRedis(t *testing.T) {
	simulated(t, func(w *world) {
		l := w.local(wl.WithFailOnDeadlock())
		lockers := make([]acquirer, 100)
		for i := range lockers {
			lockers[i] = l
		}
		start := time.Now()
		e := w.oneFails(w.ring(lockers), len(lockers), wl.ErrDeadlock)
		w.took(start, 0, 2*time.Second)
		w.true(len(e.Deadlock.Links) == len(lockers), "got %d links", len(e.Deadlock.Links))
	})
}

func TestWaitingForOnesOwnLockIsADeadlock(t *testing.T) {
	simulated(t, func(w *world) {
		w.oneFails(w.ring([]acquirer{w.process()}, wl.WithFailOnDeadlock()), 1, wl.ErrDeadlock)
	})
}

// The contention reports of a process that has been cut off still show its wait, for a while.
func TestStaleReportsAreNoDeadlock(t *testing.T) {
	simulated(t, func(w *world) {
		a, b := w.process(), w.process(wl.WithFailOnDeadlock())
		first, err := a.Acquire(w.Context(), ns, "0")
		w.ok(err)
		defer func() { _ = first.Release(w.Context()) }()
		second := b.acquire()
		defer func() { _ = second.Release(w.Context()) }()
		a.link.OnRequest(dropReportsAfter(time.Now().Add(900 * time.Millisecond)))
		_, err = a.Acquire(first.Context(), ns, id, wl.WithMaxWait(time.Second))
		w.refused(err, wl.ErrTimeout)

		_, err = b.Acquire(second.Context(), ns, "0", wl.WithMaxWait(8*time.Second))
		w.true(w.refused(err, wl.ErrTimeout).Deadlock == nil && b.metric("deadlocks_total") == 0, "got %v", err)
	})
}

func TestDetachedWaitIsNoDeadlock(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(wl.WithFailOnDeadlock())
		held := p.acquire()
		defer func() { _ = held.Release(w.Context()) }()
		_, err := p.Acquire(wl.Detach(held.Context()), ns, id, wl.WithMaxWait(5*time.Second))
		w.true(errors.Is(err, wl.ErrTimeout) && p.metric("deadlocks_total") == 0, "got %v", err)
	})
}

// busyWithNestedWaits has each of n holders in p wait for a key that is held elsewhere, in no cycle.
func (w *world) busyWithNestedWaits(p *process, name string, n int) {
	var holding sync.WaitGroup
	holding.Add(n)
	for i := range n {
		go func() {
			id := fmt.Sprint(name, i)
			_, busyErr := p.Acquire(w.Context(), "busy", id)
			outer, err := p.Acquire(w.Context(), "account", id)
			if err = errors.Join(busyErr, err); err != nil {
				w.Error(err)
			}
			if holding.Done(); err == nil {
				_ = p.RunWithLock(outer.Context(), "busy", id, nothing)
			}
		}()
	}
	holding.Wait()
}

func TestDeadlockIsFoundBesideManyUnrelatedNestedWaits(t *testing.T) {
	quiet := []wl.Option{wl.WithEventSampleRate(0), wl.WithLogSampleRate(0), wl.WithSlowThreshold(0), wl.WithTTL(time.Hour), wl.WithCommandTimeout(patience)}
	t.Run("one process", func(t *testing.T) {
		onLocal(t, func(w *world) {
			p := w.process(quiet...)
			w.busyWithNestedWaits(p, "a", 2500)
			time.Sleep(time.Second)
			start := time.Now()
			w.oneFails(w.ring([]acquirer{p, p}, wl.WithFailOnDeadlock()), 2, wl.ErrDeadlock)
			w.took(start, 0, 2*time.Second)
		})
	})
	t.Run("two processes", func(t *testing.T) {
		onRedis(t, func(w *world) {
			a, b := w.process(quiet...), w.process(quiet...)
			w.busyWithNestedWaits(a, "a", 1100)
			w.busyWithNestedWaits(b, "b", 1100)
			w.oneFails(w.ring([]acquirer{a, b}, wl.WithFailOnDeadlock()), 2, wl.ErrDeadlock)
		})
	})
}
