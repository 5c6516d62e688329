package weblocker

import (
	"time"

	"github.com/weblock/weblock/internal/protocol"
)

const (
	// Past maxSweeps, what would have been cleaned up is left to its TTL.
	maxSweeps = 10_000
	// noValue is released to tell Redis who is next here, and nothing else.
	noValue = "weblock:none"
)

// owner returns the waiter or holder of a value that may be in Redis for life.
// If there is none, the value is swept. One that is being released is swept only
// afterwards: a sweep that overtook the release would make it look like a loss,
// or cut a minimum hold short. The caller holds core.mu.
func (c *core) owner(name, value string, life time.Duration) *waiter {
	w := c.live[value]
	if w == nil {
		c.sweep(name, value, life)
	} else if w.releasing {
		w.stirred = true
	}
	return w
}

// sweep releases, in the background, a value that nobody wants any more. It
// keeps trying for as long as the value could last. The caller holds core.mu.
func (c *core) sweep(name, value string, life time.Duration) {
	if c.sweeps >= maxSweeps {
		return
	}
	r := protocol.Request{Key: name}
	if q := c.queues[name]; q == nil {
		r = c.request(name, time.Now())
	} else if q.exclusive == q.releasing { // or a holder here has yet to speak for the queue
		r = c.request(name, time.Now())
		r.Line = q.line(nil, nil)
	}
	r.Value = value
	c.startSweep(r, time.Now().Add(life), nil)
}

// startSweep runs then, if any, under core.mu when the sweep has ended.
func (c *core) startSweep(r protocol.Request, until time.Time, then func()) {
	c.sweeps++
	c.busy++
	go func() {
		c.keepReleasing(r, until)
		c.mu.Lock()
		defer c.mu.Unlock()
		if then != nil {
			then()
		}
		c.sweeps--
		c.done()
	}()
}

// keepReleasing stops at until, or after one last try once the locker closes.
func (c *core) keepReleasing(r protocol.Request, until time.Time) {
	restUntil := time.Now().Add(r.Rest)
	for try := 0; ; try++ {
		reply, err := c.store.Release(r)
		c.mu.Lock()
		if len(r.Line) > 0 && err == nil {
			c.learn(r, reply, nil)
		}
		closed := c.closed
		c.mu.Unlock()
		if err == nil || closed || protocol.Lasting(err) || !time.Now().Before(until) {
			return
		}
		select {
		case <-time.After(retryPause(try)):
		case <-c.closing:
		}
		// The queue has moved on since, so a retry names no successor.
		r = protocol.Request{Key: r.Key, Value: r.Value, Rest: time.Until(restUntil)}
	}
}
