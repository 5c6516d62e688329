package cookbook

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/weblock/weblock/weblocker/weblockertest"
)

// A channelQueue delivers a job again a minute after it has failed.
type channelQueue struct {
	jobs  chan Job
	fault error // Enqueue returns it, although the job is enqueued
}

func newChannelQueue() *channelQueue { return &channelQueue{jobs: make(chan Job, 4)} }

func (q *channelQueue) Enqueue(_ context.Context, job Job) error {
	q.jobs <- job
	return q.fault
}

func (q *channelQueue) Next(ctx context.Context) (Job, func(bool), error) {
	select {
	case <-ctx.Done():
		return Job{}, nil, ctx.Err()
	case job := <-q.jobs:
		return job, func(again bool) {
			if again {
				time.AfterFunc(time.Minute, func() { q.jobs <- job })
			}
		}, nil
	}
}

func projectIsLocked(t *testing.T, l *weblockertest.Locker) bool {
	info, err := l.Inspect(t.Context(), "project", "7")
	must(t, err)
	return info.Held()
}

// exportFor runs a worker, and shuts it down after the given time.
func exportFor(t *testing.T, d time.Duration, l *weblockertest.Locker, queue JobQueue, export func(context.Context, string, int64) error) {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	want(t, "the worker's end", RunExports(ctx, l.WebLocker, queue, export), context.DeadlineExceeded)
}

func TestAnExportKeepsItsLockThroughAFailureAndAShutdown(t *testing.T) {
	simulated(t, func(t *testing.T, l *weblockertest.Locker) {
		queue := newChannelQueue()
		must(t, StartExport(t.Context(), l.WebLocker, queue, "7"))
		var fences []int64
		exportFor(t, 20*time.Minute, l, queue, func(ctx context.Context, _ string, fence int64) error {
			if fences = append(fences, fence); len(fences) == 1 {
				time.Sleep(15 * time.Minute) // longer than the parking
				return errors.New("the disk is full")
			}
			<-ctx.Done()
			return ctx.Err()
		})
		want(t, "locked after the shutdown", projectIsLocked(t, l), true)

		job := <-queue.jobs
		queue.jobs <- job
		queue.jobs <- job // a duplicate
		exportFor(t, 5*time.Minute, l, queue, func(_ context.Context, _ string, fence int64) error {
			fences = append(fences, fence)
			return nil
		})
		want(t, "runs with rising fencing tokens", len(fences) == 3 && slices.IsSorted(fences) && len(slices.Compact(fences)) == 3, true)
		want(t, "locked after the export", projectIsLocked(t, l), false)
		want(t, "jobs left", len(queue.jobs), 0)
	})
}

func TestAFailedEnqueueIsUndone(t *testing.T) {
	simulated(t, func(t *testing.T, l *weblockertest.Locker) {
		queue := newChannelQueue()
		queue.fault = errors.New("no answer from the queue")
		want(t, "the error", StartExport(t.Context(), l.WebLocker, queue, "7"), queue.fault)
		want(t, "locked", projectIsLocked(t, l), false)
		exportFor(t, 5*time.Minute, l, queue, func(context.Context, string, int64) error {
			t.Error("the job ran without its lock")
			return nil
		})
	})
}
