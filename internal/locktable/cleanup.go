package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A clean-up is the release of an orphan: a value that the store may have and nobody wants.
// Its waiter gave up, its release failed, or a late request stored it again. For example:
//
//  1. A poll for waiter w is delayed on its way to the store.
//  2. w's deadline passes. Its entry is orphaned, and a clean-up is sent. That finds nothing.
//  3. The poll arrives, and the store grants the lock to w's value.
//  4. The poll's outcome comes. It makes an orphan of the value again, and a second clean-up frees the lock.

const (
	// Past maxOrphans, a value is left to its TTL.
	maxOrphans = 100_000
	// minCleanupPeriod is how long a clean-up is tried at least. A value's own TTL is no
	// bound, since a frozen server runs a buffered acquire request whenever it wakes.
	minCleanupPeriod = 15 * time.Minute
	// cleanupSpacing caps the retries of clean-ups at 5,000 a second.
	cleanupSpacing = 200 * time.Microsecond
	// maxRepeatPause is the longest wait for a request in doubt to arrive, once the store answers.
	maxRepeatPause = 100 * time.Millisecond
)

// A removal is the part of an entry that matters while it is releasing or orphaned.
type removal struct {
	minHoldEnd     Time // or 0
	giveUpAt       Time
	failedReleases int // in a row
}

// recordMaybeStored records that the store has, or may have, a value with this TTL, and returns
// the value's entry. If there was none, nobody wants the value, and it makes an orphan.
// It returns nil if it cannot make one.
func (t *Table) recordMaybeStored(name, value string, ttl time.Duration) *entry {
	e := t.findEntry(name, value)
	if e == nil {
		usedForAnotherKey := t.entries[wire.EntryID(value)] != nil
		if t.removing >= maxOrphans || usedForAnotherKey {
			return nil
		}
		e = t.newEntry(t.keyFor(name), value, wire.Exclusive)
		e.possibleWrites++
		t.orphan(e, ttl)
		t.pollNow(e.key)
		return e
	}
	switch e.state {
	case unsent:
		t.addPossibleWrite(e)
	case releasing:
		// Wait for the release to end. A clean-up that overtook it would make it look like a loss, or cut a minimum hold short.
		e.releaseAgain = true
	case orphaned:
		e.releaseAgain = true
		e.possibleWrites++
	}
	return e
}

func (t *Table) cleanupDeadline(ttl time.Duration) Time {
	return t.now.Add(max(ttl, minCleanupPeriod))
}

// orphan starts the clean-up of an entry whose value lasts for ttl in the store.
func (t *Table) orphan(e *entry, ttl time.Duration) {
	if t.removing >= maxOrphans {
		t.setEntryState(e, gone)
		return
	}
	t.setEntryState(e, orphaned)
	e.removal = removal{giveUpAt: t.cleanupDeadline(ttl)}
	t.queueCleanup(e)
}

// queueCleanup has the clean-up sent at the end of this step.
func (t *Table) queueCleanup(e *entry) {
	t.timers.set(&e.timer, Never)
	e.key.dueCleanups = append(e.key.dueCleanups, e)
	t.markChanged(e.key)
}

// sendCleanups sends the clean-ups that have come due in this step. The last may also carry the queue.
func (t *Table) sendCleanups(k *key) {
	for i, e := range k.dueCleanups {
		if e.state != orphaned {
			continue
		}
		p := t.newRelease(forCleanup, e)
		p.request.TicketAction = wire.WithdrawTicket
		if e.failedReleases > 0 {
			p.request.Priority = wire.Routine
		}
		if i == len(k.dueCleanups)-1 && t.cleanupCarriesQueue(k, e) {
			t.attachCandidates(k, p)
		}
		t.send(p, k.shard)
	}
	k.dueCleanups = nil
}

// cleanupCarriesQueue reports whether the clean-up of e is to list the key's candidates. If it only
// withdrew e's ticket, another locker could pass this one's waiters before the next poll.
func (t *Table) cleanupCarriesQueue(k *key, e *entry) bool {
	var pending []wire.Ticket
	if p := k.poller.pending; p != nil {
		pending = p.request.Candidates
	}
	switch first := k.queue.first; {
	case first == nil:
		return true // an empty list removes this locker's ticket, whoever's it is
	case e.failedReleases > 0:
		return false
	case len(pending) > 0 && pending[len(pending)-1].Value == e.value:
		return true // e's ticket was to hold the position of all the waiters behind it
	default:
		// Two pending requests that both list many candidates cost the store too much.
		cheap := first.options().exclusive() || len(pending) <= minLimitedCandidates
		return k.poller.due <= t.now && cheap
	}
}

// planRepeat reports whether a release that has ended must be sent again, and after what pause.
func (t *Table) planRepeat(p *pendingRequest, o *wire.Outcome) (pause time.Duration, repeat bool) {
	e := p.entry
	if o.Fault == wire.NoFault {
		// The store is back after failing for a while, so the other clean-ups need not sit out their pauses.
		if e.failedReleases > 1 && t.now.Sub(t.recoveredAt) > time.Second {
			t.recoveredAt = t.now
			t.retryCleanupsNow()
		}
		repeat, e.releaseAgain, e.failedReleases = e.releaseAgain, false, 0
		// A slow reply may be that of a server which has just woken, and has yet to
		// run what was buffered on other connections.
		return min(t.now.Sub(o.Request.SentAt), maxRepeatPause), repeat
	}
	lastTryAfterClose := t.closed && p.purpose == forCleanup
	overLimits := t.now >= e.giveUpAt || t.removing > maxOrphans
	if lastTryAfterClose || overLimits || o.Fault == wire.Permanent || e.possibleWrites == 0 {
		return 0, false
	}
	if e.failedReleases > 0 {
		pause = max(RetryPause(e.failedReleases-1), time.Duration(t.removing)*cleanupSpacing)
	}
	e.failedReleases++
	return pause, true
}

// retryCleanupsNow brings forward every clean-up that is waiting to be tried again.
func (t *Table) retryCleanupsNow() {
	awaiting := make(map[string]*entry) // so as not to sort the entries of every holder too
	for id, e := range t.entries {
		if e.awaitsRetry() {
			awaiting[id] = e
		}
	}
	for _, e := range inOrder(awaiting) {
		t.timers.set(&e.timer, t.now)
	}
}

// awaitsRetry reports whether the entry's clean-up is waiting to be tried again.
func (e *entry) awaitsRetry() bool { return e.state == orphaned && e.timer.due() != Never }

// cleanUpBlockingOrphan brings a clean-up forward when its value turns out to hold the lock.
func (t *Table) cleanUpBlockingOrphan(k *key, holder string) {
	if k.entries > 1 && holder != "" {
		if e := t.findEntry(k.name, holder); e != nil && e.awaitsRetry() {
			t.queueCleanup(e)
		}
	}
}
