package weblocker_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

var errJob = errors.New("the job failed")

func failJob(context.Context) error { return errJob }

// parked takes the lock and parks it for an hour.
func (p *process) parked(opts ...wl.LockOption) (token string) {
	p.w.Helper()
	return p.w.park(p.acquire(opts...), time.Hour)
}

func (p *process) runWith(token string, fn func(context.Context) error, opts ...wl.LockOption) error {
	return p.RunWithToken(p.w.Context(), ns, id, token, fn, opts...)
}

// startRun starts a run whose work ends in result, and returns once it waits or works.
func (p *process) startRun(token string, result error, opts ...wl.LockOption) *job {
	p.w.Helper()
	return p.startWith(func(ctx context.Context, work func(context.Context) error) error {
		return p.RunWithToken(ctx, ns, id, token, func(ctx context.Context) error { return errors.Join(work(ctx), result) }, opts...)
	})
}

// queueRun is startRun for a run that must wait, and returns once the store has told it so.
func (p *process) queueRun(token string, result error, opts ...wl.LockOption) *job {
	p.w.Helper()
	attempts := len(p.seen(wl.EventAttempt))
	j := p.startRun(token, result, opts...)
	p.awaitEvents(wl.EventAttempt, attempts+1)
	j.waits()
	return j
}

// isParkedFor allows for the time that a test takes on a real clock.
func (p *process) isParkedFor(want time.Duration) {
	p.w.Helper()
	allowance := time.Minute
	if p.w.exact {
		allowance = 5 * time.Millisecond
	}
	h := p.soleHolder()
	p.w.true(h.Parked && h.TTL <= want+time.Millisecond && h.TTL > want-allowance, "parked is %v, for %v; want a parking of %v", h.Parked, h.TTL, want)
}

func fenceOf(lock *wl.Lock) int64 {
	fence, _ := lock.Fence()
	return fence
}

func TestAStalledWorkerCannotOverwriteItsRetry(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		web, first, second := start(), start(), start()
		request := web.acquire(wl.WithFencing())
		token := w.park(request, time.Hour)
		var rowFence int64
		write := func(lock *wl.Lock) bool { // as the SQL of docs/guide.md does
			rowFence = max(rowFence, fenceOf(lock))
			return rowFence == fenceOf(lock)
		}
		w.true(write(request), "the request's write was refused")

		stalled := first.startRun(token, nil, wl.WithTTL(time.Second)).enters()
		w.true(fenceOf(stalled.lock) > fenceOf(request) && write(stalled.lock), "the first run has no fencing token of its own")
		retry := second.startRun(token, nil).enters()
		w.lost(stalled.ctx)
		w.true(write(retry.lock), "the retry's write was refused")
		w.true(!write(stalled.lock), "the stalled worker overwrote the retry")

		w.is(stalled.finish(), wl.ErrLockLost)
		w.release(web.resume(token)) // the stalled worker has not finished the hold
		w.ok(retry.finish())
		w.true(fenceOf(web.acquire(wl.WithFencing(), wl.WithNoWait())) > fenceOf(retry.lock), "the next holder's fencing token is not higher")
	})
}

func TestAJobThatOutlastsItsParkingAndFailsCanBeRetried(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		web, worker := w.process(), w.process()
		token := w.park(web.acquire(), time.Minute)
		time.Sleep(20 * time.Second)
		w.is(worker.runWith(token, func(context.Context) error {
			time.Sleep(5 * time.Minute)
			return errJob
		}, wl.WithAutoRenew(time.Hour)), errJob)
		web.isParkedFor(40 * time.Second)
		w.ok(worker.runWith(token, nothing))
		web.findsFree()
	})
}

func TestAKilledWorkerLeavesTheParkingAndKeepsNothingAfterTheRetry(t *testing.T) {
	simulated(t, func(w *world) {
		web, killed, retry := w.process(), w.process(), w.process()
		token := w.park(web.acquire(), time.Minute)
		killed.startRun(token, nil, wl.WithTTL(10*time.Minute)).enters()
		killed.link.Cut()
		w.refused(retry.runWith(token, nothing, wl.WithNoWait()), wl.ErrLocked)
		time.Sleep(10 * time.Minute)
		web.isParkedFor(time.Minute)
		w.ok(retry.runWith(token, nothing, wl.WithNoWait()))
		web.findsFree()
	})
}

