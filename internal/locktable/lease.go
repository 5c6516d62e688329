package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

const (
	// extendAfter spares brief holds the request that raises a short lease.
	extendAfter     = 20 * time.Millisecond
	minRenewalPause = 5 * time.Millisecond
	// With manyPending requests unanswered, renewals that can wait do, for up to busyPause at
	// a time. Otherwise a stalled store would have one in memory for every holder.
	manyPending = 4096
	busyPause   = 500 * time.Millisecond
	// maxNamespaces bounds Table.holdTimes.
	maxNamespaces = 1000
)

// A lease is the part of a claim that matters while it is owned.
type lease struct {
	until       Time // once this has passed, nothing revives it
	renewAt     Time // or Never
	provisional bool // it has less than its TTL, as after a win through the queue
	failures    int  // renewals in a row
	unconfirmed int  // renewals sent since the last that succeeded
}

// startClocks starts what counts from the beginning of a hold.
func (t *Table) startClocks(w *Waiter) {
	slowAt := Never
	if s := w.options(); s.Slow > 0 && w.call.Usage != MultiKey {
		slowAt = t.now.Add(s.Slow)
	}
	t.timers.set(&w.timer, slowAt)
	t.planRenewal(w.entry)
}

func (t *Table) begin(w *Waiter) {
	if !t.holds(w) {
		return
	}
	c, pinned := w.entry, w.call.Usage == MultiKey
	if pinned {
		c.provisional = c.provisional || t.now.Sub(w.hold.Began) > extendAfter
		w.call.Usage, w.hold.Began = Scoped, t.now
	}
	if maxHold := w.options().MaxHold; maxHold > 0 {
		w.hold.autoRenewUntil = w.hold.Began.Add(maxHold)
	}
	if pinned {
		t.startClocks(w)
	} else if !c.provisional { // or its renewal is planned already
		t.planRenewal(c)
	}
}

func (t *Table) renewUntil(w *Waiter, until Time) {
	if t.holds(w) {
		w.hold.renewUntil = until
		t.planRenewal(w.entry)
	}
}

// holds reports whether the waiter holds a valid lease, and ends one that has run
// out. Its timer may not have fired yet, since a step fires only so many.
func (t *Table) holds(w *Waiter) bool {
	if w.state == Holding && t.now >= w.entry.until {
		t.lose(w, Expired)
	}
	return w.state == Holding
}

// renews reports whether the lease is to be renewed beyond its TTL.
func (w *Waiter) renews() bool { return w.hold.autoRenewUntil != 0 || w.hold.renewUntil != 0 }

// holdEnd is when the lease is to end, however often it is renewed.
func (w *Waiter) holdEnd() Time {
	from := w.hold.Began
	if g := w.call.Parent; w.call.Usage == MultiKey {
		if g.waiting > 0 {
			return Never
		}
		from = g.lastWaited
	}
	return max(from.Add(w.options().TTL), w.hold.autoRenewUntil, w.hold.renewUntil)
}

// worthRenewing reports whether a renewal would gain more than the drift allowance.
func (w *Waiter) worthRenewing() bool {
	return w.holdEnd().Sub(w.entry.until) > 2*(w.options().TTL/100+2*time.Millisecond)
}

func (t *Table) planRenewal(c *entry) {
	w := c.waiter
	ttl := w.options().TTL
	switch {
	case c.provisional && t.expectsLongHold(w):
		c.renewAt = t.now + 1 // only work that returns at once is spared
	case c.provisional:
		c.renewAt = t.now.Add(min(extendAfter, c.until.Sub(t.now)/4))
	case w.call.Usage == MultiKey, w.renews() && w.worthRenewing():
		c.renewAt = max(c.until.Add(-ttl*2/3), t.now.Add(min(minRenewalPause, ttl/4)))
	default:
		c.renewAt = Never
	}
	t.timers.set(&c.timer, min(c.renewAt, c.until))
}

// expectsLongHold reports whether a short lease will need raising anyway. It is
// then raised at once, before the store has a chance to stall. A relay raises it too.
func (t *Table) expectsLongHold(w *Waiter) bool {
	if r := w.entry.chain; r != nil && r.passes > 0 {
		return false
	}
	return w.options().MaxHold > 0 || w.key.view.longHold || t.holdTimes[w.call.Namespace] >= extendAfter
}

func (t *Table) noteHoldTime(namespace string, held time.Duration) {
	if mean, known := t.holdTimes[namespace]; known || held >= extendAfter && len(t.holdTimes) < maxNamespaces {
		t.holdTimes[namespace] = max(smooth(mean, held), 1)
	}
}

