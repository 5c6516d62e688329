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
	return l.core.operator.evictHolders(ctx, info, func(Holder) bool { return true })
}

// ForceReleaseValue is [WebLocker.ForceRelease] for the holder with this value
// only, and reports whether it still held the lock.
func (l *WebLocker) ForceReleaseValue(ctx context.Context, namespace, id, value string) (bool, error) {
	return l.core.operator.evict(ctx, Key{namespace, id}, value)
}

func (op *operator) evict(ctx context.Context, key Key, value string) (bool, error) {
	t, err := op.options.resolve(key)
	if err != nil {
		return false, err
	}
	if err := ctx.Err(); err != nil {
		return false, err
	}
	evicted, err := op.store.Evict(ctx, t.name, value)
	if err != nil {
		return false, storeError(ctx, err)
	}
	if evicted {
		// A holder in this process need not wait for the store's message.
		op.driver.step(locktable.Message{Message: wire.Message{Kind: wire.Evicted, Key: t.name, Value: value}})
		op.reporting.eviction(ctx, t.Key, value)
	}
	return evicted, nil
}

// ForceReleaseHost is [WebLocker.ForceRelease] for every lock that
// [WebLocker.List] finds held by this host, as after its crash. On an error it
// returns how many it had evicted so far.
func (l *WebLocker) ForceReleaseHost(ctx context.Context, host string) (int, error) {
	if host == "" {
		return 0, invalidOption("the host is empty")
	}
	total := 0
	for info, err := range l.List(ctx, "") {
		if err != nil {
			return total, err
		}
		n, err := l.core.operator.evictHolders(ctx, info, func(h Holder) bool { return h.Host == host })
		if total += n; err != nil {
			return total, err
		}
	}
	return total, nil
}

// evictHolders names each victim, so a request that is late or repeated cannot hit the next holder.
func (op *operator) evictHolders(ctx context.Context, info LockInfo, chosen func(Holder) bool) (n int, err error) {
	for _, h := range info.Holders {
		if !chosen(h) {
			continue
		}
		evicted, err := op.evict(ctx, info.Key, h.Value)
		if err != nil {
			return n, err
		}
		if evicted {
			n++
		}
	}
	return n, nil
}
