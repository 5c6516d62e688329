package weblocker_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

func TestAcquireWhoseReplyIsLostProceeds(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithCommandTimeout(time.Second), wl.WithTTL(time.Hour))
		for _, opt := range []wl.LockOption{nil, wl.WithNoWait(), wl.WithFencing(), wl.WithShared(), wl.WithLimit(2)} {
			p.link.Once(anyRequest, faultlink.Fault{Reply: faultlink.Disconnect})
			w.ok(p.try(opt))
			w.true(w.value() == "", "left %q", w.value())
		}
		p.link.Once(anyRequest, faultlink.Fault{Reply: faultlink.Drop})
		w.ok(p.try())
	})
}

func TestReleaseWhoseReplyIsLostIsNoLossAndItsHandOffStands(t *testing.T) {
	each(t, func(w *world) {
		p, other := w.process(neverPoll...), w.process(neverPoll...)
		for _, queue := range []func(...wl.LockOption) *job{p.start, other.queue} {
			holder := p.hold()
			next := queue()
			p.link.Once(stepRequest("release"), faultlink.Fault{Reply: faultlink.Disconnect})
			w.ok(holder.finish())
			w.true(w.value() == next.enters().lock.Value(), "the hand-off was undone")
			w.ok(next.finish())
		}
		p.wantMetric(0, "lost_locks_total")
	})
}

func TestAbandonedAcquireIsUndoneWhenItLands(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithTTL(time.Hour))
		w.ok(p.try())
		trap := p.link.Once(setRequest, faultlink.Fault{Request: faultlink.Hold})
		leave := p.link.Once(stepRequest("release"), faultlink.Fault{})
		j := p.start()
		await(w, trap.Caught, "the acquire")
		j.cancel()
		j.fails(context.Canceled)
		await(w, leave.Answered, "a clean-up that overtakes it")
		trap.Release()
		w.true(trap.Reply() == "+OK\r\n", "the acquire got %q", trap.Reply())
		w.emptied()
	})
}

func TestRepeatedRequestsHarmNoLaterHolder(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithTicketTTL(time.Second))
		w.foreign()
		acquire := p.link.Once(stepRequest("acquire"), faultlink.Fault{Repeat: true})
		release := p.link.Once(stepRequest("release"), faultlink.Fault{Repeat: true})
		first, second := p.queue(), p.start()
		w.redis.Del(w.Context(), lockKey)
		first.passes()
		second.passes()
		third := p.hold()
		for _, trap := range []*faultlink.Trap{acquire, release} {
			trap.Release()
			await(w, trap.Repeated, "the copy")
			w.true(w.value() == third.lock.Value(), "a copy of %q displaced the holder", trap.Args())
		}
		w.ok(third.finish())
		w.emptied() // the copies' ticket wins, and is passed on
	})
}

func TestReplyAfterTheLeaseRunsNothing(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithCommandTimeout(patience))
		trap := p.link.Once(setRequest, faultlink.Fault{Reply: faultlink.Hold})
		j := p.start(wl.WithTTL(300 * time.Millisecond))
		await(w, trap.Answered, "the acquire")
		other := w.process().hold()
		trap.Release()
		p.awaitEvents(wl.EventAttempt, 2)
		j.waits()
		w.ok(other.finish())
		j.enters()
	})
}

func TestDeadlinesHoldWhileRedisHangs(t *testing.T) {
	each(t, func(w *world) {
		const timeout = 400 * time.Millisecond
		p := w.processWith(func(o *redis.Options) { o.ReadTimeout, o.MaxRetries = -1, 100 }, wl.WithCommandTimeout(timeout), wl.WithTTL(time.Hour))
		held, err := p.Acquire(w.Context(), ns, "held")
		w.ok(err)
		p.link.Hang()
		for _, step := range []struct {
			limit time.Duration
			run   func()
		}{
			{timeout, func() { w.refused(p.try(wl.WithNoWait()), wl.ErrUnavailable) }},
			{timeout / 4, func() { w.refused(p.try(wl.WithMaxWait(timeout/4)), wl.ErrUnavailable) }},
			{timeout * 2, func() { w.refused(p.try(wl.WithMaxWait(timeout*2)), wl.ErrUnavailable) }},
			{timeout, func() { w.is(held.Extend(w.Context(), time.Hour), wl.ErrUnavailable) }},
			{timeout, func() { w.is(held.Release(w.Context()), wl.ErrReleaseFailed) }},
		} {
			start := time.Now()
			step.run()
			w.took(start, step.limit, step.limit)
		}
		p.link.Resume()
		w.emptied()
	})
}

func TestFailedReleaseIsSuccessAndIsRetried(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithTTL(time.Hour))
		holder, next := p.hold(), p.start()
		p.link.Cut()
		w.ok(holder.finish())
		p.wantMetric(1, "release_errors_total")
		w.true(strings.Contains(p.logged(), "release failed"), "log:\n%s", p.logged())
		p.link.Heal()
		next.passes()
		w.emptied()
	})
}

func TestEndOfWaitBlamesTheLastThingKnown(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(wl.WithMaxWait(5 * time.Second))
		w.foreign()
		poller, behind := p.queue(), p.start(wl.WithMaxWait(time.Second))
		p.link.Cut()
		behind.fails(wl.ErrUnavailable)
		p.link.Heal()
		poller.fails(wl.ErrTimeout)
	})
}

