// Package weblocker makes work on the same resource run one at a time, across
// every instance of a service, through Redis.
//
// Most programs need only [Open], [WebLocker.RunWithLock] and [WebLocker.Close],
// and for HTTP routes Lock in package middleware:
//
//	locker, err := weblocker.Open("redis://localhost:6379") // one for the whole process
//	...
//	defer locker.Close(context.Background())
//
//	err = locker.RunWithLock(ctx, "project", id, func(ctx context.Context) error {
//		return applyEdit(ctx, id) // ctx is cancelled if the lock is lost
//	})
//
// Callers are served in order of arrival, across processes. A lock is a lease:
// it ends after its TTL even if the work has not, and the holder is told through
// its context. Every type is safe for concurrent use.
//
// # Three options
//
// Give these to [Open] as defaults, or to one call:
//
//   - [WithTTL] sets how long a lock lasts, 30 s by default.
//   - [WithAutoRenew] renews it while the work runs.
//   - [WithMaxWait] sets how long to wait for it, 10 s by default.
//
// # Two errors
//
//   - [ErrNotAcquired] means that the work did not run, so it is safe to try
//     again. An [*AcquireError] says why.
//   - [ErrLockLost] means that the work ran, but may have overlapped another holder.
//
// Any other error is the work's own, and the work was protected.
//
// # When you need more
//
// [New] takes a go-redis client of your own, and [NewLocal] needs no Redis.
// [WithMetrics] and [WithLogger] say where the locker reports.
//
// [WithShared] takes a read lock, and [WithLimit] makes a semaphore.
// [WebLocker.RunWithLocks] takes several keys without deadlock. [WithFencing] lets
// a database refuse the writes of a holder whose lease has ended. [Lock.Park] and
// [WebLocker.RunWithToken] pass a lock to a job, and [Lock.HoldToken] and
// [WebLocker.Resume] lend it to another service. docs/guide.md has tables for
// choosing between calls and options that look alike.
package weblocker
