package weblocker

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/callsite"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// A holdToken is 130 random bits, a hyphen, and the hold's fence or 0. Redis sees
// only its digest, which covers the fence too, so that cannot be altered. The zero
// value is none.
type holdToken struct {
	// text is behind a pointer so that printing a Lock does not show it.
	text  *string
	fence int64
}

var (
	tokenPattern = regexp.MustCompile(`^[A-Z2-7]{26,64}-(\d{1,18})$`)
	errNoToken   = fmt.Errorf("%w: what was given is not a hold token", ErrHoldEnded)
)

func newHoldToken(fence int64) holdToken {
	return holdToken{backport.New(rand.Text() + "-" + strconv.FormatInt(fence, 10)), fence}
}

func parseHoldToken(text string) (holdToken, bool) {
	m := tokenPattern.FindStringSubmatch(text)
	if m == nil {
		return holdToken{}, false
	}
	fence, _ := strconv.ParseInt(m[1], 10, 64) // the pattern bounds it
	return holdToken{backport.New(strings.Clone(text)), fence}, true
}

func (t holdToken) digest() string {
	sum := sha256.Sum256([]byte(*t.text))
	return hex.EncodeToString(sum[:wire.DigestLen/2])
}

// HoldToken returns a secret with which any process can join this hold, by
// [WebLocker.Resume]. The caller goes on holding, and gets the same token each
// time. The token is safe in a URL or a header, and nothing that Redis stores
// or that the locker reports gives it away.
//
// Parties to a hold do not exclude each other, and the key passes on only when
// the last has gone. So a caller that gives up waiting for a service that has
// resumed its lock frees nothing under that service.
//
// It takes one command timeout at most, and its errors are those of [Lock.Extend].
// For a shared or limited lock, with [WithRelay], or on a quorum, the error is
// [errors.ErrUnsupported]. From the first call on, [Lock.Value] has one more field.
func (k *Lock) HoldToken(ctx context.Context) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	c := k.holder
	token, err := k.lend(0)
	if err != nil {
		return "", err
	}
	c.core.mu.Lock()
	confirmed := c.waiter.Lent()
	c.core.mu.Unlock()
	if !confirmed {
		err = k.confirm(ctx)
	}
	if err != nil {
		return "", err
	}
	return token, nil
}

// Park lets go of the lock as [Lock.Release] does, but keeps the key taken until
// ttl from now for whoever has the token that it returns, which is that of
// [Lock.HoldToken]. The parking needs no process, so [WebLocker.Close] does not
// wait for it, and its end is no loss. On a resumed lock it takes the place of the
// parking that Resume found, and a ttl of 0 leaves that as it stands.
//
// If it is not known whether Redis has heard, Park returns the token and
// [ErrReleaseFailed]: the token is good if Resume says so. It returns
// [ErrLockLost] or [ErrReleased] if the lock had ended. After [ErrInvalidOption] or
// [errors.ErrUnsupported] the lock is still held. On a re-entered lock the parking
// starts at once, and the other callers go on holding.
func (k *Lock) Park(ctx context.Context, ttl time.Duration) (token string, err error) {
	if ttl != 0 && (ttl < minLease || ttl > maxLease) {
		return "", parking.mistake(ttl).explain(invalidOption("a parking must be 0, or from %v to a year, got %v", minLease, ttl))
	}
	if err := k.holder.core.checkTokens(k.holder.options); err != nil {
		return "", err
	}
	err = ErrReleased
	k.once.Do(func() {
		token, err = k.park(ctx, ttl)
		k.result = err
	})
	k.holder.deliverPending()
	if err != nil && !errors.Is(err, ErrReleaseFailed) {
		return "", err
	}
	return token, err
}

func (k *Lock) park(ctx context.Context, ttl time.Duration) (string, error) {
	c := k.holder
	token, err := k.lend(ttl)
	c.core.mu.Lock()
	last := k.joined == nil && k.inside == 1
	if k.joined == nil {
		c.hold.keepParking = ttl == 0
	}
	if last && c.endingLocked() == nil {
		c.hold.ended = ErrReleased // so that nobody re-enters, and puts the release off
	}
	c.core.mu.Unlock()
	if err == nil && !last { // or the release takes the parking with it
		if err = k.confirm(context.WithoutCancel(ctx)); errors.Is(err, ErrUnavailable) {
			err = c.releaseError(err)
		}
	}
	return token, cmp.Or(k.leave(), err)
}

// lend gives the hold its token, if it has none, and asks for a parking unless park is 0.
// The store hears of both with the holder's next request.
func (k *Lock) lend(park time.Duration) (string, error) {
	c := k.holder
	if err := c.core.checkTokens(c.options); err != nil {
		return "", err
	}
	c.core.mu.Lock()
	err := c.endingLocked()
	if err == nil && k.inside == 0 {
		err = ErrReleased // it had joined a lease that goes on
	}
	if err != nil {
		c.core.mu.Unlock()
		return "", err
	}
	if c.hold.token.text == nil {
		c.hold.token = newHoldToken(c.waiter.Hold().Fence)
	}
	token := c.hold.token
	c.core.stepAndUnlock(locktable.Lend{Waiter: c.waiter, Digest: token.digest(), Park: park})
	return *token.text, nil
}

// confirm has the store hear of what lend has changed.
func (k *Lock) confirm(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, k.holder.core.commandTimeout)
	defer cancel()
	err := retryTransient(limited, true, func() error {
		_, err := k.ask(limited, 0)
		return err
	})
	if errors.Is(err, ErrUnavailable) {
		return cmp.Or(ctx.Err(), err)
	}
	return err
}

// Resume makes the caller a party to the hold that token stands for, in this
// process or any other. The Lock has the hold's [Lock.Fence], and a lease of its
// own, on the terms of [WithTTL] and [WithAutoRenew]. The caller must end it with
// [Lock.Release], which also ends the parking that Resume found, or [Lock.Park].
//
// Resume does not queue, and never retakes a lock. If the hold has ended, or the
// token is not this lock's, the error matches [ErrNotAcquired] and [ErrHoldEnded].
// The wait limit bounds only its retries while Redis fails. Fencing, the minimum
// hold and the metadata stay the first holder's. ctx is as for [WebLocker.Acquire].
func (l *WebLocker) Resume(ctx context.Context, namespace, id, token string, opts ...LockOption) (*Lock, error) {
	c := l.newCall(ctx, Key{namespace, id}, locktable.Detached, callsite.Caller(), l.optionsFor(opts))
	err := c.check()
	if err == nil {
		err = c.core.checkTokens(c.options)
	}
	var ok bool
	if c.hold.token, ok = parseHoldToken(token); err == nil && !ok {
		err = errNoToken
	}
	if err != nil {
		return nil, c.refuse(err, nil)
	}
	c.enclosing = holdersOf(innermost(ctx))
	return c.wait()
}

// checkTokens refuses the locks that cannot have parties.
func (c *core) checkTokens(t *lockOptions) error {
	switch {
	case c.backend == onQuorum:
		return fmt.Errorf("%w: a quorum has no hold tokens, since its servers could disagree on the parties", errors.ErrUnsupported)
	case !t.exclusive():
		return fmt.Errorf("%w: hold tokens are for exclusive locks, not shared or limited ones", errors.ErrUnsupported)
	case t.relay:
		return fmt.Errorf("%w: hold tokens cannot be used with WithRelay, which passes the lock on without telling Redis", errors.ErrUnsupported)
	}
	return nil
}
