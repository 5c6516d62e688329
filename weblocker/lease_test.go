package weblocker_test

import (
	"context"
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

func TestOverrunningHolderIsToldAndTheQueueMovesOn(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		p := w.process()
		own := errors.New("the work's own")
		var next *job
		start := time.Now()
		got, err := wl.Run(w.Context(), p.WebLocker, ns, id, func(ctx context.Context) (int, error) {
			next = p.start()
			w.lost(ctx)
			w.took(start, 493*time.Millisecond, 493*time.Millisecond)
			next.enters()
			w.took(start, 499*time.Millisecond, 503*time.Millisecond)
			return 7, own
		}, wl.WithTTL(500*time.Millisecond), wl.WithSlowThreshold(50*time.Millisecond))
		w.true(got == 7 && errors.Is(err, own) && errors.Is(err, wl.ErrLockLost) && !errors.Is(err, wl.ErrNotAcquired), "got %v, %v", got, err)
		w.true(w.value() == next.lock.Value(), "the successor's key did not survive")
		p.wantMetric(1, "slow_holds_total")
		p.wantMetric(1, "lost_locks_total")
		p.wantMetric(1, "holders")
		for _, warning := range []string{"slow holder", "lock lost"} {
			line := regexp.MustCompile(`level=WARN msg="weblock: ` + warning + `".* caller=\S+/lease_test.go:\d+`)
			w.eventually("a warning: "+warning, func() bool { return line.MatchString(p.logged()) })
		}
	})
}

func TestDeletedKeyIsReportedByReleaseRenewalExtendAndCheck(t *testing.T) {
	each(t, func(w *world) {
		p := w.process()
		for _, find := range []func(*wl.Lock) error{
			func(k *wl.Lock) error { return k.Release(w.Context()) },
			func(k *wl.Lock) error { return k.Extend(w.Context(), time.Hour) },
			func(k *wl.Lock) error { _, err := k.Check(w.Context()); return err },
		} {
			lock := p.acquire()
			w.redis.Del(w.Context(), lockKey)
			w.is(find(lock), wl.ErrLockLost)
			w.true(lock.Validity() == 0 && w.value() == "", "the lock was retaken")
		}
		j := p.hold(wl.WithTTL(900*time.Millisecond), wl.WithAutoRenew(wl.Forever))
		start := time.Now()
		w.redis.Del(w.Context(), lockKey)
		j.loses()
		w.took(start, 0, 300*time.Millisecond)
		p.wantMetric(4, "lost_locks_total")
		w.emptied()
	})
}

func TestExtendNeverShortens(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		p := w.process()
		for _, opt := range []wl.LockOption{nil, wl.WithShared()} {
			lock := p.acquire(opt)
			w.ok(lock.Extend(w.Context(), time.Hour))
			w.ok(lock.Extend(w.Context(), time.Second))
			left, err := lock.Check(w.Context())
			w.ok(err)
			w.true(min(lock.Validity(), w.ttl(), left) > 59*time.Minute, "validity %v, TTL %v, checked %v", lock.Validity(), w.ttl(), left)
			w.is(lock.Extend(w.Context(), 0), wl.ErrInvalidOption)
			w.ok(lock.Release(w.Context()))
		}
	})
}

func TestLateRenewalShortensNothingAndRecreatesNothing(t *testing.T) {
	each(t, func(w *world) {
		p := w.process()
		lock := p.acquire()
		first := p.link.Once(extendRequest, faultlink.Fault{Repeat: true})
		w.ok(lock.Extend(w.Context(), time.Minute))
		second := p.link.Once(extendRequest, faultlink.Fault{Repeat: true})
		w.ok(lock.Extend(w.Context(), time.Hour))
		first.Release()
		await(w, first.Repeated, "the late renewal")
		w.true(w.ttl() > 59*time.Minute, "TTL %v", w.ttl())
		w.ok(lock.Release(w.Context()))
		second.Release()
		await(w, second.Repeated, "the later renewal")
		w.true(w.value() == "", "the key came back")
	})
}

