package locktable

import (
	"iter"
	"slices"
)

// A waitQueue is the callers in this process that wait for one key.
type waitQueue struct {
	list         // in the order of service
	skipped list // those passed over under overload, in order of arrival; empty if the main list is

	noWaitCallers int // waiters that asked not to wait
	nonReaders    int // waiters whose mode is not shared
	tentative     int // waiters that are later keys of a pipeline
	// needVictim has the waiters with the takeover option that have not seen a holder yet.
	needVictim []*Waiter
	// pipelineHeads has the waiters that are first in a pipeline, until the queue is known to be blocked.
	pipelineHeads []*Waiter
}

// total counts the waiters, the skipped ones too.
func (q *waitQueue) total() int { return q.len + q.skipped.len }

// add puts a newcomer at the back.
func (q *waitQueue) add(w *Waiter) {
	q.pushBack(w)
	q.count(w, +1)
}

// drop takes a waiter out, to hold or to leave.
func (q *waitQueue) drop(w *Waiter) {
	q.listOf(w).remove(w)
	q.count(w, -1)
	isW := func(other *Waiter) bool { return other == w }
	if w.options().Takeover {
		q.needVictim = slices.DeleteFunc(q.needVictim, isW)
	}
	if w.pipeline != nil {
		q.pipelineHeads = slices.DeleteFunc(q.pipelineHeads, isW)
	}
}

func (q *waitQueue) listOf(w *Waiter) *list {
	if w.state == Skipped {
		return &q.skipped
	}
	return &q.list
}

func (q *waitQueue) count(w *Waiter, n int) {
	if w.options().noWait() {
		q.noWaitCallers += n
	}
	if !isReader(w) {
		q.nonReaders += n
	}
	if w.isTentative() {
		q.tentative += n
	}
}

// noWaitWaiters yields the waiters that asked not to wait, in order. The loop may remove the one that it is given.
func (q *waitQueue) noWaitWaiters() iter.Seq[*Waiter] {
	return func(yield func(*Waiter) bool) {
		for w, left := q.first, q.noWaitCallers; left > 0; {
			next := w.next
			if w.options().noWait() {
				if left--; !yield(w) {
					return
				}
			}
			w = next
		}
	}
}

// moveToFront makes w the first waiter. If it was Skipped, the caller must change its state.
func (q *waitQueue) moveToFront(w *Waiter) {
	q.listOf(w).remove(w)
	q.pushFront(w)
}

// skipFirst sets the first waiter aside, and returns it. The caller must make it Skipped.
func (q *waitQueue) skipFirst() *Waiter {
	w := q.first
	q.remove(w)
	q.skipped.pushBack(w)
	return w
}

// ticketOwner returns the waiter whose ticket holds this locker's position in the store's
// queue. That is the first one that does not barge, since a barger has no ticket.
func (q *waitQueue) ticketOwner() *Waiter {
	w := q.first
	for w != nil && w.options().Barging {
		w = w.next
	}
	return w
}

// mayOwnTicket reports whether w is first, or could be the ticket's owner because
// it follows a barger. It looks only at w's neighbour, so it may say yes too often.
func (q *waitQueue) mayOwnTicket(w *Waiter) bool {
	if w == q.first {
		return true
	}
	return w.prev != nil && w.prev.options().Barging && !w.options().Barging
}

// blocks reports whether a newcomer with these options would have to wait for those in
// the queue. Callers of one shared or limited mode enter together, so they do not block
// each other until the store has refused the first.
func (q *waitQueue) blocks(opts *Options) bool {
	if q.first == nil {
		return false
	}
	return opts.exclusive() || q.first.state == Blocked || q.last.options().Mode != opts.Mode
}

// assignVictims gives each takeover that has seen no holder yet the one to evict.
func (q *waitQueue) assignVictims(holder string) {
	for _, w := range q.needVictim {
		if w.call.Value != holder {
			w.victim = holder
		}
	}
	q.needVictim = nil
}
