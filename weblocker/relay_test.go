package weblocker_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/wire"
	wl "github.com/weblock/weblock/weblocker"
)

var (
	anySlack = wl.WithRelay(time.Hour)
	heldBack = faultlink.Fault{Request: faultlink.Hold}
)

func relayUpdateRequest(args []string) bool {
	return strings.HasPrefix(args[0], "eval") && args[2] == "2"
}

// relay has the lock pass between two jobs, with fault striking the relay update that tells
// Redis of it. A relay needs a fresh answer from
// Redis, so on a busy machine it may take more than one go.
func (p *process) relay(fault faultlink.Fault) (from, to *job, update *faultlink.Trap) {
	p.w.Helper()
	for range 20 {
		p.link.OnRequest(nil)
		from, to = p.hold(anySlack), p.start(anySlack)
		p.refresh(from)
		update = p.link.Once(func(args []string) bool { return relayUpdateRequest(args) || stepRequest("release")(args) }, fault)
		p.link.OnRequest(func(args []string) faultlink.Fault {
			if fault.Request == faultlink.Hold && relayUpdateRequest(args) && !isClosed(update.Answered) {
				return faultlink.Fault{Error: "LOADING wait"} // or a renewal would tell Redis first
			}
			return faultlink.Fault{}
		})
		if from.stop(); relayUpdateRequest(update.Args()) {
			return from, to.enters(), update
		}
		update.Release()
		_, _ = from.finish(), to.finish()
		p.w.emptied()
	}
	p.w.Fatal("the lock was never relayed")
	return nil, nil, nil
}

func (p *process) refresh(holder *job) {
	p.w.Helper()
	_, err := holder.lock.Check(p.w.Context())
	p.w.ok(err)
}

func TestRelayStartsTheSuccessorBeforeRedisKnows(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithCommandTimeout(patience))
		from, to, update := p.relay(heldBack)
		w.is(context.Cause(from.ctx), wl.ErrReleased)
		w.true(w.value() == from.lock.Value() && to.lock.Value() != w.value(), "Redis has %q", w.value())
		w.true(!isClosed(from.done), "the first returned before Redis had confirmed its hold")
		update.Release()
		w.ok(from.finish())
		w.true(w.value() == to.lock.Value(), "Redis has %q", w.value())
		to.passes()
		w.emptied()
	})
}

func TestRelayInventsNoLossWhenAnUpdateGoesAstray(t *testing.T) {
	for name, fault := range map[string]faultlink.Fault{
		"request lost": {Request: faultlink.Drop},
		"reply lost":   {Reply: faultlink.Drop},
		"disconnected": {Reply: faultlink.Disconnect},
		"late":         {Request: faultlink.Hold, Wait: 200 * time.Millisecond},
		"refused":      {Error: "LOADING wait"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(w *world) {
				p := w.process(wl.WithCommandTimeout(time.Second))
				from, to, _ := p.relay(fault)
				w.ok(from.finish())
				w.refused(w.process().try(wl.WithNoWait()), wl.ErrLocked)
				to.passes()
				w.emptied()
				w.true(len(p.seen(wl.EventLost)) == 0, "lost: %v", p.seen(wl.EventLost))
			})
		})
	}
}

func TestRelayUpdateThatLandsAfterItsChainHarmsNobody(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithCommandTimeout(patience))
		from, to, late := p.relay(heldBack)
		to.passes() // its release overtakes the relay update, and confirms both
		w.ok(from.finish())
		late.Release()
		await(w, late.Answered, "the late relay update")
		w.emptied()

		from, to, repeat := p.relay(faultlink.Fault{Repeat: true})
		w.ok(from.finish())
		to.passes()
		next := p.hold(anySlack, wl.WithTTL(patience))
		repeat.Release()
		await(w, repeat.Repeated, "the copy")
		w.true(w.value() == next.lock.Value() && w.ttl() <= patience, "Redis has %q for %v", w.value(), w.ttl())
		next.passes()
	})
}

func TestRelayHidesNoLoss(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithCommandTimeout(patience))
		from, to, update := p.relay(heldBack)
		w.foreign() // as after an eviction by Redis, of which nobody is told
		update.Release()
		w.is(from.finish(), wl.ErrLockLost)
		to.loses()
		w.true(w.value() == "theirs", "Redis has %q", w.value())
	})
}

