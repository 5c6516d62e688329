// Package weblockecho5 puts weblock's middleware on the routes of echo v5.
//
//	lock := weblockecho5.Wrap(middleware.Lock(locker, "project", middleware.PathValue("id")))
//	e.POST("/projects/:id/edits", edit, lock)
package weblockecho5

import (
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/weblock/weblock/internal/adapter"
)

// Wrap turns the result of middleware.Lock or middleware.LockAll into
// middleware for a route or a group. The handler finds the lock in
// c.Request().Context(). An error that it returns is answered by echo after the
// release, unless the lock was lost and the 500 has been written.
func Wrap(lock func(http.Handler) http.Handler) echo.MiddlewareFunc {
	if lock == nil {
		panic("weblockecho5: the lock is nil")
	}
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			request := c.Request()
			for _, param := range c.PathValues() {
				request.SetPathValue(param.Name, param.Value)
			}
			request.Pattern = c.Path()

			x := &exchange{c: c, next: next, request: request, output: adapter.Output{ResponseWriter: c.Response()}}
			var err error
			if x.outer, err = echo.UnwrapResponse(c.Response()); err != nil {
				// Outer middleware has hidden echo's Response behind a writer with no
				// Unwrap. Its state and hooks are then out of reach, with or without a lock.
				x.outer = echo.NewResponse(c.Response(), c.Logger())
			}

			lock(http.HandlerFunc(x.runHandler)).ServeHTTP(&x.output, request)
			if x.inner != nil && !x.output.Wrote() {
				x.handOverResponse()
			}
			return x.err
		}
	}
}

// An exchange is one request's way through the adapter.
type exchange struct {
	c       *echo.Context
	next    echo.HandlerFunc
	request *http.Request  // c.Request(), as the adapter found it
	output  adapter.Output // leads to c.Response(), as the adapter found it
	outer   *echo.Response // beneath that writer

	inner *echo.Response // the handler's, if it ran under the lock
	err   error          // the handler's
}

// runHandler runs the rest of echo's chain with the lock's writer and request.
func (x *exchange) runHandler(w http.ResponseWriter, r *http.Request) {
	x.c.SetRequest(r)
	if w != &x.output { // otherwise the request runs with no lock
		// The lock holds back what the handler writes. So the handler needs a
		// Response of its own, which is committed while the outer one is not yet.
		x.inner = echo.NewResponse(w, x.c.Logger())
		x.inner.Status, x.inner.Size, x.inner.Committed = x.outer.Status, x.outer.Size, x.outer.Committed
		x.c.SetResponse(x.inner)
		defer x.restoreContext()
	}
	x.err = x.next(x.c)
}

// restoreContext prepares c for outer middleware, such as a logger or recovery.
func (x *exchange) restoreContext() {
	x.c.SetRequest(adapter.AfterHandler(x.request, x.c.Request()))
	x.c.SetResponse(x.output.ResponseWriter)
}

// handOverResponse is for a handler that wrote nothing, usually because it
// returned an error. The answer will go to the outer response, and must run the
// hooks that were registered on the inner one, such as one that sets a cookie.
func (x *exchange) handOverResponse() {
	inner, outer := x.inner, x.outer
	outer.Status = inner.Status
	inner.ResponseWriter = adapter.HeadersOnly(outer.Header())
	outer.Before(func() {
		inner.WriteHeader(outer.Status)
		outer.Status = inner.Status // a hook may have changed it
	})
	outer.After(func() { _, _ = inner.Write(nil) })
}
