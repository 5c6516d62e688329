package main

import (
	"context"
	"math"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
)

const (
	namespace = "bench"
	// lease is weblock's default, and so everyone's: nobody renews during a race.
	lease = 30 * time.Second
)

// lockFunc waits for the lock on key until ctx ends, runs hold, and releases.
// hold never fails; it has the shape that weblock takes.
type lockFunc func(ctx context.Context, key string, hold func(context.Context) error) error

// A kind says what a contender is compared with.
type kind uint8

const (
	baseline kind = iota // a lock written by hand, shown for scale
	library              // ours are compared with the best of these
	ours
)

// contender is one way to lock.
type contender struct {
	name     string
	settings string // printed with the results
	kind     kind
	// open is called once in a worker, whose exit closes what it made.
	open    func(client *redis.Client) (lockFunc, error)
	options []weblocker.Option // of one of ours
}

var contenders = []contender{
	weblock("weblock", "defaults, with metrics on and a wait limit that is never reached"),
	weblock("weblock-relay", "the same, with `WithRelay(100*time.Millisecond)`", weblocker.WithRelay(100*time.Millisecond)),
	weblock("weblock-background", "the same as weblock, with `WithBackgroundRelease()`", weblocker.WithBackgroundRelease()),
	{name: "redsync", open: openRedsync, kind: library, settings: "its default retry delay of 50 to 250 ms, with unlimited tries"},
	{name: "redislock", open: openRedislock, kind: library, settings: "a retry every millisecond"},
	{
		name: "rueidislock", open: openRueidislock, kind: library,
		settings: "`KeyMajority: 1`, `NoLoopTracking`, and 2 s for a request instead of 20 ms, on its own client",
	},
	{name: "polling", open: openPolling, settings: "`SET NX` every 50 ms, by the first in a local queue, which advances when that caller acquires"},
	{name: "setnx", open: openSetNX, settings: "bare `SET NX`, retried at once, and a compare-and-delete script"},
}

func weblock(name, settings string, opts ...weblocker.Option) contender {
	open := func(client *redis.Client) (lockFunc, error) {
		locker, err := newLocker(client, prometheus.NewRegistry(), opts...)
		return func(ctx context.Context, key string, hold func(context.Context) error) error {
			return locker.RunWithLock(ctx, namespace, key, hold)
		}, err
	}
	return contender{name: name, settings: settings, kind: ours, open: open, options: opts}
}

func openMiddleware(client *redis.Client, opts []weblocker.Option) (guard, error) {
	locker, err := newLocker(client, prometheus.NewRegistry(), opts...)
	if err != nil {
		return nil, err
	}
	return middleware.Lock(locker, namespace, middleware.PathValue("id")), nil
}

// newLocker makes the locker that every figure is measured on.
func newLocker(client *redis.Client, metrics prometheus.Registerer, opts ...weblocker.Option) (*weblocker.WebLocker, error) {
	// The default wait limit would end a long race. One that is never reached costs the same.
	defaults := []weblocker.Option{weblocker.WithMetrics(metrics), weblocker.WithMaxWait(24 * time.Hour)}
	return weblocker.New(client, append(defaults, opts...)...)
}

func openRedsync(client *redis.Client) (lockFunc, error) {
	locker := redsync.New(goredis.NewPool(client))
	opts := []redsync.Option{redsync.WithExpiry(lease), redsync.WithTries(math.MaxInt)}
	return func(ctx context.Context, key string, hold func(context.Context) error) error {
		mutex := locker.NewMutex(key, opts...)
		if err := mutex.LockContext(ctx); err != nil {
			return err
		}
		_ = hold(ctx)
		_, err := mutex.Unlock()
		return err
	}, nil
}

func openRedislock(client *redis.Client) (lockFunc, error) {
	locker := redislock.New(client)
	opts := &redislock.Options{RetryStrategy: redislock.LinearBackoff(time.Millisecond)}
	return func(ctx context.Context, key string, hold func(context.Context) error) error {
		lock, err := locker.Obtain(ctx, key, lease, opts)
		if err != nil {
			return err
		}
		_ = hold(ctx)
		return lock.Release(context.Background())
	}, nil
}

func openRueidislock(client *redis.Client) (lockFunc, error) {
	locker, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption:   rueidis.ClientOption{InitAddress: []string{client.Options().Addr}},
		KeyMajority:    1,
		NoLoopTracking: true,
		KeyValidity:    lease,
		TryNextAfter:   2 * time.Second, // a busy machine must not make it abandon a request
	})
	return func(ctx context.Context, key string, hold func(context.Context) error) error {
		held, release, err := locker.WithContext(ctx, key)
		if err != nil {
			return err
		}
		defer release()
		return hold(held)
	}, err
}
