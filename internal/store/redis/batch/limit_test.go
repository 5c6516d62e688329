package batch_test

import (
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// sendFor sends one call after another for some time.
func (r *rig) sendFor(d time.Duration, priority wire.Priority) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		<-r.submit("a", priority)
	}
}

// wantLimit checks how many calls of a burst leave at once, each in a batch of its own.
func (r *rig) wantLimit(priority wire.Priority, want int) {
	r.t.Helper()
	before := len(r.sent())
	last := r.submitEach(strings.Repeat("a", 20), priority)
	if got := len(r.sent()) - before; got != want {
		r.t.Errorf("%d batches were in flight, want %d", got, want)
	}
	<-last
	synctest.Wait()
}

func TestBatchesInFlightFollowTheDistanceAndThePool(t *testing.T) {
	const far = 5 * time.Millisecond
	for name, test := range map[string]struct {
		roundTrip time.Duration
		options   redis.Options
		priority  wire.Priority
		want      int
	}{
		"loopback":               {200 * time.Microsecond, redis.Options{PoolSize: 100}, wire.Normal, 2},
		"half a millisecond":     {500 * time.Microsecond, redis.Options{PoolSize: 100}, wire.Normal, 6},
		"far":                    {far, redis.Options{PoolSize: 100}, wire.Urgent, 16},
		"polls":                  {far, redis.Options{PoolSize: 100}, wire.Routine, 2},
		"a pool of 10":           {far, redis.Options{PoolSize: 10}, wire.Normal, 4},
		"a pool of 1":            {far, redis.Options{PoolSize: 1}, wire.Normal, 2},
		"a small pipeline pool":  {far, redis.Options{PoolSize: 100, PipelinePoolSize: 8}, wire.Normal, 3},
		"few active connections": {far, redis.Options{PoolSize: 100, MaxActiveConns: 16}, wire.Normal, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, test.options)
				r.setRoundTrip(test.roundTrip)
				r.sendFor(time.Second, test.priority)
				r.wantLimit(test.priority, test.want)
			})
		})
	}
}

func TestCallersThatRunTogetherShareABatchToADistantServer(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that no other thread runs the worker early
	simulated(t, func(r *rig) {
		r.setRoundTrip(5 * time.Millisecond)
		r.sendFor(time.Second, wire.Normal)
		r.submit("a", wire.Normal)
		before := len(r.sent())
		var callers sync.WaitGroup
		for range 12 {
			callers.Go(func() {
				if err := r.Do(r.t.Context(), batch.NewCall("b", batch.Route{Priority: wire.Normal}, "get", "b")); err != nil {
					r.t.Error(err)
				}
			})
		}
		callers.Wait()
		if sent := r.sent()[before:]; len(sent) > 3 { // now and then Go runs a goroutine that has yielded out of turn
			r.t.Errorf("the pipelines were %q", sent)
		}
	})
}

func TestLimitFollowsAServerThatMoves(t *testing.T) {
	simulated(t, func(r *rig) {
		r.sendFor(10*time.Millisecond, wire.Normal)
		r.setRoundTrip(5 * time.Millisecond)
		r.sendFor(time.Second, wire.Normal)
		r.wantLimit(wire.Normal, 16)
		r.setRoundTrip(loopback)
		<-r.submit("a", wire.Normal)
		r.wantLimit(wire.Normal, 2)
	})
}

func TestTimeoutsDoNotPassForDistance(t *testing.T) {
	simulated(t, func(r *rig) {
		r.setAnswer(func(int, []redis.Cmder) (time.Duration, error) { return timeout / 8, wire.ErrNoAnswer })
		r.sendFor(time.Second, wire.Normal)
		r.wantLimit(wire.Normal, 2)
	})
}

// The server starts far away, so that the lane has many workers to give up.
func TestSaturatedNearbyServerGetsLargeBatches(t *testing.T) {
	const callers, perCall = 256, 8 * time.Microsecond
	simulated(t, func(r *rig) {
		r.setRoundTrip(5 * time.Millisecond)
		r.sendFor(time.Second, wire.Normal)

		var busyUntil time.Time // the server works on one pipeline at a time
		inFlight := make(map[int]time.Time)
		start, most := time.Now(), 0
		r.setAnswer(func(n int, cmds []redis.Cmder) (time.Duration, error) {
			now := time.Now()
			busyUntil = now.Add(max(busyUntil.Sub(now), 0) + loopback + time.Duration(len(cmds))*perCall)
			inFlight[n] = busyUntil
			for i, ends := range inFlight {
				if !ends.After(now) {
					delete(inFlight, i)
				}
			}
			if now.Sub(start) > 600*time.Millisecond {
				most = max(most, len(inFlight))
			}
			return busyUntil.Sub(now), nil
		})
		for range callers {
			c := batch.NewCall("a", batch.Route{Priority: wire.Normal}, "get", "a")
			c.Owner = batch.Then(func(c *batch.Call) {
				if time.Since(start) < 800*time.Millisecond {
					r.Submit(c)
				}
			})
			r.Submit(c)
		}
		time.Sleep(time.Second)
		if r.setRoundTrip(loopback); most != 2 {
			r.t.Errorf("%d batches were in flight, want 2", most)
		}
	})
}
