package weblocker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// ErrNotAcquired means that the work did not run. The error also matches one
// reason: one of those below, [errors.ErrUnsupported], or the context's error.
// It is never matched by a call whose work ran, whatever that work returned.
//
// If the work returns a nested call's ErrNotAcquired, the outer error still matches the inner
// reason.
var ErrNotAcquired = errors.New("weblock: lock not acquired")

// The reasons for [ErrNotAcquired].
var (
	// ErrTimeout means that the wait ended with the lock held by another, or
	// ran out of time for a reason that is not the fault of Redis: it ended less than 25 ms
	// into its first request and Redis showed no sign of hanging, or the lease that it won
	// ended before its work could start.
	ErrTimeout = errors.New("timed out waiting for the lock")
	// ErrLocked means that a call that does not wait found a holder or a waiter,
	// or lost the lease that it won before its work could start.
	ErrLocked = errors.New("the lock is taken")
	// ErrQueueFull means that too many callers in this process are waiting, or
	// that a hold has no room for one more participant.
	ErrQueueFull = errors.New("too many waiters")
	// ErrUnavailable means that Redis failed or never answered. It wraps the cause.
	// A locker from [NewLocal] never gives it.
	ErrUnavailable = errors.New("no service from Redis")
	// ErrClosed means that the locker has been closed.
	ErrClosed = errors.New("the locker is closed")
	// ErrReentrant means that the context holds the lock, and the call may not join it.
	ErrReentrant = errors.New("the caller's own context holds the lock")
	// ErrDeadlock means that the wait was ended to break a cycle. See [WithFailOnDeadlock].
	ErrDeadlock = errors.New("the wait was ended to break a deadlock")
	// ErrHoldEnded means that the hold that was to be resumed is over, or that the token is not this lock's.
	// [Lock.Park] returns it too, without ErrNotAcquired, if a run has finished the hold.
	ErrHoldEnded = errors.New("the token's hold has ended")
	// ErrInvalidKey means that the namespace or the id is not allowed.
	ErrInvalidKey = errors.New("invalid key")
	// ErrInvalidOption means that an option, or a combination, is not allowed.
	ErrInvalidOption = errors.New("invalid option")
)

var (
	// ErrLockLost means that the lease ended, or was taken, before its holder
	// let go. Another holder may have overlapped the end of the work.
	ErrLockLost = errors.New("weblock: lock lost")
	// ErrReleased is the cause of a lock's context after a release, and the
	// error of extending or checking a released lock.
	ErrReleased = errors.New("weblock: lock released")
	// ErrReleaseFailed means that the work was protected but Redis did not
	// confirm the release, which is retried in the background unless the fault
	// is a lasting one. Only [Lock.Release] and [Lock.Park] return it.
	ErrReleaseFailed = errors.New("weblock: release failed")
)

// An AcquireError describes a call that did not get its lock. It matches
// [ErrNotAcquired] and whatever Reason matches.
type AcquireError struct {
	Key         Key
	Reason      error
	Waited      time.Duration
	Attempts    int       // requests that this caller itself made for the lock
	QueueLength int       // other callers in this process that were waiting for the key
	Holder      *Holder   // the last one seen, or nil
	Deadlock    *Deadlock // the one that the call was in when it gave up, or nil
}

func (e *AcquireError) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%v: %v: %v", ErrNotAcquired, e.Key, e.Reason)
	if e.Attempts > 0 || e.QueueLength > 0 || e.Holder != nil {
		fmt.Fprintf(&b, " (waited %v, attempts %d, others queued %d", e.Waited.Round(time.Millisecond), e.Attempts, e.QueueLength)
		switch {
		case e.Holder == nil:
		case e.Holder.Parked:
			fmt.Fprintf(&b, ", parked by %v", e.Holder)
		default:
			fmt.Fprintf(&b, ", held by %v", e.Holder)
		}
		b.WriteByte(')')
	}
	if e.Deadlock != nil {
		fmt.Fprintf(&b, "; deadlock: %v", e.Deadlock)
	}
	return b.String()
}

// Unwrap returns [ErrNotAcquired] and the reason.
func (e *AcquireError) Unwrap() []error { return []error{ErrNotAcquired, e.Reason} }

// ranError hides ErrNotAcquired in the error of work that ran, so that nobody
// repeats the work because of a refusal inside it. It has no Unwrap, through
// which errors.Is would find it again.
type ranError struct{ err error }

func (ran ranError) Error() string { return ran.err.Error() }

func (ran ranError) Is(target error) bool {
	return target != ErrNotAcquired && errors.Is(ran.err, target)
}

func (ran ranError) As(target any) bool { return errors.As(ran.err, target) }

// workResult is the error of a call whose work ran, from the errors of the work and of its release.
func workResult(work, released error) error {
	if work != nil && errors.Is(work, ErrNotAcquired) {
		work = ranError{work}
	}
	switch {
	case released == nil || !errors.Is(released, ErrLockLost):
		return work
	case work == nil:
		return released
	}
	return fmt.Errorf("%w; the work returned: %w", released, work)
}

// storeError is the error of a request that does not go through the lock table.
func storeError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return unavailable(err)
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }

func invalidOption(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalidOption, fmt.Sprintf(format, args...))
}