// tendLease ends a lease or renews it, whichever has come due.
func (t *Table) tendLease(c *entry) {
	w := c.waiter
	if !t.holds(w) {
		return
	}
	if spare := c.until.Sub(t.now) - w.options().TTL/2; len(t.pending) >= manyPending && spare > 0 {
		c.renewAt = t.now.Add(min(spare, 1+time.Duration(t.jitter.Int64N(int64(busyPause)))))
		t.timers.set(&c.timer, c.renewAt)
		return
	}
	// The next try is planned now, because this one may hang for longer than the lease has left.
	c.renewAt = t.now.Add(max(c.until.Sub(t.now)/3, minRenewalPause))
	t.timers.set(&c.timer, min(c.renewAt, c.until))
	if w.call.Usage == MultiKey && !c.provisional && !w.worthRenewing() {
		return // its caller is in no queue now, but may be by the next try
	}
	if ttl := t.renewalTTL(w); ttl > 0 {
		c.unconfirmed++
		t.send(t.newExtension(forRenewal, c, ttl), c.key.shard)
	}
}

func (t *Table) renewalTTL(w *Waiter) time.Duration {
	return max(min(w.options().TTL, w.holdEnd().Sub(t.now)), 0).Truncate(time.Millisecond)
}

func (t *Table) extend(w *Waiter, ttl time.Duration, question uint64) {
	if !t.holds(w) {
		t.emit(Effect{Kind: ExtendResult, Waiter: w, ExtendID: question, Reason: w.ending()})
		return
	}
	f := t.newExtension(forQuestion, w.entry, ttl)
	f.question = question
	t.send(f, w.key.shard)
}

// ending says how a hold ended.
func (w *Waiter) ending() Reason {
	if w.hold.Loss != OK {
		return w.hold.Loss
	}
	return Released
}

func (t *Table) newExtension(p purpose, c *entry, ttl time.Duration) *pendingRequest {
	verb := wire.Extend
	if c.chain != nil {
		verb, c.chain.longestTTL = wire.RelayUpdate, max(c.chain.longestTTL, ttl)
	}
	f := t.newRequest(p, verb, c.key.name)
	f.entry, f.waiter = c, c.waiter
	f.request.Value, f.request.Mode, f.request.TTL = c.value, c.mode, ttl
	t.nameParty(f, c)
	return f
}

// extensionEnded takes in the outcome of any request that raises or checks a lease.
func (t *Table) extensionEnded(f *pendingRequest, o *wire.Outcome) {
	if t.partyExtended(f, o) {
		return
	}
	c, w, ttl := f.entry, f.waiter, f.request.TTL
	ok := o.Fault == wire.NoFault
	// An answer counts only while the lease is valid. After the release, "not held" is no news.
	if c.state == owned && t.holds(c.waiter) {
		switch {
		case ok && o.Held:
			c.until = max(c.until, wire.ValidUntil(f.request.SentAt, ttl))
			t.timers.set(&c.timer, min(c.renewAt, c.until))
		case ok:
			t.loseEntry(c, NotHeld)
		}
	}
	result := Effect{Waiter: w, ExtendID: f.question, LeaseLeft: o.LeaseLeft}
	switch {
	case w.state != Holding:
		result.Reason = w.ending()
	case !ok:
		result.Reason, result.Err = Unavailable, o.Err
	}
	if w.state == Holding && ttl > 0 && f.purpose != forRelay {
		result.Kind = Extended
		t.emit(result)
	}
	switch {
	case f.purpose == forQuestion:
		result.Kind = ExtendResult
		t.emit(result)
	case f.purpose == forRecheck:
		t.recheckEnded()
	case w.state == Holding:
		t.renewalEnded(c, ok)
	}
	if c.chain != nil {
		t.relayUpdateEnded(f, o)
	}
}

func (t *Table) renewalEnded(c *entry, ok bool) {
	if ok {
		c.provisional, c.failures, c.unconfirmed = false, 0, 0
		t.planRenewal(c)
		return
	}
	c.renewAt = min(c.renewAt, t.now.Add(RetryPause(c.failures)))
	c.failures++
	t.timers.set(&c.timer, min(c.renewAt, c.until))
}

// loseEntry takes in that the store no longer has an owned claim.
func (t *Table) loseEntry(c *entry, why Reason) {
	t.lose(c.waiter, why)
	for w := range c.finishers.all() {
		t.finishLost(w, why)
	}
}

// lose ends a hold without freeing its key.
func (t *Table) lose(w *Waiter, why Reason) {
	k, c := w.key, w.entry
	t.endHold(w, Lost)
	w.hold.Loss, w.hold.RenewalFailed = why, why == Expired && c.unconfirmed > 0
	if why == Closed {
		t.setEntryState(c, aborted)
	} else {
		t.setEntryState(c, gone)
	}
	if k.queue.first != nil {
		t.pollNow(k)
	}
	t.emit(Effect{Kind: Revoke, Waiter: w, Reason: why})
}

func (t *Table) endHold(w *Waiter, next State) {
	k := w.key
	t.mark(k)
	k.holders.remove(w)
	t.holding--
	t.timers.set(&w.timer, Never)
	t.become(w, next)
	w.hold.Ended, w.hold.validUntil = t.now, w.entry.until
	w.key, w.entry.waiter = nil, nil
}
