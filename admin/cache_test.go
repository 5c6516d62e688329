package admin

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

// numbered returns a cache whose listings take d, and a function that returns the number of the one it gets.
func numbered(t *testing.T, d time.Duration) (*cache, func() int) {
	var taken, running atomic.Int32
	c := &cache{list: func() *listing {
		if running.Add(1) > 1 {
			t.Error("two listings at once")
		}
		defer running.Add(-1)
		time.Sleep(d)
		return &listing{totals: totals{Locks: int(taken.Add(1))}}
	}}
	return c, func() int {
		ls, err := c.get(t.Context())
		redistest.Must(t, err)
		return ls.totals.Locks
	}
}

func TestAListingIsKeptInProportionToItsCost(t *testing.T) {
	for took, ttl := range map[time.Duration]time.Duration{time.Millisecond: time.Second, 2 * time.Second: 6 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			c, next := numbered(t, took)
			next()
			time.Sleep(ttl - time.Millisecond)
			equal(t, "during the TTL", next(), 1)
			time.Sleep(2 * time.Millisecond)
			c.mu.Lock()
			kept := c.current != nil
			c.mu.Unlock()
			equal(t, "kept with nobody looking", kept, false)
			equal(t, "after the TTL", next(), 2)
		})
	}
}

func TestAViewerLeavesWithoutStoppingTheListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, next := numbered(t, time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		start := time.Now()
		_, err := c.get(ctx)
		equal(t, "error", err, context.DeadlineExceeded)
		equal(t, "left after", time.Since(start), time.Millisecond)
		equal(t, "the next viewer's listing", next(), 1)
	})
}

func TestInvalidatingOutdatesAListingUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, next := numbered(t, time.Second)
		c.currentEntry()
		c.invalidate()
		equal(t, "listing", next(), 2)
		equal(t, "listing", next(), 2)
	})
}
