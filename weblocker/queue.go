package weblocker

import (
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/protocol"
)

// maxSpareQueues are kept for reuse, since an uncontended lock makes and drops one.
const maxSpareQueues = 64

// A queue is the FIFO of this process's callers for one key. Each sleeps on a
// channel of its own, and only the first talks to Redis. It exists only while
// somebody here waits or holds. core.mu guards it.
type queue struct {
	name string
	list
	aside     list // passed over; empty if list is
	length    int  // of both lists
	impatient int  // waiters that asked not to wait
	holders   int
	exclusive int // of the holders; one counts until its release is answered
	releasing int // of the exclusive holders

	// What is known of the lock, for the errors of those who give up.
	answered bool
	refused  bool // the last answer left a waiter waiting
	holder   string
	fault    error     // of the last request
	silent   time.Time // since when attempts have gone unanswered; zero if none has

	trip   time.Duration // of a request, lately
	lapsed time.Time     // when a waiter last ran out of time

	unnamed   bool               // Redis has yet to be told who is next here
	unsighted []*waiter          // takeovers that have yet to see a holder
	room      [1]protocol.Ticket // for the line of a lone waiter's request
}

// turn returns the waiter that may talk to Redis. Behind an exclusive holder in
// this process nobody need: its release speaks for the next.
func (q *queue) turn() *waiter {
	if q.exclusive > 0 {
		return nil
	}
	return q.first
}

func (w *waiter) enqueue() error {
	w.end = w.deadline
	if end, ok := w.ctx.Deadline(); ok && end.Before(w.end) {
		w.end = end
	}
	w.core.mu.Lock()
	err := w.join()
	w.core.mu.Unlock()
	if err == nil {
		w.queued = true
		w.emit(Event{Kind: EventQueued})
	}
	return err
}

func (w *waiter) join() error {
	c := w.core
	q := c.queues[w.name]
	switch {
	case c.closed:
		return ErrClosed
	case q != nil && w.noWait() && q.blocks(w):
		return ErrLocked
	case q != nil && q.length >= c.maxWaiters:
		return fmt.Errorf("%w: %d for this key", ErrQueueFull, q.length)
	case c.waiting >= c.maxTotalWaiters:
		return fmt.Errorf("%w: %d in this process", ErrQueueFull, c.waiting)
	case q == nil:
		q = c.newQueue(w.name)
	}
	q.push(w)
	c.live[w.value] = w
	c.waiting++
	c.busy++
	if w.takeover {
		q.sightHolderFor(w)
	}
	if !w.barging && w.prev != nil && w.prev.barging {
		q.first.poke() // those ahead may have filed no ticket
	}
	return nil
}

// blocks reports whether w would have to wait, as far as this process knows.
// Callers of one shared or limited mode that are only on their way in do not
// block each other.
func (q *queue) blocks(w *waiter) bool {
	if q.exclusive > 0 || w.exclusive() {
		return true
	}
	return q.last != nil && (q.refused || q.last.mode() != w.mode())
}

func (q *queue) push(w *waiter) {
	w.q = q
	q.link(w, q.last, nil)
	q.length++
	if w.noWait() {
		q.impatient++
	}
}

func (q *queue) remove(w *waiter) {
	if w.passed {
		q.aside.unlink(w)
	} else {
		q.stepOut(w)
	}
	if latest := q.aside.last; latest != nil && q.first == nil { // there is nobody better now
		q.recall(latest)
		latest.poke()
	}
	q.length--
	w.core.waiting--
	if w.noWait() {
		q.impatient--
	}
	if w.takeover {
		q.forgetSighting(w)
	}
}

func (q *queue) stepOut(w *waiter) {
	if w.poked { // it was to poll for those behind it too
		w.next.poke()
	}
	q.unlink(w)
}

// admit turns a waiter into a holder.
func (q *queue) admit(w *waiter, g protocol.Grant, now time.Time) *lease {
	q.remove(w)
	q.holders++
	q.heard()
	q.see(w.value)
	w.held = newLease(w, g, now)
	if w.exclusive() {
		q.exclusive++
		q.refuse()
		return w.held
	}
	q.refused = false
	if g.Pushed || q.first != nil && q.first.barging {
		w.core.nameNext(q)
	}
	w.core.advance(q)
	return w.held
}

// refuse notes that those still queued must wait, and tells those who will not.
func (q *queue) refuse() {
	q.refused = q.first != nil
	for w, n := q.first, q.impatient; n > 0; w = w.next {
		if w.noWait() {
			w.turnedAway = true
			w.signal()
			n--
		}
	}
}

// leave takes out a waiter that has given up. If Redis may know of it, its
// ticket is withdrawn, and a grant that crossed with its leaving is passed on.
func (q *queue) leave(w *waiter) {
	c := w.core
	q.remove(w)
	w.q = nil
	delete(c.live, w.value)
	if now := time.Now(); !now.Before(w.end) {
		q.lapsed = now
	}
	if w.requests > 0 {
		c.sweep(w.name, w.value, w.lease())
	}
	c.advance(q)
	c.done()
}

// vacate takes out a holder whose lease is over. A second call does nothing.
func (w *waiter) vacate() {
	q := w.q
	if q == nil {
		return
	}
	w.q = nil
	q.holders--
	if w.exclusive() {
		q.exclusive--
		if w.releasing {
			q.releasing--
		}
	}
	w.core.advance(q)
	w.core.done()
}

// advance wakes whoever's turn it is, or drops a queue that nobody uses.
func (c *core) advance(q *queue) {
	if q.unnamed && q.first == nil { // those who were to tell it have gone without asking
		c.nameNext(q)
	}
	if w := q.turn(); w != nil {
		w.signal()
	} else if q.length == 0 && q.holders == 0 {
		delete(c.queues, q.name)
		if len(c.spare) < maxSpareQueues {
			c.spare = append(c.spare, q)
		}
	}
}

func (c *core) newQueue(name string) (q *queue) {
	if n := len(c.spare); n > 0 {
		q, c.spare = c.spare[n-1], c.spare[:n-1]
	} else {
		q = new(queue)
	}
	*q = queue{name: name}
	c.queues[name] = q
	return q
}

func (q *queue) heard() { q.answered, q.fault, q.silent = true, nil, time.Time{} }

// see notes who has the lock.
func (q *queue) see(holder string) {
	if holder == "" {
		return
	}
	q.holder = holder
	for _, w := range q.unsighted {
		if w.value != holder {
			w.victim = holder
		}
	}
	q.unsighted = nil
}
