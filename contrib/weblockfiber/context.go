package weblockfiber

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// A handlerContext is what c.Context() returns under the lock. While the
// handlers run, it stands for the middleware's context: it holds the lock, and
// ends if that is lost. After detach it stands for the outer context again.
//
// The middleware's own context cannot be used, because it ends when the handlers
// return. Fiber's does not, and a streamed response is produced only after that.
type handlerContext struct {
	context.Context // a child of source
	cancel          context.CancelCauseFunc
	source          *valueSource
	guard           *writeGuard
	stopWatching    func() bool
}

// newHandlerContext takes locked, the middleware's context, which derives from
// outer. The caller must call detach before the middleware ends locked.
func newHandlerContext(outer, locked context.Context, guard *writeGuard) *handlerContext {
	c := &handlerContext{source: &valueSource{Context: outer}, guard: guard}
	c.Context, c.cancel = context.WithCancelCause(c.source)
	c.source.locked.Store(&locked) // only now, or c.Context would be a child of locked
	c.stopWatching = context.AfterFunc(locked, c.cancelIfLockEnded)
	if outer.Done() != nil {
		// outer keeps each child until it is cancelled, and may live as long as the
		// server. So this one is cancelled once nobody can use it any more.
		runtime.AddCleanup(c, func(cancel context.CancelCauseFunc) { cancel(nil) }, c.cancel)
	}
	return c
}

// detach takes the lock out of the context.
func (c *handlerContext) detach() {
	c.source.locked.Store(nil)
	c.stopWatching()
}

// cancelIfLockEnded passes on the end of the middleware's context. Done and Err
// call it too, so that they never lag behind that context.
func (c *handlerContext) cancelIfLockEnded() {
	locked := c.source.locked.Load()
	if locked == nil || (*locked).Err() == nil {
		return
	}
	// If the handlers have returned since the first load, it was their return that ended it.
	detached := c.source.locked.Load() == nil
	// The end of the outer context arrives by itself, and with its own error.
	outerEnded := c.source.Err() != nil
	if detached || outerEnded {
		return
	}
	cause := context.Cause(*locked)
	if errors.Is(cause, weblocker.ErrLockLost) {
		c.guard.blockWrites() // first, because a handler may answer as soon as it sees the loss
	}
	c.cancel(cause)
}

func (c *handlerContext) Done() <-chan struct{} {
	c.cancelIfLockEnded()
	return c.Context.Done()
}

func (c *handlerContext) Err() error {
	c.cancelIfLockEnded()
	return c.Context.Err()
}

func (c *handlerContext) Deadline() (time.Time, bool) { return c.source.current().Deadline() }

func (c *handlerContext) Value(key any) any {
	// After detach the guard is not offered, since a context can outlive its request's connection.
	if key == (writeGuardKey{}) && c.source.locked.Load() != nil {
		return c.guard
	}
	return c.Context.Value(key)
}

// A valueSource is the outer context, with the values of the middleware's context while that is set.
type valueSource struct {
	context.Context
	locked atomic.Pointer[context.Context]
}

func (s *valueSource) current() context.Context {
	if locked := s.locked.Load(); locked != nil {
		return *locked
	}
	return s.Context
}

func (s *valueSource) Value(key any) any { return s.current().Value(key) }
