package batch

import (
	"sync"
	"time"
)

const (
	maxBatchSize = 256
	maxQueued    = 1 << 18
	// A lane goes beyond its batchLimit, up to maxWorkers, only when its batches have
	// stalled, so that dead connections do not block it.
	maxWorkers = 64
	// firstStall is how long, beyond a round trip, a lane waits before it starts one
	// more. It doubles for each.
	firstStall = 10 * time.Millisecond
	// workerIdleTime keeps a worker, and the stack it has grown, for the next call.
	workerIdleTime = 5 * time.Second
)

// A lane is a queue of calls for one server and route, and the workers that send them.
type lane struct {
	transport *Transport
	route     Route

	mu             sync.Mutex // guards the rest
	queue          []*Call
	limit          batchLimit
	busyWorkers    int
	extraWorkers   int  // how many may be busy beyond the limit, because others have stalled
	workerStarting bool // a busy worker has yet to take its batch, and will take what is queued
	idleWorkers    []*worker
	batchesTaken   uint64      // so far, to tell a stalled or idle lane from a busy one
	idleTimer      *time.Timer // set while there may be idle workers
	stallCheckDue  bool
}

// enqueue reports false if the lane is full.
func (l *lane) enqueue(calls []*Call) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue)+len(calls) > maxQueued {
		return false
	}
	l.queue = append(l.queue, calls...)
	l.ensureProgressLocked()
	return true
}

// ensureProgressLocked sees to it that some worker will take what is queued.
func (l *lane) ensureProgressLocked() {
	switch {
	case l.workerStarting || len(l.queue) == 0:
	case l.busyWorkers < l.limit.current():
		l.startWorkerLocked()
	case !l.stallCheckDue:
		l.stallCheckDue = true
		taken := l.batchesTaken
		time.AfterFunc(l.stallTimeLocked(), func() { l.checkStall(taken) })
	}
}

// stallTimeLocked is how long the lane may take no batch before it counts as stalled.
func (l *lane) stallTimeLocked() time.Duration {
	const maxDoublings = 16
	beyondLimit := l.busyWorkers - l.limit.current()
	return min(l.limit.networkTime+firstStall<<min(beyondLimit, maxDoublings), l.transport.cfg.Timeout/2)
}

func (l *lane) checkStall(takenBefore uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stallCheckDue = false
	stalled := l.batchesTaken == takenBefore && len(l.queue) > 0 && !l.workerStarting
	if stalled && l.busyWorkers < maxWorkers {
		l.startWorkerLocked()
		l.extraWorkers = l.workersBeyondLimitLocked()
	}
	l.ensureProgressLocked()
}

func (l *lane) workersBeyondLimitLocked() int { return max(l.busyWorkers-l.limit.current(), 0) }

func (l *lane) startWorkerLocked() {
	l.busyWorkers++
	l.workerStarting = true
	if n := len(l.idleWorkers); n > 0 {
		l.idleWorkers[n-1].wake <- struct{}{}
		l.idleWorkers = l.idleWorkers[:n-1]
		return
	}
	go newWorker(l).run()
}

// shouldYield reports whether a worker that has just woken should let other goroutines run
// before it takes its batch. Go runs a woken goroutine next, so without that:
//
//  1. Three requests arrive together, or one reply wakes three callers.
//  2. The first submits its call and sleeps. The worker runs, and sends that call alone.
//  3. So it goes for the other two, and each waits for the system calls of those before it.
//
// Near Redis the low limit already makes calls share a batch. A lone call, such as a hot key's
// hand-off, has nothing to wait for, and in a busy process the yield would only delay it.
func (l *lane) shouldYield() bool {
	if l.transport.inFlight.Load() < 2 {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.limit.current() > minBatchesInFlight
}

// takeBatch moves the next calls into w's batch. It reports false if none is queued,
// or the limit has fallen below the number of workers. w is then idle or dismissed.
func (l *lane) takeBatch(w *worker) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.workerStarting = false
	if w.measured != (roundTrip{}) {
		l.limit.record(w.measured)
		w.measured = roundTrip{}
	}
	if len(l.queue) == 0 || l.workersBeyondLimitLocked() > l.extraWorkers {
		l.makeIdleLocked(w)
		l.ensureProgressLocked()
		return false
	}
	n := l.batchSizeLocked()
	w.batch = append(w.batch[:0], l.queue[:n]...)
	clear(l.queue[:n])
	if n < len(l.queue) {
		l.queue = l.queue[n:]
	} else {
		l.queue = l.queue[:0]
	}
	l.batchesTaken++
	l.ensureProgressLocked()
	return true
}

// batchSizeLocked is how many calls to take. Expired calls are never sent, so any number of them fit.
func (l *lane) batchSizeLocked() int {
	if len(l.queue) <= maxBatchSize {
		return len(l.queue)
	}
	expired := 0
	for now := time.Now(); expired < len(l.queue) && !l.queue[expired].wanted(now); {
		expired++
	}
	return min(expired+maxBatchSize, len(l.queue))
}

func (l *lane) makeIdleLocked(w *worker) {
	l.busyWorkers--
	l.extraWorkers = min(l.extraWorkers, l.workersBeyondLimitLocked())
	if len(l.idleWorkers) >= l.limit.current() || l.transport.isClosed() {
		w.dismiss()
		return
	}
	l.idleWorkers = append(l.idleWorkers, w)
	l.watchIdleLocked()
}

// watchIdleLocked dismisses the idle workers once the lane has taken no batch for a while.
func (l *lane) watchIdleLocked() {
	if l.idleTimer != nil {
		return
	}
	takenBefore := l.batchesTaken
	l.idleTimer = time.AfterFunc(workerIdleTime, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.idleTimer = nil
		if l.batchesTaken == takenBefore {
			l.dismissIdleLocked()
		} else if len(l.idleWorkers) > 0 {
			l.watchIdleLocked()
		}
	})
}

func (l *lane) dismissIdleLocked() {
	for _, w := range l.idleWorkers {
		w.dismiss()
	}
	l.idleWorkers = nil
}

func (l *lane) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.idleTimer != nil {
		l.idleTimer.Stop()
	}
	l.dismissIdleLocked()
}
