package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// When a backlog is as long as its callers will wait, whoever is first is always
// about to go. Strict order then gets nothing done: each waiter leaves while the
// lock is being handed to it, or starts just in time to be cancelled half done.
//
// So once callers are running out of time, a key skips the doomed: waiters with
// too little time left to win the lock and, if holders are being cut off, to do
// the work. It skips them only for somebody with a better chance, and they give
// up at their own time. With no overload nobody is skipped.

const (
	// tripsToWin covers filing a ticket, the grant, and confirming it, with one to spare.
	tripsToWin = 4
	// leastCutOffs, close together, show that it is the queue that costs holders their time.
	leastCutOffs = 2
	// leastDepartures, at similar ages, are needed before the estimate of that age is trusted.
	leastDepartures = 3
)

// A load is what a key has learnt about overload.
type load struct {
	lapsed Time // when a caller last ran out of time, or 0
	// cutOffs counts holders that were cancelled in mid-work after a longer wait. Each
	// hold that completes takes one back, until there have been leastCutOffs.
	cutOffs int
	hold    estimate
	// leaveAge is the age at which callers with no deadline go, as HTTP clients do.
	leaveAge estimate
}

// An estimate is a running mean, and the mean deviation from it.
type estimate struct {
	mean, deviation time.Duration
	samples         int
}

func (e *estimate) add(sample time.Duration) {
	e.samples++
	weight := time.Duration(min(e.samples, 16))
	if e.samples > 1 {
		e.deviation += ((sample - e.mean).Abs() - e.deviation) / (weight - 1)
	}
	e.mean += (sample - e.mean) / weight
}

// high is a bound that few samples pass.
func (e *estimate) high() time.Duration { return e.mean + e.mean/4 + 4*e.deviation }

func (l *load) cuttingOff() bool { return l.cutOffs >= leastCutOffs }

func (l *load) noteHold(w *Waiter, held time.Duration, cutOff bool, now Time) {
	if !cutOff {
		l.hold.add(held)
		if !l.cuttingOff() {
			l.cutOffs = max(l.cutOffs-1, 0)
		}
		return
	}
	// A caller that used up its time on the work itself says nothing about the queue.
	if waited := w.hold.Admitted.Sub(w.call.Since); waited > held {
		l.cutOffs++
		if l.cuttingOff() {
			l.lapsed = now
		}
		l.noteDeparture(w, now)
		if 2*held > l.hold.high() { // the work needed more than it got, by an unknown amount
			l.hold.add(2 * held)
		}
	}
}

// noteDeparture learns from a caller whose context has ended.
func (l *load) noteDeparture(w *Waiter, now Time) {
	if now < w.call.ContextEnd {
		l.leaveAge.add(now.Sub(w.call.Since))
		if l.cuttingOff() {
			l.lapsed = now
		}
	}
}

// waitEnd is when the waiter will give up, as far as it has said.
func (w *Waiter) waitEnd() Time { return min(w.call.Deadline, w.call.ContextEnd) }

// lastStart is the last moment at which it is worth letting w start. A wait limit
// does not bound the work, and nor does the context of a Detached caller.
func (l *load) lastStart(w *Waiter) Time {
	if !l.cuttingOff() || w.call.Usage == Detached {
		return w.waitEnd()
	}
	workEnd := w.call.ContextEnd
	if p := &l.leaveAge; p.samples >= leastDepartures && p.deviation < p.mean/3 {
		workEnd = min(workEnd, w.call.Since.Add(max(p.mean-2*p.deviation, p.mean/2)))
	}
	if workEnd == Never {
		return w.waitEnd()
	}
	return min(w.waitEnd(), workEnd.Add(-min(l.hold.high(), workEnd.Sub(w.call.Since)/2)))
}

// handOffTime is how long before its last start w must be offered the lock. It
// returns false if w may not be skipped at all.
func (k *key) handOffTime(w *Waiter) (time.Duration, bool) {
	// A takeover acts at its deadline, and a no-wait call is owed its one attempt.
	if k.load.lapsed <= w.call.Since || w.options().Takeover || w.options().noWait() || w.state == Confirming {
		return 0, false
	}
	return min(tripsToWin*k.view.trip, w.waitEnd().Sub(w.call.Since)/4), true
}

// doomed reports whether the first waiter is out of time and the last is not.
func (t *Table) doomed(k *key) bool {
	w := k.queue.first
	handOff, skippable := k.handOffTime(w)
	if !skippable {
		return false
	}
	horizon := t.now.Add(handOff)
	// Readers enter together, so one costs nothing if another is worth the trip.
	for n := 1; n < maxCandidates && k.load.lastStart(w) <= horizon && isReader(w) && isReader(w.next); n++ {
		w = w.next
	}
	return k.load.lastStart(w) <= horizon && k.load.lastStart(k.queue.last) > horizon
}

func isReader(w *Waiter) bool { return w != nil && w.options().Mode == wire.Shared }

func (t *Table) skipDoomed(k *key) {
	t.recallSkipped(k)
	for k.queue.first != nil && t.doomed(k) {
		w := k.queue.first
		k.queue.remove(w)
		k.skipped.pushBack(w)
		t.become(w, Skipped)
		k.due = min(k.due, t.now)
	}
}

// recallSkipped takes back skips that have turned out needless.
func (t *Table) recallSkipped(k *key) {
	oldest, p := k.skipped.first, &k.load.leaveAge
	if first := k.queue.first; first != nil && first.state == Confirming {
		return // it may have the lock, and can only confirm that from the front
	}
	if oldest != nil && p.samples >= leastDepartures && t.now.Sub(oldest.call.Since) > p.high() {
		*p = estimate{} // this caller has outlasted it, so it was wrong
		for k.skipped.last != nil {
			t.recall(k, k.skipped.last)
		}
	}
	if k.queue.first == nil && k.skipped.last != nil { // there is nobody better now
		t.recall(k, k.skipped.last)
	}
}

func (t *Table) recall(k *key, w *Waiter) {
	k.skipped.remove(w)
	k.queue.pushFront(w)
	t.become(w, Queued)
	k.due = min(k.due, t.now)
}

// nextSkip is when the store must be told of a better first waiter. Behind a
// holder here there is no need: its release skips first.
func (t *Table) nextSkip(k *key) Time {
	w := k.queue.first
	if w == nil || k.exclusiveHolder() != nil {
		return Never
	}
	if handOff, skippable := k.handOffTime(w); skippable {
		if at := k.load.lastStart(w).Add(-handOff); at > t.now {
			return at
		}
	}
	return Never
}
