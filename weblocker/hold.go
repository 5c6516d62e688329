package weblocker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/contention/hotkeys"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// The ways to lose a lease.
var (
	errClosedDuringWork = fmt.Errorf("%w: %w", ErrLockLost, ErrClosed)

	lossErrors = map[locktable.Reason]error{
		locktable.Expired: errors.New("the lease ran out"),
		locktable.Evicted: errors.New("it was released by force or taken over"),
		locktable.NotHeld: errors.New("the key is gone or has another holder"),
	}
)

// A hold is one lease, and the Locks that rest on it: the root, which won it, and those that re-entered.
type hold struct {
	request     *request
	waiter      *locktable.Waiter
	mailbox     *mailbox
	sequence    uint64 // the sequence number that its value was signed with
	root        Lock
	reservation *reservation // that won the lease, or nil if a wait did

	mu          sync.Mutex // guards these, and the fields of its Locks that say so
	stage       holdStage
	ended       error              // ErrReleased or ErrLockLost, once it has
	dependents  map[*Lock]struct{} // locks to cancel on a loss, besides the root
	token       holdToken          // once the hold has one; a resumed hold has it from the start
	keepParking bool               // the root was let go with Park(0), or is a run that failed or had Park(0) called inside it

	// renewalMu guards renewers, and keeps their changes in order on the way to the table.
	renewalMu sync.Mutex
	renewers  map[*Lock]wire.Time // re-entered locks that renew the lease, and until when
}

// A holdStage is what the caller's goroutine is doing, and so who delivers the hold's events.
type holdStage uint8

const (
	unreported holdStage = iota // it waits, or has not seen its Admit yet. The hold has no events
	starting                    // it delivers EventAcquired, and any events that follow meanwhile
	working                     // it runs the user's work, so the dispatcher delivers events
	releasing                   // it waits for the store, and delivers the events afterwards
	departed                    // it has left the release to the background, so the dispatcher delivers events
)

// begin returns the root Lock, or nil if the work must not start after all.
//
// Observers and log handlers learn of the hold first, and may take any time. So the lease and the
// context are checked again after them, and only then does automatic renewal start. RunWithLocks
// does those last two things itself, for all its keys together.
func (h *hold) begin() *Lock {
	r, k := h.request, &h.root
	k.init(h, r, nil)
	if h.validity() == 0 || !h.reportAcquired() {
		return nil
	}
	intact := true
	if r.events.hasQueued() {
		r.events.flush()
		intact = r.ctx.Err() == nil && h.validity() > 0
	}
	h.mu.Lock()
	h.stage, intact = working, intact && h.ended == nil
	h.mu.Unlock()
	r.events.schedule() // for any that came after the flush

	switch {
	case r.usage == locktable.MultiKey:
	case !intact:
		return nil
	case r.options.maxHold > 0:
		h.beginInTable()
	}
	return k
}

// beginInTable tells the table that the work starts.
func (h *hold) beginInTable() { h.request.core.driver.step(locktable.Begin{Waiter: h.waiter}) }

// reportAcquired records EventAcquired, unless the lease has just been revoked.
func (h *hold) reportAcquired() bool {
	r := h.request
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended != nil {
		return false
	}
	h.stage = starting
	if h.reservation != nil {
		r.events.recordAll(h.reservation.events)
	}
	admitted := h.waiter.Hold().Admitted
	h.reportLocked(EventAcquired, nil, admitted)
	if r.resumes != nil {
		r.events.countResume()
	}
	if r.contended {
		r.core.monitor.Waited(hotkeys.Key(r.key), r.waitedUntil(admitted))
	}
	return true
}

func (h *hold) wasReported() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.stage != unreported
}