func TestNewWorksWhileRedisIsDown(t *testing.T) {
	each(t, func(w *world) {
		client, link := w.client(nil)
		link.Cut()
		p := w.processOn(client, link)
		j := p.queue()
		link.Heal()
		j.passes()
	})
}

func TestPassingFaultsAreRetriedAndLastingOnesAreNot(t *testing.T) {
	each(t, func(w *world) {
		p := w.process()
		for _, reply := range []string{"READONLY demoted", "ERR Error running script: @user_script:9: -READONLY demoted", "LOADING wait", "OOM full", "CLUSTERDOWN", "BUSY script"} {
			p.link.Once(anyRequest, faultlink.Fault{Error: reply})
			w.ok(p.try())
		}
		for _, reply := range []string{"WRONGPASS no", "NOAUTH no", "NOPERM no", "ERR Error running script: WRONGTYPE no"} {
			p.link.Once(setRequest, faultlink.Fault{Error: reply})
			e := w.refused(p.try(), wl.ErrUnavailable)
			w.true(e.Attempts == 1 && strings.Contains(e.Error(), reply), "%v", e)
		}
		w.redis.LPush(w.Context(), lockKey, "a list")
		w.true(w.refused(p.try(), wl.ErrUnavailable).Attempts == 1, "a key of the wrong type was retried")
	})
}

func TestScriptFlushBeforeEveryRequestIsHarmless(t *testing.T) {
	each(t, func(w *world) {
		p := w.process()
		p.link.OnRequest(func(args []string) faultlink.Fault {
			if args[0] != "evalsha" {
				return faultlink.Fault{}
			}
			return faultlink.Fault{Before: func() { w.redis.ScriptFlush(context.Background()) }}
		})
		var wg sync.WaitGroup
		for i := range 40 {
			wg.Go(func() {
				err := p.RunWithLock(w.Context(), ns, fmt.Sprint(i%20), func(ctx context.Context) error {
					lock, _ := wl.FromContext(ctx)
					return lock.Extend(ctx, time.Minute)
				})
				if err != nil {
					w.Error(err)
				}
			})
		}
		wg.Wait()
		w.true(p.metric("attempts_total", "error")+p.metric("release_errors_total") == 0, "a flush showed as a fault")
		w.emptied()
	})
}

func TestCallsAreBatchedAndReleasesPassAFloodOfAcquires(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		w.ok(p.try())
		lock := p.acquire()
		connections := p.link.Count(faultlink.Command("hello"))
		p.link.OnRequest(func(args []string) faultlink.Fault {
			if setRequest(args) {
				return faultlink.Fault{Request: faultlink.Hold, Wait: time.Millisecond}
			}
			return faultlink.Fault{}
		})
		var wg sync.WaitGroup
		for i := range 300 {
			wg.Go(func() {
				if _, err := p.Acquire(w.Context(), "flood", fmt.Sprint(i)); err != nil {
					w.Error(err)
				}
			})
		}
		w.eventually("the flood", func() bool { return p.metric("waiters")+p.metric("holders") == 301 })
		start := time.Now()
		w.ok(lock.Extend(w.Context(), time.Minute))
		w.ok(lock.Release(w.Context()))
		w.took(start, 0, 0)
		wg.Wait()
		w.true(connections() < 10, "300 calls opened %d connections", connections())
	})
}

func TestDeadConnectionsDoNotBlockOtherKeys(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		for i := range 3 {
			p.link.Once(setRequest, faultlink.Fault{Request: faultlink.Drop})
			p.startWith(func(ctx context.Context, fn func(context.Context) error) error {
				return p.RunWithLock(ctx, "stuck", fmt.Sprint(i), fn)
			})
			time.Sleep(20 * time.Millisecond)
		}
		start := time.Now()
		w.ok(p.try())
		w.took(start, 0, 50*time.Millisecond)
	})
}

func TestLateMessageAboutAValueDoesNotOvertakeItsRelease(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithCommandTimeout(patience))
		j := p.hold()
		trap := p.link.Once(stepRequest("release"), faultlink.Fault{Request: faultlink.Hold})
		j.stop()
		await(w, trap.Caught, "the release")
		cleanUps := p.link.Count(stepRequest("release"))
		channel := w.redis.PubSubChannels(w.Context(), "*").Val()[0]
		w.ok(w.redis.Publish(w.Context(), channel, "grant 0 3000 0 14 "+lockKey+j.lock.Value()).Err())
		time.Sleep(50 * time.Millisecond) // the time that a wrong clean-up would need
		w.true(cleanUps() == 0, "cleaned up while the release was on its way")
		trap.Release()
		w.ok(j.finish())
	})
}

func TestSlowReleaseThatFindsTheKeyExpiredIsNoLoss(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		p.link.Once(stepRequest("release"), faultlink.Fault{Request: faultlink.Hold, Wait: time.Second})
		w.ok(p.try(wl.WithTTL(500 * time.Millisecond)))
	})
}

func TestHangShowsAsAnOutageWithAShortWaitLimit(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(wl.WithMaxWait(time.Second))
		p.hold(wl.WithShared())
		p.link.Hang()
		for range 3 {
			w.refused(p.try(wl.WithShared()), wl.ErrUnavailable)
		}
		p.link.Resume()
	})
}
