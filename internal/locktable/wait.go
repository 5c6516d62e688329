package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// This file is how a waiter starts to wait, and how it leaves without the lock. Most
// waiters wait in their key's queue. One that resumes a hold does not (resume.go).

// MinSilence is how long a request must go unanswered to show that the store hangs.
// A healthy server can take nearly that long.
const MinSilence = 25 * time.Millisecond

func (t *Table) join(w *Waiter) {
	k := t.keyFor(w.call.Key)
	t.watchShard(k, w)
	w.lastSentBeforeJoin = t.lastSentAt
	if reason, err := t.checkArrival(k, w); reason != OK {
		t.emitRefusal(k, w, reason, err)
		return
	}
	w.key = k
	t.restoreOutage(w)
	t.timers.set(&w.timer, t.nextWaitCheck(w))
	if w.call.Resume != nil {
		t.startResume(w)
		return
	}
	joined := Effect{Kind: Joined, Waiter: w}
	if k.mustWait(w) {
		joined.Reason = Locked
		t.stopPipelineAt(w)
	}
	t.setState(w, Queued)
	t.enqueue(w)
	t.emit(joined)
	// Any other newcomer is covered by the ticket of a waiter ahead of it.
	if k.queue.mayOwnTicket(w) || w.options().noWait() || w.call.Recursive {
		t.pollNow(k)
	}
	if w.options().Takeover {
		t.chooseVictim(k, w)
	}
}

// checkArrival returns why a newcomer is refused at once, or OK.
func (t *Table) checkArrival(k *key, w *Waiter) (Reason, error) {
	queues := w.call.Resume == nil
	switch {
	case t.closed:
		return Closed, nil
	case !queues && t.resuming >= t.cfg.MaxTotalWaiters:
		return TableFull, nil
	case !queues && w.call.Resume.Run && k.waitingRuns(w.call.Resume.Digest) >= t.cfg.MaxWaiters:
		return KeyFull, errTooManyRuns
	case queues && w.options().noWait() && k.mustWait(w) && !k.mayPassQueue(w) && !k.releaseMayAdmit(w):
		return Locked, nil
	case t.outageLimitReached(k, w):
		return Unavailable, k.shard.cause()
	case queues:
		return t.CheckCapacity(k.name), nil
	}
	return OK, nil
}

// mustWait reports whether a newcomer would have to wait, as far as is known in this process.
func (k *key) mustWait(w *Waiter) bool {
	return k.holdersExclude(w.options().Mode) || k.queue.blocks(w.options())
}

// mayPassQueue reports whether w is a nested reader behind other readers only. A foreign
// turn may be all that blocks those, and it does not block w.
func (k *key) mayPassQueue(w *Waiter) bool {
	return w.call.Recursive && isReader(w) && k.queue.nonReaders == 0 && k.exclusiveHolder() == nil
}

func (t *Table) enqueue(w *Waiter) {
	if w.key.queue.total() == 0 {
		t.waitingKeys++
	}
	w.key.queue.add(w)
	t.countQueued(w, +1)
}

// stopWaiting takes a waiter out of the queue, or out of those that resume, to hold or to leave.
func (t *Table) stopWaiting(w *Waiter) {
	k := w.key
	t.markChanged(k)
	if w.state == Resuming {
		t.resuming--
		t.dequeueRun(w)
		return
	}
	k.queue.drop(w)
	t.countQueued(w, -1)
	if k.queue.total() == 0 {
		t.waitingKeys--
	}
}

func (t *Table) countQueued(w *Waiter, n int) {
	t.queued += n
	if parent := w.call.Parent; parent != nil {
		parent.queued, parent.lastQueued = parent.queued+n, t.now
	}
}

func (t *Table) nextWaitCheck(w *Waiter) Time { return min(w.call.Deadline, t.nextOutageCheck(w)) }

// checkWait ends a wait that has reached its deadline or its outage limit.
func (t *Table) checkWait(w *Waiter) {
	switch {
	case t.outageLimitReached(w.key, w):
		t.refuse(w, Unavailable, w.key.shard.cause())
	case t.now < w.call.Deadline:
		t.timers.set(&w.timer, t.nextWaitCheck(w))
	case w.victim != "":
		t.takeOver(w)
	case w.run != nil && w.run.victims != nil:
		t.takeOverHold(w)
	default:
		t.giveUp(w)
	}
}