func TestForcedReleaseEndsARelayChainWhicheverValueItSaw(t *testing.T) {
	each(t, func(w *world) {
		p, operator := w.process(wl.WithCommandTimeout(patience)), w.process()
		from, to, update := p.relay(heldBack)
		n, err := operator.ForceRelease(w.Context(), ns, id)
		w.true(n == 1 && err == nil, "evicted %d: %v", n, err)
		w.lost(to.ctx)
		update.Release()
		w.is(from.finish(), wl.ErrLockLost)
		to.loses()
		w.emptied()

		from, to, _ = p.relay(faultlink.Fault{})
		w.ok(from.finish())
		next := operator.queue()
		evicted, err := operator.ForceReleaseValue(w.Context(), ns, id, from.lock.Value())
		w.true(evicted && err == nil, "evicted %v: %v", evicted, err)
		to.loses()
		next.passes()
	})
}

func TestRelayPassesAnotherProcessOnlyWithinItsSlack(t *testing.T) {
	each(t, func(w *world) {
		const later = 400 * time.Millisecond
		for slack, passes := range map[time.Duration]bool{0: false, later / 2: false, 2 * later: true} {
			if passes && !w.exact {
				continue // a relay is never owed, and a busy machine may forgo one
			}
			p := w.process(wl.WithRelay(slack))
			holder, first := p.hold(), w.process().queue()
			time.Sleep(later)
			second := p.start()
			if passes {
				first, second = second, first
			}
			p.refresh(holder)
			holder.stop()
			select {
			case <-first.entered:
			case <-second.entered:
				w.Fatalf("the wrong one went first, with a slack of %v", slack)
			}
			first.passes()
			second.passes()
			w.ok(holder.finish())
		}
	})
}

func TestTakeoverEvictsARelayChainOnlyForTheHolderItSaw(t *testing.T) {
	each(t, func(w *world) {
		p, other := w.process(), w.process()
		takeover := []wl.LockOption{wl.WithTakeover(), wl.WithMaxWait(time.Second)}
		first, second := p.hold(anySlack), p.start(anySlack)
		taker := other.queue(takeover...)
		p.refresh(first)
		w.ok(first.finish())
		second.enters()
		taker.fails(wl.ErrTimeout)
		second.passes()
		w.emptied()

		from, stuck, _ := p.relay(faultlink.Fault{})
		w.ok(from.finish())
		taker = other.start(takeover...).enters()
		stuck.loses()
		w.true(w.value() == taker.lock.Value(), "Redis has %q", w.value())
	})
}

func TestRelayThroughASlotMigration(t *testing.T) {
	w := bare(t)
	cluster := redistest.StartCluster(t, 0)
	var inside, relayed atomic.Int64
	var lastValue atomic.Value
	work := func(ctx context.Context) error {
		if inside.Add(1) > 1 {
			w.Error("two holders")
		}
		defer inside.Add(-1)
		if lock, ok := wl.FromContext(ctx); ok {
			if last, _ := lastValue.Swap(lock.Value()).(string); wire.EntryID(last) == wire.EntryID(lock.Value()) {
				relayed.Add(1)
			}
		}
		time.Sleep(time.Millisecond)
		return nil
	}
	ctx, stop := context.WithCancel(w.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for range 2 {
		p := w.open(cluster.Nodes[0].Addr, wl.WithRelay(20*time.Millisecond), wl.WithLogSampleRate(0), wl.WithEventSampleRate(0))
		for range 4 {
			callers.Go(func() {
				for ctx.Err() == nil {
					if err := p.RunWithLock(w.Context(), ns, id, work); err != nil {
						w.Error(err)
					}
				}
			})
		}
	}
	goesOn := func() {
		w.Helper()
		before := relayed.Load()
		w.eventually("more relays", func() bool { return relayed.Load() > before+20 })
	}
	goesOn()
	migration, err := cluster.BeginMigration(lockKey)
	w.ok(err)
	time.Sleep(100 * time.Millisecond) // with the keys apart, work may go on or pause, but must not fail
	w.ok(migration.MoveKeys(lockKey))
	time.Sleep(100 * time.Millisecond)
	w.ok(migration.Finish())
	goesOn()
}

func TestRelayPassesOnNoLeaseLongerThanTheSuccessorsTTL(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		p := w.process(wl.WithRelay(time.Second), wl.WithTTL(500*time.Millisecond))
		holder, successor := p.hold(), p.start()
		w.ok(holder.lock.Extend(w.Context(), time.Hour))
		w.ok(holder.finish())
		successor.enters()
		time.Sleep(550 * time.Millisecond)
		w.true(w.value() == "", "the key is taken for another %v", w.ttl())
	})
}
