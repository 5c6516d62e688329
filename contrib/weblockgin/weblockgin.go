// Package weblockgin puts weblock's middleware on gin's routes.
//
//	lock := weblockgin.Wrap(middleware.Lock(locker, "project", middleware.PathValue("id")))
//	router.POST("/projects/:id/edits", lock, edit)
package weblockgin

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/weblock/weblock/internal/adapter"
)

// Wrap turns the result of middleware.Lock or middleware.LockAll into
// middleware for a route or a group. The handlers after it run under the lock.
// They find it in c.Request.Context(), which ends if it is lost; by default the
// gin.Context itself never ends.
//
// Outside the lock, gin-contrib/timeout reads c.Request at its timeout, and Wrap replaces that for
// a request that gets its lock: a data race. Its version 1.2.6 waits for the handler, and so is
// safe inside the lock. There Wrap restores the writer afterwards, so outer middleware can still
// write, which it cannot with that middleware alone.
func Wrap(lock func(http.Handler) http.Handler) gin.HandlerFunc {
	if lock == nil {
		panic("weblockgin: the lock is nil")
	}
	return func(c *gin.Context) {
		for _, param := range c.Params {
			c.Request.SetPathValue(param.Key, param.Value)
		}
		c.Request.Pattern = c.FullPath()

		x := &exchange{
			c:             c,
			request:       c.Request,
			outer:         c.Writer,
			output:        &adapter.Output{ResponseWriter: c.Writer},
			insideTimeout: isTimeoutWriter(c.Writer),
		}
		x.serve(lock)
	}
}

// An exchange is one request's way through the adapter.
type exchange struct {
	c       *gin.Context
	request *http.Request      // c.Request, as the adapter found it
	outer   gin.ResponseWriter // c.Writer, as the adapter found it
	output  *adapter.Output    // leads to outer

	insideTimeout bool // of gin-contrib/timeout, which limits what outer may be asked
	handlersRan   bool
	pendingStatus int // a status that the handlers chose and did not write, or 0
}

func (x *exchange) serve(lock func(http.Handler) http.Handler) {
	defer func() { // deferred, in case a key function panics
		if !x.handlersRan {
			x.c.Abort() // or gin would go on to the handlers, with no lock
		}
	}()
	next := adapter.Next{HandlerFunc: x.runHandlers}
	if x.insideTimeout {
		next.Warning = timeoutWarning
	}
	lock(next).ServeHTTP(x.output, x.request)
	x.finishResponse()
}

// runHandlers runs the rest of gin's chain with the lock's writer and request.
func (x *exchange) runHandlers(w http.ResponseWriter, r *http.Request) {
	c := x.c
	x.handlersRan = true
	if r != x.request {
		c.Request = r
		defer x.restoreRequest()
	}
	if w == x.output { // the request runs with no lock
		c.Next()
		return
	}

	inner := &writer{ResponseWriter: x.outer, locked: w, status: http.StatusOK, size: unwritten}
	if !x.insideTimeout {
		inner.status, inner.size = x.outer.Status(), x.outer.Size()
	}
	c.Writer = inner
	defer func() { c.Writer = x.outer }()
	c.Next()
	if inner.statusChosen && !inner.Written() {
		x.pendingStatus = inner.status
	}
}

func (x *exchange) restoreRequest() {
	// Assign only a real change: after a timeout, another goroutine may be reading the field.
	if r := adapter.AfterHandler(x.request, x.c.Request); r != x.c.Request {
		x.c.Request = r
	}
}

// finishResponse deals with a response that has no body. gin's WriteHeader only
// records a status, which is written with the first byte of the body, or by
// WriteHeaderNow.
func (x *exchange) finishResponse() {
	switch {
	case x.output.WroteBody:
		// The body has taken the status with it, or will when outer middleware flushes it.
	case x.output.WroteStatus:
		// The status is final, as after c.AbortWithStatus. Outer middleware must
		// see the response as written. The timeout middleware writes it itself.
		if !x.insideTimeout {
			x.outer.WriteHeaderNow()
		}
	case x.pendingStatus != 0:
		// After c.Status alone, outer middleware can still answer, as for c.Errors.
		x.outer.WriteHeader(x.pendingStatus)
	}
}