func TestRenewalRetriesAndEndsAtMaxHold(t *testing.T) {
	each(t, func(w *world) {
		p := w.process()
		p.link.Once(extendRequest, faultlink.Fault{Error: "LOADING not yet"})
		p.link.Once(extendRequest, faultlink.Fault{Reply: faultlink.Drop})
		start := time.Now()
		j := p.hold(wl.WithTTL(1500*time.Millisecond), wl.WithAutoRenew(2500*time.Millisecond))
		j.loses()
		w.took(start, 2400*time.Millisecond, 2500*time.Millisecond)
		w.true(p.metric("renewals_total", "error") >= 1 && p.metric("renewals_total", "ok") >= 1, "renewals went uncounted")
	})
}

func TestRenewalStopsAtRelease(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(wl.WithTTL(3*time.Second), wl.WithAutoRenew(wl.Forever))
		j := p.hold()
		time.Sleep(time.Minute)
		w.ok(j.finish())
		renewals := p.metric("renewals_total", "ok")
		w.true(renewals >= 60 && renewals <= 63, "%v renewals in a minute", renewals)
		requests := p.link.Count(anyRequest)
		time.Sleep(time.Minute)
		w.true(requests() == 0, "%d requests after the release", requests())
	})
}

func TestMaxHoldBelowTheTTLStillCounts(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		start := time.Now()
		w.process().hold(wl.WithAutoRenew(time.Second)).loses()
		w.took(start, 980*time.Millisecond, time.Second)
	})
}

func TestRenewalAnsweredTooLateRevivesNothing(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		lock := p.acquire(wl.WithTTL(time.Second))
		p.link.Once(extendRequest, faultlink.Fault{Reply: faultlink.Hold, Wait: 1500 * time.Millisecond})
		w.is(lock.Extend(w.Context(), time.Hour), wl.ErrLockLost)
		w.true(lock.Validity() == 0, "validity %v", lock.Validity())
		w.is(lock.Release(w.Context()), wl.ErrLockLost)
		w.true(w.value() == "", "the extended key was left for an hour")
	})
}

func TestValidityCountsFromWhenTheRequestWasSent(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithCommandTimeout(patience))
		p.link.Once(setRequest, faultlink.Fault{Reply: faultlink.Hold, Wait: 300 * time.Millisecond})
		validity := p.acquire(wl.WithTTL(10 * time.Second)).Validity()
		w.true(validity <= 9598*time.Millisecond, "validity %v", validity)
	})
}

func TestCloseTurnsAwayWaitersAndWaitsForHolders(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		p := w.process()
		holder, waiter := p.hold(), p.start()
		closed := make(chan struct{})
		go func() {
			defer close(closed)
			if err := p.With().Close(w.Context()); err != nil {
				w.Error(err)
			}
		}()
		waiter.fails(wl.ErrClosed)
		w.refused(p.RunWithLock(w.Context(), ns, "2", nothing), wl.ErrClosed)
		w.true(!isClosed(closed) && holder.ctx.Err() == nil, "Close did not wait for the holder")
		w.ok(holder.finish())
		await(w, closed, "Close")
		w.true(len(w.keys()) == 0, "left %q", w.keys())
		w.ok(p.Close(w.Context()))
	})
}

func TestCloseOutOfTimeCancelsButNeverFrees(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		p := w.process()
		holder := p.hold()
		ctx, cancel := context.WithTimeout(w.Context(), 20*time.Millisecond)
		defer cancel()
		w.is(p.Close(ctx), context.DeadlineExceeded)
		w.lost(holder.ctx)
		w.is(context.Cause(holder.ctx), wl.ErrClosed)
		w.true(w.value() == holder.lock.Value(), "the lock was freed under running work")
		holder.loses()
		w.true(w.value() == "", "the lock was not freed after the work")
	})
}

func TestCloseInterruptsAHungAttempt(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		p.link.Hang()
		j := p.start()
		start := time.Now()
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		_ = p.Close(ctx)
		w.took(start, 0, time.Second)
		w.true(j.fails(wl.ErrClosed).Waited < 10*time.Millisecond, "the waiter sat out its request")
	})
}
