// Package middleware makes HTTP requests for the same resource run one at a
// time, across every instance of a service.
//
//	lock := middleware.Lock(locker, "project", middleware.PathValue("id"))
//	mux.Handle("POST /projects/{id}/edits", lock(edit))
//
// Most routes need only [Lock], a locker from [weblocker.Open], and a [KeyFunc]
// such as [PathValue]. Wrap that in [Int] or [UUID] if one id can be spelled in
// several ways. Close the locker after the HTTP server has stopped.
//
// Three options cover most other needs:
//
//   - [WithLockOptions] takes [weblocker.WithTTL], [weblocker.WithAutoRenew] and
//     [weblocker.WithMaxWait].
//   - [WithSharedReads] lets reads run together.
//   - [WithErrorHandler] answers refusals in your own format.
//
// Two answers matter most to a client. After a 423 the handler has not run, and
// the request is safe to send again. After a 500 of [TypeLockLost] it has run.
//
// # Where it goes
//
// Put it around a route's handler, not around the router, which has not yet set
// the path values. Put it inside [http.TimeoutHandler], which returns while the
// handler is still running. Put it outside any middleware that loads or saves
// the guarded state, such as a session.
//
// # Refusals and lost locks
//
// A request that cannot have its lock is answered with a [Problem], and its
// handler does not run. If the lock is lost while the handler runs, the
// request's context ends with the cause [weblocker.ErrLockLost], and the client
// gets a 500 unless the response has begun. A response begins when the handler
// flushes, hijacks or has written more than 64 KiB; any other is held back
// until the release has shown that the lock was kept to the end.
//
// If Redis cannot be reached but the lease was still valid, the response is sent, after one command
// timeout at most. If the lease has run out before the response begins, the flush, hijack or write
// that would begin it fails with ErrLockLost. Informational responses such as 103 go out at once,
// and do not begin the response. If the handler panics, the lock is released, anything held back is
// dropped, and the panic goes on unchanged.
//
// The request's context stays live after [Unlock], and after Release or Park on
// the request's lock, although the request then no longer holds that lock.
//
// # What other middleware sees
//
// Flush, Hijack, ReadFrom, trailers and [http.ResponseController] work as they do without the lock,
// over HTTP/1.1 and HTTP/2. [http.Pusher] and CloseNotifier are not passed through. On net/http,
// chi, gin and echo, these are the only other differences:
//
//   - After a panic or a lost lock, a response that has not begun is taken back, with the headers
//     and hooks added inside the lock.
//   - Outer middleware gets a short response after the release, in one write. So echo's Before and
//     After hooks run then if they were registered outside the lock, and after those registered
//     inside it.
//   - A body over a limit set outside the lock can get the lock's 413, and the handler does not
//     run.
//   - On net/http and chi the handler gets a copy of the request, so outer middleware does not see
//     a form that it parses.
//   - On gin and echo the request has its path values and Pattern set.
package middleware
