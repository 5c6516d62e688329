package locktable

import (
	"errors"
	"maps"
	"slices"

	"github.com/weblock/weblock/internal/wire"
)

// A run resumes a hold (resume.go), but the store admits it only while no other participant is at
// work. The runs in this process that wait for one hold form a queue, and only the first asks:
//
//  1. The store answers that it is busy, and remembers this locker.
//  2. When the last participant leaves, the store sends a Changed message, and the first run asks
//     again. It also polls, since that message may be lost, and a lease runs out with none.
//  3. When it is admitted or gives up, the next run starts to ask.
//
// Two kinds of run ask once on arrival, wherever they stand. One that will not wait needs its own
// answer, and one that may take over must learn who its victims are.

var errTooManyRuns = errors.New("too many runs in this process wait for this hold")

// A runQueue is the runs that wait for one hold, and what the store has told them.
type runQueue struct {
	list
	holder      string // the lock's value
	holdState   sighting
	fault       error // of the last request
	silentSince Time  // since when requests have gone unanswered, or 0
}

// A run is the part of a waiter that matters if its call is a run.
type run struct {
	queue   *runQueue
	pending *pendingRequest // its latest request, until that has ended
	woken   bool            // the hold has changed since that request left
	// inDoubtSince is the send time of the earliest request that may have started it, or 0.
	inDoubtSince Time

	// victims are those that it first saw at work, if it may take over. It evicts nobody once they have all gone.
	victims    *wire.Victims
	takingOver bool // its wait is over, and its requests name the victims
}

func (w *Waiter) takesOverHold() bool { return w.run != nil && w.run.takingOver }

func (k *key) waitingRuns(digest string) int {
	if q := k.runs[digest]; q != nil {
		return q.len
	}
	return 0
}

func (t *Table) enqueueRun(w *Waiter) {
	k, digest := w.key, w.call.Resume.Digest
	if k.runs == nil {
		k.runs = make(map[string]*runQueue)
	}
	if k.runs[digest] == nil {
		k.runs[digest] = new(runQueue)
	}
	q := k.runs[digest]
	q.pushBack(w)
	w.run = &run{queue: q}
	joined := Effect{Kind: Joined, Waiter: w}
	if q.first != w {
		joined.Reason = Locked
	}
	t.emit(joined)
	if q.first == w || w.options().noWait() || w.options().Takeover {
		t.sendResume(w.entry)
	}
}

// dequeueRun does nothing for a waiter that is not a run.
func (t *Table) dequeueRun(w *Waiter) {
	if w.run == nil {
		return
	}
	q := w.run.queue
	wasFirst := q.first == w
	q.remove(w)
	switch {
	case q.first == nil:
		delete(w.key.runs, w.call.Resume.Digest)
	case wasFirst:
		t.wakeRun(q.first)
	}
}

// wakeRuns has the first run of each of the key's holds ask again.
func (t *Table) wakeRuns(k *key) {
	if len(k.runs) == 0 {
		return
	}
	for _, digest := range slices.Sorted(maps.Keys(k.runs)) {
		t.wakeRun(k.runs[digest].first)
	}
}

func (t *Table) wakeRun(w *Waiter) {
	if w.run.pending != nil {
		w.run.woken = true
	} else {
		t.timers.set(&w.entry.timer, t.now)
	}
}

// makeRunRequest turns a request to resume into one to start a run.
func (t *Table) makeRunRequest(w *Waiter, p *pendingRequest) {
	rn, r := w.run, &p.request
	r.Verb, r.Participant.Attempt = wire.StartRun, w.attempts
	if rn.takingOver {
		r.Victims = rn.victims
	}
	rn.pending, rn.woken = p, false
	if rn.inDoubtSince == 0 {
		rn.inDoubtSince = r.SentAt
	}
	if rn.queue.silentSince == 0 {
		rn.queue.silentSince = r.SentAt
	}
}

// takeOverHold is what a run that has victims does at its deadline.
func (t *Table) takeOverHold(w *Waiter) {
	w.run.takingOver = true
	t.sendResume(w.entry)
}

// runRequestEnded handles what is particular to a run in an outcome. It reports
// false if the rest is as for any request to resume.
func (t *Table) runRequestEnded(p *pendingRequest, o *wire.Outcome) (handled bool) {
	w := p.waiter
	rn, q := w.run, w.run.queue
	if rn.pending != p {
		return true // a takeover has left since, and its outcome decides
	}
	rn.pending = nil
	if o.Delivery == wire.Answered {
		q.silentSince = 0
	}
	if o.TookOver {
		t.emit(Effect{Kind: TookOver, Waiter: w, Holder: o.Holder})
	}
	if o.Fault != wire.NoFault {
		return false
	}
	q.fault, q.holder, q.holdState = nil, o.Holder, sighting{o.HoldState, t.now}
	switch {
	case o.Busy:
		t.runMustWait(w, o)
	case !o.Held: // the hold has ended, for the runs that were behind this one too
		for other := range q.all() {
			if other != w && !other.changedSince(p.request.SentAt) {
				t.refuse(other, Ended, nil)
			}
		}
	}
	return o.Busy
}

func (t *Table) runMustWait(w *Waiter, o *wire.Outcome) {
	rn, e := w.run, w.entry
	t.emit(Effect{Kind: Attempted, Waiter: w, Reason: Locked, Holder: o.Holder})
	if !o.Resent {
		t.dropPossibleWrite(e)
	}
	rn.inDoubtSince = 0
	if w.options().Takeover && rn.victims == nil && o.HoldState != nil && len(o.HoldState.AtWork) > 0 {
		rn.victims = &wire.Victims{IDs: o.HoldState.WorkerIDs()}
	}
	switch {
	case w.outOfAttempts() || rn.takingOver:
		t.giveUpRun(w)
	case rn.queue.first != w:
	case rn.woken:
		t.sendResume(e)
	default:
		pause := max(t.backoff(w), roundTripsBetweenPolls*t.now.Sub(o.Request.SentAt))
		t.timers.set(&e.timer, t.now.Add(min(pause, o.RetryAfter)))
	}
}

// giveUpRun is giveUp for a run.
func (t *Table) giveUpRun(w *Waiter) {
	q, taken := w.run.queue, Timeout
	if w.options().noWait() {
		taken = Locked
	}
	switch h := w.key.exclusiveHolder(); {
	case h != nil && sameHold(h.entry, w.entry):
		t.refuse(w, taken, nil)
	case q.fault != nil:
		t.refuse(w, Unavailable, q.fault)
	case t.seemsToHang(q.silentSince, w):
		t.refuse(w, Unavailable, wire.ErrNoAnswer)
	default:
		t.refuse(w, taken, nil)
	}
}

// overtakenByRun reports whether w is a run, and another run in this process was admitted after
// the request with this send time had left. The store has ended the lease of one of the two.
func (w *Waiter) overtakenByRun(sentAt Time) bool {
	if w.run == nil {
		return false
	}
	for h := range w.key.holders.all() {
		if h.run != nil && h.changedSince(sentAt) {
			return true
		}
	}
	return false
}

// endEarlierParticipants stops those in this process who were at work before the store started
// w's run, since it would not have done so while they had a lease. That must happen before w is
// admitted, and the store's message may come later. Whoever has resumed since may be w's borrower.
func (t *Table) endEarlierParticipants(w *Waiter, o *wire.Outcome) {
	why := NotHeld
	if o.TookOver {
		why = Evicted
	}
	for h := range w.key.holders.all() {
		if h.run != nil || !h.changedSince(w.run.inDoubtSince) {
			t.loseEntry(h.entry, why)
		}
	}
}
