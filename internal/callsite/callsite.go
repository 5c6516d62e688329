// Package callsite names the place in a user's code that asked for a lock.
package callsite

import (
	"context"
	"runtime"
	"strconv"
	"strings"
)

const middlewarePackage = "github.com/weblock/weblock/middleware."

// A Site is a place in the program.
type Site uintptr

// Caller returns the place that called the function that calls it.
func Caller() Site {
	var pc [1]uintptr
	runtime.Callers(3, pc[:])
	return Site(pc[0])
}

type routeKey struct{}

// WithRoute notes where the middleware that is about to take a lock was made.
func WithRoute(ctx context.Context, route Site) context.Context {
	return context.WithValue(ctx, routeKey{}, route)
}

// Location returns file:line for a call made at s with ctx. The middleware's own
// line would be the same for every route, so the route's stands in for it.
func (s Site) Location(ctx context.Context) string {
	frame := s.frame()
	if route, ok := ctx.Value(routeKey{}).(Site); ok && strings.HasPrefix(frame.Function, middlewarePackage) {
		frame = route.frame()
	}
	return frame.File + ":" + strconv.Itoa(frame.Line)
}

func (s Site) frame() runtime.Frame {
	frame, _ := runtime.CallersFrames([]uintptr{uintptr(s)}).Next()
	return frame
}
