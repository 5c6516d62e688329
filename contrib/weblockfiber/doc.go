// Package weblockfiber puts weblock's middleware on the routes of Fiber v3.
//
//	lock := weblockfiber.Wrap(middleware.Lock(locker, "project", middleware.PathValue("id")))
//	app.Post("/projects/:id/edits", lock, edit)
//
// Fiber's own adaptor.HTTPMiddleware cannot do this, since it runs the handler after the middleware
// has returned. With it, every request gets a 500 of [middleware.TypeMisconfigured]. Fiber v2 is
// not supported.
//
// # Responses
//
//   - Fiber sends nothing until the handlers return, so a lost lock replaces a response of any
//     size. A panic drops the status and headers that were set under the lock.
//   - A stream writer, sse or a websocket runs after the release. Its context is still live, but
//     holds no lock.
//   - c.End sends at once, like a flush on net/http. It fails once the lock is known to be lost,
//     unless the work is committed. The client then gets the 500, or over TLS a closed connection.
//     Behind timeout.New the adapter may not touch the connection and cannot stop c.End, so check
//     [Committed] first.
//   - A refusal is written as the response, and is not returned as an error. It has no
//     Content-Length, which keeps the idempotency middleware from storing it, so a retry runs the
//     handler. The answer to a lost lock is stored, since the handler has run.
//   - [middleware.WithServerTimeoutsPaused] has no effect.
//
// # Key functions and bodies
//
//   - Key functions get an *http.Request whose context is c.Context(), so pass them values with
//     c.SetContext and not c.Locals.
//   - They read what c.Body returns, so [middleware.JSONField] works on a compressed body.
//   - Fiber has read the body before the lock is asked for. Only bodies within
//     [middleware.WithBodyBuffer] count against [middleware.WithBodyBudget], and a compressed one
//     only if the id is in it. Set the buffer to Fiber's BodyLimit to count the longer ones; each
//     is then in memory twice.
//   - Under StreamRequestBody the body is left to the handler. JSONField is then a 500, a lost lock
//     does not fail the body's reads, and a client that leaves the queue may not be noticed.
//
// # Disconnects
//
// A request leaves the queue when its HTTP/1.1 client disconnects. A disconnect after the handler
// has started does not cancel its context.
//
//   - On Linux, for TCP, TLS or a Unix socket, the adapter polls the socket's state every 100 ms,
//     and once more before the handler runs.
//   - On another system, or with a listener that hides the socket, it reads from the connection. If
//     that finds a pipelined request, the connection is closed after the answer.
//   - In that second case behind timeout.New, a disconnect is not noticed, because the read could
//     take a byte of the next request.
package weblockfiber
