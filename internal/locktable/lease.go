package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// This file is what happens to a lease between its grant and its release: it is
// renewed, extended or lost.

const (
	// extendAfter spares brief holds the request that extends a provisional lease.
	extendAfter     = 20 * time.Millisecond
	minRenewalPause = 5 * time.Millisecond
	// With manyPending requests unanswered, renewals that can wait do, for up to maxRenewalDelay
	// at a time. Otherwise a stalled store would have one in memory for every holder.
	manyPending     = 4096
	maxRenewalDelay = 500 * time.Millisecond
	// maxNamespaces bounds holdTimes.
	maxNamespaces = 1000
)

// A lease is the part of an entry that matters while it is owned.
type lease struct {
	validUntil  Time // once this has passed, nothing revives it
	renewAt     Time // or Never
	provisional bool // it has less than its TTL, as after a win through the store's queue

	failedRenewals      int // in a row
	unconfirmedRenewals int // sent since the last that succeeded
}

// holdTimes has the recent length of a hold, by namespace. A namespace is added with its first long hold.
type holdTimes map[string]time.Duration

func (times holdTimes) record(namespace string, held time.Duration) {
	mean, known := times[namespace]
	worthAdding := held >= extendAfter && len(times) < maxNamespaces
	if known || worthAdding {
		times[namespace] = max(smooth(mean, held), 1)
	}
}

// startHoldTimers starts what counts from the beginning of a hold.
func (t *Table) startHoldTimers(w *Waiter) {
	slowAt := Never
	if slow := w.options().Slow; slow > 0 && w.call.Usage != MultiKey {
		slowAt = t.now.Add(slow)
	}
	t.timers.set(&w.timer, slowAt)
	t.planRenewal(w.entry)
}

func (t *Table) begin(w *Waiter) {
	if !t.checkLease(w) {
		return
	}
	e, multiKey := w.entry, w.call.Usage == MultiKey
	if multiKey {
		// The TTL starts again with the work. A lease that has aged meanwhile is extended like a provisional one.
		e.provisional = e.provisional || t.now.Sub(w.hold.Began) > extendAfter
		w.call.Usage, w.hold.Began = Scoped, t.now
	}
	if maxHold := w.options().MaxHold; maxHold > 0 {
		w.hold.autoRenewUntil = w.hold.Began.Add(maxHold)
	}
	if multiKey {
		t.startHoldTimers(w)
	} else if !e.provisional { // the extension of a provisional lease is planned already
		t.planRenewal(e)
	}
}

func (t *Table) renewUntil(w *Waiter, until Time) {
	if t.checkLease(w) {
		w.hold.renewUntil = until
		t.planRenewal(w.entry)
	}
}

// checkLease reports whether the waiter holds a valid lease, and ends one that has run
// out. The lease's timer may not have fired yet, since a step fires only so many.
func (t *Table) checkLease(w *Waiter) bool {
	if w.state == Holding && t.now >= w.entry.validUntil {
		t.lose(w, Expired)
	}
	return w.state == Holding
}

// renews reports whether the lease is to be renewed beyond its TTL.
func (w *Waiter) renews() bool { return w.hold.autoRenewUntil != 0 || w.hold.renewUntil != 0 }

// holdEnd is when the lease is to end, however often it is renewed.
func (w *Waiter) holdEnd() Time {
	from := w.hold.Began
	if parent := w.call.Parent; w.call.Usage == MultiKey {
		if parent.queued > 0 {
			return Never
		}
		from = parent.lastQueued
	}
	return max(from.Add(w.options().TTL), w.hold.autoRenewUntil, w.hold.renewUntil)
}

// worthRenewing reports whether a renewal would gain more than the allowance for clock drift.
func (w *Waiter) worthRenewing() bool {
	driftAllowance := w.options().TTL/100 + 2*time.Millisecond
	return w.holdEnd().Sub(w.entry.validUntil) > 2*driftAllowance
}

func (t *Table) planRenewal(e *entry) {
	w := e.waiter
	ttl := w.options().TTL
	switch {
	case e.provisional && t.expectsLongHold(w):
		e.renewAt = t.now + 1 // only work that returns at once is spared the request
	case e.provisional:
		e.renewAt = t.now.Add(min(extendAfter, e.validUntil.Sub(t.now)/4))
	case w.call.Usage == MultiKey, w.renews() && w.worthRenewing():
		e.renewAt = max(e.validUntil.Add(-ttl*2/3), t.now.Add(min(minRenewalPause, ttl/4)))
	default:
		e.renewAt = Never
	}
	t.setLeaseTimer(e)
}

func (t *Table) setLeaseTimer(e *entry) { t.timers.set(&e.timer, min(e.renewAt, e.validUntil)) }

// expectsLongHold reports whether a provisional lease will need extending anyway. It is
// then extended at once, before the store has a chance to stall.
func (t *Table) expectsLongHold(w *Waiter) bool {
	if chain := w.entry.chain; chain != nil && chain.passes > 0 {
		return false // the relay update extends it
	}
	return w.options().MaxHold > 0 || w.key.poller.holderIsSlow || t.holdTimes[w.call.Namespace] >= extendAfter
}

