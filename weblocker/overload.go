package weblocker

import "time"

// When a backlog is as long as the wait limit, whoever is first is always about
// to give up. Handing it the lock wastes a round trip, by which time the next is
// about to give up too, and almost no work completes. So a queue whose waiters
// are running out of time passes over those that have too little left to win.

// tripsToWin covers filing a ticket, the grant, and confirming it, with one to spare.
const tripsToWin = 4

// timeTrip keeps a running mean of the round trips made for the key.
func (q *queue) timeTrip(sent time.Time) {
	trip := time.Since(sent)
	if q.trip > 0 {
		trip = (3*q.trip + trip) / 4
	}
	q.trip = trip
}

// margin is the time left below which w is not worth a hand-off. There is none
// unless somebody ran out of time while it waited.
func (q *queue) margin(w *waiter) time.Duration {
	// A takeover acts at its deadline, and a no-wait call is owed its one attempt.
	if !q.lapsed.After(w.start) || w.takeover || w.noWait() {
		return 0
	}
	return min(tripsToWin*q.trip, w.end.Sub(w.start)/4)
}

// fading reports whether the first waiter is within its margin and the last is not.
func (q *queue) fading(now time.Time) bool {
	w, margin := q.first, q.margin(q.first)
	if margin <= 0 || w.grant.Value != "" || w.confirm {
		return false
	}
	horizon := now.Add(margin)
	// Readers enter together, so one costs nothing if another is worth the trip.
	for n := 1; n < maxLine && w.shared && w.next != nil && w.next.shared && !w.end.After(horizon); n++ {
		w = w.next
	}
	return !w.end.After(horizon) && q.last.end.After(horizon)
}

// passOver sets fading waiters aside, and reports whether there were any. They
// give up at their own time, and may take up a grant that was already on its way.
func (q *queue) passOver(now time.Time) (passed bool) {
	for q.fading(now) {
		w := q.first
		q.stepOut(w)
		q.aside.link(w, q.aside.last, nil)
		w.passed, passed = true, true
	}
	return passed
}

// recall puts a waiter that was passed over back at the front.
func (q *queue) recall(w *waiter) {
	if w.passed {
		w.passed = false
		q.aside.unlink(w)
		q.link(w, nil, q.first)
	}
}
