package locktable

import "time"

// When a backlog is as long as its callers will wait, whoever is first is always
// about to leave. Strict order then gets nothing done: each waiter leaves while the
// lock is being handed to it, or starts just in time to be cancelled half done.
//
// So once callers are running out of time, a key skips waiters that have too little
// time left to win the lock or, if holders are being cut off, to do the work (skip.go).
// This file estimates how much time a waiter has and needs.

const (
	// roundTripsToWin covers enqueueing a ticket, the grant, and confirming it, with one to spare.
	roundTripsToWin = 4
	// minCutOffs, close together, show that it is the queue that costs holders their time.
	minCutOffs = 2
	// minCancellations, at similar ages, are needed before the estimate of that age is trusted.
	minCancellations = 3
)

// An overload is what one key's recent callers have shown about its load.
type overload struct {
	lastTimeout Time // when a caller last ran out of time, or 0
	// cutOffs counts holders that were cancelled in mid-work, after waiting longer than they
	// worked. Each hold that completes takes one off, until there have been minCutOffs.
	cutOffs  int
	holdTime estimate
	// cancelAge is how long after their arrival callers are cancelled before any deadline, as when HTTP clients give up.
	cancelAge estimate
}

// An estimate is a running mean, and the mean deviation from it.
type estimate struct {
	mean, deviation time.Duration
	samples         int
}

func (est *estimate) add(sample time.Duration) {
	est.samples++
	weight := time.Duration(min(est.samples, 16))
	if est.samples > 1 {
		est.deviation += ((sample - est.mean).Abs() - est.deviation) / (weight - 1)
	}
	est.mean += (sample - est.mean) / weight
}

// high is a bound that few samples exceed.
func (est *estimate) high() time.Duration { return est.mean + est.mean/4 + 4*est.deviation }

func (ov *overload) cutsHoldersOff() bool { return ov.cutOffs >= minCutOffs }

// recordHold learns from a hold that has ended, after its work was complete or cut off.
func (ov *overload) recordHold(w *Waiter, held time.Duration, cutOff bool, now Time) {
	if !cutOff {
		ov.holdTime.add(held)
		if !ov.cutsHoldersOff() {
			ov.cutOffs = max(ov.cutOffs-1, 0)
		}
		return
	}
	if waited := w.hold.Admitted.Sub(w.call.Since); waited <= held {
		return // it used up its time on the work itself, which says nothing about the queue
	}
	ov.cutOffs++
	if ov.cutsHoldersOff() {
		ov.lastTimeout = now
	}
	ov.recordCancellation(w, now)
	// The work needed more time than it got, by an unknown amount. Guess twice as much.
	if 2*held > ov.holdTime.high() {
		ov.holdTime.add(2 * held)
	}
}

// recordCancellation learns from a caller whose context has ended, unless that was at its deadline.
func (ov *overload) recordCancellation(w *Waiter, now Time) {
	if now < w.call.ContextEnd {
		ov.cancelAge.add(now.Sub(w.call.Since))
		if ov.cutsHoldersOff() {
			ov.lastTimeout = now
		}
	}
}

// dropDisprovedCancelAge forgets the estimate if w has stayed well past it, and reports whether it did.
func (ov *overload) dropDisprovedCancelAge(w *Waiter, now Time) bool {
	disproved := ov.cancelAge.samples >= minCancellations && now.Sub(w.call.Since) > ov.cancelAge.high()
	if disproved {
		ov.cancelAge = estimate{}
	}
	return disproved
}

// waitEnd is when the waiter will give up, as far as it has said.
func (w *Waiter) waitEnd() Time { return min(w.call.Deadline, w.call.ContextEnd) }

// latestStart is the last moment at which it is worth letting w start. A wait limit
// does not bound the work, and nor does the context of a Manual caller.
func (ov *overload) latestStart(w *Waiter) Time {
	if !ov.cutsHoldersOff() || w.call.Usage == Manual {
		return w.waitEnd()
	}
	workEnd := w.call.ContextEnd
	if age := &ov.cancelAge; age.samples >= minCancellations && age.deviation < age.mean/3 {
		workEnd = min(workEnd, w.call.Since.Add(max(age.mean-2*age.deviation, age.mean/2)))
	}
	if workEnd == Never {
		return w.waitEnd()
	}
	return min(w.waitEnd(), workEnd.Add(-min(ov.holdTime.high(), workEnd.Sub(w.call.Since)/2)))
}

// maySkip reports whether w may be skipped at all. Somebody must have run out of time during
// its wait. A takeover acts at its deadline, and a no-wait call is owed its one attempt.
func (ov *overload) maySkip(w *Waiter) bool {
	exempt := w.options().Takeover || w.options().noWait() || w.state == Confirming
	return ov.lastTimeout > w.call.Since && !exempt
}

// handOffTime is how long before its latest start w must be offered the lock.
func (w *Waiter) handOffTime(roundTrip time.Duration) time.Duration {
	return min(roundTripsToWin*roundTrip, w.waitEnd().Sub(w.call.Since)/4)
}

// shouldSkipFirst reports whether the queue's first waiter is out of time and its last is not.
func (ov *overload) shouldSkipFirst(q *waitQueue, roundTrip time.Duration, now Time) bool {
	w := q.first
	if !ov.maySkip(w) {
		return false
	}
	earliestStart := now.Add(w.handOffTime(roundTrip))
	outOfTime := func(w *Waiter) bool { return ov.latestStart(w) <= earliestStart }
	// Readers enter together, so one that is out of time costs nothing if the next has time.
	for n := 1; n < maxCandidates && outOfTime(w) && isReader(w) && isReader(w.next); n++ {
		w = w.next
	}
	return outOfTime(w) && !outOfTime(q.last)
}
