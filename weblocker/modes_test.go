package weblocker_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

// apart keeps arrivals in different processes more than a round trip apart.
func apart(j *job) *job {
	time.Sleep(100 * time.Millisecond)
	return j
}

func TestReadersEnterTogetherUpToTheNextWriter(t *testing.T) {
	each(t, func(w *world) {
		a, b, c := w.process(neverPoll...), w.process(neverPoll...), w.process(neverPoll...)
		shared := wl.WithShared()
		writer := a.hold()
		readers := []*job{apart(b.queue(shared)), apart(c.queue(shared)), apart(b.start(shared)), apart(a.start(shared))}
		// Redis does not know of this writer, who is behind its process's readers.
		nextWriter := apart(b.start())
		lateReaders := []*job{apart(w.process(neverPoll...).queue(shared)), a.start(shared)}

		w.ok(writer.finish())
		for _, j := range readers {
			j.enters()
		}
		w.true(!w.redis.SetNX(w.Context(), lockKey, "theirs", time.Hour).Val(), "SET NX got in among readers")
		w.refused(c.try(shared, wl.WithNoWait()), wl.ErrLocked)
		for _, j := range readers {
			nextWriter.waits()
			w.ok(j.finish())
		}
		nextWriter.enters()
		for _, j := range lateReaders {
			j.waits()
		}
		w.ok(nextWriter.finish())
		lateReaders[0].enters()
		lateReaders[1].passes()
		lateReaders[0].passes()
		w.emptied()
	})
}

func TestManyLocalReadersEnterInFewRequests(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		writer := p.hold()
		var readers []*job
		for range 150 {
			readers = append(readers, p.start(wl.WithShared()))
		}
		acquires := p.link.Count(stepRequest("acquire"))
		w.ok(writer.finish())
		for _, j := range readers {
			j.enters()
		}
		w.true(acquires() <= 10, "%d requests for 150 readers", acquires())
	})
}

func TestReadersThatWillNotWaitDoNotRefuseEachOther(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithNoWait(), wl.WithCommandTimeout(patience))
		trap := p.link.Once(anyRequest, faultlink.Fault{Request: faultlink.Hold})
		first, second := p.start(wl.WithShared()), p.start(wl.WithShared())
		trap.Release()
		first.enters()
		second.enters()
		w.refused(p.try(), wl.ErrLocked)
		w.refused(w.process().try(wl.WithLimit(5), wl.WithNoWait()), wl.ErrLocked)
	})
}

func TestEachReaderExpiresOnItsOwn(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		p := w.process()
		long := p.hold(wl.WithShared(), wl.WithTTL(time.Hour))
		short := w.process().hold(wl.WithShared(), wl.WithTTL(500*time.Millisecond))
		w.true(w.ttl() > 59*time.Minute, "a short lease cut a long one to %v", w.ttl())
		w.ok(long.lock.Extend(w.Context(), 2*time.Hour))
		writer := w.process().queue()
		w.ok(long.finish())
		writer.enters() // when the short one, which never releases, has expired
		w.true(short.lock == nil || short.lock.Validity() == 0, "a writer beside a valid reader")
	})
}

func TestReaderLearnsThatItsGroupWasDeleted(t *testing.T) {
	each(t, func(w *world) {
		p := w.process()
		old := p.acquire(wl.WithShared())
		w.redis.Del(w.Context(), lockKey)
		p.acquire(wl.WithShared()) // a new group, which must not adopt it
		w.is(old.Extend(w.Context(), time.Minute), wl.ErrLockLost)
	})
}

func TestDeadWaitersHoldBackReadersForOneTicketLife(t *testing.T) {
	simulated(t, func(w *world) {
		writer := w.process().hold()
		for _, opt := range []wl.LockOption{wl.WithShared(), nil, wl.WithShared(), wl.WithLimit(2)} {
			dead := w.process()
			dead.queue(opt)
			dead.link.Hang()
		}
		live := w.process().queue(wl.WithShared())
		start := time.Now()
		w.ok(writer.finish())
		live.enters()
		w.took(start, 0, 3010*time.Millisecond)
	})
}

func TestLimitAdmitsInOrderAndEachGoesByItsOwn(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		a, b := w.process(neverPoll...), w.process(neverPoll...)
		two := wl.WithLimit(2)
		first, second := a.hold(two), b.hold(two)
		w.refused(a.try(two, wl.WithNoWait()), wl.ErrLocked)
		w.ok(a.try(wl.WithLimit(3), wl.WithNoWait()))
		w.refused(b.try(wl.WithLimit(1), wl.WithNoWait()), wl.ErrLocked)

		third, fourth, fifth := apart(b.queue(two)), apart(a.queue(two)), b.start(two)
		w.ok(first.finish())
		third.enters()
		fourth.waits()
		w.ok(second.finish())
		fourth.enters()
		fifth.waits()
		w.ok(third.finish())
		fifth.passes()
		w.ok(fourth.finish())
		w.emptied()
	})
}

