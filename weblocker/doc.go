// Package weblocker makes work on the same resource run one at a time, across
// every instance of a service, through Redis.
//
//	locker, err := weblocker.New(client)
//	...
//	err = locker.RunWithLock(ctx, "project", id, func(ctx context.Context) error {
//		return applyEdit(ctx, id)
//	})
//
// Callers are served in order of arrival, across processes. A lock is a lease:
// it ends after its TTL even if the work has not, and the holder is told through
// its context.
//
// An error says whether the work ran and whether it was protected:
//
//   - [ErrNotAcquired]: it did not run, and an [*AcquireError] says why.
//   - [ErrLockLost]: it ran, but the lease ended first.
//   - Anything else is the work's own error, and the work was protected.
//
// Every type is safe for concurrent use.
package weblocker
