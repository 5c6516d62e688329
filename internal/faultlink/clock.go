package faultlink

import (
	"context"
	"time"
)

// coarseness covers how late Go's timers fire in an idle process.
const coarseness = 2 * time.Millisecond

// clock sleeps for one goroutine.
type clock struct {
	precise bool
	fine    *fineTimer // made at first need
}

func newClock(precise bool) *clock { return &clock{precise: precise} }

// sleepUntil may return early; the caller checks the time.
func (c *clock) sleepUntil(ctx context.Context, due time.Time) {
	d := time.Until(due)
	if c.precise && c.fine == nil {
		c.fine = newFineTimer()
		c.precise = c.fine != nil
	}
	switch {
	case d <= 0:
	case !c.precise:
		sleep(ctx, d)
	case d > coarseness:
		sleep(ctx, d-coarseness)
	default:
		c.precise = c.fine.sleep(d) == nil
	}
}

func (c *clock) close() {
	if c.fine != nil {
		c.fine.close()
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
