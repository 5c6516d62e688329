package weblocker_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

func TestOneWaiterPollsAndAllGoInOrder(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithBackoff(5*time.Millisecond, 5*time.Millisecond))
		w.foreign()
		var jobs []*job
		for range 10 {
			jobs = append(jobs, p.start())
		}
		p.awaitEvents(wl.EventAttempt, len(p.seen(wl.EventAttempt))+3)
		for _, e := range p.seen(wl.EventAttempt) {
			w.true(e.Serial == 1, "waiter %d polled", e.Serial)
		}
		p.wantMetric(10, "waiters")
		w.redis.Del(w.Context(), lockKey)
		for _, j := range jobs {
			j.passes()
		}
		w.emptied()
	})
}

func TestPollsBackOffWithJitterAndKeepTheTicketAlive(t *testing.T) {
	simulated(t, func(w *world) {
		w.foreign()
		pauses := func(opts ...wl.LockOption) (ms []int64) {
			p := w.process()
			e := w.refused(p.try(append(opts, wl.WithMaxAttempts(8))...), wl.ErrTimeout)
			w.true(e.Attempts == 8, "%d attempts", e.Attempts)
			events := p.seen(wl.EventAttempt)
			for i := 1; i < len(events); i++ {
				ms = append(ms, events[i].Time.Sub(events[i-1].Time).Milliseconds())
			}
			return ms
		}
		plain := pauses(wl.WithJitter(0))
		w.true(slices.Equal(plain, []int64{50, 100, 200, 400, 800, 1000, 1000}), "pauses %v", plain)
		jittered := pauses()
		for i, ms := range jittered {
			w.true(ms >= plain[i]*3/4 && ms <= min(plain[i]*5/4, 1000) && !slices.Equal(jittered, plain), "pauses %v", jittered)
		}
		long := pauses(wl.WithBackoff(time.Hour, wl.Forever), wl.WithJitter(0))
		w.true(slices.Max(long) == 1000, "pauses %v", long)
	})
}

func TestWaitLimitCoversTheLocalQueue(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		p := w.process()
		holder := p.hold()
		p.start()
		start := time.Now()
		e := w.refused(p.try(wl.WithMaxWait(100*time.Millisecond)), wl.ErrTimeout)
		w.took(start, 100*time.Millisecond, 100*time.Millisecond)
		w.true(e.Key.ID == id && e.Waited >= 100*time.Millisecond && e.QueueLength == 1 && e.Holder.Value == holder.lock.Value(), "%+v", e)

		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Millisecond)
		defer cancel()
		w.refused(p.RunWithLock(ctx, ns, id, nothing, wl.WithMaxWait(wl.Forever)), context.DeadlineExceeded)
	})
}

func TestCapsRefuseAtOnce(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		p := w.process(wl.WithMaxWaiters(2), wl.WithMaxTotalWaiters(3))
		other, err := p.Acquire(w.Context(), ns, "2")
		w.ok(err)
		holder, first, second := p.hold(), p.start(), p.start()
		w.refused(p.try(), wl.ErrQueueFull)
		third := p.startWith(func(ctx context.Context, fn func(context.Context) error) error {
			return p.RunWithLock(ctx, ns, "2", fn)
		})
		w.refused(p.RunWithLock(w.Context(), ns, "3", nothing), wl.ErrQueueFull)
		w.ok(other.Release(w.Context()))
		for _, j := range []*job{holder, first, second, third} {
			j.passes()
		}
	})
}

func TestTurnPassesOnFromAWaiterCancelledAsItComes(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(neverPoll...)
		holder, cancelled, next := p.hold(), p.start(), p.start()
		trap := p.link.Once(stepRequest("release"), faultlink.Fault{Request: faultlink.Hold})
		holder.stop()
		await(w, trap.Caught, "the release")
		cancelled.cancel()
		cancelled.fails(context.Canceled)
		trap.Release()
		next.passes()
		w.emptied()
	})
}

func TestOrderAcrossProcessesWithUnevenBacklogs(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		a, b, c := w.process(neverPoll...), w.process(neverPoll...), w.process(neverPoll...)
		// A real clock needs room between arrivals, as order is only to within a round trip.
		spaced := func(j *job) *job { time.Sleep(100 * time.Millisecond); return j }
		jobs := []*job{a.hold(), spaced(a.start()), spaced(b.queue()), spaced(a.start()), spaced(a.start()), spaced(c.queue()), spaced(b.start()), a.start()}
		for _, j := range jobs {
			j.enters()
			w.true(w.value() == j.lock.Value(), "two holders")
			w.ok(j.finish())
			if j != jobs[len(jobs)-1] {
				w.true(w.value() != "", "the key was free between holders")
			}
		}
		w.emptied()
	})
}