func TestAHeartbeatThatOverlapsTheCloseCannotParkAgain(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		a, b := start(), start()
		w.Log("the heartbeat comes first, so the close waits for it")
		token := a.parked()
		heartbeat := a.resume(token)
		closing := b.queueRun(token, nil)
		w.park(heartbeat, time.Hour)
		closing.passes()
		a.findsFree()

		w.Log("the close comes first")
		token = a.parked()
		closing = b.startRun(token, nil).enters()
		early, late := a.resume(token), a.resume(token)
		w.park(early, 2*time.Hour)
		w.ok(closing.finish())
		a.findsTaken()
		a.cannotResume(token)
		w.refused(b.runWith(token, nothing), wl.ErrHoldEnded)
		_, err := late.Park(w.Context(), time.Hour)
		w.is(err, wl.ErrHoldEnded)
		a.findsFree()
	})
}

func TestHowARunEndsDecidesWhatBecomesOfTheHold(t *testing.T) {
	const finished = 0
	own := func(ctx context.Context) *wl.Lock {
		lock, _ := wl.FromContext(ctx)
		return lock
	}
	parkAnd := func(ttl time.Duration, result error) func(context.Context, *process) error {
		return func(ctx context.Context, _ *process) error {
			_, err := own(ctx).Park(ctx, ttl)
			return errors.Join(err, result)
		}
	}
	parkInside := func(ttl time.Duration, result error) func(context.Context, *process) error {
		return func(ctx context.Context, p *process) error {
			return p.RunWithLock(ctx, ns, id, func(ctx context.Context) error { return parkAnd(ttl, result)(ctx, p) }, wl.WithReentry(wl.ReentryJoin))
		}
	}
	rows := []struct {
		name   string
		fn     func(context.Context, *process) error
		err    error
		parked time.Duration
	}{
		{"success", func(context.Context, *process) error { return nil }, nil, finished},
		{"failure", func(context.Context, *process) error { return errJob }, errJob, time.Hour},
		{"panic", func(context.Context, *process) error { panic(errJob) }, nil, time.Hour},
		{"Goexit", func(context.Context, *process) error { runtime.Goexit(); return nil }, nil, time.Hour},
		{"Release and failure", func(ctx context.Context, _ *process) error { return errors.Join(own(ctx).Release(ctx), errJob) }, errJob, finished},
		{"Park and success", parkAnd(10*time.Minute, nil), nil, 10 * time.Minute},
		{"Park and failure", parkAnd(10*time.Minute, errJob), errJob, 10 * time.Minute},
		{"Park(0) and success", parkAnd(0, nil), nil, time.Hour},
		{"re-entered Park and success", parkInside(10*time.Minute, nil), nil, 10 * time.Minute},
		{"re-entered Park and failure", parkInside(10*time.Minute, errJob), errJob, 10 * time.Minute},
		{"re-entered Park(0) and success", parkInside(0, nil), nil, time.Hour},
		{"re-entered Park(0) and Release", func(ctx context.Context, p *process) error {
			return errors.Join(parkInside(0, nil)(ctx, p), own(ctx).Release(ctx))
		}, nil, time.Hour},
	}
	everywhere(t, func(w *world, start func() *process) {
		web, worker := start(), start()
		for _, row := range rows {
			w.Log(row.name)
			token := web.parked()
			var err error
			var wg sync.WaitGroup
			wg.Go(func() {
				defer func() { _ = recover() }()
				err = worker.runWith(token, func(ctx context.Context) error { return row.fn(ctx, worker) }, wl.WithBackgroundRelease())
			})
			wg.Wait()
			w.is(err, row.err)
			if row.parked != finished {
				web.isParkedFor(row.parked)
				w.ok(worker.runWith(token, nothing, wl.WithNoWait()))
			}
			web.findsFree()
			w.refused(worker.runWith(token, nothing), wl.ErrHoldEnded)
		}
	})
}

func TestABorrowerHasTheRunsFencingTokenAndLeavesItsParking(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		web, worker, service := start(), start(), start()
		token := web.parked(wl.WithFencing())
		for _, borrowerFirst := range []bool{true, false} {
			run := worker.startRun(token, errJob).enters()
			borrower := service.resume(w.token(run.lock))
			w.true(fenceOf(borrower) == fenceOf(run.lock), "the borrower has %d, and the run %d", fenceOf(borrower), fenceOf(run.lock))
			if borrowerFirst {
				w.release(borrower)
			}
			w.is(run.finish(), errJob)
			w.release(borrower)
			web.isParkedFor(time.Hour)
		}
	})
}

