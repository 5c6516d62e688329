package weblocker_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/wire"
	wl "github.com/weblock/weblock/weblocker"
)

var recordKey = wire.ParticipantsKey("lock:web:", lockKey)

// everywhere is each, and also runs the test with one local locker as every process.
func everywhere(t *testing.T, test func(w *world, start func() *process)) {
	each(t, func(w *world) { test(w, func() *process { return w.process() }) })
	t.Run("local", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{T: t, exact: true}
			p := &process{w: w}
			var err error
			p.WebLocker, err = wl.NewLocal(wl.WithObserver(p.observe), wl.WithMaxWait(patience), wl.WithLogger(slog.New(slog.NewTextHandler(&p.log, nil))))
			w.ok(err)
			t.Cleanup(func() { _ = p.Close(t.Context()) })
			test(w, func() *process { return p })
		})
	})
}

func (w *world) token(lock *wl.Lock) string {
	w.Helper()
	token, err := lock.HoldToken(w.Context())
	w.ok(err)
	return token
}

func (w *world) park(lock *wl.Lock, ttl time.Duration) string {
	w.Helper()
	token, err := lock.Park(w.Context(), ttl)
	w.ok(err)
	return token
}

func (w *world) release(lock *wl.Lock) {
	w.Helper()
	w.ok(lock.Release(w.Context()))
}

func (p *process) resume(token string, opts ...wl.LockOption) *wl.Lock {
	p.w.Helper()
	lock, err := p.Resume(p.w.Context(), ns, id, token, opts...)
	p.w.ok(err)
	return lock
}

func (p *process) cannotResume(token string) {
	p.w.Helper()
	_, err := p.Resume(p.w.Context(), ns, id, token)
	p.w.refused(err, wl.ErrHoldEnded)
}

func (p *process) findsTaken() {
	p.w.Helper()
	p.w.refused(p.try(wl.WithNoWait()), wl.ErrLocked)
}

func (p *process) findsFree() {
	p.w.Helper()
	p.w.ok(p.try(wl.WithNoWait()))
}

func (p *process) soleHolder() wl.Holder {
	p.w.Helper()
	info, err := p.Inspect(p.w.Context(), ns, id)
	p.w.ok(err)
	p.w.true(len(info.Holders) == 1, "the holders are %v", info.Holders)
	return info.Holders[0]
}

func TestTheKeyPassesOnWhenTheLastParticipantHasGone(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		a, b, c := start(), start(), start()
		for _, lenderFirst := range []bool{true, false} {
			lender := a.acquire(wl.WithFencing())
			token := w.token(lender)
			w.true(w.token(lender) == token && url.QueryEscape(token) == token, "the token %q changed, or needs escaping", token)
			borrower := b.resume(token)
			fence, _ := lender.Fence()
			same, fenced := borrower.Fence()
			w.true(fenced && same == fence && w.token(borrower) == token, "the borrower has the fence %d, want %d, or another token", same, fence)
			w.true(borrower.Value() == lender.Value() && c.soleHolder().Value == lender.Value(), "the values differ")

			next := c.start(wl.WithFencing())
			first, last := borrower, lender
			if lenderFirst {
				first, last = lender, borrower
			}
			w.release(first)
			_, err := last.Check(w.Context())
			w.ok(err)
			next.waits()
			w.release(last)
			later, _ := next.enters().lock.Fence()
			w.true(later > fence, "the next fence is %d after %d", later, fence)
			b.cannotResume(token)
			w.ok(next.finish())
			b.cannotResume(token)
		}
	})
}

func TestEachParticipantHasItsOwnLease(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		a, b := start(), start()
		lender := a.acquire(wl.WithTTL(time.Hour))
		token := w.token(lender)
		brief := b.resume(token, wl.WithTTL(300*time.Millisecond))
		renewed := b.resume(token, wl.WithTTL(time.Second), wl.WithAutoRenew(wl.Forever))
		w.release(lender)
		w.true(b.soleHolder().TTL <= time.Second+time.Millisecond, "the lender's lease still counts")
		w.lost(brief.Context())
		b.awaitEvents(wl.EventExtended, 4)
		w.is(brief.Release(w.Context()), wl.ErrLockLost)
		a.findsTaken()
		w.ok(renewed.Extend(w.Context(), time.Minute))
		w.true(b.soleHolder().TTL > 50*time.Second, "the extension did not reach the key")
		w.release(renewed)
		a.findsFree()
	})
}