func TestHandOffTakesOneRoundTripHoweverLongTheWait(t *testing.T) {
	simulated(t, func(w *world) {
		a, b := w.process(wl.WithTTL(time.Hour)), w.process(wl.WithMaxWait(wl.Forever))
		w.ok(a.try())
		holder, remote, local := a.hold(), b.queue(), b.start()
		a.link.SetDelay(5 * time.Millisecond)
		b.link.SetDelay(5 * time.Millisecond)
		time.Sleep(time.Minute)
		late := w.process().queue() // a minute is many ticket lives
		for _, step := range [][2]*job{{holder, remote}, {remote, local}} {
			start := time.Now()
			step[0].stop()
			step[1].enters()
			w.took(start, 10*time.Millisecond, 10*time.Millisecond)
		}
		late.waits()
	})
}

func TestAnyNumberOfDeadWaitersCostOneTicketLife(t *testing.T) {
	each(t, func(w *world) {
		life := 3 * time.Second
		if !w.exact {
			life = 600 * time.Millisecond
		}
		holder := w.process().hold()
		var dead []*process
		for range 6 {
			p := w.process(wl.WithTicketTTL(life))
			p.queue()
			dead = append(dead, p)
		}
		live := w.process(wl.WithTicketTTL(life)).queue()
		for _, p := range dead {
			p.link.Hang()
		}
		start := time.Now()
		w.ok(holder.finish())
		live.enters()
		w.took(start, 0, life+10*time.Millisecond)
	})
}

func TestWaiterThatReceivesNoRepliesStopsWinning(t *testing.T) {
	simulated(t, func(w *world) {
		holder, mute := w.process().hold(), w.process()
		mute.queue()
		live := w.process().queue()
		mute.dropMessages()
		mute.link.OnRequest(func(args []string) faultlink.Fault {
			if anyRequest(args) {
				return faultlink.Fault{Reply: faultlink.Drop}
			}
			return faultlink.Fault{}
		})
		start := time.Now()
		w.ok(holder.finish())
		live.enters()
		w.took(start, 0, 4*time.Second)
	})
}

func TestLeavingWaiterPassesOnAGrantThatCrossed(t *testing.T) {
	each(t, func(w *world) {
		holder, b := w.process().hold(), w.process(neverPoll...)
		leaver := b.queue()
		next := w.process(neverPoll...).queue()
		b.dropMessages()
		w.ok(holder.finish())
		leaver.cancel()
		leaver.fails(context.Canceled)
		next.passes()
		w.emptied()
	})
}

func TestLeavingWaiterTakesItsTicket(t *testing.T) {
	each(t, func(w *world) {
		w.foreign()
		j := w.process(neverPoll...).queue()
		for _, key := range w.keys() {
			w.true(w.redis.PTTL(w.Context(), key).Val() > 0, "%q has no TTL", key)
		}
		w.true(len(w.keys()) == 2, "keys %q", w.keys())
		j.cancel()
		w.eventually("the ticket to go", func() bool { return len(w.keys()) == 1 })
	})
}

func TestLeaseFromTheQueueStartsShortAndRises(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithTTL(time.Hour))
		holder, next := p.hold(), p.start()
		trap := p.link.Once(extendRequest, faultlink.Fault{Request: faultlink.Hold})
		w.ok(holder.finish())
		next.enters()
		await(w, trap.Caught, "the confirmation")
		w.true(next.lock.Validity() < 3*time.Second || !w.exact, "validity %v", next.lock.Validity())
		// The first confirmation hangs for good, and a second is sent in time.
		w.eventually("the full lease", func() bool { return next.lock.Validity() > 59*time.Minute })
		w.true(w.ttl() > 59*time.Minute, "TTL %v", w.ttl())

		var lock *wl.Lock
		acquirer := p.startWith(func(ctx context.Context, _ func(context.Context) error) (err error) {
			lock, err = p.Acquire(ctx, ns, id)
			return err
		})
		w.ok(next.finish())
		w.ok(acquirer.finish())
		w.true(lock.Validity() > 59*time.Minute, "Acquire returned a lease of %v", lock.Validity())
	})
}

func TestLateGrantIsNotTakenForAFreshOne(t *testing.T) {
	simulated(t, func(w *world) {
		holder, b := w.process().hold(), w.process(wl.WithMaxWait(time.Minute))
		late := b.queue()
		next := w.process().queue()
		b.link.Hang()
		w.ok(holder.finish())
		next.enters() // once the grant to the other has run out
		b.link.Resume()
		time.Sleep(5 * time.Second)
		late.waits()
		w.ok(next.finish())
		late.passes()
	})
}

func TestBacklogKeepsItsTurnWhenItsFirstLeavesDuringTheRelease(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(append([]wl.Option{wl.WithCommandTimeout(patience)}, neverPoll...)...)
		holder, leaver, next := p.hold(), p.start(), apart(p.start())
		latecomer := w.process(neverPoll...).queue()
		trap := p.link.Once(stepRequest("release"), faultlink.Fault{Reply: faultlink.Hold})
		holder.stop()
		await(w, trap.Answered, "the release")
		leaver.cancel()
		next.enters()
		latecomer.waits()
		trap.Release()
	})
}
