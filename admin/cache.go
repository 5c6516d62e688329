package admin

import (
	"context"
	"sync"
	"time"
)

// A listing is kept for cacheTTLFactor times as long as it took to make, and for
// minCacheTTL at least. So viewers keep Redis busy for a quarter of the time at most.
const (
	cacheTTLFactor = 3
	minCacheTTL    = time.Second
)

// A cache shares one listing among all viewers, and makes only one at a time.
type cache struct {
	list func() *listing

	mu      sync.Mutex  // guards the fields below
	current *cacheEntry // nil once its TTL is over, so that an idle handler keeps nothing
	epoch   int         // counts the calls of invalidate
}

// A cacheEntry is a listing that is being made, or is ready.
type cacheEntry struct {
	epoch   int
	done    chan struct{}
	listing *listing // set before done closes
}

// get returns a listing that began after the last call of invalidate. Otherwise an
// operator could see a holder that they have just released:
//
//  1. A listing begins, and reads the holder.
//  2. The operator releases the holder, which invalidates the cache.
//  3. The operator's page reloads, and finds that listing still under way.
//
// In that case get waits for the outdated listing to end, and then starts another.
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
		// It has its own goroutine, so a viewer that leaves cannot stop it for the others.
		// The lister's time limit ends it.
		go c.fill(c.current)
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