func TestParking(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		a, b := start(), start()
		lock := a.acquire()
		token := w.park(lock, time.Hour)
		w.is(context.Cause(lock.Context()), wl.ErrReleased)
		w.release(lock)
		_, err := lock.Park(w.Context(), time.Hour)
		w.is(err, wl.ErrReleased)
		_, err = lock.HoldToken(w.Context())
		w.is(err, wl.ErrReleased)
		w.true(b.soleHolder().Parked, "it does not show as parked")

		visit := b.resume(token)
		w.true(!b.soleHolder().Parked, "it shows as parked while a participant works")
		w.true(w.park(visit, 0) == token, "the token changed")
		w.true(b.soleHolder().TTL > 59*time.Minute, "Park(0) touched the parking")

		w.park(b.resume(token), time.Minute)
		w.true(b.soleHolder().TTL <= time.Minute+time.Millisecond, "a new parking did not replace the one that was found")
		w.release(b.resume(token))
		a.findsFree()

		began := time.Now()
		token = w.park(a.acquire(), 200*time.Millisecond)
		b.start().passes()
		w.took(began, 199*time.Millisecond, 210*time.Millisecond)
		a.cannotResume(token)
		w.true(!strings.Contains(a.logged()+b.logged(), "WARN") && len(a.seen(wl.EventLost)) == 0, "it warned:\n%s", a.logged())
	})
}

func TestAReleaseEndsOnlyTheParkingsThatItsResumeFound(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		a, b := start(), start()
		token := w.park(a.acquire(), time.Hour)
		early, one, two := a.resume(token), b.resume(token), b.resume(token)
		w.park(one, 2*time.Minute)
		w.park(two, time.Minute)
		w.release(early)
		left := a.soleHolder().TTL
		w.true(left > 90*time.Second && left < 3*time.Minute, "the key is taken for %v, want the longer of the two new parkings", left)
		w.release(a.resume(token))
		b.findsFree()
	})
}

func TestAParticipantThatHasLostItsLeaseLeavesTheParking(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		p := start()
		token := w.park(p.acquire(), time.Hour)
		stalled, parker := p.resume(token, wl.WithTTL(300*time.Millisecond)), p.resume(token, wl.WithTTL(300*time.Millisecond))
		w.lost(stalled.Context())
		w.lost(parker.Context())
		w.is(stalled.Release(w.Context()), wl.ErrLockLost)
		got, err := parker.Park(w.Context(), 2*time.Hour)
		w.is(err, wl.ErrLockLost)
		w.true(got == "" && p.soleHolder().TTL <= time.Hour+time.Millisecond, "a lost lock was parked")
		w.release(p.resume(token))
	})
}

func TestAWaiterIsToldThatAParkingHasShortenedTheHold(t *testing.T) {
	each(t, func(w *world) {
		a, b := w.process(), w.process(neverPoll...)
		lock := a.acquire(wl.WithTTL(time.Hour))
		next := b.queue()
		w.park(lock, 50*time.Millisecond)
		next.passes()
	})
}

func TestParkingAReenteredLock(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		a, b := start(), start()
		outer := a.acquire()
		inner, err := a.Acquire(outer.Context(), ns, id, wl.WithReentry(wl.ReentryJoin))
		w.ok(err)
		token := w.park(inner, time.Hour)
		w.true(b.soleHolder().TTL > 59*time.Minute && outer.Validity() > 0, "the parking was put off, or the outer caller let go")
		w.release(outer)
		w.release(b.resume(token))
		b.findsFree()

		// The outer caller's later requests must not bring back a parking that has been ended.
		outer = a.acquire(wl.WithFencing())
		inner, err = a.Acquire(outer.Context(), ns, id, wl.WithReentry(wl.ReentryJoin))
		w.ok(err)
		worker := b.resume(w.park(inner, time.Hour))
		w.ok(b.RunWithLock(worker.Context(), ns, id, nothing, wl.WithReentry(wl.ReentryExtend), wl.WithFencing()))
		w.release(worker)
		w.release(outer)
		b.findsFree()
	})
}

func TestATokenForOneOfSeveralKeys(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		a, b := start(), start()
		var borrower *wl.Lock
		w.ok(a.RunWithLocks(w.Context(), []wl.Key{{ns, id}, {ns, "2"}}, func(ctx context.Context) error {
			lock, _ := a.Held(ctx, ns, id)
			token := w.token(lock)
			_, err := b.Resume(ctx, ns, "2", token)
			w.refused(err, wl.ErrHoldEnded)
			borrower = b.resume(token)
			return nil
		}))
		w.ok(a.RunWithLock(w.Context(), ns, "2", nothing, wl.WithNoWait()))
		a.findsTaken()
		w.release(borrower)
	})
}

