package middleware

import (
	"fmt"
	"net/http"
	"reflect"
	"runtime"
	"strings"

	"github.com/weblock/weblock/internal/adapter"
)

var (
	errFiberAdaptor = fmt.Errorf("%w: Fiber's adaptor.HTTPMiddleware runs the handler after the lock has been released; "+
		"use Wrap from github.com/weblock/weblock/contrib/weblockfiber in its place", ErrMisconfigured)
	timeoutHandlerType = reflect.TypeOf(http.TimeoutHandler(nil, 0, ""))
)

// checkWiring looks for the known ways to have a handler run after the
// middleware has returned. It is called as the middleware is put around next.
// Wiring under which no handler ever holds the lock is an error. Wiring that
// releases it early only after a timeout is logged as a warning.
func (m *lockMiddleware) checkWiring(next http.Handler) error {
	if calledByFiberAdaptor() {
		return errFiberAdaptor
	}
	if warning := wiringWarning(next); warning != nil {
		m.warnedOfWiring.Do(func() {
			m.locker.Logger().Warn("weblock: "+warning.Problem, "namespace", m.resources[0].Namespace, "mend", warning.Fix)
		})
	}
	return nil
}

// wiringWarning returns what is unsafe about the wiring around next, or nil.
func wiringWarning(next http.Handler) *adapter.Warning {
	if fromAdapter, ok := next.(adapter.Next); ok {
		return fromAdapter.Warning
	}
	if reflect.TypeOf(next) == timeoutHandlerType {
		return &adapter.Warning{
			Problem: "the lock is outside http.TimeoutHandler, and will be released under a handler that times out",
			Fix:     "write http.TimeoutHandler(lock(h), ...)",
		}
	}
	return nil
}

// calledByFiberAdaptor goes by the stack, since the request cannot tell: it looks
// the same under adaptor.HTTPHandler, which is safe. Only the nearest of Fiber's
// frames counts, as those beyond it belong to other middleware.
func calledByFiberAdaptor() bool {
	var callers [12]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(4, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		// By file, because an inlined function's closures are named after its caller.
		if strings.Contains(frame.File, "github.com/gofiber/") {
			return strings.Contains(frame.Function, ".HTTPMiddleware.")
		}
	}
	return false
}
