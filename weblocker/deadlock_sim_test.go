package weblocker_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	wl "github.com/weblock/weblock/weblocker"
)

// The simulation gives random actors some locks, and then has most of them ask for one
// more. Its oracle knows nothing of modes or queues: whoever still waits long after all
// the others have finished is stuck, and is in a deadlock if a chain of stuck holders
// leads back to it.

type actor struct {
	process int
	holds   []string
	asks    []wl.LockOption // how it takes them
	wants   string          // or "" if it only works
	want    wl.LockOption
	work    time.Duration

	err error
}

func castActors(r *rand.Rand) []*actor {
	limits := make([]int, 2+r.IntN(5)) // 0 is for readers and writers
	for i := range limits {
		limits[i] = []int{0, 0, 1, 1, 2, 3}[r.IntN(6)]
	}
	mode := func(key int) wl.LockOption {
		switch {
		case limits[key] > 1:
			return wl.WithLimit(limits[key])
		case limits[key] == 0 && r.IntN(3) > 0:
			return wl.WithShared()
		}
		return nil
	}
	actors := make([]*actor, 3+r.IntN(10))
	for i := range actors {
		keys := r.Perm(len(limits))
		a := &actor{process: r.IntN(3), work: time.Duration(r.IntN(3000)) * time.Millisecond}
		switch n := r.IntN(8); {
		case n == 0 && len(keys) > 2 && limits[keys[1]] < 2 && limits[keys[2]] < 2:
			a.holds = []string{fmt.Sprint(keys[1]), fmt.Sprint(keys[2])}
		case n != 1:
			a.holds, a.asks = []string{fmt.Sprint(keys[1])}, []wl.LockOption{mode(keys[1])}
		}
		if r.IntN(6) > 0 {
			a.wants, a.want = fmt.Sprint(keys[0]), mode(keys[0])
		}
		actors[i] = a
	}
	return actors
}

func (a *actor) play(ctx context.Context, l *wl.WebLocker, cue time.Time) {
	body := func(ctx context.Context) error {
		if time.Sleep(time.Until(cue)); a.wants == "" {
			time.Sleep(a.work)
		} else {
			a.err = l.RunWithLock(ctx, ns, a.wants, nothing, a.want)
		}
		return nil
	}
	var keys []wl.Key
	for _, id := range a.holds {
		keys = append(keys, wl.Key{Namespace: ns, ID: id})
	}
	if len(keys) == 0 || l.RunWithLocks(ctx, keys, body, append(a.asks, wl.WithNoWait())...) != nil {
		a.holds = nil
		_ = body(ctx)
	}
}

func (w *world) local(opts ...wl.Option) *wl.WebLocker {
	l, err := wl.NewLocal(append(opts, wl.WithLogger(slog.New(slog.DiscardHandler)))...)
	w.ok(err)
	w.Cleanup(func() { _ = l.Close(context.Background()) })
	return l
}

// playSeed returns the actors after their run, and how many deadlocks were counted.
// Even seeds have three processes on one Redis, and odd ones a local locker.
func playSeed(t *testing.T, seed uint64, opts ...wl.Option) (actors []*actor, counted int) {
	actors = castActors(rand.New(rand.NewPCG(seed, 0)))
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t}
		books := &process{w: w, registry: prometheus.NewRegistry()}
		opts = append(opts, wl.WithMetrics(books.registry), wl.WithMaxWait(wl.Forever))
		lockers := slices.Repeat([]*wl.WebLocker{w.local(opts...)}, 3)
		if seed%2 == 0 {
			w = newWorld(t, faultlink.Via(redistest.Miniredis(t).Dial), true)
			defer w.emptied()
			for i := range lockers {
				lockers[i] = w.process(opts...).WebLocker
			}
		}
		ctx, cancel := context.WithCancel(w.Context())
		var wg sync.WaitGroup
		for _, a := range actors {
			cue := time.Now().Add(time.Second)
			wg.Go(func() { a.play(ctx, lockers[a.process], cue) })
			time.Sleep(7 * time.Millisecond)
		}
		defer time.AfterFunc(8*time.Second, cancel).Stop()
		wg.Wait()
		cancel()
		counted = int(books.metric("deadlocks_total"))
	})
	return actors, counted
}

// blockers returns the stuck holders of the key that a stuck actor wants.
func blockers(actors []*actor, i int) (found []int) {
	for j, b := range actors {
		if actors[i].err != nil && b.err != nil && slices.Contains(b.holds, actors[i].wants) {
			found = append(found, j)
		}
	}
	return found
}

func leadsTo(actors []*actor, from, to int) bool {
	reached := blockers(actors, from)
	for i := 0; i < len(reached); i++ {
		for _, next := range blockers(actors, reached[i]) {
			if !slices.Contains(reached, next) {
				reached = append(reached, next)
			}
		}
	}
	return slices.Contains(reached, to)
}

// knots returns the groups of actors that all lead to each other.
func knots(actors []*actor) (all [][]int) {
	for i := range actors {
		var knot []int
		for j := range actors {
			if leadsTo(actors, i, j) && leadsTo(actors, j, i) {
				knot = append(knot, j)
			}
		}
		if len(knot) > 0 && knot[0] == i {
			all = append(all, knot)
		}
	}
	return all
}

func TestSimulatedDeadlocks(t *testing.T) {
	t.Parallel()
	var with, without int
	for n := range uint64(300) {
		seed := 2*n + min(n%40, 1) // miniredis is slow, so it has few
		actors, counted := playSeed(t, seed)
		found := knots(actors)
		for i, a := range actors {
			e, _ := backport.AsType[*wl.AcquireError](a.err)
			if told, is := e != nil && e.Deadlock != nil, leadsTo(actors, i, i); told != is {
				t.Fatalf("seed %d: actor %d is in a deadlock: %v, but got %v", seed, i, is, a.err)
			}
		}
		if counted != len(found) {
			t.Fatalf("seed %d: counted %d deadlocks, want %v", seed, counted, found)
		}
		if len(found) == 0 {
			without++
			continue
		}
		with++
		again, _ := playSeed(t, seed, wl.WithFailOnDeadlock())
		for i, a := range again {
			if a.err != nil && (!errors.Is(a.err, wl.ErrDeadlock) || !leadsTo(actors, i, i)) {
				t.Fatalf("seed %d: actor %d got %v, with the deadlocks %v", seed, i, a.err, found)
			}
		}
		for _, knot := range found {
			branches := slices.ContainsFunc(knot, func(i int) bool { return len(blockers(actors, i)) > 1 })
			ended := slices.DeleteFunc(slices.Clone(knot), func(i int) bool { return again[i].err == nil })
			if !branches && len(ended) != 1 {
				t.Fatalf("seed %d: of the cycle %v, the waits of %v were ended", seed, knot, ended)
			}
		}
	}
	if t.Logf("%d runs had deadlocks, and %d had none", with, without); with < 40 || without < 40 {
		t.Error("the seeds do not try both enough")
	}
}
