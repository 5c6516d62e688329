package admin

import (
	"context"
	"sync"
	"time"
)

// A survey is kept for restFactor times as long as it took, so that viewers keep
// Redis busy for a quarter of the time at most, and for minRest at least.
const (
	restFactor = 3
	minRest    = time.Second
)

// A cache shares one survey among all viewers, and takes one at a time.
type cache struct {
	list func() *listing

	mu      sync.Mutex // guards the rest
	current *round     // nil once its rest is over, so that an idle handler keeps nothing
	epoch   int        // how often the locks were changed from here
}

// A round is a survey that is being taken, or has been.
type round struct {
	epoch   int
	done    chan struct{}
	listing *listing // set before done closes
}

// get returns a survey that began after the last invalidate.
func (c *cache) get(ctx context.Context) (*listing, error) {
	r, epoch := c.join()
	for {
		select {
		case <-r.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if r.epoch >= epoch {
			return r.listing, nil
		}
		c.retire(r)
		r, _ = c.join()
	}
}

func (c *cache) join() (*round, int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		c.current = &round{epoch: c.epoch, done: make(chan struct{})}
		go c.run(c.current) // no viewer can stop it for the others; it ends at the survey's time limit
	}
	return c.current, c.epoch
}

func (c *cache) run(r *round) {
	start := time.Now()
	r.listing = c.list()
	time.AfterFunc(max(minRest, restFactor*time.Since(start)), func() { c.retire(r) })
	close(r.done)
}

func (c *cache) retire(r *round) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == r {
		c.current = nil
	}
}

func (c *cache) invalidate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.epoch++
}
