package weblocker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// In these examples one local locker stands for every process. Across processes
// each has its own, from weblocker.Open, and the token travels as a string.

// Service A holds a project and calls service B, which needs the same lock.
func ExampleLock_HoldToken() {
	ctx := context.Background()
	locker, _ := weblocker.NewLocal()
	defer locker.Close(ctx)

	serviceB := func(token string) error {
		lock, err := locker.Resume(ctx, "project", "7", token)
		if err != nil {
			return err
		}
		_, fenced := lock.Fence() // work under lock.Context(), which ends on a loss
		fmt.Println("B has A's fence:", fenced)
		_, err = lock.Park(ctx, 0)
		return err
	}
	err := locker.RunWithLock(ctx, "project", "7", func(ctx context.Context) error {
		lock, _ := weblocker.FromContext(ctx)
		token, err := lock.HoldToken(ctx)
		if err != nil {
			return err
		}
		return serviceB(token)
	}, weblocker.WithFencing())
	fmt.Println(err)
	// Output:
	// B has A's fence: true
	// <nil>
}

// A request hands its lock to a queued job, with no gap.
func ExampleLock_Park() {
	ctx := context.Background()
	locker, _ := weblocker.NewLocal()
	defer locker.Close(ctx)

	lock, err := locker.Acquire(ctx, "project", "7")
	if err != nil {
		log.Panic(err)
	}
	token, err := lock.Park(ctx, 10*time.Minute) // long enough for the queue and every retry
	if err != nil {
		log.Panic(err)
	}
	_, err = locker.Acquire(ctx, "project", "7", weblocker.WithNoWait())
	fmt.Println("taken while the job is queued:", errors.Is(err, weblocker.ErrLocked))

	job := func(context.Context) error { return nil }
	fmt.Println("done:", locker.RunWithToken(ctx, "project", "7", token, job, weblocker.WithAutoRenew(time.Hour)))
	// Output:
	// taken while the job is queued: true
	// done: <nil>
}

// A queue delivers a job three times. The first run fails, and the second finishes the hold.
func ExampleWebLocker_RunWithToken() {
	ctx := context.Background()
	locker, _ := weblocker.NewLocal()
	defer locker.Close(ctx)

	lock, err := locker.Acquire(ctx, "project", "7", weblocker.WithFencing())
	if err != nil {
		log.Panic(err)
	}
	lastFence, _ := lock.Fence()
	token, err := lock.Park(ctx, 10*time.Minute) // for the time in the queue: the runs do not count
	if err != nil {
		log.Panic(err)
	}
	for _, result := range []error{errors.New("the disk is full"), nil, nil} {
		err := locker.RunWithToken(ctx, "project", "7", token, func(ctx context.Context) error {
			lock, _ := weblocker.FromContext(ctx)
			fence, _ := lock.Fence()
			fmt.Println("runs with a higher fencing token:", fence > lastFence)
			lastFence = fence
			return result
		})
		if errors.Is(err, weblocker.ErrHoldEnded) {
			fmt.Println("nothing left to do")
		} else {
			fmt.Println("result:", err)
		}
	}
	// Output:
	// runs with a higher fencing token: true
	// result: the disk is full
	// runs with a higher fencing token: true
	// result: <nil>
	// nothing left to do
}

// "Someone is editing", kept by heartbeats that may reach any instance.
func ExampleWebLocker_Resume() {
	ctx := context.Background()
	locker, _ := weblocker.NewLocal()
	defer locker.Close(ctx)

	lock, err := locker.Acquire(ctx, "doc", "7", weblocker.WithNoWait())
	if err != nil {
		log.Panic(err)
	}
	token, err := lock.Park(ctx, 30*time.Second) // the tab keeps the token
	if err != nil {
		log.Panic(err)
	}
	heartbeat := func() error {
		lock, err := locker.Resume(ctx, "doc", "7", token)
		if err == nil {
			_, err = lock.Park(ctx, 30*time.Second)
		}
		return err
	}
	fmt.Println("heartbeat:", heartbeat())

	// Closing finishes the hold, so that a heartbeat that overlaps it cannot park the lock again.
	save := func(context.Context) error { return nil }
	fmt.Println("closed:", locker.RunWithToken(ctx, "doc", "7", token, save))
	fmt.Println("ended:", errors.Is(heartbeat(), weblocker.ErrHoldEnded))
	// Output:
	// heartbeat: <nil>
	// closed: <nil>
	// ended: true
}