func TestTheLastParticipantAppliesTheMinimumHold(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		a, b := start(), start()
		lender := a.acquire(wl.WithMinHold(time.Hour))
		token := w.token(lender)
		borrower := b.resume(token)
		w.release(lender)
		w.true(!b.soleHolder().Resting, "it shows as in its minimum hold under a borrower")
		w.release(borrower)
		h := b.soleHolder()
		w.true(h.Resting && h.TTL > 59*time.Minute, "the holder is %+v", h)
		b.cannotResume(token)
		_, err := b.ForceRelease(w.Context(), ns, id)
		w.ok(err)

		token = w.park(a.acquire(wl.WithMinHold(time.Hour)), 5*time.Millisecond)
		time.Sleep(10 * time.Millisecond)
		b.cannotResume(token)
		b.findsTaken()
	})
}

func TestAnEvictionEndsEveryParticipant(t *testing.T) {
	evictions := map[string]func(p *process, plain string, lend func()){
		"forced": func(p *process, _ string, lend func()) {
			lend()
			n, err := p.ForceRelease(p.w.Context(), ns, id)
			p.w.true(n == 1 && err == nil, "evicted %d: %v", n, err)
		},
		"forced by the earlier value": func(p *process, plain string, lend func()) {
			lend()
			held, err := p.ForceReleaseValue(p.w.Context(), ns, id, plain)
			p.w.true(held && err == nil, "evicted %v: %v", held, err)
		},
		"takeover that began before the token": func(p *process, _ string, lend func()) {
			taker := p.start(wl.WithTakeover(), wl.WithMaxWait(time.Second))
			lend()
			taker.passes()
		},
	}
	for name, evict := range evictions {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(w *world, start func() *process) {
				a, b, c := start(), start(), start()
				var token string
				participants := []*wl.Lock{a.acquire(wl.WithTTL(time.Hour))}
				evict(start(), participants[0].Value(), func() {
					token = w.token(participants[0])
					w.park(b.resume(token), time.Hour)
					participants = append(participants, b.resume(token, wl.WithTTL(time.Hour)), c.resume(token, wl.WithTTL(time.Hour)))
				})
				for _, lock := range participants {
					w.lost(lock.Context())
					w.is(lock.Release(w.Context()), wl.ErrLockLost)
				}
				b.cannotResume(token)
				c.findsFree()
			})
		})
	}
}

func TestOnlyTheTokenResumes(t *testing.T) {
	each(t, func(w *world) {
		p := w.process()
		lock := p.acquire(wl.WithFencing())
		token := w.token(lock)
		secret, _, _ := strings.Cut(token, "-")
		_, digest, _ := wire.ParseHold(lock.Value())
		wrong := []string{"", "x", secret, secret + "-1", digest, lock.Value(), token + "\n", strings.Repeat("A", 1<<20)}
		for _, text := range wrong {
			p.cannotResume(text)
		}
		p.wantMetric(float64(len(wrong)), "acquisitions_total", "hold_ended")
		p.wantMetric(0, "waiters")

		shown := fmt.Sprintf("%+v %s %s %+v %+v %+v", lock, w.value(), w.redis.Get(w.Context(), recordKey).Val(), p.soleHolder(), p.Snapshot(), p.seen())
		w.true(!strings.Contains(shown+p.logged(), secret), "the token shows in %s%s", shown, p.logged())
		w.release(lock)
	})
}

func TestLocksThatHaveNoTokens(t *testing.T) {
	refuses := func(w *world, l *wl.WebLocker, opts ...wl.LockOption) {
		lock, err := l.Acquire(w.Context(), ns, id, opts...)
		w.ok(err)
		_, err = lock.HoldToken(w.Context())
		w.is(err, errors.ErrUnsupported)
		_, err = lock.Park(w.Context(), time.Minute)
		w.is(err, errors.ErrUnsupported)
		_, err = l.Resume(w.Context(), ns, id, "any", opts...)
		w.refused(err, errors.ErrUnsupported)
		w.true(lock.Validity() > 0, "the refusal let go of the lock")
		w.release(lock)
	}
	simulated(t, func(w *world) {
		p := w.process()
		for _, opt := range []wl.LockOption{wl.WithShared(), wl.WithLimit(2), wl.WithRelay(0), wl.WithSharedNamespaces(ns)} {
			refuses(w, p.WebLocker, opt)
		}
		lock := p.acquire()
		for _, ttl := range []time.Duration{-time.Second, 5000, wl.Forever} {
			_, err := lock.Park(w.Context(), ttl)
			w.is(err, wl.ErrInvalidOption)
		}
		w.ok(lock.Extend(w.Context(), time.Minute))
		w.release(lock)

		clients := make([]redis.UniversalClient, 3)
		for i := range clients {
			clients[i], _ = newWorld(w.T, faultlink.Via(redistest.Miniredis(w.T).Dial), true).client(func(o *redis.Options) { o.Addr = fmt.Sprint("127.0.0.1:", i+1) })
		}
		quorum, err := wl.NewQuorum(clients)
		w.ok(err)
		refuses(w, quorum)
		w.ok(quorum.Close(context.Background()))
	})
}

