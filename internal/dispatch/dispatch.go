// Package dispatch runs the user's observers and log handlers in order, and off
// the path that a lock depends on.
//
// That code may block, call the locker, or end its goroutine with runtime.Goexit. So
// whoever has something to report, which may be a store's worker inside the lock table's
// mutex, only adds a function to a [Queue]. Each call for a lock has its own queue. The
// functions run later, one at a time, on one of two kinds of goroutine:
//
//  1. A caller waits for its lock. A poll is refused, and the store's worker adds the
//     event and wakes the caller. The caller runs it with [Dispatcher.Flush].
//  2. The caller gets the lock, and is busy with its own work. The slow threshold passes, and
//     the timer adds the event and calls [Dispatcher.Schedule]. A worker of the dispatcher runs it.
//  3. The caller releases, and flushes. If the worker is still inside an observer, Flush returns
//     at once, and the worker runs the remaining functions too. So the order is kept.
//
// A function must not panic. The dispatcher's mutex is never held while one runs.
package dispatch

import (
	"container/list"
	"sync"
	"sync/atomic"
)

// A Queue is functions that are to run in order. The zero value is empty. It is
// used with one Dispatcher, whose mutex guards it.
type Queue struct {
	length  atomic.Int32 // of pending, so that an empty queue costs no mutex
	state   queueState
	pending []func()
	element *list.Element // in Dispatcher.scheduled, while the state is scheduled
}

type queueState uint8

const (
	idle      queueState = iota
	scheduled            // it waits for a worker, but Flush may get there first
	running              // some goroutine is running its functions
)

// Len returns how many functions have yet to start.
func (q *Queue) Len() int { return int(q.length.Load()) }

// A Dispatcher runs queues. It starts workers when they are needed, and each ends when no queue is scheduled.
type Dispatcher struct {
	maxWorkers int

	mu        sync.Mutex // guards the rest
	scheduled list.List  // of *Queue
	workers   int
	idle      chan struct{} // made by Idle, and closed when the last worker ends
}

// New returns a Dispatcher that has at most maxWorkers goroutines.
func New(maxWorkers int) *Dispatcher { return &Dispatcher{maxWorkers: maxWorkers} }

// Add puts fn at the back of q. It runs after a call of Flush or Schedule.
func (d *Dispatcher) Add(q *Queue, fn func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	q.pending = append(q.pending, fn)
	q.length.Add(1)
}

// Flush runs the functions of q on this goroutine, unless another is running them. It does
// not wait for that one, which may be an observer that has itself called the locker.
func (d *Dispatcher) Flush(q *Queue) {
	if q.Len() > 0 {
		d.mu.Lock()
		d.runAndUnlock(q)
	}
}

// Schedule has a worker run the functions of q. It never blocks.
func (d *Dispatcher) Schedule(q *Queue) {
	if q.Len() == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if q.state != idle || len(q.pending) == 0 {
		return
	}
	q.state, q.element = scheduled, d.scheduled.PushBack(q)
	if d.workers < d.maxWorkers {
		d.workers++
		go d.work()
	}
}

// Idle returns a channel that is closed once no worker is left.
func (d *Dispatcher) Idle() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.idle == nil {
		d.idle = make(chan struct{})
	}
	idle := d.idle
	d.signalIfIdleLocked()
	return idle
}

func (d *Dispatcher) signalIfIdleLocked() {
	if d.workers == 0 && d.idle != nil {
		close(d.idle)
		d.idle = nil
	}
}

func (d *Dispatcher) work() {
	returned := false
	defer func() {
		if !returned { // a function has ended the goroutine, so start another in its place
			go d.work()
		}
	}()
	for d.mu.Lock(); d.scheduled.Len() > 0; d.mu.Lock() {
		d.runAndUnlock(d.scheduled.Front().Value.(*Queue))
	}
	returned = true
	d.workers--
	d.signalIfIdleLocked()
	d.mu.Unlock()
}

func (d *Dispatcher) runAndUnlock(q *Queue) {
	if q.state == scheduled {
		d.scheduled.Remove(q.element)
	}
	if q.state != running {
		for q.state = running; len(q.pending) > 0; d.mu.Lock() {
			fn := q.takeFirst()
			d.mu.Unlock()
			d.runOne(q, fn)
		}
		q.state = idle
	}
	d.mu.Unlock()
}

func (q *Queue) takeFirst() func() {
	fn := q.pending[0]
	last := copy(q.pending, q.pending[1:]) // queues are short, and this reuses the array
	q.pending[last], q.pending = nil, q.pending[:last]
	q.length.Add(-1)
	return fn
}

// runOne leaves the rest of the queue to a worker if fn ends the goroutine.
func (d *Dispatcher) runOne(q *Queue, fn func()) {
	returned := false
	defer func() {
		if !returned {
			d.mu.Lock()
			q.state = idle
			d.mu.Unlock()
			d.Schedule(q)
		}
	}()
	fn()
	returned = true
}
