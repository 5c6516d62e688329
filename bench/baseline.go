package main

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

var compareAndDelete = redis.NewScript(`
if redis.call('get', KEYS[1]) == ARGV[1] then
	return redis.call('del', KEYS[1])
end
return 0`)

// plainLock is the lock that people write by hand.
type plainLock struct {
	client *redis.Client
	pause  time.Duration // between attempts
	id     string
	count  atomic.Int64
}

// acquire returns the value that it has set.
func (p *plainLock) acquire(ctx context.Context, key string) (string, error) {
	value := p.id + strconv.FormatInt(p.count.Add(1), 10)
	for {
		if won, err := p.client.SetNX(ctx, key, value, lease).Result(); won || err != nil {
			return value, err
		}
		time.Sleep(p.pause)
	}
}

func (p *plainLock) release(key, value string) error {
	deleted, err := compareAndDelete.Run(context.Background(), p.client, []string{key}, value).Bool()
	if err == nil && !deleted {
		return errors.New("the lock was lost")
	}
	return err
}

// lockWith is the lockFunc that takes the lock through acquire.
func (p *plainLock) lockWith(acquire func(context.Context, string) (string, error)) lockFunc {
	return func(ctx context.Context, key string, hold func(context.Context) error) error {
		value, err := acquire(ctx, key)
		if err != nil {
			return err
		}
		_ = hold(ctx)
		return p.release(key, value)
	}
}

func openSetNX(client *redis.Client) (lockFunc, error) {
	p := &plainLock{client: client, id: rand.Text()}
	return p.lockWith(p.acquire), nil
}

func openPolling(client *redis.Client) (lockFunc, error) {
	p := &plainLock{client: client, id: rand.Text(), pause: 50 * time.Millisecond}
	var queues sync.Map // a channel for each of the scenario's keys; its senders are served in order
	return p.lockWith(func(ctx context.Context, key string) (string, error) {
		entry, ok := queues.Load(key)
		if !ok {
			entry, _ = queues.LoadOrStore(key, make(chan struct{}, 1))
		}
		queue := entry.(chan struct{})
		queue <- struct{}{}
		defer func() { <-queue }()
		return p.acquire(ctx, key)
	}), nil
}