func TestCloseDoesNotWaitForAParking(t *testing.T) {
	each(t, func(w *world) {
		old, fresh := w.process(), w.process()
		token := w.park(old.acquire(), time.Hour)
		w.ok(old.Close(w.Context()))
		_, err := old.Resume(w.Context(), ns, id, token)
		w.refused(err, wl.ErrClosed)

		// A worker that is cut off by Close leaves the parking for its retry.
		worker := fresh.resume(token)
		ended, cancel := context.WithCancel(w.Context())
		cancel()
		w.is(fresh.Close(ended), context.Canceled)
		w.is(worker.Release(w.Context()), wl.ErrClosed)
		w.release(w.process().resume(token))
		w.true(w.value() == "", "the key is still taken")
	})
}

func TestAHoldCountsTowardsTheForeignTurn(t *testing.T) {
	simulated(t, func(w *world) {
		turns := wl.WithForeignTurns(time.Second, 60*time.Millisecond)
		a, b := w.process(turns), w.process(turns)
		token := w.park(a.acquire(), time.Hour)
		next := b.queue()
		time.Sleep(2 * time.Second)
		w.park(a.resume(token), time.Hour)
		w.true(w.value() != "", "the turn cut a parking short")
		w.release(a.resume(token))
		left := time.Now()
		next.passes()
		w.took(left, 59*time.Millisecond, 70*time.Millisecond)
	})
}

func TestAHoldHasRoomForSoManyParticipants(t *testing.T) {
	t.Parallel()
	onRedis(t, func(w *world) {
		p := w.process()
		participants := []*wl.Lock{p.acquire()}
		token := w.token(participants[0])
		for len(participants) < wire.MaxParticipants {
			participants = append(participants, p.resume(token))
		}
		_, err := p.Resume(w.Context(), ns, id, token)
		w.refused(err, wl.ErrQueueFull)
		for _, lock := range participants[1:] {
			w.release(lock)
		}
		lines := strings.Count(w.redis.Get(w.Context(), recordKey).Val(), "\n")
		w.true(lines == wire.MaxFormerParticipants+1, "the record has %d entries", lines)
		w.release(participants[0])
	})
}

func TestResumeThatATakeoverOvertakesIsNoOutage(t *testing.T) {
	simulated(t, func(w *world) {
		a, b := w.process(), w.process()
		token := w.park(a.acquire(), time.Minute)
		b.dropMessages()
		taker := b.queue(wl.WithTakeover(), wl.WithMaxWait(100*time.Millisecond))
		resumes := func(args []string) bool { return slices.Contains(args, "resume") }
		b.link.Once(resumes, faultlink.Fault{Reply: faultlink.Hold, Wait: 200 * time.Millisecond})
		_, err := b.Resume(w.Context(), ns, id, token, wl.WithNoWait())
		w.refused(err, wl.ErrHoldEnded)
		taker.passes()
	})
}

func TestAMinimumHoldThatOutlastsItsParkingIsNotTakenOver(t *testing.T) {
	everywhere(t, func(w *world, start func() *process) {
		a, b := start(), start()
		_, err := a.acquire(wl.WithMinHold(time.Minute)).Park(w.Context(), 50*time.Millisecond)
		w.ok(err)
		time.Sleep(60 * time.Millisecond)

		info, err := b.Inspect(w.Context(), ns, id)
		w.ok(err)
		if h := info.Holders[0]; h.Parked || !h.Resting {
			w.Errorf("got %#v, want a holder that is in its minimum hold and not parked", h)
		}
		w.refused(b.try(wl.WithTakeover(), wl.WithMaxWait(500*time.Millisecond)), wl.ErrTimeout)
		_, err = b.ForceRelease(w.Context(), ns, id)
		w.ok(err)
		w.ok(b.try()) // the key may first pass to the ticket of the takeover, which is being withdrawn
	})
}
