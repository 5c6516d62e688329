package batch

import (
	"sync"
	"time"
)

const (
	maxBatchSize = 256
	maxQueued    = 1 << 18
	// usualWorkers have a batch in flight at once. More start only when those
	// have stalled, so that one dead connection does not block the lane.
	usualWorkers = 2
	maxWorkers   = 64
	// firstStall is how long a lane waits before it starts one more. It doubles for each.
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
	busyWorkers    int
	workerStarting bool // a busy worker has yet to take its batch, and will take what is queued
	idleWorkers    []*worker
	batchesTaken   uint64      // so far, to tell a stalled or idle lane from a busy one
	idleTimer      *time.Timer // set while there may be idle workers
	stallCheckDue  bool
}

// enqueue reports false if the lane is full.
func (l *lane) enqueue(c *Call) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) >= maxQueued {
		return false
	}
	l.queue = append(l.queue, c)
	l.ensureProgressLocked()
	return true
}

// ensureProgressLocked sees to it that some worker will take what is queued.
func (l *lane) ensureProgressLocked() {
	switch {
	case l.workerStarting || len(l.queue) == 0:
	case l.busyWorkers < usualWorkers:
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
	return min(firstStall<<min(l.busyWorkers-usualWorkers, maxDoublings), l.transport.cfg.Timeout/2)
}

func (l *lane) checkStall(takenBefore uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stallCheckDue = false
	stalled := l.batchesTaken == takenBefore && len(l.queue) > 0 && !l.workerStarting
	if stalled && l.busyWorkers < maxWorkers {
		l.startWorkerLocked()
	}
	l.ensureProgressLocked()
}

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

// takeBatch moves the next calls into w's batch. With none queued it reports false,
// and w is then idle or dismissed.
func (l *lane) takeBatch(w *worker) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.workerStarting = false
	if len(l.queue) == 0 {
		l.makeIdleLocked(w)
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
	if len(l.idleWorkers) >= usualWorkers || l.transport.isClosed() {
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
