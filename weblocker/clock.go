package weblocker

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A clock gives the lock table's times, which count from the start of the locker on the monotonic clock.
type clock struct{ epoch time.Time }

// newClock starts in the past, so that every reading is positive.
func newClock() clock { return clock{time.Now().Add(-time.Millisecond)} }

func (clk clock) now() wire.Time { return wire.Time(time.Since(clk.epoch)) }

func (clk clock) timeOf(t time.Time) wire.Time { return wire.Time(t.Sub(clk.epoch)) }

// wallTime is the inverse of timeOf. It counts back from now, in case the wall clock has been stepped.
func (clk clock) wallTime(at wire.Time) time.Time {
	now := time.Now()
	return now.Add(at.Sub(clk.timeOf(now)))
}
