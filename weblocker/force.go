package weblocker

import (
	"context"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// ForceRelease evicts whoever holds a lock now, and returns how many that was.
// Each holder's context is cancelled, in any process, and the next waiter is
// served. The evicted work may run on for a moment beside the next holder's.
func (l *WebLocker) ForceRelease(ctx context.Context, namespace, id string) (int, error) {
	info, err := l.core.operator.lookUp(ctx, Key{namespace, id}, wire.PrimaryOnly)
	if err != nil {
		return 0, err
	}
	return l.core.operator.evictHolders(ctx, info, func(Holder) (*wire.Victims, bool) { return nil, true })
}

// ForceReleaseValue is [WebLocker.ForceRelease] for the holder with this value
// only, and reports whether it still held the lock.
func (l *WebLocker) ForceReleaseValue(ctx context.Context, namespace, id, value string) (bool, error) {
	return l.core.operator.evict(ctx, Key{namespace, id}, value, nil)
}

// evict removes the holder with this value. With victims, it does so only if they are the ones at work.
func (op *operator) evict(ctx context.Context, key Key, value string, only *wire.Victims) (bool, error) {
	t, err := op.options.resolve(key)
	if err != nil {
		return false, err
	}
	if err := ctx.Err(); err != nil {
		return false, err
	}
	evicted, err := op.store.Evict(ctx, t.name, value, only)
	if err != nil {
		return false, storeError(ctx, err)
	}
	if evicted {
		op.stopLocalVictims(t.name, value, only)
		op.reporting.eviction(ctx, t.Key, value)
	}
	return evicted, nil
}

// stopLocalVictims spares the evicted holders in this process the wait for the store's message.
func (op *operator) stopLocalVictims(name, value string, only *wire.Victims) {
	if only == nil {
		op.driver.step(locktable.Message{Message: wire.Message{Kind: wire.Evicted, Key: name, Value: value}})
		return
	}
	for _, id := range only.IDs {
		if id == wire.FirstParticipant {
			id = value
		}
		op.driver.step(locktable.Message{Message: wire.Message{Kind: wire.Revoked, Key: name, Value: id}})
	}
}

// ForceReleaseHost is [WebLocker.ForceRelease] for every lock that
// [WebLocker.List] finds held by this host, as after its crash. On an error it
// returns how many it had evicted so far.
//
// A hold that has a hold token belongs to the hosts that are at work in it, whoever
// first took the lock. It is released, with its parkings, only if this host alone is at
// work. So a hold that is only parked is spared: a parking belongs to no process.
func (l *WebLocker) ForceReleaseHost(ctx context.Context, host string) (int, error) {
	if host == "" {
		return 0, invalidOption("the host is empty")
	}
	total := 0
	for info, err := range l.List(ctx, "") {
		if err != nil {
			return total, err
		}
		n, err := l.core.operator.evictHolders(ctx, info, func(h Holder) (*wire.Victims, bool) { return h.victims(), h.onlyOn(host) })
		if total += n; err != nil {
			return total, err
		}
	}
	return total, nil
}

// evictHolders names each victim, so a request that is late or repeated cannot hit the next holder.
func (op *operator) evictHolders(ctx context.Context, info LockInfo, choose func(Holder) (only *wire.Victims, chosen bool)) (n int, err error) {
	for _, h := range info.Holders {
		only, chosen := choose(h)
		if !chosen {
			continue
		}
		evicted, err := op.evict(ctx, info.Key, h.Value, only)
		if err != nil {
			return n, err
		}
		if evicted {
			n++
		}
	}
	return n, nil
}

// expire ends the leases on a lock as if they had run out, which leaves its parkings. If the
// lock is only parked, the parkings run out instead.
func (op *operator) expire(ctx context.Context, info LockInfo) error {
	_, err := op.evictHolders(ctx, info, func(h Holder) (*wire.Victims, bool) {
		if h.workerIDs == nil {
			return nil, true
		}
		return &wire.Victims{IDs: h.workerIDs, KeepParkings: true}, true
	})
	return err
}
