package weblocker

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/contention"
	"github.com/weblock/weblock/internal/contention/reports"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// inspectAtOnce is how many locks List asks about together, and so has batched.
const inspectAtOnce = 128

// An operator reads and frees other callers' locks. Its requests go straight to the store, not through the lock table.
type operator struct {
	options   *lockerOptions
	lockerID  string
	store     wire.Store
	driver    *driver
	reporting *reporting
}

// LockInfo is a lock as Redis has it.
//
// The counts of waiters, the times held and the deadlock come from reports that each locker writes
// in the background. A locker keeps reports for 1,000 keys: first those whose holders wait for
// other locks, of which it takes up to 2,000, then the longest queues. Locks that could be on a
// cycle are written and searched before all others. Each second it writes 1,000 reports at most,
// and reads 1,000 locks at most to find deadlocks. A Redis that is out of memory takes no reports.
// A holder with no report counts from when it asked, by its own clock.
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
	// or never does, as with weblock's release 1, another kind of client or a quorum.
	AtLeast bool
	// Deadlock is the one that a holder is in, or nil.
	Deadlock *Deadlock

	waitsFor []Key // the locks that its holders wait for
}

// Held reports whether anyone has the lock.
func (i LockInfo) Held() bool { return len(i.Holders) > 0 }

// Inspect reads a lock without taking or changing it.
func (l *WebLocker) Inspect(ctx context.Context, namespace, id string) (LockInfo, error) {
	return l.core.operator.lookUp(ctx, Key{namespace, id}, wire.AnyServer)
}

func (op *operator) lookUp(ctx context.Context, key Key, from wire.Source) (LockInfo, error) {
	t, err := op.options.resolve(key)
	if err != nil {
		return LockInfo{}, err
	}
	info, lock, err := op.inspect(ctx, t, from)
	if from == wire.AnyServer { // a look-up on the primary is for an eviction, which must not wait for a search
		info.Deadlock = make(knownDeadlocks).of(ctx, op.store, t.name, lock)
	}
	return info, err
}

func (op *operator) inspect(ctx context.Context, t target, from wire.Source) (LockInfo, *reports.Lock, error) {
	info := LockInfo{Key: t.Key}
	if err := ctx.Err(); err != nil {
		return info, nil, err
	}
	state, err := op.store.Inspect(ctx, t.name, from)
	if err != nil {
		return info, nil, storeError(ctx, err)
	}
	now := time.Now()
	lock := reports.Read(state, now)
	op.driver.read(func(table *locktable.Table, _ wire.Time) { info.WaitingHere = table.QueueLength(t.name) })
	lock.Correct(op.lockerID, info.WaitingHere)
	info.Waiting, info.AtLeast = lock.Waiting()
	for i, entry := range state.Holders {
		h := describeHolder(entry.Value)
		h.TTL, h.Since, info.Mode = entry.Time, lock.Holders[i].Since, h.Mode
		h.MayIncludeWait = lock.Holders[i].MayIncludeWait
		info.Holders = append(info.Holders, h.withHoldState(&entry.HoldState, now))
		for _, wait := range lock.Holders[i].Waits {
			info.waitsFor = append(info.waitsFor, Key{wait.Key.Namespace, wait.Key.ID})
		}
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
		if err := l.core.operator.list(ctx, namespace, func(info LockInfo) bool { return yield(info, nil) }); err != nil {
			yield(LockInfo{}, err)
		}
	}
}

func (op *operator) list(ctx context.Context, namespace string, yield func(LockInfo) bool) error {
	prefix := op.options.prefix
	if namespace != "" {
		if err := checkNamespace(namespace); err != nil {
			return err
		}
		prefix += namespace + ":"
	}
	if op.options.keyFunc != nil {
		return fmt.Errorf("%w: locks named by a key function cannot be listed", errors.ErrUnsupported)
	}
	var failed error
	deadlocks := make(knownDeadlocks)
	err := op.store.Scan(ctx, prefix, func(names []string) bool {
		for chunk := range slices.Chunk(names, inspectAtOnce) {
			var infos []LockInfo
			if infos, failed = op.inspectAll(ctx, chunk, deadlocks); failed != nil {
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

func (op *operator) inspectAll(ctx context.Context, names []string, deadlocks knownDeadlocks) ([]LockInfo, error) {
	infos, locks, errs := make([]LockInfo, len(names)), make([]*reports.Lock, len(names)), make([]error, len(names))
	var wg sync.WaitGroup
	for i, name := range names {
		if key, ok := op.options.keyOf(name); ok { // not a helper key
			wg.Go(func() { infos[i], locks[i], errs[i] = op.inspect(ctx, target{key, name}, wire.AnyServer) })
		}
	}
	wg.Wait()
	for i, err := range errs {
		if err != nil {
			return nil, err
		}
		infos[i].Deadlock = deadlocks.of(ctx, op.store, names[i], locks[i])
	}
	return infos, nil
}

// knownDeadlocks has the deadlocks that one inspection or listing has met, by lock.
type knownDeadlocks map[string]*Deadlock

// of returns the deadlock that a lock is in, or nil. It reads other locks only if a
// holder's own locker has found one, so it shows no cycle that has not been confirmed.
func (known knownDeadlocks) of(ctx context.Context, store wire.Store, name string, lock *reports.Lock) *Deadlock {
	if known[name] != nil || lock == nil || !lock.Deadlocked() {
		return known[name]
	}
	for _, cycle := range contention.ConfirmedCycles(ctx, store, name) {
		dl := describeCycle(cycle)
		for _, link := range cycle {
			known[link.Held.Name] = dl
		}
	}
	return known[name]
}
