package weblockfiber

import (
	"context"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// longAgo is a deadline that has passed.
var longAgo = time.Unix(1, 0)

// onServerGoroutine reports whether the caller runs on the goroutine with which
// fasthttp serves the connection. Only then is it certain that fasthttp will not
// use the connection before the caller returns. It goes by the stack, since
// nothing in the request shows that middleware has started another goroutine.
func onServerGoroutine() bool {
	callers := make([]uintptr, 64)
	n := runtime.Callers(0, callers)
	for n == len(callers) {
		callers = make([]uintptr, 2*n)
		n = runtime.Callers(0, callers)
	}
	for _, pc := range slices.Backward(callers[:n]) {
		if strings.HasPrefix(runtime.FuncForPC(pc).Name(), "github.com/valyala/fasthttp.(*Server).serveConn") {
			return true
		}
	}
	return false
}

// A writeGuard keeps a handler that has lost its lock from sending a success
// with c.End, which writes straight to the connection. On a loss it sets a write
// deadline that has passed, so that c.End fails.
//
// A request has one guard, however many locks it takes. It has none, and these
// methods do nothing, if the adapter does not own the connection.
type writeGuard struct {
	conn net.Conn

	mu    sync.Mutex
	state guardState
}

type guardState int

const (
	guardDisarmed guardState = iota
	guardArmed
	guardBlocking
)

type writeGuardKey struct{}

func writeGuardOf(ctx context.Context) *writeGuard {
	guard, _ := ctx.Value(writeGuardKey{}).(*writeGuard)
	return guard
}

// arm is called when a lock has been taken.
func (g *writeGuard) arm() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state == guardDisarmed {
		g.state = guardArmed
	}
}

// blockWrites is called when a lock has been lost.
func (g *writeGuard) blockWrites() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state == guardArmed {
		g.state = guardBlocking
		_ = g.conn.SetWriteDeadline(longAgo) // fails only if the connection is closed
	}
}

// disarm allows writes again. It is called when the work is committed, and when the handlers have returned.
func (g *writeGuard) disarm() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state == guardBlocking {
		_ = g.conn.SetWriteDeadline(time.Time{}) // fasthttp sets its own before it sends the response
	}
	g.state = guardDisarmed
}
