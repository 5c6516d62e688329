package middleware

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/weblock/weblock/weblocker"
)

var headerName = regexp.MustCompile("^[-A-Za-z0-9!#$%&'*+.^_`|~]+$")

// WithHoldTokenHeader has a request with this header resume the hold of the token
// in it, as [weblocker.WebLocker.Resume] does, instead of queueing. A request with
// no token queues as usual. If the hold has ended, the answer is a 409 of
// [TypeHoldEnded], and the handler does not run.
//
// The request leaves any parking as it found it, under [Unlock] too. To renew or end
// the parking, the handler calls Park or Release on the lock from
// [weblocker.FromContext]. [LockAll] refuses this option.
//
// A request with a token resumes the hold even if it is a shared read. An empty header counts as
// none.
func WithHoldTokenHeader(name string) Option {
	return func(c *config) error {
		if !headerName.MatchString(name) {
			return fmt.Errorf("WithHoldTokenHeader: %q is not the name of a header; write one such as \"Hold-Token\"", name)
		}
		c.tokenHeader = name
		return nil
	}
}

// withoutHoldTokens goes last among the options of LockAll.
func withoutHoldTokens(c *config) error {
	if c.tokenHeader != "" {
		return errors.New("LockAll cannot take WithHoldTokenHeader, since a token stands for one lock; use Lock")
	}
	return nil
}

// token returns the request's hold token, or "".
func (e *exchange) token() string {
	if e.middleware.tokenHeader == "" {
		return ""
	}
	return e.r.Header.Get(e.middleware.tokenHeader)
}

// resume is RunWithLock for a request that has a token.
func (e *exchange) resume(ctx context.Context, locker *weblocker.WebLocker, fn func(context.Context) error) (err error) {
	lock, err := locker.Resume(ctx, e.keys[0].Namespace, e.keys[0].ID, e.token())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, leaveParked(ctx, lock)) }()
	return fn(lock.Context())
}

// leaveParked ends the request's part in a resumed hold, and leaves the parking as
// it is. It returns an error only if the lock was lost.
func leaveParked(ctx context.Context, lock *weblocker.Lock) error {
	_, err := lock.Park(ctx, 0)
	if errors.Is(err, weblocker.ErrReleased) && lock.Validity() == 0 {
		_, err = lock.Check(ctx) // the handler has released or parked it; Check says whether it was lost first
	}
	if errors.Is(err, weblocker.ErrLockLost) {
		return err
	}
	return nil
}