// giveUp ends a wait that has used up its time or its attempts. The reason matters,
// because a caller may run unlocked after Unavailable. So the store is blamed only if its
// last request failed or it seems to hang, and never if a holder here is in the way.
func (t *Table) giveUp(w *Waiter) {
	k := w.key
	fault, silentSince, taken := k.poller.fault, k.silentSince(), Timeout
	switch {
	case w.run != nil:
		t.giveUpRun(w)
		return
	case w.state == Resuming:
		fault, silentSince = w.entry.participant.fault, w.call.Since
	case w.options().noWait():
		taken = Locked
	}
	switch {
	case w.state != Resuming && k.holdersExclude(w.options().Mode):
		t.refuse(w, taken, nil)
	case fault != nil:
		t.refuse(w, Unavailable, fault)
	case t.seemsToHang(silentSince, w):
		t.refuse(w, Unavailable, wire.ErrNoAnswer)
	default:
		t.refuse(w, taken, nil)
	}
}

// seemsToHang reports whether a silence of the store, which began at since or is 0 for
// none, is to blame for the end of w's wait. With a wait limit below the command timeout,
// a hang never shows as a fault. A wait that is too short to tell goes by the requests before it.
// One of those is no sign of a hang if a later one was served: it may be waiting for a quorum's
// dead server, or for another primary of a cluster.
func (t *Table) seemsToHang(since Time, w *Waiter) bool {
	if since == 0 || t.now.Sub(since) <= w.options().MaxWait/2 {
		return false
	}
	if t.now.Sub(since) >= MinSilence {
		return true
	}
	for _, p := range t.pending {
		if sentAt := p.request.SentAt; sentAt > t.lastAnswered && t.now.Sub(sentAt) >= MinSilence {
			return true
		}
	}
	return false
}

func (t *Table) cancel(w *Waiter) {
	switch {
	case w.state.Waiting():
		w.key.overload.recordCancellation(w, t.now)
		t.refuse(w, Cancelled, nil)
	case w.state == Resuming:
		t.refuse(w, Cancelled, nil)
	case w.state == Holding || w.state == Lost:
		t.abandon(w)
	}
}

// refuse ends a wait without the lock. If the store may have the waiter's value, that is
// cleaned up. This withdraws its ticket, and passes on a grant that is already on its way.
func (t *Table) refuse(w *Waiter, reason Reason, err error) {
	k := w.key
	if w.state.Waiting() {
		t.reportAttempt(k.poller.pending, w, Cancelled, nil, "")
		// This waiter's ticket may hold the whole process's position in the store's queue.
		// Now that it leaves, send the next waiter's.
		if k.queue.mayOwnTicket(w) {
			t.pollNow(k)
		}
		if t.now >= w.waitEnd() {
			k.overload.lastTimeout = t.now
		}
	}
	t.stopWaiting(w)
	if w.isTentative() {
		t.saveOutage(w, reason)
		t.discardTentativeEntry(w)
	} else {
		t.discardEntry(w)
	}
	t.timers.set(&w.timer, Never)
	w.key = nil
	t.emitRefusal(k, w, reason, err)
}

func (t *Table) emitRefusal(k *key, w *Waiter, reason Reason, err error) {
	t.setState(w, Done)
	refusal := Effect{Kind: Refuse, Waiter: w, Reason: reason, Err: err}
	switch {
	case w.call.Resume == nil: // the queue and its holder did not stand in the way of one that resumes
		refusal.Holder, refusal.Queued = k.poller.holder, k.queue.total()
		refusal.HoldState, refusal.At = k.poller.holdState.state, k.poller.holdState.at
	case w.run != nil && reason != Ended:
		q := w.run.queue
		refusal.Holder, refusal.Queued = q.holder, q.len
		refusal.HoldState, refusal.At = q.holdState.state, q.holdState.at
	}
	t.emit(refusal)
	t.stopPipelineAt(w)
}

// queueBlocked ends what depends on getting the lock at once: the pipelines, and the waits of those
// who asked not to wait. sentAt is that of the request that the store has refused, or Never.
func (t *Table) queueBlocked(k *key, sentAt Time) {
	t.stopPipelines(k)
	for w := range k.queue.noWaitWaiters() {
		switch {
		case w.state == Confirming: // it may have the lock
		case k.refusalMayBeStale(w, sentAt):
			t.stopPipelineAt(w)
		default:
			t.refuse(w, Locked, nil)
		}
	}
}
