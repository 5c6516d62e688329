// Package weblockecho puts weblock's middleware on the routes of echo v4.
//
//	lock := weblockecho.Wrap(middleware.Lock(locker, "project", middleware.PathValue("id")))
//	e.POST("/projects/:id/edits", edit, lock)
package weblockecho

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/weblock/weblock/internal/adapter"
)

// Wrap turns the result of middleware.Lock or middleware.LockAll into
// middleware for a route or a group. The handler finds the lock in
// c.Request().Context(). An error that it returns is answered by echo after the
// release, unless the lock was lost and the 500 has been written.
//
// For a timeout, use echo's ContextTimeout. Its deprecated Timeout is not safe
// on either side of the lock. Behind it, Wrap stops using the echo.Context at the
// timeout, but the handler does not.
func Wrap(lock func(http.Handler) http.Handler) echo.MiddlewareFunc {
	if lock == nil {
		panic("weblockecho: the lock is nil")
	}
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		outsideTimeout := isTimeoutMiddleware(next)
		return func(c echo.Context) error {
			request := c.Request()
			for _, name := range c.ParamNames() {
				request.SetPathValue(name, c.Param(name))
			}
			request.Pattern = c.Path()

			x := &exchange{c: c, next: next, request: request, outer: c.Response()}
			x.output.ResponseWriter = x.outer
			handler := adapter.Next{HandlerFunc: x.runHandler}
			if calledByTimeoutMiddleware(request) {
				x.timeout = &timeoutGuard{request: request.Context(), response: x.outer, writer: x.outer.Writer}
				x.output.ResponseWriter = x.timeout
				handler.Warning = insideTimeoutWarning
			} else if outsideTimeout {
				handler.Warning = outsideTimeoutWarning
			}

			lock(handler).ServeHTTP(&x.output, request)
			if x.inner != nil && !x.output.Wrote() && !x.contextMayBeReused() {
				x.handOverResponse()
			}
			return x.err
		}
	}
}

// An exchange is one request's way through the adapter.
type exchange struct {
	c       echo.Context
	next    echo.HandlerFunc
	request *http.Request  // c.Request(), as the adapter found it
	outer   *echo.Response // c.Response(), as the adapter found it
	output  adapter.Output // leads to outer
	timeout *timeoutGuard  // nil unless the lock is inside echo's Timeout

	inner *echo.Response // the handler's, if it ran under the lock
	err   error          // the handler's
}

// contextMayBeReused reports whether c and its responses may belong to another request by now.
func (x *exchange) contextMayBeReused() bool { return x.timeout != nil && x.timeout.expired() }

// runHandler runs the rest of echo's chain with the lock's writer and request.
func (x *exchange) runHandler(w http.ResponseWriter, r *http.Request) {
	if x.contextMayBeReused() {
		return
	}
	defer x.restoreContext()
	x.c.SetRequest(r)
	if w != &x.output { // otherwise the request runs with no lock
		// The lock holds back what the handler writes. So the handler needs a
		// Response of its own, which is committed while the outer one is not yet.
		x.inner = echo.NewResponse(w, x.c.Echo())
		x.inner.Status, x.inner.Size, x.inner.Committed = x.outer.Status, x.outer.Size, x.outer.Committed
		x.c.SetResponse(x.inner)
	}
	x.err = x.next(x.c)
}

// restoreContext prepares c for outer middleware, such as a logger or recovery.
func (x *exchange) restoreContext() {
	if x.inner == nil || x.contextMayBeReused() {
		return
	}
	x.c.SetRequest(adapter.AfterHandler(x.request, x.c.Request()))
	x.c.SetResponse(x.outer)
}

// handOverResponse is for a handler that wrote nothing, usually because it
// returned an error. The answer will go to the outer response, and must run the
// hooks that were registered on the inner one, such as one that sets a cookie.
func (x *exchange) handOverResponse() {
	inner, outer := x.inner, x.outer
	outer.Status = inner.Status
	inner.Writer = adapter.HeadersOnly(outer.Header())
	outer.Before(func() {
		inner.WriteHeader(outer.Status)
		outer.Status = inner.Status // a hook may have changed it
	})
	outer.After(func() { _, _ = inner.Write(nil) })
}
