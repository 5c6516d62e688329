package cookbook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// A Job is what goes through the queue. Its hold token is a secret, so keep it out of logs.
type Job struct{ ProjectID, HoldToken string }

// A JobQueue delivers each job at least once.
type JobQueue interface {
	Enqueue(ctx context.Context, job Job) error
	// Next waits for a job. done acknowledges it, or has it delivered again later.
	Next(ctx context.Context) (job Job, done func(again bool), err error)
}

// StartExport locks a project until a worker has exported it.
func StartExport(ctx context.Context, locker *weblocker.WebLocker, queue JobQueue, projectID string) error {
	lock, err := locker.Acquire(ctx, "project", projectID, weblocker.WithFencing())
	if err != nil {
		return err
	}
	token, err := lock.Park(ctx, 10*time.Minute) // for all its time in the queue; the runs do not count
	if err == nil {
		err = queue.Enqueue(ctx, Job{projectID, token})
	}
	if err != nil && token != "" {
		// A run that does nothing finishes the hold. If the job was enqueued after all, it finds the hold ended.
		undo := locker.RunWithToken(context.WithoutCancel(ctx), "project", projectID, token, func(context.Context) error { return nil })
		if undo != nil && !errors.Is(undo, weblocker.ErrHoldEnded) {
			return errors.Join(err, fmt.Errorf("the project may stay locked until its parking ends: %w", undo))
		}
	}
	return err
}

// RunExports works until ctx ends. That also cancels the export under way, which leaves its lock
// parked for another worker. Close the locker once RunExports has returned.
func RunExports(ctx context.Context, locker *weblocker.WebLocker, queue JobQueue, export func(ctx context.Context, projectID string, fence int64) error) error {
	for ctx.Err() == nil {
		job, done, err := queue.Next(ctx)
		if err != nil {
			return err
		}
		err = locker.RunWithToken(ctx, "project", job.ProjectID, job.HoldToken, func(ctx context.Context) error {
			lock, held := weblocker.FromContext(ctx)
			if !held {
				return weblocker.ErrLockLost
			}
			fence, _ := lock.Fence() // give it to every write
			return export(ctx, job.ProjectID, fence)
		}, weblocker.WithAutoRenew(time.Hour))

		ended := errors.Is(err, weblocker.ErrNotAcquired) && errors.Is(err, weblocker.ErrHoldEnded)
		if ended {
			slog.Warn("the export is done already, or its lock has run out", "project", job.ProjectID)
		}
		done(err != nil && !ended)
	}
	return ctx.Err()
}
