package quorum

import (
	"container/heap"

	"github.com/weblock/weblock/internal/wire"
)

// A timer runs a function of the coordinator at a time. The zero timer is not set.
type timer struct {
	due      wire.Time
	fire     func()
	position int // in the heap, counted from 1; 0 while it is not set
}

func (t *timer) isSet() bool { return t.position != 0 }

// A timerHeap has the timers that are set, the earliest first.
type timerHeap []*timer

// set starts t, or moves it if it is set already.
func (h *timerHeap) set(t *timer, due wire.Time, fire func()) {
	t.due, t.fire = due, fire
	if t.isSet() {
		heap.Fix(h, t.position-1)
	} else {
		heap.Push(h, t)
	}
}

func (h *timerHeap) stop(t *timer) {
	if t.isSet() {
		heap.Remove(h, t.position-1)
	}
}

// next is when the earliest timer is due, or wire.Never.
func (h *timerHeap) next() wire.Time {
	if len(*h) == 0 {
		return wire.Never
	}
	return (*h)[0].due
}

func (h *timerHeap) pop() *timer { return heap.Pop(h).(*timer) }

// The remaining methods are for container/heap.

func (h *timerHeap) Len() int           { return len(*h) }
func (h *timerHeap) Less(i, j int) bool { return (*h)[i].due < (*h)[j].due }

func (h *timerHeap) Swap(i, j int) {
	all := *h
	all[i], all[j] = all[j], all[i]
	all[i].position, all[j].position = i+1, j+1
}

func (h *timerHeap) Push(x any) {
	t := x.(*timer)
	*h = append(*h, t)
	t.position = len(*h)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.position = nil, 0
	*h = (*h)[:last]
	return t
}
