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

// fades returns when w will have too little time left to be worth a hand-off.
// That is never before its end, unless somebody ran out of time while it waited.
func (q *queue) fades(w *waiter) time.Time {
	if !q.lapsed.After(w.start) {
		return w.end
	}
	return w.end.Add(-min(tripsToWin*q.trip, w.end.Sub(w.start)/4))
}

func (q *queue) fading(w *waiter, now time.Time) bool {
	// A takeover acts at its deadline, and a no-wait call is owed its one attempt.
	won := w.grant.Value != "" || w.confirm
	return !won && !w.takeover && !w.noWait() && !now.Before(q.fades(w))
}

// passOver takes fading waiters off the front, if there is a better one to
// serve, and reports whether it did. They still count as waiting, give up at
// their own time, and may take up a grant that was already on its way.
func (q *queue) passOver(now time.Time) (passed bool) {
	for q.fading(q.first, now) && !q.fading(q.last, now) {
		w := q.first
		q.unlink(w)
		w.passed, passed = true, true
	}
	return passed
}

// recall puts a passed waiter back at the front, to confirm a win.
func (q *queue) recall(w *waiter) {
	if w.passed {
		w.passed = false
		q.link(w, nil, q.first)
	}
}
