package weblocker_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	wl "github.com/weblock/weblock/weblocker"
)

// A lock on a free key takes one round trip to acquire and one to release. Anything
// more is time that a request spent waiting for a batch of other callers' requests.
func TestFreeKeysCostTwoRoundTrips(t *testing.T) { testCostOfFreeKeys(t, 2) }

func TestFreeKeysCostOneRoundTripWithBackgroundRelease(t *testing.T) {
	testCostOfFreeKeys(t, 1, wl.WithBackgroundRelease())
}

func testCostOfFreeKeys(t *testing.T, roundTrips float64, opts ...wl.Option) {
	maxMedian, maxP99 := roundTrips+0.05, roundTrips+0.3
	for _, row := range []struct {
		roundTrip time.Duration
		perSecond int
	}{{time.Millisecond, 2000}, {5 * time.Millisecond, 1000}, {20 * time.Millisecond, 200}} {
		t.Run(fmt.Sprintf("%v at %d a second", row.roundTrip, row.perSecond), func(t *testing.T) {
			simulated(t, func(w *world) {
				const twoCorePool = 20 // go-redis's default on two cores
				p := w.processWith(func(o *redis.Options) { o.PoolSize, o.PipelinePoolSize = twoCorePool, 0 },
					append(opts, wl.WithLogger(slog.New(slog.DiscardHandler)))...)
				p.link.SetDelay(row.roundTrip / 2)
				random := rand.New(rand.NewPCG(1, 2))

				lockAtRandomTimes(p, random, row.perSecond, 1200) // measures the link, and opens connections
				costs := lockAtRandomTimes(p, random, row.perSecond, 1500)
				slices.Sort(costs)
				median := float64(costs[len(costs)/2]) / float64(row.roundTrip)
				p99 := float64(costs[len(costs)*99/100]) / float64(row.roundTrip)
				w.Logf("%.2f round trips at the median, and %.2f at p99", median, p99)
				if median < roundTrips || median > maxMedian || p99 > maxP99 {
					w.Errorf("want from %v to %v, and at most %v", roundTrips, maxMedian, maxP99)
				}
			})
		})
	}
}

// lockAtRandomTimes has callers arrive independently, each for a key of its own, and returns how long each took.
func lockAtRandomTimes(p *process, random *rand.Rand, perSecond, callers int) []time.Duration {
	costs := make([]time.Duration, callers)
	var wg sync.WaitGroup
	for i := range costs {
		time.Sleep(time.Duration(random.ExpFloat64() * float64(time.Second) / float64(perSecond)))
		wg.Go(func() {
			began := time.Now()
			if err := p.RunWithLock(context.Background(), ns, strconv.Itoa(i), func(context.Context) error { return nil }); err != nil {
				p.w.Error(err)
			}
			costs[i] = time.Since(began)
		})
	}
	wg.Wait()
	return costs
}
