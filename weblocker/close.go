package weblocker

import (
	"context"
	"fmt"
)

// A lifecycle is how far Close has got. core.mu guards it.
type lifecycle struct {
	closed bool
	busy   int           // waiters, holders and clean-ups that Close waits for
	idle   chan struct{} // made by Close, and closed when busy falls to 0
}

// done ends one unit of what Close waits for.
func (lc *lifecycle) done() {
	if lc.busy--; lc.busy == 0 && lc.idle != nil {
		close(lc.idle)
		lc.idle = nil
	}
}

// Close turns away waiters and new calls with [ErrClosed], and waits for holders
// to finish. If ctx ends first it cancels them, with a cause that matches both
// [ErrLockLost] and ErrClosed, and returns ctx's error. Their keys stay taken
// until their work returns or their TTL ends. Close does not close the client,
// and a second call is harmless.
func (l *WebLocker) Close(ctx context.Context) error {
	c := l.core
	c.turnAway()
	err := c.awaitIdle(ctx)
	if err != nil {
		for _, held := range c.leases() {
			_ = held.lose(errClosedUnder)
		}
	}
	c.store.Close(ctx)
	c.Listening(nil)
	if err != nil {
		return fmt.Errorf("weblock: closed with work still under way: %w", err)
	}
	// A request that landed late may have left something to undo. No holder is
	// left, so running out of time for that is no failure.
	_ = c.awaitIdle(ctx)
	return nil
}

func (c *core) turnAway() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	c.closed = true
	close(c.closing)
	for _, w := range c.live {
		w.signal()
	}
}

func (c *core) awaitIdle(ctx context.Context) error {
	c.mu.Lock()
	if c.busy == 0 {
		c.mu.Unlock()
		return nil
	}
	if c.idle == nil {
		c.idle = make(chan struct{})
	}
	idle := c.idle
	c.mu.Unlock()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *core) leases() []*lease {
	c.mu.Lock()
	defer c.mu.Unlock()
	var leases []*lease
	for _, w := range c.live {
		if w.held != nil {
			leases = append(leases, w.held)
		}
	}
	return leases
}
