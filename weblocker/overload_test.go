package weblocker_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	wl "github.com/weblock/weblock/weblocker"
)

func TestWorkCompletesAtTenTimesOverload(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		p := w.process(wl.WithMaxWaiters(10), wl.WithMaxWait(200*time.Millisecond))
		var done atomic.Int32
		var wg sync.WaitGroup
		for range 1000 {
			time.Sleep(time.Millisecond)
			wg.Go(func() {
				err := p.RunWithLock(w.Context(), ns, id, func(context.Context) error {
					time.Sleep(10 * time.Millisecond)
					done.Add(1)
					return nil
				})
				if err != nil && !errors.Is(err, wl.ErrQueueFull) {
					w.Error(err)
				}
			})
		}
		wg.Wait()
		w.true(done.Load() >= 100, "only %d of a possible 110 ran", done.Load())
	})
}

func TestWorkCompletesWhenTheBacklogIsAsLongAsTheWaitLimit(t *testing.T) {
	const trip, work, limit, gap = 10 * time.Millisecond, 10 * time.Millisecond, 400 * time.Millisecond, 2 * time.Millisecond
	styles := []struct {
		name  string
		trips time.Duration // between two holders
		call  func(*process, func(context.Context) error) error
	}{
		{"wait limit", 1, func(p *process, fn func(context.Context) error) error {
			return p.RunWithLock(p.w.Context(), ns, id, fn, wl.WithMaxWait(limit))
		}},
		{"context", 1, func(p *process, fn func(context.Context) error) error {
			ctx, cancel := context.WithTimeout(p.w.Context(), limit)
			defer cancel()
			return p.RunWithLock(ctx, ns, id, fn)
		}},
		{"Acquire", 2, func(p *process, fn func(context.Context) error) error {
			lock, err := p.Acquire(p.w.Context(), ns, id, wl.WithMaxWait(limit))
			if err != nil {
				return err
			}
			return errors.Join(fn(lock.Context()), lock.Release(p.w.Context()))
		}},
	}
	for _, style := range styles {
		for _, size := range []int{1, 3} {
			t.Run(fmt.Sprintf("%s in %d", style.name, size), func(t *testing.T) {
				on := simulated
				if size > 1 {
					on = each
				}
				on(t, func(w *world) {
					var fleet []*process
					for range size {
						p := w.process(wl.WithLogSampleRate(0))
						p.link.SetDelay(trip / 2)
						fleet = append(fleet, p)
					}
					var ran, inside atomic.Int32
					var wg sync.WaitGroup
					begin := time.Now()
					for i := range int(3 * limit / gap) {
						time.Sleep(gap)
						wg.Go(func() {
							start := time.Now()
							err := style.call(fleet[i%size], func(context.Context) error {
								if inside.Add(1) > 1 {
									w.Error("two holders at once")
								}
								defer inside.Add(-1)
								if at := time.Since(begin); at > limit && at <= 3*limit {
									ran.Add(1)
								}
								time.Sleep(work)
								return nil
							})
							timedOut := errors.Is(err, wl.ErrTimeout) || errors.Is(err, context.DeadlineExceeded)
							if waited := time.Since(start); err != nil && (waited < limit || w.exact && (waited > limit || !timedOut)) {
								w.Errorf("after %v: %v", waited, err)
							}
						})
					}
					wg.Wait()
					possible := int32(2 * limit / (work + style.trips*trip))
					w.true(ran.Load() >= possible*3/4 || !w.exact, "only %d of a possible %d ran", ran.Load(), possible)
					w.emptied()
				})
			})
		}
	}
}

func TestAWaiterNearItsLimit(t *testing.T) {
	const trip, limit = 10 * time.Millisecond, time.Second
	type scene struct {
		*process
		holder, near *job
		began        time.Time
	}
	lapse := func(s scene) { s.start(wl.WithMaxWait(10 * trip)).fails(wl.ErrTimeout) }
	// nearing returns when the waiter has three round trips left.
	nearing := func(s scene) { time.Sleep(limit - 3*trip - time.Since(s.began)) }

	for name, c := range map[string]struct {
		opts []wl.LockOption
		test func(scene)
	}{
		"keeps its turn if nobody has run out of time": {test: func(s scene) {
			s.start()
			nearing(s)
			s.holder.passes()
			s.near.passes()
		}},
		"keeps its turn if the last has no more time": {test: func(s scene) {
			lapse(s)
			nearing(s)
			s.start(wl.WithMaxWait(trip / 2))
			s.holder.passes()
			s.near.passes()
		}},
		"enters with the readers behind it": {opts: []wl.LockOption{wl.WithShared()}, test: func(s scene) {
			reader := s.start(wl.WithShared())
			s.start()
			lapse(s)
			nearing(s)
			s.holder.passes()
			reader.enters()
			s.near.passes()
		}},
		"is passed over, still listed, and gives up on time": {test: func(s scene) {
			competitor := s.start()
			s.start()
			lapse(s)
			nearing(s)
			s.holder.passes()
			competitor.enters()
			s.w.true(len(s.Snapshot()[0].Waiters) == 2, "got %+v, want two waiters", s.Snapshot())
			s.near.fails(wl.ErrTimeout)
			s.w.took(s.began, limit, limit)
		}},
		"is served after all if nobody else is left": {test: func(s scene) {
			competitor := s.start()
			lapse(s)
			nearing(s)
			s.holder.passes()
			competitor.enters()
			s.near.waits()
			competitor.passes()
			s.near.passes()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(w *world) {
				p := w.process()
				w.ok(p.try()) // so that no round trip goes on connecting or loading the script
				p.link.SetDelay(trip / 2)
				s := scene{process: p, holder: p.hold(), began: time.Now()}
				s.near = p.start(append(c.opts, wl.WithMaxWait(limit))...)
				c.test(s)
			})
		})
	}
}