func TestAWrongHoldTokenChangesNothing(t *testing.T) {
	each(t, func(w *world) {
		p := w.process()
		ended := p.parked()
		w.ok(p.runWith(ended, nothing))
		other, err := p.Acquire(w.Context(), ns, "other")
		w.ok(err)
		token := p.parked(wl.WithFencing())
		record := w.redis.Get(w.Context(), recordKey).Val()
		for _, wrong := range []string{"", "nonsense", ended, w.token(other), token + "1"} {
			w.refused(p.runWith(wrong, func(context.Context) error { panic("it ran") }, wl.WithTakeover()), wl.ErrHoldEnded)
		}
		w.refused(p.runWith(token, nil), wl.ErrInvalidOption)
		w.refused(p.runWith(token, nothing, wl.WithShared()), errors.ErrUnsupported)
		w.true(w.redis.Get(w.Context(), recordKey).Val() == record, "the record has changed")
	})
}

func TestARunBehindAWorkingLenderPointsToResume(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		lending, called := start(), start()
		lender := lending.acquire(wl.WithMeta(map[string]string{"role": "lender"}))
		token := w.token(lender)
		for reason, limit := range map[error]wl.LockOption{wl.ErrTimeout: wl.WithMaxWait(time.Second), wl.ErrLocked: wl.WithNoWait()} {
			e := w.refused(called.runWith(token, nothing, limit), reason)
			w.true(strings.Contains(e.Error(), "the lender is still at work") && strings.Contains(e.Error(), "use Resume"), "got %v", &e)
			w.true(e.Holder.Meta["role"] == "lender", "the holder is %+v", e.Holder)
		}
		w.refused(lending.RunWithToken(lender.Context(), ns, id, token, nothing, wl.WithTakeover()), wl.ErrReentrant)

		waiting := called.queueRun(token, nil)
		w.release(lender)
		waiting.fails(wl.ErrHoldEnded)
	})
}

func TestAWaitingRunIsWokenByMessage(t *testing.T) {
	each(t, func(w *world) {
		a, b := w.process(neverPoll...), w.process(neverPoll...)
		token := a.parked()
		first := a.startRun(token, errJob).enters()
		second := b.queueRun(token, nil)
		w.is(first.finish(), errJob)
		second.enters()

		w.Log("also when the hold is finished under a borrower")
		borrower, third := b.resume(token), a.queueRun(token, nil)
		w.ok(second.finish())
		third.fails(wl.ErrHoldEnded)
		w.release(borrower)
	})
}

func TestAWaitingRunPollsIfTheMessageIsLost(t *testing.T) {
	each(t, func(w *world) {
		a, b := w.process(), w.process()
		b.dropMessages()
		token := a.parked()
		first := a.startRun(token, errJob, wl.WithTTL(time.Hour)).enters()
		second := b.queueRun(token, nil)
		w.is(first.finish(), errJob)
		second.passes()
	})
}

func TestAResumeThatLosesItsLeaseBeforeItReturnsDoesNotCallTheHoldEnded(t *testing.T) {
	simulated(t, func(w *world) {
		web := w.process()
		token := web.parked()
		worker := w.process(onFirst(wl.EventAcquired, last, func() {
			w.is(web.runWith(token, failJob, wl.WithMaxWait(time.Second), wl.WithTakeover()), errJob)
			time.Sleep(time.Second)
		}))
		_, err := worker.Resume(w.Context(), ns, id, token, wl.WithNoWait())
		w.refused(err, wl.ErrTimeout)
		w.ok(worker.runWith(token, nothing))
	})
}

// countRequests counts the requests for locks that p sends from now on.
func (p *process) countRequests() *atomic.Int64 {
	var count atomic.Int64
	p.link.OnRequest(func(args []string) faultlink.Fault {
		isReport := len(args) > 4 && strings.Contains(args[4], "~n{")
		if anyRequest(args) && !isReport {
			count.Add(1)
		}
		return faultlink.Fault{}
	})
	return &count
}

