package main

import (
	"context"
	"strconv"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
)

// tally is what callers saw in the measured window.
type tally struct {
	Locks    int
	Crossed  int // locks whose previous holder was in another process
	Overlaps int // counted in the warm-up too
	Held     time.Duration
	Waits    []time.Duration // one for each lock, and each wait that the end cut off
}

func (t *tally) add(other tally) {
	t.Locks += other.Locks
	t.Crossed += other.Crossed
	t.Overlaps += other.Overlaps
	t.Held += other.Held
	t.Waits = append(t.Waits, other.Waits...)
}

// caller is one goroutine that takes a lock over and over.
type caller struct {
	*worker
	number int
	key    string
	seat   *seat
	clock  faultlink.Clock // time.Sleep would stretch the work by an amount that depends on the contender

	asked  time.Time // when the present call began
	served bool      // whether it got the lock before the end
	seen   tally
}

func newCaller(w *worker, number int) *caller {
	index := number % len(w.board)
	return &caller{worker: w, number: number, key: "key" + strconv.Itoa(index), seat: &w.board[index]}
}

func (c *caller) run() (tally, error) {
	defer c.clock.Close()
	// A context each, as requests have. Its deadline lies beyond a lease from the
	// end, since redislock gives up without one and rueidislock shortens its lease to it.
	ctx, cancel := context.WithDeadline(context.Background(), c.end.Add(lease))
	defer cancel()
	defer time.AfterFunc(time.Until(c.end)+grace, cancel).Stop()

	// Arriving in turn interleaves the processes in a fair lock's queue, which
	// denies it the cheap hand-off within a process.
	gap := arrivals / time.Duration(c.Load.Processes*c.Load.Callers)
	c.clock.SleepUntil(ctx, c.start.Add(-c.Load.warmUp()+time.Duration(c.number)*gap))

	hold := c.hold
	for c.asked = time.Now(); c.asked.Before(c.end); c.asked = time.Now() {
		c.served = false
		if err := c.lock(ctx, c.key, hold); err != nil && ctx.Err() == nil {
			return c.seen, err
		}
		if !c.served {
			c.noteWait(c.end)
		}
	}
	return c.seen, nil
}

func (c *caller) hold(context.Context) error {
	granted := time.Now()
	if !granted.Before(c.end) {
		return nil
	}
	c.served = true
	overlap, crossed := c.seat.enter(int32(c.Process))
	defer c.seat.leave()
	if allArrived := c.start.Add(arrivals - c.Load.warmUp()); granted.Before(allArrived) {
		c.clock.SleepUntil(context.Background(), allArrived) // coming back sooner would spoil the order
	}
	if c.Load.Work > 0 {
		c.clock.SleepUntil(context.Background(), granted.Add(c.Load.Work))
	}
	if overlap {
		c.seen.Overlaps++
	}
	if granted.Before(c.start) {
		return nil
	}
	c.noteWait(granted)
	c.seen.Locks++
	c.seen.Held += time.Since(granted)
	if crossed {
		c.seen.Crossed++
	}
	return nil
}

// noteWait records the part of the present wait that lies in the window.
func (c *caller) noteWait(until time.Time) {
	c.seen.Waits = append(c.seen.Waits, min(until.Sub(c.asked), until.Sub(c.start)))
}
