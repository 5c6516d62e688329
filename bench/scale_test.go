package main

import (
	"context"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

// rig is a locker on a real server of its own.
type rig struct {
	*testing.B
	client   *redis.Client
	registry *prometheus.Registry
	locker   *weblocker.WebLocker
}

func newRig(b *testing.B, opts ...weblocker.Option) rig {
	r := rig{B: b, client: redistest.Start(b).Client(), registry: prometheus.NewRegistry()}
	var err error
	r.locker, err = newLocker(r.client, r.registry, opts...)
	must(b, err)
	b.Cleanup(func() { must(b, r.locker.Close(context.Background())) })
	return r
}

func nothing(context.Context) error { return nil }

// lockOnce has a context that can be cancelled, as a request's can.
func (r rig) lockOnce() {
	if err := r.locker.RunWithLock(r.Context(), namespace, "key", nothing); err != nil {
		r.Error(err)
	}
}

// loop times uncontended locks.
func (r rig) loop() {
	r.ReportAllocs()
	for r.Loop() {
		r.lockOnce()
	}
}

// hold takes a lock for as long as a benchmark may last, and returns its release.
func (r rig) hold(id string) (release func()) {
	lock, err := r.locker.Acquire(r.Context(), namespace, id, weblocker.WithTTL(time.Hour), weblocker.WithSlowThreshold(time.Hour/2))
	if err != nil {
		r.Error(err)
		return func() {}
	}
	return func() {
		if err := lock.Release(context.Background()); err != nil {
			r.Error(err)
		}
	}
}

// awaitWaiters returns once the locker's gauge says that n callers wait.
func (r rig) awaitWaiters(n int) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		families, err := r.registry.Gather()
		must(r, err)
		for _, family := range families {
			if family.GetName() == "weblock_waiters" && int(family.GetMetric()[0].GetGauge().GetValue()) == n {
				return
			}
		}
	}
	r.Errorf("weblock_waiters never reached %d", n)
}

// BenchmarkWaiters times a lock that passes down a standing queue.
func BenchmarkWaiters(b *testing.B) {
	for _, n := range []int{1_000, 10_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			r := newRig(b, weblocker.WithMaxWaiters(n))
			var (
				count   atomic.Int64
				callers sync.WaitGroup
			)
			// The first time round the queue is not timed, nor is its draining.
			step := func(context.Context) error { //nolint:unparam // the shape that RunWithLock takes
				switch count.Add(1) {
				case int64(n):
					b.ResetTimer()
				case int64(n + b.N):
					b.StopTimer()
				}
				return nil
			}
			b.ReportAllocs()
			release := r.hold("key")
			for range n {
				callers.Go(func() {
					for count.Load() < int64(n+b.N) && !b.Failed() {
						if err := r.locker.RunWithLock(b.Context(), namespace, "key", step); err != nil {
							b.Error(err)
						}
					}
				})
			}
			r.awaitWaiters(n)
			release()
			callers.Wait()
		})
	}
}

// BenchmarkHeldKeys times an uncontended lock while many others are held.
func BenchmarkHeldKeys(b *testing.B) {
	const takers = 100
	for _, n := range []int{10_000, 100_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			r := newRig(b)
			releases := make([]func(), n)
			inParallel := func(do func(i int)) {
				var wg sync.WaitGroup
				for first := range takers {
					wg.Go(func() {
						for i := first; i < n; i += takers {
							do(i)
						}
					})
				}
				wg.Wait()
			}
			inParallel(func(i int) { releases[i] = r.hold(strconv.Itoa(i)) })
			r.loop()
			inParallel(func(i int) { releases[i]() })
		})
	}
}

// BenchmarkWaiterMemory reports how much more a goroutine takes while it waits
// for a lock than while it waits on a channel: on the heap, and in stack growth.
func BenchmarkWaiterMemory(b *testing.B) {
	const n = 10_000
	r := newRig(b, weblocker.WithMaxWaiters(n))
	var heap, stack float64
	for b.Loop() {
		release := r.hold("key")
		var parked, callers sync.WaitGroup
		gate := make(chan struct{})
		parked.Add(n)
		for range n {
			callers.Go(func() {
				parked.Done()
				<-gate
				r.lockOnce()
			})
		}
		parked.Wait()
		heapBefore, stackBefore := liveMemory()
		close(gate)
		r.awaitWaiters(n)
		heapAfter, stackAfter := liveMemory()
		heap, stack = max(heap, heapAfter-heapBefore), max(stack, stackAfter-stackBefore)
		release()
		callers.Wait()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(heap/n, "heap-B/waiter")
	b.ReportMetric(stack/n, "stack-B/waiter")
}

func liveMemory() (heap, stack float64) {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc), float64(stats.StackInuse)
}

// BenchmarkOppositeOrders times calls for two keys, which callers in two lockers pick at random and list in either order.
func BenchmarkOppositeOrders(b *testing.B) {
	for _, keys := range []int{2, 16} {
		b.Run(strconv.Itoa(keys), func(b *testing.B) {
			r := newRig(b)
			other, err := newLocker(r.client, prometheus.NewRegistry())
			must(b, err)
			b.Cleanup(func() { must(b, other.Close(context.Background())) })
			lockers := []*weblocker.WebLocker{r.locker, other}
			var callers atomic.Uint64
			b.SetParallelism(4)
			b.RunParallel(func(pb *testing.PB) {
				caller := callers.Add(1)
				random := rand.New(rand.NewPCG(caller, 0))
				for pb.Next() {
					ids := random.Perm(keys)
					pair := []weblocker.Key{{Namespace: namespace, ID: strconv.Itoa(ids[0])}, {Namespace: namespace, ID: strconv.Itoa(ids[1])}}
					if err := lockers[caller%2].RunWithLocks(b.Context(), pair, nothing); err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}
