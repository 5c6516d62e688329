package admin

import (
	"context"
	"sync"
	"time"
)

// A survey is kept for cacheTTLFactor times as long as it took, so that viewers keep
// Redis busy for a quarter of the time at most, and for minCacheTTL at least.
const (
	cacheTTLFactor = 3
	minCacheTTL    = time.Second
)

// A cache shares one survey among all viewers, and takes one at a time.
type cache struct {
	list func() *listing

	mu      sync.Mutex  // guards the rest
	current *cacheEntry // nil once its rest is over, so that an idle handler keeps nothing
	epoch   int         // how often the locks were changed from here
}

// A cacheEntry is a survey that is being taken, or has been.
type cacheEntry struct {
	epoch   int
	done    chan struct{}
	listing *listing // set before done closes
}

// get returns a survey that began after the last invalidate.
func (c *cache) get(ctx context.Context) (*listing, error) {
	entry, epoch := c.currentEntry()
	for {
		select {
		case <-entry.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if entry.epoch >= epoch {
			return entry.listing, nil
		}
		c.expire(entry)
		entry, _ = c.currentEntry()
	}
}

func (c *cache) currentEntry() (*cacheEntry, int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		c.current = &cacheEntry{epoch: c.epoch, done: make(chan struct{})}
		go c.fill(c.current) // no viewer can stop it for the others; it ends at the survey's time limit
	}
	return c.current, c.epoch
}

func (c *cache) fill(entry *cacheEntry) {
	start := time.Now()
	entry.listing = c.list()
	time.AfterFunc(max(minCacheTTL, cacheTTLFactor*time.Since(start)), func() { c.expire(entry) })
	close(entry.done)
}

func (c *cache) expire(entry *cacheEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == entry {
		c.current = nil
	}
}

func (c *cache) invalidate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.epoch++
}
