package weblockecho

import (
	"context"
	"net/http"
	"reflect"
	"runtime"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/weblock/weblock/internal/adapter"
)

// echo's deprecated Timeout middleware runs the rest of the chain on a second
// goroutine. When the request's context ends:
//
//  1. Timeout answers 503 and returns, while the chain still runs.
//  2. echo puts the echo.Context, with its Response, back in a pool.
//  3. Another request takes them, and shares them with the old chain.
//
// So inside Timeout, the adapter leaves the context and the Response alone once
// the request's context has ended. That cannot make the wiring safe: the timeout
// can still come just after the check, and the handler uses the context too.
// Hence the warnings.
var (
	insideTimeoutWarning = &adapter.Warning{
		Problem: "the lock is inside echo's middleware.Timeout, which lets another request reuse the echo.Context of a handler that is still running",
		Fix:     "use middleware.ContextTimeout in its place",
	}
	outsideTimeoutWarning = &adapter.Warning{
		Problem: "the lock is outside echo's middleware.Timeout, and will be released under a handler that times out",
		Fix:     "use middleware.ContextTimeout in its place",
	}
)

// A timeoutGuard is where the lock writes when it is inside Timeout. It writes
// to the Response while that is still this request's, so that loggers and hooks
// see the answer. After that it writes to the writer beneath, which is never reused.
type timeoutGuard struct {
	request  context.Context
	response *echo.Response
	writer   http.ResponseWriter
}

func (g *timeoutGuard) expired() bool { return g.request.Err() != nil }

func (g *timeoutGuard) Header() http.Header         { return g.writer.Header() }
func (g *timeoutGuard) WriteHeader(status int)      { g.target().WriteHeader(status) }
func (g *timeoutGuard) Write(p []byte) (int, error) { return g.target().Write(p) }
func (g *timeoutGuard) Unwrap() http.ResponseWriter { return g.writer }

func (g *timeoutGuard) target() http.ResponseWriter {
	if g.expired() {
		return g.writer
	}
	return g.response
}

// calledByTimeoutMiddleware reports whether Timeout is among the callers. It goes
// by the stack, since the request and the writer look the same under an
// http.TimeoutHandler around the whole of echo, which is safe.
func calledByTimeoutMiddleware(r *http.Request) bool {
	if _, ok := r.Context().Deadline(); !ok {
		return false // Timeout always sets one, so most requests are spared the search
	}
	var callers [128]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		// Timeout's goroutine begins with this method. One that skips the request starts none.
		if strings.HasSuffix(frame.Function, "echo/v4/middleware.echoHandlerFuncWrapper.ServeHTTP") {
			return true
		}
	}
	return false
}

// isTimeoutMiddleware reports whether Timeout made this handler. It goes by the
// file, because an inlined function's closures are named after its caller.
func isTimeoutMiddleware(handler echo.HandlerFunc) bool {
	function := runtime.FuncForPC(reflect.ValueOf(handler).Pointer())
	if function == nil {
		return false
	}
	file, _ := function.FileLine(function.Entry())
	return strings.Contains(file, "labstack/echo") && strings.HasSuffix(file, "/middleware/timeout.go")
}