func TestFenceRisesStrictly(t *testing.T) {
	each(t, func(w *world) {
		a, b := w.process(), w.process()
		var last int64
		rises := func(j *job) *job {
			w.Helper()
			fence, ok := j.enters().lock.Fence()
			w.true(ok && fence > last, "fence %d after %d", fence, last)
			last = fence
			return j
		}
		fenced := wl.WithFencing()
		plain := a.hold()
		_, has := plain.lock.Fence()
		w.true(!has, "a fence that nobody asked for")
		remote := b.queue(fenced)
		local := b.start(fenced)
		w.ok(plain.finish()) // a releaser that does not fence mints one all the same
		w.ok(rises(remote).finish())
		rises(local)
		_, err := a.ForceRelease(w.Context(), ns, id)
		w.ok(err)
		rises(a.start(fenced, wl.WithTTL(500*time.Millisecond))) // and expires
		rises(b.start(fenced))
		w.ok(w.redis.FlushAll(w.Context()).Err())
		time.Sleep(time.Millisecond) // a restart takes time, even on a fake clock

		c := w.process()
		requests := c.link.Count(anyRequest)
		w.ok(rises(c.start(fenced, wl.WithShared())).finish())
		w.true(requests() == 2 || !w.exact, "%d requests", requests())
		now := w.redis.Time(w.Context()).Val().UnixMicro()
		w.true(last <= now && last > now-patience.Microseconds(), "fence %d at %d", last, now)
		w.emptied()
	})
}

func TestMinHoldKeepsTheKeyAndThenTheOrder(t *testing.T) {
	each(t, func(w *world) {
		const hold = 1500 * time.Millisecond
		a := w.process()
		start := time.Now()
		holder := a.hold(wl.WithMinHold(hold), wl.WithTTL(time.Hour))
		leaver := w.process(neverPoll...).queue()
		waiter := w.process(neverPoll...).queue()
		repeat := a.link.Once(stepRequest("min_hold"), faultlink.Fault{Repeat: true})
		w.ok(holder.finish())
		w.took(start, 0, 100*time.Millisecond)
		leaver.cancel()
		repeat.Release()
		await(w, repeat.Repeated, "a second release")
		if w.exact {
			w.true(w.refused(a.try(wl.WithNoWait()), wl.ErrLocked).Holder.Resting, "the holder is not in its minimum hold")
			w.true(w.ttl() > hold, "the key would be free for SET NX ahead of the waiter")
		}
		waiter.passes()
		w.took(start, hold-2*time.Millisecond, hold+5*time.Millisecond)

		start = time.Now()
		w.ok(a.try(wl.WithMinHold(hold), wl.WithTTL(hold/2)))
		w.emptied()
		w.took(start, hold-2*time.Millisecond, hold+5*time.Millisecond)
	})
}

func TestBargerTakesNoQueuePositionAndBlocksNobody(t *testing.T) {
	each(t, func(w *world) {
		a, b := w.process(), w.process()
		holder := a.hold()
		barger := b.queue(wl.WithBarging(), wl.WithBackoff(time.Second, time.Second))
		w.true(len(w.keys()) == 1, "the barger left a ticket: %q", w.keys())
		start := time.Now()
		orderly := b.start()
		w.eventually("the ticket of the one behind", func() bool { return len(w.keys()) == 2 })
		w.took(start, 0, 10*time.Millisecond)
		w.ok(holder.finish())
		orderly.enters()
		barger.waits()
		w.ok(orderly.finish())
		barger.passes()
	})
}

func TestTakeoverEvictsOnlyTheHolderItFirstSaw(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		a, b := w.process(), w.process()
		takeover := []wl.LockOption{wl.WithTakeover(), wl.WithMaxWait(time.Second), wl.WithTTL(time.Hour)}
		for _, competitors := range [][]*process{{b, b, w.process()}, {a, a}} {
			stuck := a.hold()
			var jobs []*job
			for _, p := range competitors {
				jobs = append(jobs, p.start(takeover...))
			}
			w.lost(stuck.ctx)
			var winners []*job
			for _, j := range jobs {
				select {
				case <-j.entered:
					winners = append(winners, j)
				case <-j.done:
					w.refused(j.err, wl.ErrTimeout)
				}
			}
			stuck.loses()
			w.true(len(winners) == 1, "%d winners", len(winners))
			w.true(w.ttl() > 59*time.Minute && w.ttl() <= time.Hour, "TTL %v", w.ttl())
			w.ok(winners[0].finish())
			w.emptied()
		}
	})
}