func TestAnUncontendedRunCostsTwoRoundTrips(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		w.ok(p.runWith(p.parked(), nothing)) // loads the scripts
		token := p.parked(wl.WithFencing())
		p.link.SetDelay(5 * time.Millisecond)
		requests, began := p.countRequests(), time.Now()
		w.ok(p.runWith(token, nothing))
		w.took(began, 20*time.Millisecond, 20*time.Millisecond)
		w.true(requests.Load() == 2, "it sent %d requests", requests.Load())
		p.wantMetric(2, "parks_total")
		p.wantMetric(2, "resumes_total")
	})
}

func TestManyWaitingRunsPollAsOneAndNeverOverlap(t *testing.T) {
	simulated(t, func(w *world) {
		const runs, succeeding = 100, 60
		a, b := w.process(), w.process()
		token := a.parked()
		borrower := a.resume(token)
		requests := b.countRequests()
		var inside, ran, ended atomic.Int64
		var wg sync.WaitGroup
		for range runs {
			wg.Go(func() {
				err := b.runWith(token, func(context.Context) error {
					if inside.Add(1) > 1 {
						w.Error("two runs overlap")
					}
					time.Sleep(time.Millisecond)
					inside.Add(-1)
					if ran.Add(1) < succeeding {
						return errJob
					}
					return nil
				})
				if errors.Is(err, wl.ErrHoldEnded) {
					ended.Add(1)
				}
			})
		}
		time.Sleep(5 * time.Second)
		polls := requests.Load()
		w.park(borrower, 0)
		wg.Wait()
		w.true(polls <= 15, "%d requests in 5 s", polls)
		w.true(ran.Load() == succeeding && ended.Load() == runs-succeeding, "%d ran, and %d found the hold ended", ran.Load(), ended.Load())
	})
}

func TestWaitingRunsAreBoundedAndCloseTurnsThemAway(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		p := w.process(wl.WithMaxWaiters(2))
		token := p.parked()
		running := p.startRun(token, nil).enters()
		first, second := p.queueRun(token, nil), p.startRun(token, nil)
		w.refused(p.runWith(token, nothing), wl.ErrQueueFull)
		go func() { _ = p.Close(w.Context()) }()
		first.fails(wl.ErrClosed)
		second.fails(wl.ErrClosed)
		w.ok(running.finish())
	})
}

func TestARunTakesOverFromThoseItWaitedForAndKeepsTheHold(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		a, b, c := start(), start(), start()
		lender := a.acquire(wl.WithFencing())
		token := w.token(lender)
		w.park(b.resume(token), time.Hour)
		borrower := b.resume(token)
		if a.link != nil {
			a.dropMessages() // so that only the reply can stop the lender in time
		}
		taker := a.queueRun(token, errJob, wl.WithTakeover(), wl.WithMaxWait(time.Second))
		late := c.startRun(token, nil, wl.WithTakeover(), wl.WithMaxWait(2*time.Second))

		taker.enters()
		w.true(lender.Context().Err() != nil, "the run began before the lender in its process was cancelled")
		w.lost(borrower.Context())
		w.is(borrower.Release(w.Context()), wl.ErrLockLost)
		w.is(lender.Release(w.Context()), wl.ErrLockLost)
		e := late.fails(wl.ErrTimeout)
		w.true(strings.Contains(e.Error(), "another run of this hold"), "got %v", &e)
		_, err := taker.lock.Check(w.Context())
		w.ok(err)
		w.is(taker.finish(), errJob)
		w.true(c.soleHolder().Parked, "the hold is not parked")
	})
}

func TestARunSurvivesLostReplies(t *testing.T) {
	each(t, func(w *world) {
		web, worker := w.process(), w.process()
		w.ok(worker.runWith(web.parked(), nothing)) // loads the scripts
		token := web.parked(wl.WithFencing())
		var requests atomic.Int64
		worker.link.OnRequest(func(args []string) faultlink.Fault {
			if anyRequest(args) && requests.Add(1)%2 == 1 {
				return faultlink.Fault{Reply: faultlink.Disconnect}
			}
			return faultlink.Fault{}
		})
		w.is(worker.runWith(token, failJob, wl.WithTTL(time.Hour)), errJob)
		w.true(web.soleHolder().Parked, "the hold is not parked")
		w.ok(worker.runWith(token, nothing, wl.WithTTL(time.Hour)))
		web.findsFree()
	})
}
