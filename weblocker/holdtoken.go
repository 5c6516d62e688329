package weblocker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/callsite"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// This file has the calls that pass a lock to another request or process, by a hold token.

// HoldToken returns a secret with which any process can join this hold, by
// [WebLocker.Resume]. The caller goes on holding, and gets the same token each
// time. The token is safe in a URL or a header, and nothing that Redis stores
// or that the locker reports gives it away.
//
// Participants in a hold do not exclude each other, and the key passes on only when
// the last has gone. So a caller that gives up waiting for a service that has
// resumed its lock frees nothing under that service.
//
// It takes one command timeout at most, and its errors are those of [Lock.Extend].
// For a shared or limited lock, with [WithRelay], or on a quorum, the error is
// [errors.ErrUnsupported]. From the first call on, [Lock.Value] has one more field.
//
// The token has 130 random bits, and Redis stores only its digest. With [WithReplicaAcks], a new
// token, a Resume, a parking, and the start and finish of a run count only once the replicas have
// them.
func (k *Lock) HoldToken(ctx context.Context) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	token, err := k.lend(0)
	if err != nil {
		return "", err
	}
	var confirmed bool
	k.hold.request.core.driver.read(func(*locktable.Table, wire.Time) { confirmed = k.hold.waiter.Lent() })
	if !confirmed {
		err = k.sendLent(ctx)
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
// If it is not known whether Redis has the parking, Park returns the token and
// [ErrReleaseFailed]: the token is good if Resume says so. It returns
// [ErrLockLost] or [ErrReleased] if the lock had ended, and [ErrHoldEnded] if
// [WebLocker.RunWithToken] has finished the hold. After [ErrInvalidOption] or
// [errors.ErrUnsupported] the lock is still held. On a re-entered lock the parking
// starts at once, and the other callers go on holding.
//
// After ErrReleaseFailed the parking is sent again in the background, or with the lock's next
// request if other callers are still inside. To undo such a parking, call RunWithToken on the same
// locker, with a function that does nothing. There it waits for a new hold to reach Redis, and
// gives [ErrUnavailable] if that cannot. Another process may be told meanwhile that the hold has
// ended.
func (k *Lock) Park(ctx context.Context, ttl time.Duration) (token string, err error) {
	if ttl != 0 && (ttl < minLease || ttl > maxLease) {
		return "", parking.mistake(ttl).explain(invalidOption("a parking must be 0, or from %v to a year, got %v", minLease, ttl))
	}
	r := k.hold.request
	if err := r.core.options.checkHoldTokens(r.options); err != nil {
		return "", err
	}
	err = ErrReleased
	k.letGo(func() error {
		token, err = k.park(ctx, ttl)
		return err
	})
	if err != nil && !errors.Is(err, ErrReleaseFailed) {
		return "", err
	}
	return token, err
}

func (k *Lock) park(ctx context.Context, ttl time.Duration) (string, error) {
	h := k.hold
	token, err := k.lend(ttl)
	valid := h.validity() > 0
	h.mu.Lock()
	last := k.reentered == nil && k.users == 1
	// A caller that has re-entered a run's lock is part of the run, and so can fail it.
	if decidesRelease := k.reentered == nil || h.request.isRun; decidesRelease && ttl == 0 {
		h.keepParking = true
	}
	if last && valid && h.ended == nil {
		h.ended = ErrReleased // so that nobody re-enters, and puts the release off
	}
	h.mu.Unlock()
	// The last user's release carries the parking. Any other needs a request for it.
	if err == nil && !last {
		if err = k.sendLent(context.WithoutCancel(ctx)); errors.Is(err, ErrUnavailable) {
			err = h.releaseFailed(err)
		}
	}
	if err = cmp.Or(k.leave(), err); err != nil || ttl == 0 {
		return token, err
	}
	if h.tableRecord().Finished {
		return "", fmt.Errorf("weblock: %v was not parked: %w: a run has finished it", h.request.key, ErrHoldEnded)
	}
	h.request.events.countPark()
	return token, nil
}

// lend gives the hold its hold token, if it has none, and asks for a parking unless park is 0.
// Both reach the store with the holder's next request.
func (k *Lock) lend(park time.Duration) (string, error) {
	h, r := k.hold, k.hold.request
	if err := cmp.Or(r.core.options.checkHoldTokens(r.options), k.endError()); err != nil {
		return "", err
	}
	h.mu.Lock()
	if h.token.text == nil {
		fence, _ := k.Fence()
		h.token = newHoldToken(fence)
	}
	token := h.token
	h.mu.Unlock()
	r.core.driver.step(locktable.Lend{Waiter: h.waiter, Digest: token.digest(), Park: park})
	return *token.text, nil
}

// sendLent sends a request that only checks the lease, to carry what lend has changed to the store.
func (k *Lock) sendLent(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, k.hold.request.core.options.commandTimeout)
	defer cancel()
	err := retryTransient(limited, true, func() error {
		_, err := k.extend(limited, 0)
		return err
	})
	if errors.Is(err, ErrUnavailable) {
		return cmp.Or(ctx.Err(), err)
	}
	return err
}

// Resume makes the caller a participant in the hold that token stands for, in this
// process or any other. The Lock has the hold's [Lock.Fence], and a lease of its
// own, on the terms of [WithTTL] and [WithAutoRenew]. The caller must end it with
// [Lock.Release], which also ends the parking that Resume found, or [Lock.Park].
//
// Resume does not queue, and never retakes a lock. If the hold has ended, or the
// token is not this lock's, the error matches [ErrNotAcquired] and [ErrHoldEnded].
// The wait limit bounds only its retries while Redis fails. Fencing and the minimum
// hold stay the first holder's. ctx is as for [WebLocker.Acquire].
//
// Participants do not exclude each other. For a job that may be delivered twice, use
// [WebLocker.RunWithToken]. Once the hold has had a run, Resume gets the latest run's fencing token.
//
// Neither Release nor Park touches a parking that another participant has made since the Resume.
// The parking that Resume found also stays if the caller crashes, loses its lease or is cancelled
// by Close. The minimum hold still applies when the last participant leaves. A hold has room for
// 256 participants and parkings, and beyond that the reason is [ErrQueueFull].
func (l *WebLocker) Resume(ctx context.Context, namespace, id, token string, opts ...LockOption) (*Lock, error) {
	r := newRequest(ctx, l.core, Key{namespace, id}, locktable.Manual, callsite.Caller(), l.optionsFor(opts))
	r.resumes = &token
	return r.acquire()
}