func TestTakeoverSparesANewHolderAReaderAndAMinimumHold(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		a, b := w.process(), w.process()
		takeover := []wl.LockOption{wl.WithTakeover(), wl.WithMaxWait(time.Second)}
		first, second := a.hold(), apart(a.start())
		taker := b.queue(takeover...)
		w.ok(first.finish())
		second.enters()
		taker.fails(wl.ErrTimeout)
		w.ok(second.finish())

		reader := a.hold(wl.WithShared())
		b.start(takeover...).fails(wl.ErrTimeout)
		w.ok(reader.finish())

		w.ok(a.try(wl.WithMinHold(time.Hour)))
		b.start(takeover...).fails(wl.ErrTimeout)
		w.refused(a.RunWithLocks(w.Context(), []wl.Key{{Namespace: ns, ID: "2"}, {Namespace: ns, ID: "3"}}, nothing, takeover...), wl.ErrInvalidOption)
	})
}

func TestTakeoverOfAHungRedisEndsInTime(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process()
		w.foreign()
		p.link.Once(stepRequest("takeover"), faultlink.Fault{Reply: faultlink.Drop})
		start := time.Now()
		w.refused(p.RunWithLock(context.Background(), ns, id, nothing, wl.WithTakeover(), wl.WithMaxWait(time.Second)), wl.ErrUnavailable)
		w.took(start, 3*time.Second, 3*time.Second)
		w.emptied()
	})
}

func TestGrantThatOutrunsTheReplyIsConfirmedAtOnce(t *testing.T) {
	simulated(t, func(w *world) {
		two := wl.WithLimit(2)
		other, p := w.process().hold(two), w.process(neverPoll...)
		// The first waiter's second request carries both: it grants one a permit and enqueues the other.
		p.link.Once(stepRequest("acquire"), faultlink.Fault{Error: "LOADING wait"})
		both := p.link.Once(stepRequest("acquire"), faultlink.Fault{Reply: faultlink.Hold})
		first := p.start(two, wl.WithBackoff(time.Second, time.Second))
		second := p.startWith(func(ctx context.Context, _ func(context.Context) error) error {
			_, err := p.Acquire(ctx, ns, id, two)
			return err
		})
		await(w, both.Answered, "the request for both")
		w.ok(other.finish())
		synctest.Wait()
		start := time.Now()
		both.Release()
		first.enters()
		w.ok(second.finish())
		w.took(start, 0, 0)
	})
}

func TestReadersUnderAnotherPrefixAreRespected(t *testing.T) {
	each(t, func(w *world) {
		sameKey := wl.WithKeyFunc(func(_, _ string) string { return lockKey })
		reader, p := w.process(sameKey, wl.WithKeyPrefix("a:")).hold(wl.WithShared()), w.process(sameKey, wl.WithKeyPrefix("b:"))
		w.refused(p.try(wl.WithNoWait()), wl.ErrLocked)
		w.refused(p.try(wl.WithNoWait(), wl.WithShared()), wl.ErrLocked)
		info, err := p.Inspect(w.Context(), ns, id)
		w.true(err == nil && info.Held(), "%+v: %v", info, err)
		n, err := p.ForceRelease(w.Context(), ns, id)
		w.true(n == 1 && err == nil, "evicted %d: %v", n, err)
		w.is(reader.finish(), wl.ErrLockLost)
	})
}

// After a grant in a message, Redis holds later readers back until the winner's
// process says who is next. That must not depend on a waiter who never asks.
func TestReadersAreNotHeldBackByAWaiterThatLeftUnheard(t *testing.T) {
	each(t, func(w *world) {
		var stall atomic.Bool
		a, b := w.process(neverPoll...), w.process(append(slices.Clone(neverPoll), wl.WithObserver(func(ctx context.Context, e wl.Event) {
			if e.Kind == wl.EventQueued && stall.Load() {
				<-ctx.Done()
			}
		}))...)
		writer, reader := a.hold(), b.queue(wl.WithShared())
		stall.Store(true)
		unheard := b.start()
		writer.passes()
		reader.enters()
		unheard.cancel()
		unheard.fails(context.Canceled)
		a.start(wl.WithShared()).passes()
		reader.passes()
		w.emptied()
	})
}
