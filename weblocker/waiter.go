package weblocker

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/weblock/weblock/internal/callsite"
	"github.com/weblock/weblock/internal/protocol"
)

// A call is what the caller asked for. Only the caller's goroutine changes it,
// and only before others can see the change matter.
type call struct {
	core *core
	ctx  context.Context
	target
	*terms
	start    time.Time
	deadline time.Time
	site     callsite.Site
	serial   uint64
	detached bool // the lock outlives ctx, as with Acquire
	pinned   bool // kept alive while the call waits for further keys
	delayed  bool // most of its wait limit went on other keys
	recursed bool // ctx itself holds this lock
	audience
}

// A waiter is one call's claim to one key, from its arrival until its release.
type waiter struct {
	call
	alarm *time.Timer // ends a sleep; only its own goroutine touches it

	// core.mu guards the rest. The waiter's own goroutine may read without it
	// what only that goroutine writes: value, attempts, wake and held.
	value      string
	q          *queue // nil once it neither waits nor holds
	prev, next *waiter
	wake       chan struct{} // made when it first sleeps
	held       *lease        // nil while it waits

	grant    protocol.Grant // a win that it has not yet taken up
	voidTill time.Time      // wins asked for before this were evicted
	due      time.Time      // of its next poll
	end      time.Time      // its deadline or its context's, whichever is first
	victim   string         // the holder that a takeover may evict
	attempts int
	splits   uint8 // attempts in a row on which a quorum's votes were split
	requests int32 // that may have left its value in Redis
	poked    bool  // poll now, whatever is due
	confirm  bool  // it may hold the lock, but needs a whole lease to start
	unheard  bool  // its last request got no reply

	passed     bool // over, for want of time
	turnedAway bool // it asked not to wait, and would have to
	releasing  bool // its release has been sent
	stirred    bool // meanwhile, a late request may have put its value back
}

// signal makes the waiter look at its state again.
func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *waiter) poke() {
	if w != nil {
		w.poked = true
		w.signal()
	}
}

// schedule sets the next poll: after the back-off, but often enough to keep the
// ticket alive, and no later than the lock may come free.
func (w *waiter) schedule(retry time.Duration) {
	pause := backoff(w.firstBackoff, min(w.maxBackoff, w.core.ticketTTL), w.attempts-1)
	pause += time.Duration(float64(pause) * w.jitter * (2*rand.Float64() - 1))
	pause = min(pause, w.core.ticketTTL/3)
	if retry > 0 {
		pause = min(pause, retry)
	}
	w.due = time.Now().Add(pause)
}

// retryPause follows the nth failure, from 0, of a request that is no poll.
func retryPause(n int) time.Duration { return backoff(25*time.Millisecond, time.Second, n) }

// backoff is first, doubled n times, up to limit.
func backoff(first, limit time.Duration, n int) time.Duration {
	for ; n > 0 && first < limit; n-- {
		first *= 2
	}
	return min(first, limit)
}

// usable reports whether work may start on a grant. A short one must have time
// left to be raised in, and will not do for callers that are promised more.
func (w *waiter) usable(g protocol.Grant, now time.Time) bool {
	left := protocol.ValidUntil(g.Sent, g.Lease).Sub(now)
	switch {
	case g.Sent.Before(w.voidTill):
		return false
	case g.Whole:
		return left > 0
	}
	needsWhole := w.detached || w.minHold > 0 || w.core.acks > 0
	return !needsWhole && left >= min(w.lease(), w.core.ticketTTL)/2
}