// renewOrExpire ends a lease or renews it, whichever has come due.
func (t *Table) renewOrExpire(e *entry) {
	w := e.waiter
	if !t.checkLease(w) {
		return
	}
	left := e.validUntil.Sub(t.now)
	if spare := left - w.options().TTL/2; len(t.pending) >= manyPending && spare > 0 {
		e.renewAt = t.now.Add(min(spare, 1+time.Duration(t.jitter.Int64N(int64(maxRenewalDelay)))))
		t.setLeaseTimer(e)
		return
	}
	// The next try is planned now, because this one may hang for longer than the lease has left.
	e.renewAt = t.now.Add(max(left/3, minRenewalPause))
	t.setLeaseTimer(e)
	if w.call.Usage == MultiKey && !e.provisional && !w.worthRenewing() {
		return // its caller is in no queue now, but may be by the next try
	}
	if ttl := t.renewalTTL(w); ttl > 0 {
		e.unconfirmedRenewals++
		t.send(t.newExtension(forRenewal, e, ttl), e.key.shard)
	}
}

func (t *Table) renewalTTL(w *Waiter) time.Duration {
	return max(min(w.options().TTL, w.holdEnd().Sub(t.now)), 0).Truncate(time.Millisecond)
}

func (t *Table) extend(w *Waiter, ttl time.Duration, id uint64) {
	if !t.checkLease(w) {
		t.emit(Effect{Kind: ExtendResult, Waiter: w, ExtendID: id, Reason: w.endReason()})
		return
	}
	p := t.newExtension(forExtend, w.entry, ttl)
	p.extendID = id
	t.send(p, w.key.shard)
}

// endReason says how a hold ended.
func (w *Waiter) endReason() Reason {
	if w.hold.Loss != OK {
		return w.hold.Loss
	}
	return Released
}

// newExtension starts a request that makes a lease last at least ttl, or with 0 only checks it.
func (t *Table) newExtension(why purpose, e *entry, ttl time.Duration) *pendingRequest {
	verb := wire.Extend
	if e.chain != nil {
		verb, e.chain.longestTTL = wire.RelayUpdate, max(e.chain.longestTTL, ttl)
	}
	p := t.newRequest(why, verb, e.key.name)
	p.entry, p.waiter = e, e.waiter
	p.request.Value, p.request.Mode, p.request.TTL = e.value, e.mode, ttl
	t.attachParticipant(p, e)
	return p
}

// extensionEnded handles the outcome of any request from newExtension.
func (t *Table) extensionEnded(p *pendingRequest, o *wire.Outcome) {
	e, w, ttl := p.entry, p.waiter, p.request.TTL
	succeeded := o.Fault == wire.NoFault
	// A reply counts only while the lease is valid. After the release, "not held" is to be expected.
	if e.state == owned && t.checkLease(e.waiter) && succeeded {
		switch {
		case o.Held:
			e.validUntil = max(e.validUntil, wire.ValidUntil(p.request.SentAt, ttl))
			t.setLeaseTimer(e)
			e.participant.recordConfirmed(o)
			w.hold.Finished = w.hold.Finished || o.Finished
		case e.participant != nil && p.request.Participant == nil:
			t.resendAsParticipant(p)
			return
		default:
			t.loseEntry(e, NotHeld)
		}
	}
	result := Effect{Waiter: w, ExtendID: p.extendID, LeaseLeft: o.LeaseLeft}
	switch {
	case w.state != Holding:
		result.Reason = w.endReason()
	case !succeeded:
		result.Reason, result.Err = Unavailable, o.Err
	}
	if w.state == Holding && ttl > 0 && p.purpose != forRelayUpdate {
		result.Kind = Extended
		t.emit(result)
	}
	switch {
	case p.purpose == forExtend:
		result.Kind = ExtendResult
		t.emit(result)
	case p.purpose == forRecheck:
		t.recheckEnded()
	case w.state == Holding:
		t.renewalEnded(e, succeeded)
	}
	if e.chain != nil {
		t.relayUpdateEnded(p, o)
	}
}

func (t *Table) renewalEnded(e *entry, succeeded bool) {
	if succeeded {
		e.provisional, e.failedRenewals, e.unconfirmedRenewals = false, 0, 0
		t.planRenewal(e)
		return
	}
	e.renewAt = min(e.renewAt, t.now.Add(RetryPause(e.failedRenewals)))
	e.failedRenewals++
	t.setLeaseTimer(e)
}

// loseEntry records that the store no longer has an owned entry. In a relay chain that
// also fails the earlier holders whose releases have not been confirmed yet.
func (t *Table) loseEntry(e *entry, why Reason) {
	t.lose(e.waiter, why)
	for w := range e.releasers.all() {
		t.finishNotHeld(w, why)
	}
}

// lose ends a hold without freeing its key.
func (t *Table) lose(w *Waiter, why Reason) {
	k, e := w.key, w.entry
	t.endHold(w, Lost)
	w.hold.Loss, w.hold.RenewalFailed = why, why == Expired && e.unconfirmedRenewals > 0
	if why == Closed {
		t.setEntryState(e, aborted)
	} else {
		t.setEntryState(e, gone)
	}
	t.pollNowIfWaiting(k)
	t.emit(Effect{Kind: Revoke, Waiter: w, Reason: why})
}

func (t *Table) endHold(w *Waiter, next State) {
	k := w.key
	t.markChanged(k)
	k.holders.remove(w)
	t.holding--
	t.timers.set(&w.timer, Never)
	t.setState(w, next)
	w.hold.Ended, w.hold.validUntil = t.now, w.entry.validUntil
	w.key, w.entry.waiter = nil, nil
}
