// Package adapter is what the adapters for gin and echo share. Fiber's adapter
// uses only [Next] and [AfterHandler].
//
// Those frameworks keep a request's state in a context object of their own,
// while the lock is net/http middleware. For each request, an adapter:
//
//  1. gives the lock an [Output], which leads to the framework's writer;
//  2. once the lock is held, puts the lock's request and writer in the
//     framework's context, and runs the remaining handlers;
//  3. when they return, puts back the writer, and the request from [AfterHandler].
//
// The lock then releases, and writes either the handlers' response or its own
// answer to the Output.
//
// The adapters are modules of their own, so an older one may be built with a
// newer version of this package. Add to it, but change no signature.
package adapter

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/weblock/weblock/weblocker"
)

// Next is the handler that an adapter puts inside the lock.
type Next struct {
	http.HandlerFunc
	Warning *Warning // nil if the adapter found nothing wrong
}

// A Warning describes unsafe wiring that an adapter has found. The middleware
// logs it once, since only the middleware knows the locker's logger.
type Warning struct {
	Problem string
	Fix     string
}

// An Output is the writer that an adapter gives to the lock. It passes
// everything on, and records what was written. The framework's own record will
// not do, because a compressing writer may be keeping the response from it.
//
// The lock hands the Output itself to the handler of a request that runs with no
// lock. That is how an adapter knows to leave the framework's writer in place.
type Output struct {
	http.ResponseWriter
	WroteStatus bool
	WroteBody   bool
}

// Wrote reports whether the lock has written a response, its own or the handler's.
func (o *Output) Wrote() bool { return o.WroteStatus || o.WroteBody }

// WriteHeader implements [http.ResponseWriter].
func (o *Output) WriteHeader(status int) {
	o.WroteStatus = true
	o.ResponseWriter.WriteHeader(status)
}

// Write implements [http.ResponseWriter].
func (o *Output) Write(p []byte) (int, error) {
	o.WroteBody = true
	return o.ResponseWriter.Write(p)
}

// Flush implements [http.Flusher].
func (o *Output) Flush() { _ = o.FlushError() }

// FlushError is Flush for [http.ResponseController].
func (o *Output) FlushError() error { return http.NewResponseController(o.ResponseWriter).Flush() }

// Hijack implements [http.Hijacker].
func (o *Output) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(o.ResponseWriter).Hijack()
}

// Unwrap returns the framework's writer.
func (o *Output) Unwrap() http.ResponseWriter { return o.ResponseWriter }

// AfterHandler returns the request that middleware outside the lock should see.
// before is the request that reached the adapter, and left is the one that the
// handlers left in the framework's context. Call it before the lock is released.
//
// Outer middleware must find what the handlers added to the request, such as a
// context value or a parsed form. But the lock cancels the handlers' context at
// the release, and with no lock that context would still be live. So the result
// has the values of left, and is cancelled only with before.
//
// If the handlers' context has ended for a reason that has nothing to do with
// the lock, it would have done so with no lock too, and the result is left itself.
func AfterHandler(before, left *http.Request) *http.Request {
	ctx := left.Context()
	if ctx.Err() != nil && !errors.Is(context.Cause(ctx), weblocker.ErrLockLost) {
		return left
	}
	return left.WithContext(withValues{Context: before.Context(), values: context.WithoutCancel(ctx)})
}

// withValues is a context with the values of another laid over its own.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}

// HeadersOnly is a writer that drops its status and body. echo keeps a
// response's hooks private, so the way to run them is to write to one of these.
type HeadersOnly http.Header

// Header implements [http.ResponseWriter].
func (h HeadersOnly) Header() http.Header { return http.Header(h) }

// WriteHeader does nothing.
func (HeadersOnly) WriteHeader(int) {}

// Write drops p.
func (HeadersOnly) Write(p []byte) (int, error) { return len(p), nil }
