package weblockfiber

import (
	"context"
	"fmt"
	"net/http"

	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"

	"github.com/weblock/weblock/internal/adapter"
	"github.com/weblock/weblock/middleware"
)

// Wrap turns the result of middleware.Lock or middleware.LockAll into
// middleware for a route or a group. The handlers after it run under the lock.
// They find it in c.Context(), which ends if it is lost; the fiber.Ctx itself
// never ends.
//
// The lock is released when they return. A stream writer or a websocket runs
// later than that, and so with no lock. Put Fiber's timeout middleware before
// Wrap, because it returns while the handlers still run.
func Wrap(lock func(http.Handler) http.Handler) fiber.Handler {
	if lock == nil {
		panic("weblockfiber: the lock is nil")
	}
	return func(c fiber.Ctx) error {
		e := &exchange{c: c, outer: c.Context(), ownsConn: onServerGoroutine()}
		err := e.serve(lock)
		if e.state == handlersStillRunning {
			lock(adapter.Next{Warning: &timeoutInsideLock}) // wrapping it is what logs the warning
		}
		return err
	}
}

var timeoutInsideLock = adapter.Warning{
	Problem: "a timeout inside the lock has released it while the handler still runs",
	Fix:     "put timeout.New before weblockfiber.Wrap",
}

// requestWith wraps ctx for the functions that take only the context of their request.
func requestWith(ctx context.Context) *http.Request { return new(http.Request).WithContext(ctx) }

// Committed is [middleware.Committed] for a Fiber handler.
func Committed(c fiber.Ctx) error {
	ctx := c.Context()
	err := middleware.Committed(requestWith(ctx))
	if err == nil {
		writeGuardOf(ctx).disarm()
	}
	return err
}

// Unlock is [middleware.Unlock] for a Fiber handler.
func Unlock(c fiber.Ctx) error {
	return middleware.Unlock(requestWith(c.Context()))
}

// An exchange is one request's way through the adapter.
//
// Fiber's timeout middleware decides what the adapter may touch. It runs the
// rest of the chain on a new goroutine, and returns at its deadline whether or
// not that goroutine has finished.
//
//   - If it is outside the lock, fasthttp may at any moment send its answer and
//     read the next request from the connection. The adapter must then not read
//     from the connection or set its deadlines.
//   - If it is inside the lock, c.Next can return while the handlers still use
//     the fiber.Ctx and the response. The adapter must then leave both alone.
type exchange struct {
	c        fiber.Ctx
	outer    context.Context // c.Context() as the adapter found it
	ownsConn bool            // fasthttp cannot use the connection until the adapter returns

	state         handlerState
	headersBefore fasthttp.ResponseHeader // as the handlers found them
}

// A handlerState says how far the handlers after the adapter have got.
type handlerState int

const (
	handlersNotRun handlerState = iota
	handlersReturned
	handlersStillRunning // a timeout inside the lock has returned without them
)

// serve takes the request through the middleware, and returns what Fiber expects of a handler.
func (e *exchange) serve(lock func(http.Handler) http.Handler) error {
	// Only the wait uses this context, so the handlers do not see it end.
	waitCtx, endWait := context.WithCancel(e.outer)
	defer endWait()
	request, wellFormed := convert(waitCtx, e.c)
	if !wellFormed {
		endWait() // so that the handlers run only if the request is exempt
	}
	watch := watchClient(e.c.RequestCtx(), e.ownsConn, endWait)
	defer watch.finish()

	var err error
	own := &answer{header: http.Header{}}
	lock(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		switch clientLeft := watch.stop(); {
		case clientLeft: // just as the lock was granted
			err = fiber.ErrServiceUnavailable
		case r.Context() == waitCtx: // the request is exempt, or runs unlocked during an outage
			err = e.next()
		default:
			err = e.nextWithLock(r.Context())
		}
	})).ServeHTTP(own, request)

	if e.state == handlersNotRun && !wellFormed {
		return fiber.ErrBadRequest // as net/http answers a broken escape
	}
	return e.respond(own, err)
}

// next runs the handlers.
func (e *exchange) next() error {
	err := e.c.Next()
	e.state = handlersReturned
	// The timeout response is read last: a timeout outside the lock writes it on
	// another goroutine. IsAbandoned alone is not enough, since sse sets it too.
	timedOutInside := !e.mayHaveTimedOut() && e.c.IsAbandoned() && e.c.RequestCtx().LastTimeoutErrorResponse() != nil
	if timedOutInside {
		e.state = handlersStillRunning
	}
	return err
}

// nextWithLock runs the handlers with the lock that is in locked. It does not
// put the old context back afterwards, since outer middleware may read values
// that the handlers have added.
func (e *exchange) nextWithLock(locked context.Context) error {
	guard := writeGuardOf(e.outer)
	if guard == nil && e.ownsConn {
		guard = &writeGuard{conn: e.c.RequestCtx().Conn()}
		defer guard.disarm()
	}
	guard.arm()
	ctx := newHandlerContext(e.outer, locked, guard)
	defer ctx.detach()
	e.c.Response().Header.CopyTo(&e.headersBefore)
	e.c.SetContext(ctx)

	panicked := true
	defer func() {
		if panicked && !e.mayHaveTimedOut() { // as the middleware does on net/http
			discardResponse(e.c.RequestCtx(), &e.headersBefore)
		}
	}()
	err := e.next()
	panicked = false

	endedByLoss := ctx.Err() != nil && e.outer.Err() == nil
	if endedByLoss && e.state == handlersReturned {
		// The loss is no reason for outer middleware to fail at its own work.
		e.c.SetContext(adapter.AfterHandler(requestWith(e.outer), requestWith(e.c.Context())).Context())
	}
	return err
}

// mayHaveTimedOut reports whether a timeout outside the lock may have answered the request.
func (e *exchange) mayHaveTimedOut() bool { return !e.ownsConn && e.outer.Err() != nil }

// respond puts what the middleware wrote into the response. handlerErr is what the handlers returned.
func (e *exchange) respond(own *answer, handlerErr error) error {
	switch {
	case e.state == handlersStillRunning:
		return handlerErr
	case e.state == handlersNotRun && e.mayHaveTimedOut():
		// Outer middleware may be using the response, so this is only an error.
		return fmt.Errorf("%w: %w", fiber.ErrServiceUnavailable, e.outer.Err())
	case own.status == 0:
		if !e.mayHaveTimedOut() {
			own.addHeaders(e.c.Response())
		}
		return handlerErr
	case e.state == handlersNotRun:
		own.sendRefusal(e.c.Response())
	default:
		discardResponse(e.c.RequestCtx(), &e.headersBefore)
		own.send(e.c.Response())
	}
	return nil // an error would make Fiber's error handler write over the answer
}
