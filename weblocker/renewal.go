package weblocker

import (
	"context"
	"errors"
	"time"

	"github.com/weblock/weblock/internal/protocol"
)

const (
	// confirmAfter spares brief holds the request that raises a short lease.
	confirmAfter    = 20 * time.Millisecond
	minRenewalPause = 5 * time.Millisecond
)

// A renewal is the state of raising a lease in the background: a short one to
// its TTL, and one that renews again and again. lease.mu guards it.
type renewal struct {
	renewAt   time.Time // zero if none is due
	short     bool      // it has less than its TTL, as after a win through the queue
	waitingOn bool      // its call still waits for other keys, so its hold has not begun
	failures  int
}

// end is when the lease is to end, however often it is renewed.
func (l *lease) end() time.Time {
	switch {
	case l.waitingOn:
		return after(l.since, Forever)
	case l.maxHold > 0:
		return after(l.since, l.maxHold)
	}
	return l.since.Add(l.lease())
}

func (l *lease) planRenewal(now time.Time) {
	ttl := l.lease()
	switch {
	case l.short:
		l.renewAt = now.Add(min(confirmAfter, l.until.Sub(now)/4))
	case l.maxHold == 0 && !l.waitingOn, l.end().Sub(l.until) <= 2*(ttl/100+2*time.Millisecond):
		l.renewAt = time.Time{} // nothing but the drift allowance is left to gain
	default:
		l.renewAt = l.until.Add(-ttl * 2 / 3)
		if soonest := now.Add(min(minRenewalPause, ttl/4)); l.renewAt.Before(soonest) {
			l.renewAt = soonest
		}
	}
}

// dueRenewal returns the TTL to ask for now, or 0. It plans the next try at
// once: this one may hang for longer than the lease has left.
func (l *lease) dueRenewal(now time.Time) time.Duration {
	if l.renewAt.IsZero() || now.Before(l.renewAt) {
		return 0
	}
	l.renewAt = now.Add(max(l.until.Sub(now)/3, minRenewalPause))
	return min(l.lease(), l.end().Sub(now)).Truncate(time.Millisecond)
}

func (l *lease) renew(ttl time.Duration) {
	_, err := l.ask(context.Background(), ttl)

	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	switch {
	case l.ended != nil:
		return
	case err == nil:
		l.short, l.failures = false, 0
		l.planRenewal(now)
	default:
		if retry := now.Add(retryPause(l.failures)); retry.Before(l.renewAt) {
			l.renewAt = retry
		}
		l.failures++
	}
	l.rearm()
}

// ask has Redis raise the lease to at least ttl, or with 0 only look at it, and
// returns what is left. An answer counts only if it comes while the lease is valid.
func (l *lease) ask(ctx context.Context, ttl time.Duration) (time.Duration, error) {
	if err := l.state(); err != nil {
		return 0, err
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	sent := time.Now()
	left, err := l.core.store.Extend(ctx, l.name, l.value, l.mode(), ttl)
	if errors.Is(err, protocol.ErrNotHeld) {
		return 0, l.lose(err)
	}

	l.mu.Lock()
	held := time.Since(l.since)
	if until := protocol.ValidUntil(sent, ttl); err == nil && l.validAt(time.Now()) && until.After(l.until) {
		l.until = until
		l.rearm()
	}
	l.mu.Unlock()

	if ended := l.state(); ended != nil {
		return 0, ended
	}
	if err != nil {
		err = storeError(ctx, err)
	}
	if ttl > 0 {
		l.emit(Event{Kind: EventExtended, Held: held, Err: err})
	}
	return left, err
}

// storeError is the error of a request outside any wait.
func storeError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return unavailable(err)
}
