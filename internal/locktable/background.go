package locktable

import (
	"slices"

	"github.com/weblock/weblock/internal/wire"
)

// Nobody waits for a background release, so its caller may ask for the same key again at once:
//
//  1. A reader's release is sent, and its call returns.
//  2. The same goroutine asks for the exclusive lock, with no wait.
//  3. The poll overtakes the release, and is refused by the reader that has already left.
//
// A waiter with attempts to spare would get the lock when the release arrives, so it polls at once.
// For any other, the key holds back its poll until the background releases from before its arrival
// have ended. A no-wait caller behind another waiter cannot hold back that one's polls. It stays
// in the queue instead, until a request that left after those releases had ended is refused.
//
// The same goes for the keys that a call for several lets go of before its work begins.

// A backgroundRelease is the removal of a value whose caller does not wait for it.
type backgroundRelease struct {
	entryID string
	mode    wire.Mode
	// attempt is a pending request that may yet store the value. The first clean-up can
	// overtake it, so the removal goes on until the clean-up after its reply has ended.
	attempt *pendingRequest
	// lastSent is the table's last send time when the removal began.
	lastSent Time
	// silentSince is when it began, or when one of its requests was last answered.
	silentSince Time
}

// backgroundReleases are those of one key, oldest first.
type backgroundReleases []*backgroundRelease

// addBackgroundRelease records that e is being removed. attempt may be nil.
func (t *Table) addBackgroundRelease(e *entry, attempt *pendingRequest) {
	b := &backgroundRelease{entryID: e.id, mode: e.mode, attempt: attempt, lastSent: t.lastSentAt, silentSince: t.now}
	e.key.backgroundReleases = append(e.key.backgroundReleases, b)
}

// discardTentativeEntry is discardEntry for a tentative waiter. Its caller was never
// told that it had the key, and expects to find it free.
func (t *Table) discardTentativeEntry(w *Waiter) {
	e, attempt := w.entry, w.key.poller.pending
	if attempt != nil && !attempt.hasCandidate(w) {
		attempt = nil
	}
	if t.discardEntry(w); e != nil && e.state == orphaned {
		t.addBackgroundRelease(e, attempt)
	}
}

// updateBackgroundReleases ends the key's background releases that were waiting for p. One
// that fails ends too: it is repeated, but nobody's poll is held back for that.
func (t *Table) updateBackgroundReleases(k *key, p *pendingRequest, o *wire.Outcome) {
	k.backgroundReleases = slices.DeleteFunc(k.backgroundReleases, func(b *backgroundRelease) bool {
		removesValue := p.request.Verb == wire.Release && p.entry != nil && p.entry.id == b.entryID
		if b.attempt == p {
			b.attempt = nil
		} else if !removesValue {
			return false
		}
		b.silentSince = t.now
		released := removesValue && p.purpose == forRelease
		cleanedUp := b.attempt == nil && t.entries[b.entryID] == nil
		ended := released || cleanedUp || o.Fault != wire.NoFault
		if ended {
			t.backgroundReleaseEnded(k, b, p, o)
		}
		return ended
	})
}

// backgroundReleaseEnded lets those go on who waited for b. p was its last request.
func (t *Table) backgroundReleaseEnded(k *key, b *backgroundRelease, p *pendingRequest, o *wire.Outcome) {
	t.markChanged(k)
	// The first waiter may have no time left to find out for itself that the store is failing.
	if first := k.queue.first; o.Fault != wire.NoFault && first != nil && b.mayRefuse(first) {
		k.poller.fault = o.Err
	}
	for w := range k.queue.noWaitWaiters() {
		if b.mayRefuse(w) {
			w.lastSentBeforeRelease = t.lastSentAt
			t.pollNow(k)
		}
	}
	// Whoever arrived meanwhile starts afresh, as it would have after a release that was
	// waited for. Its first request is then a SET NX, which costs Redis far less than a poll.
	onlyPausedPolls := k.poller.pending == p && p.request.TicketAction != wire.ReplaceTicket
	if onlyPausedPolls && o.Fault == wire.NoFault && k.holders.len == 0 && !k.poller.mayHaveTicket {
		k.poller.pending = nil
		k.poller.reset()
		t.pollNowIfWaiting(k)
	}
}

// mayRefuse reports whether the value could use up an attempt that w cannot spare.
func (b *backgroundRelease) mayRefuse(w *Waiter) bool {
	bothReaders := isReader(w) && b.mode == wire.Shared
	return w.hasAttemptLimit() && b.lastSent <= w.lastSentBeforeJoin && !bothReaders
}

// oldestToRefuse returns the oldest of the releases that may refuse w, or nil. w may be nil.
func (releases backgroundReleases) oldestToRefuse(w *Waiter) *backgroundRelease {
	if w == nil || !w.hasAttemptLimit() {
		return nil
	}
	for _, b := range releases {
		if b.mayRefuse(w) {
			return b
		}
	}
	return nil
}

// pollHeldBack reports whether the key's first waiter must not poll until a background release has ended.
func (k *key) pollHeldBack() bool { return k.backgroundReleases.oldestToRefuse(k.queue.first) != nil }

// silentSince is since when the key's waiters have been kept waiting for a reply, or 0.
func (k *key) silentSince() Time {
	if b := k.backgroundReleases.oldestToRefuse(k.queue.first); b != nil {
		return earlierSilence(k.poller.silentSince, b.silentSince)
	}
	return k.poller.silentSince
}

// earlierSilence returns the earlier of two starts of a silence, of which only the first may be 0 for none.
func earlierSilence(since, other Time) Time {
	if since == 0 {
		return other
	}
	return min(since, other)
}

// releaseMayAdmit reports whether a newcomer could enter together with all those in
// the queue, once the key's background releases have arrived.
func (k *key) releaseMayAdmit(w *Waiter) bool {
	mode := w.options().Mode
	if k.holdersExclude(mode) || k.backgroundReleases.oldestToRefuse(w) == nil {
		return false
	}
	if mode == wire.Shared {
		return k.queue.nonReaders == 0
	}
	return k.holders.len+k.queue.len < int(mode) && k.queue.last.options().Mode == mode
}

// refusalMayBeStale reports whether the request with this send time may have been
// refused by a value that was being released in the background when w arrived.
func (k *key) refusalMayBeStale(w *Waiter, sentAt Time) bool {
	if k.holdersExclude(w.options().Mode) {
		return false
	}
	return sentAt <= w.lastSentBeforeRelease || k.backgroundReleases.oldestToRefuse(w) != nil
}
