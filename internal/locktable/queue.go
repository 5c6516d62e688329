package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// This file is how a waiter enters its key's queue, and how it leaves without the lock.

func (t *Table) join(w *Waiter) {
	k := t.keyFor(w.call.Key)
	t.watchShard(k, w)
	if reason, err := t.turnAway(k, w); reason != OK {
		t.become(w, Done)
		t.emit(Effect{Kind: Refuse, Waiter: w, Reason: reason, Err: err, Holder: k.view.holder, Queued: k.waiting()})
		return
	}
	// The store hears of a newcomer at once if the last line could not stand for it.
	if last := k.queue.last; last == nil || w.options().noWait() || w.call.Nested || last.options().Barging && !w.options().Barging {
		t.pollNow(k)
	}
	outlook := OK
	if k.mustWait(w.options()) {
		outlook = Locked
	}
	t.become(w, Queued)
	t.enqueue(k, w)
	t.emit(Effect{Kind: Joined, Waiter: w, Reason: outlook})
	if w.options().Takeover {
		t.chooseVictim(k, w)
	}
	t.timers.set(&w.timer, min(w.call.Deadline, t.nextOutageCheck(w)))
}

// turnAway returns why w may not join the queue, or OK.
func (t *Table) turnAway(k *key, w *Waiter) (Reason, error) {
	switch {
	case t.closed:
		return Closed, nil
	case w.options().noWait() && k.mustWait(w.options()) && !k.mayPassQueue(w):
		return Locked, nil
	case t.outageEnds(k, w):
		return Unavailable, k.shard.cause()
	}
	reason, _ := t.Room(k.name)
	return reason, nil
}

// mayPassQueue reports whether w is a nested reader behind other readers only. A foreign
// turn may be all that blocks those, and it does not block w.
func (k *key) mayPassQueue(w *Waiter) bool {
	return w.call.Nested && w.options().Mode == wire.Shared && k.writers == 0 && k.exclusiveHolder() == nil
}

// mustWait reports whether a newcomer would have to wait, as far as is known
// here. Callers of one shared or limited mode that are only on their way in do
// not block each other.
func (k *key) mustWait(s *Options) bool {
	if k.holdersExclude(s.Mode) {
		return true
	}
	first := k.queue.first
	return first != nil && (s.exclusive() || first.state == Blocked || k.queue.last.options().Mode != s.Mode)
}

// holdersExclude reports whether the holders in this process alone keep out a caller of this mode.
func (k *key) holdersExclude(mode wire.Mode) bool {
	h := k.holders.first
	if h == nil {
		return false
	}
	full := mode > wire.Exclusive && k.holders.len >= int(mode)
	return full || !h.options().Mode.Mixes(mode)
}

func (t *Table) enqueue(k *key, w *Waiter) {
	if k.waiting() == 0 {
		t.waitingKeys++
	}
	w.key = k
	k.queue.pushBack(w)
	t.count(w, +1)
}

// dequeue takes a waiter out of the queue, to hold or to leave.
func (t *Table) dequeue(w *Waiter) {
	k := w.key
	t.mark(k)
	if w.state == Skipped {
		k.skipped.remove(w)
	} else {
		k.queue.remove(w)
	}
	t.count(w, -1)
	if k.waiting() == 0 {
		t.waitingKeys--
	}
	if w.options().Takeover {
		k.forgetTaker(w)
	}
}

func (t *Table) count(w *Waiter, n int) {
	t.waiting += n
	if g := w.call.Parent; g != nil {
		g.waiting, g.lastWaited = g.waiting+n, t.now
	}
	if w.options().noWait() {
		w.key.impatient += n
	}
	if w.options().Mode != wire.Shared {
		w.key.writers += n
	}
}

// checkWait ends a wait that has reached its deadline or its outage limit.
func (t *Table) checkWait(w *Waiter) {
	switch {
	case t.outageEnds(w.key, w):
		t.refuse(w, Unavailable, w.key.shard.cause())
	case t.now < w.call.Deadline:
		t.timers.set(&w.timer, min(w.call.Deadline, t.nextOutageCheck(w)))
	case w.victim != "":
		t.takeOver(w)
	default:
		t.giveUp(w)
	}
}

// giveUp ends a wait that has used up its time or its attempts, and blames the
// last thing known. That matters: a caller may run unlocked after Unavailable.
func (t *Table) giveUp(w *Waiter) {
	k := w.key
	taken := Timeout
	if w.options().noWait() {
		taken = Locked
	}
	switch {
	case k.holdersExclude(w.options().Mode):
		t.refuse(w, taken, nil)
	case k.view.fault != nil:
		t.refuse(w, Unavailable, k.view.fault)
	case t.looksHung(k.view.silentSince, w):
		t.refuse(w, Unavailable, wire.ErrNoAnswer)
	default:
		t.refuse(w, taken, nil)
	}
}

// MinSilence is how long a request must go unanswered to show that the store hangs.
// A healthy server can take nearly that long.
const MinSilence = 25 * time.Millisecond

// looksHung reports whether a silence that began at since, or 0 for none, is to blame
// for the end of w's wait. With a wait limit below the command timeout, a hang never
// shows as a fault. A wait that is too short to tell goes by the requests before it.
func (t *Table) looksHung(since Time, w *Waiter) bool {
	if since == 0 || t.now.Sub(since) <= w.options().MaxWait/2 {
		return false
	}
	if t.now.Sub(since) >= MinSilence {
		return true
	}
	for _, f := range t.pending {
		if t.now.Sub(f.request.SentAt) >= MinSilence {
			return true
		}
	}
	return false
}

func (t *Table) cancel(w *Waiter) {
	switch {
	case w.state.Waiting():
		w.key.load.noteDeparture(w, t.now)
		t.refuse(w, Cancelled, nil)
	case w.state == Resuming:
		t.refuseResume(w, Cancelled, nil)
	case w.state == Holding || w.state == Lost:
		t.abandon(w)
	}
}

// refuse ends a wait without the lock. If the store may know the waiter's value
// it is swept, which withdraws its ticket and passes on a grant that crossed.
func (t *Table) refuse(w *Waiter, reason Reason, err error) {
	k := w.key
	t.reportAttempt(k.pending, w, Cancelled, nil, "")
	if w == k.queue.first || w.prev != nil && w.prev.options().Barging && !w.options().Barging { // it may have had the ticket
		t.pollNow(k)
	}
	if t.now >= w.waitEnd() {
		k.load.lapsed = t.now
	}
	t.dequeue(w)
	t.disown(w)
	t.timers.set(&w.timer, Never)
	t.become(w, Done)
	w.key = nil
	t.emit(Effect{Kind: Refuse, Waiter: w, Reason: reason, Err: err, Holder: k.view.holder, Queued: k.waiting()})
}

// refuseImpatient turns away those who asked not to wait, once the queue is known to be blocked.
func (t *Table) refuseImpatient(k *key) {
	for w, left := k.queue.first, k.impatient; left > 0; {
		next := w.next
		if w.options().noWait() {
			left--
			if w.state != Confirming {
				t.refuse(w, Locked, nil)
			}
		}
		w = next
	}
}
