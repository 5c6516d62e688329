package main

import (
	"context"
	"errors"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// handOffs is more than one because a locker also polls when its subscription starts,
// which could pass for a message.
const handOffs = 3

// checkLocking runs the doctor's checks that take a real lock.
func (a *app) checkLocking(ctx context.Context, b *backend, key weblocker.Key, mayShare bool) []finding {
	lock := checkLock(ctx, b, key).of(allServers, "trial lock")
	if lock.bad() {
		return []finding{lock}
	}
	findings := []finding{lock}
	if mayShare {
		findings = append(findings, a.checkSharedLock(ctx, b, key).of(allServers, "shared lock"))
	}
	slowest, err := a.timeHandOffs(ctx, b, key)
	handOff := newFinding(statusOK, "a waiter in another locker had the lock within %s of its release", millisecondsText(slowest))
	if errors.Is(err, errNotWoken) {
		handOff = newFinding(statusWarning, "a waiter in another locker was not woken within %v of a release, so a busy lock passes on only at each poll", b.timeout).
			withFix("Fix pub/sub if that check warns, and let any proxy pass on what scripts publish. Failing that, shorten WithBackoff.")
	} else if err != nil {
		handOff = newFinding(statusFailed, "%v", err)
	}
	return append(findings, handOff.of(allServers, "hand-off"))
}

// checkSharedLock checks that a shared lock keeps out an exclusive one. That depends on
// the server's Lua and sorted sets, which the other checks hardly use.
func (a *app) checkSharedLock(ctx context.Context, b *backend, key weblocker.Key) finding {
	writer, err := a.connect() // another locker, since the reader's own would refuse without asking Redis
	if err != nil {
		return newFinding(statusFailed, "%v", err)
	}
	defer writer.close()
	options := []weblocker.LockOption{weblocker.WithNoWait(), weblocker.WithTTL(4 * b.timeout)}
	entered := false
	err = b.With(weblocker.WithShared()).RunWithLock(ctx, key.Namespace, key.ID, func(ctx context.Context) error {
		return writer.RunWithLock(ctx, key.Namespace, key.ID, func(context.Context) error {
			entered = true
			return nil
		}, options...)
	}, options...)
	switch {
	case entered:
		return newFinding(statusUnsafe, "a writer got the lock while a reader held it").withFix("Take no shared or limited locks on this server.")
	case errors.Is(err, weblocker.ErrLocked):
		return newFinding(statusOK, "a reader kept a writer out")
	}
	return newFinding(statusFailed, "%v", err)
}

// checkLock takes, reads, extends and releases a lock. It asks for no fencing token,
// which Redis would remember after the release.
func checkLock(ctx context.Context, b *backend, key weblocker.Key) finding {
	began := time.Now()
	err := b.RunWithLock(ctx, key.Namespace, key.ID, func(ctx context.Context) error {
		lock, _ := weblocker.FromContext(ctx)
		if lock == nil {
			return weblocker.ErrLockLost
		}
		info, err := b.Inspect(ctx, key.Namespace, key.ID)
		if err == nil && !info.Held() {
			err = errors.New("the lock was taken, but Redis does not have it")
		}
		if err == nil {
			err = lock.Extend(ctx, 5*b.timeout)
		}
		if err == nil {
			err = lock.Release(ctx) // RunWithLock would only log a failure
		}
		return err
	}, weblocker.WithNoWait(), weblocker.WithTTL(4*b.timeout))
	if err != nil {
		return newFinding(statusFailed, "%v", err)
	}
	return newFinding(statusOK, "taken, read, extended and released in %s", millisecondsText(time.Since(began)))
}

var errNotWoken = errors.New("the waiter was not woken")

// timeHandOffs passes a lock back and forth between two lockers, and returns the longest
// that took. They poll so seldom that only a message can wake them within the timeout.
func (a *app) timeHandOffs(ctx context.Context, b *backend, key weblocker.Key) (slowest time.Duration, err error) {
	poll := 3 * b.timeout
	var lockers [2]*backend
	for i := range lockers {
		lockers[i], err = a.connect(weblocker.WithBackoff(poll, poll), weblocker.WithJitter(0),
			weblocker.WithTicketTTL(3*poll), weblocker.WithTTL(3*poll), weblocker.WithMaxWait(poll), weblocker.WithObserver(observeRefusal))
		if err != nil {
			return 0, err
		}
		defer lockers[i].close()
	}
	lock, err := lockers[0].Acquire(ctx, key.Namespace, key.ID)
	for i := 1; i <= handOffs && err == nil; i++ {
		var took time.Duration
		lock, took, err = handOff(ctx, lock, lockers[i%2], b.timeout)
		slowest = max(slowest, took)
	}
	if lock != nil {
		err = errors.Join(err, lock.Release(ctx))
	}
	return slowest, err
}

// refusalKey is the context key of a function to call when an attempt ends without the lock. That need
// not be a refusal: if the locker's clean-up of its last hold replaces the attempt, no other event follows.
type refusalKey struct{}

func observeRefusal(ctx context.Context, e weblocker.Event) {
	if refused, ok := ctx.Value(refusalKey{}).(context.CancelFunc); ok && e.Kind == weblocker.EventAttempt && e.Err != nil {
		refused()
	}
}

// handOff releases held once successor is waiting for it. It returns the successor's
// lock, perhaps with an error, and the time from the release to that grant.
func handOff(ctx context.Context, held *weblocker.Lock, successor *backend, limit time.Duration) (*weblocker.Lock, time.Duration, error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	asking, refused := context.WithCancel(ctx)
	defer refused()

	var began time.Time // set before released has a value
	released := make(chan error, 1)
	go func() { // until the successor has been refused once, or has returned
		<-asking.Done()
		began = time.Now()
		released <- held.Release(ctx)
		select {
		case <-time.After(limit):
			giveUp(errNotWoken)
		case <-ctx.Done():
		}
	}()
	next, err := successor.Acquire(context.WithValue(ctx, refusalKey{}, refused), held.Key().Namespace, held.Key().ID)
	granted := time.Now()
	if err == nil && asking.Err() == nil {
		err = errors.New("a second locker got the lock while the first held it")
	} else if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	refused()
	if releasing := <-released; releasing != nil {
		err = releasing
	}
	return next, granted.Sub(began), err
}
