package weblocker

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/contention/reports"
	"github.com/weblock/weblock/internal/wire"
)

// inspectAtOnce is how many locks List asks about together, and so has batched.
const inspectAtOnce = 128

// LockInfo is a lock as Redis has it.
type LockInfo struct {
	Key     Key
	Mode    Mode // empty if it is not held
	Holders []Holder
	// Waiters has the first waiter of each process, in the order of service.
	// [WebLocker.Snapshot] in that process shows the others.
	Waiters []Waiter
	// Waiting counts the callers that wait in all processes, as of 2 s ago at most.
	// WaitingHere of them are this locker's.
	Waiting, WaitingHere int
	// AtLeast means that more may be waiting: a process has yet to give its count,
	// or never does, as with release 1, another kind of client or a quorum.
	AtLeast bool
	// Deadlock is the one that a holder is in, or nil.
	Deadlock *Deadlock
}

// Held reports whether anyone has the lock.
func (i LockInfo) Held() bool { return len(i.Holders) > 0 }

// Inspect reads a lock without taking or changing it.
func (l *WebLocker) Inspect(ctx context.Context, namespace, id string) (LockInfo, error) {
	return l.lookUp(ctx, Key{namespace, id}, wire.AnyServer)
}

func (l *WebLocker) lookUp(ctx context.Context, key Key, from wire.Source) (LockInfo, error) {
	t, err := l.core.resolve(key)
	if err != nil {
		return LockInfo{}, err
	}
	info, lock, err := l.core.inspect(ctx, t, from)
	if from == wire.AnyServer { // or it is for an eviction, which must not wait for a search
		info.Deadlock = make(knownDeadlocks).of(ctx, l.core, t.name, lock)
	}
	return info, err
}

func (c *core) inspect(ctx context.Context, t target, from wire.Source) (LockInfo, *reports.Lock, error) {
	info := LockInfo{Key: t.Key}
	if err := ctx.Err(); err != nil {
		return info, nil, err
	}
	state, err := c.store.Inspect(ctx, t.name, from)
	if err != nil {
		return info, nil, storeError(ctx, err)
	}
	lock := reports.Read(state, time.Now())
	c.mu.Lock()
	info.WaitingHere = c.table.QueueLength(t.name)
	c.mu.Unlock()
	lock.Correct(c.signer.ID(), info.WaitingHere)
	info.Waiting, info.AtLeast = lock.Waiting()
	for i, entry := range state.Holders {
		h := describeHolder(entry.Value)
		h.TTL, h.Since, info.Mode = entry.Time, lock.Holders[i].Since, h.Mode
		h.Parked, h.Resting = entry.Parked, h.Resting || entry.InMinHold
		info.Holders = append(info.Holders, h)
	}
	for i, entry := range state.Waiters {
		info.Waiters = append(info.Waiters, Waiter{Caller: describeHolder(entry.Value).Caller, Waited: entry.Time, Behind: lock.Behind(lock.Tickets[i])})
	}
	return info, lock, nil
}

// List yields the held locks of a namespace, or of all if it is "", in no
// order. It walks every primary with SCAN, so a lock that comes or goes
// meanwhile may be missed. An error is the last thing yielded. With
// [WithKeyFunc], which cannot be run backwards, that is [errors.ErrUnsupported].
func (l *WebLocker) List(ctx context.Context, namespace string) iter.Seq2[LockInfo, error] {
	return func(yield func(LockInfo, error) bool) {
		if err := l.core.list(ctx, namespace, func(info LockInfo) bool { return yield(info, nil) }); err != nil {
			yield(LockInfo{}, err)
		}
	}
}

func (c *core) list(ctx context.Context, namespace string, yield func(LockInfo) bool) error {
	prefix := c.prefix
	if namespace != "" {
		if err := checkNamespace(namespace); err != nil {
			return err
		}
		prefix += namespace + ":"
	}
	if c.keyFunc != nil {
		return fmt.Errorf("%w: locks named by a key function cannot be listed", errors.ErrUnsupported)
	}
	var failed error
	deadlocks := make(knownDeadlocks)
	err := c.store.Scan(ctx, prefix, func(names []string) bool {
		for chunk := range slices.Chunk(names, inspectAtOnce) {
			var infos []LockInfo
			if infos, failed = c.inspectAll(ctx, chunk, deadlocks); failed != nil {
				return false
			}
			for _, info := range infos {
				if info.Held() && !yield(info) {
					failed = errListStopped
					return false
				}
			}
		}
		return true
	})
	switch {
	case errors.Is(failed, errListStopped):
		return nil
	case failed == nil && err != nil:
		return storeError(ctx, err)
	}
	return failed
}

var errListStopped = errors.New("the loop has ended")

func (c *core) inspectAll(ctx context.Context, names []string, deadlocks knownDeadlocks) ([]LockInfo, error) {
	infos, locks, errs := make([]LockInfo, len(names)), make([]*reports.Lock, len(names)), make([]error, len(names))
	var wg sync.WaitGroup
	for i, name := range names {
		if key, ok := c.keyOf(name); ok { // not a helper key
			wg.Go(func() { infos[i], locks[i], errs[i] = c.inspect(ctx, target{key, name}, wire.AnyServer) })
		}
	}
	wg.Wait()
	for i, err := range errs {
		if err != nil {
			return nil, err
		}
		infos[i].Deadlock = deadlocks.of(ctx, c, names[i], locks[i])
	}
	return infos, nil
}
