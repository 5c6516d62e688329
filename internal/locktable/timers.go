package locktable

import "container/heap"

// maxFired bounds the timers that one step fires, and so how long the driver holds its mutex.
const maxFired = 256

// A timer is the one pending deadline of a waiter, entry, key, pending request or shard.
type timer struct {
	at       Time
	order    uint64 // of setting, which breaks ties
	position int    // its index in the heap plus 1, or 0 while it is not set
	owner    interface{ fire(*Table) }
}

// due returns when the timer fires, or Never.
func (tm *timer) due() Time {
	if tm.position == 0 {
		return Never
	}
	return tm.at
}

// timers is a heap, so that the whole table needs one timer from its driver.
type timers struct {
	heap      []*timer
	lastOrder uint64
}

// set makes tm fire at the given time, or stops it with Never.
func (ts *timers) set(tm *timer, at Time) {
	switch {
	case at == tm.due():
	case at == Never:
		heap.Remove(ts, tm.position-1)
	default:
		ts.lastOrder++
		tm.at, tm.order = at, ts.lastOrder
		if tm.position == 0 {
			heap.Push(ts, tm)
		} else {
			heap.Fix(ts, tm.position-1)
		}
	}
}

func (ts *timers) next() Time {
	if len(ts.heap) == 0 {
		return Never
	}
	return ts.heap[0].at
}

func (t *Table) fireTimers() {
	for fired := 0; fired < maxFired && t.timers.next() <= t.now; fired++ {
		tm := t.timers.heap[0]
		t.timers.set(tm, Never)
		tm.owner.fire(t)
	}
}

// armTimer only ever brings the driver's timer forward. Most deadlines are
// withdrawn long before they are due, and a needless Tick costs less than
// resetting the timer for each.
func (t *Table) armTimer() {
	if next := t.timers.next(); next < t.armed {
		t.armed = next
		t.emit(Effect{Kind: SetTimer, At: next})
	}
}

// The methods of heap.Interface.

func (ts *timers) Len() int { return len(ts.heap) }

func (ts *timers) Less(i, j int) bool {
	a, b := ts.heap[i], ts.heap[j]
	if a.at != b.at {
		return a.at < b.at
	}
	return a.order < b.order
}

func (ts *timers) Swap(i, j int) {
	ts.heap[i], ts.heap[j] = ts.heap[j], ts.heap[i]
	ts.heap[i].position, ts.heap[j].position = i+1, j+1
}

func (ts *timers) Push(x any) {
	tm := x.(*timer)
	ts.heap = append(ts.heap, tm)
	tm.position = len(ts.heap)
}

func (ts *timers) Pop() any {
	last := len(ts.heap) - 1
	tm := ts.heap[last]
	ts.heap[last], ts.heap, tm.position = nil, ts.heap[:last], 0
	return tm
}