// abandon undoes begin, if it has run, for work that will not start.
func (h *hold) abandon() {
	if k := &h.root; k.hold != nil {
		k.stopFollowing()
		k.cancel(ErrReleased)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stage != unreported {
		h.stage = releasing
	}
}

// apply carries out an effect of the table on the hold. It runs under the driver's mutex.
func (h *hold) apply(effect *locktable.Effect, now wire.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stage == unreported {
		if effect.Kind == locktable.Revoke {
			h.ended = h.lossError(effect.Reason) // so that begin finds out
		}
		return
	}
	record := h.waiter.Hold()
	switch effect.Kind {
	case locktable.Extended:
		h.reportLocked(EventExtended, attemptError(effect), now)
	case locktable.Slow:
		h.reportLocked(EventSlow, nil, now)
	case locktable.Revoke:
		h.loseLocked(effect.Reason, now)
	case locktable.Refuse: // it was abandoned
		if record.Loss == locktable.OK {
			h.reportLocked(EventReleased, nil, record.Ended)
		}
	case locktable.Finish:
		if h.stage == departed {
			h.reportFinishLocked(effect)
			h.request.core.backgroundReleases.Add(-1)
		} else {
			h.mailbox.put(effect) // the caller reports it, which keeps that work out of the driver's mutex
		}
	}
}

func (h *hold) reportFinishLocked(finish *locktable.Effect) {
	switch record := h.waiter.Hold(); {
	case record.Loss != locktable.OK: // that has been reported already
	case finish.Reason == locktable.OK || finish.Reason == locktable.Unavailable:
		h.reportLocked(EventReleased, h.releaseError(finish), record.Ended)
	default:
		h.loseLocked(finish.Reason, record.Ended)
	}
}

// loseLocked cancels every context that depends on the lease, and reports the loss.
func (h *hold) loseLocked(why locktable.Reason, at wire.Time) {
	h.ended = h.lossError(why)
	cause := lossCause(h.ended)
	h.root.loseLocked(cause)
	for k := range h.dependents {
		if k.hold == h {
			k.loseLocked(cause)
		} else {
			k.cancel(cause) // it has a lease of its own, which goes on
		}
	}
	h.reportLocked(EventLost, h.ended, at)
}

func (h *hold) reportLocked(kind EventKind, err error, at wire.Time) {
	r, record := h.request, h.waiter.Hold()
	r.events.record(Event{Kind: kind, Err: err, Waited: r.waitedUntil(record.Admitted), Held: at.Sub(record.Began), Attempts: h.waiter.Attempts()}, at)
	if h.stage == working || h.stage == departed {
		r.events.schedule()
	}
}

func (h *hold) validity() time.Duration { return h.request.core.driver.validity(h.waiter) }

// tableRecord returns a copy of the table's record of the hold.
func (h *hold) tableRecord() locktable.Hold { return h.request.core.driver.holdRecord(h.waiter) }

// endError returns nil while the lease is valid, and otherwise why it is not. It goes by
// the clock as well, since after a pause of the process the table's timer is late.
func (h *hold) endError() error {
	valid := h.validity() > 0 // first, so that h.ended has been set if a release or a revocation is the cause
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended == nil && !valid {
		return h.lossError(locktable.Expired)
	}
	return h.ended
}

// release passes the lock on. Its error matches ErrLockLost if the work was not protected to
// the end, and ErrReleaseFailed if it was but the store has not confirmed the release.
// It delivers no events, since an observer could ask to release the same lock and wait for itself.
func (h *hold) release() error {
	in := locktable.Release{Waiter: h.waiter, CutOff: h.workWasCutOff()}
	h.mu.Lock()
	h.stage, in.KeepParking = releasing, h.keepParking
	if h.ended == nil {
		h.ended = ErrReleased
	}
	if in.Background = h.startBackgroundLocked(); in.Background {
		h.stage = departed
	}
	h.mu.Unlock()
	h.request.core.driver.step(in)
	if in.Background {
		if loss := h.waiter.Hold().Loss; loss != locktable.OK { // that was settled in the step, by the clock
			return h.lossError(loss)
		}
		return nil
	}
	result := h.mailbox.await()
	h.mu.Lock()
	h.reportFinishLocked(&result)
	h.mu.Unlock()
	return h.releaseError(&result)
}

// maxBackgroundReleases are unanswered at a time. Past that, callers wait for their releases.
const maxBackgroundReleases = 4096

// startBackgroundLocked reports whether nobody is to wait for the release, and if so counts it. A
// hold that has a hold token always waits, since its release decides what another process may do.
func (h *hold) startBackgroundLocked() bool {
	if !h.request.options.backgroundRelease || h.token.text != nil {
		return false
	}
	count := &h.request.core.backgroundReleases
	if count.Add(1) > maxBackgroundReleases {
		count.Add(-1)
		return false
	}
	return true
}

// workWasCutOff reports whether the caller ran out of time during its work. The end of a
// lock around it also ends its context, as it does whenever several keys are
// released together, and that says nothing about this key's queue.
func (h *hold) workWasCutOff() bool {
	r := h.request
	if r.usage == locktable.Manual || r.ctx.Err() == nil {
		return false
	}
	cause := context.Cause(r.ctx)
	return !errors.Is(cause, ErrReleased) && !errors.Is(cause, ErrLockLost)
}

// extend has the store make the lease last at least ttl, or with 0 only look at it, and returns what is left of it.
func (h *hold) extend(ctx context.Context, ttl time.Duration) (time.Duration, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	c := h.request.core
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case result := <-c.driver.extend(h.waiter, ttl):
		switch result.Reason {
		case locktable.OK:
			return result.LeaseLeft, nil
		case locktable.Unavailable:
			return 0, unavailable(c.store.Explain(h.request.name, result.Err))
		case locktable.Released:
			return 0, ErrReleased
		}
		return 0, h.lossError(result.Reason)
	}
}

// releaseError is the API's error for a Finish.
func (h *hold) releaseError(finish *locktable.Effect) error {
	switch finish.Reason {
	case locktable.OK:
		return nil
	case locktable.Unavailable:
		return h.releaseFailed(finish.Err)
	}
	return h.lossError(finish.Reason)
}

func (h *hold) releaseFailed(cause error) error {
	return fmt.Errorf("%w: %v: %w", ErrReleaseFailed, h.request.key, cause)
}

func (h *hold) lossError(why locktable.Reason) error {
	if why == locktable.Closed {
		return fmt.Errorf("%w: %v", errClosedDuringWork, h.request.key)
	}
	return fmt.Errorf("%w: %v: %w", ErrLockLost, h.request.key, lossErrors[why])
}

// lossCause is the cause to cancel a context with, for an error from lossError.
func lossCause(err error) error {
	if errors.Is(err, ErrClosed) {
		return errClosedDuringWork
	}
	return ErrLockLost
}
