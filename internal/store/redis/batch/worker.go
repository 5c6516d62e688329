package batch

import (
	"context"
	"runtime"
	"time"
)

// A worker is a goroutine that sends one batch of its lane at a time.
type worker struct {
	lane  *lane
	wake  chan struct{} // tells it, when it is idle, that calls are queued; closed to dismiss it
	batch []*Call
	// measured is the round trip of its last batch, until the lane has recorded it.
	measured roundTrip
}

func newWorker(l *lane) *worker { return &worker{lane: l, wake: make(chan struct{}, 1)} }

func (w *worker) dismiss() { close(w.wake) }

func (w *worker) run() {
	t := w.lane.transport
	slowBatch := newSlowBatchWatch(t)
	defer slowBatch.timer.Stop()
	var connWait sharedDeadline
	defer connWait.stop()

	for awake := true; awake; _, awake = <-w.wake {
		if w.lane.shouldYield() {
			runtime.Gosched()
		}
		for w.lane.takeBatch(w) {
			now := time.Now()
			slowBatch.start(w.batch[0].Key, now)
			w.measured = t.sendBatch(connWait.context(now, t.cfg.Timeout), w.lane.route, w.batch, now)
			slowBatch.stop()
			clear(w.batch)
		}
	}
}

// A sharedDeadline is a context that bounds go-redis's wait for a connection. One
// serves many batches, since a timer for each would cost as much as the rest of the lane.
type sharedDeadline struct {
	ctx     context.Context
	cancel  context.CancelFunc
	renewAt time.Time
}

// context returns one that has between timeout and an eighth more left.
func (s *sharedDeadline) context(now time.Time, timeout time.Duration) context.Context {
	if !now.Before(s.renewAt) {
		s.stop()
		s.renewAt = now.Add(timeout / 8)
		s.ctx, s.cancel = context.WithDeadline(context.Background(), s.renewAt.Add(timeout))
	}
	return s.ctx
}

func (s *sharedDeadline) stop() {
	if s.cancel != nil {
		s.cancel()
	}
}
