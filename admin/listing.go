package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/contention/hotkeys"
	"github.com/weblock/weblock/internal/peek"
	"github.com/weblock/weblock/internal/wire"
	"github.com/weblock/weblock/weblocker"
)

// A coverage says how much of Redis a listing has. Its values are the JSON's.
type coverage string

const (
	complete    coverage = "complete"
	partial     coverage = "partial"
	unlisted    coverage = "unlisted"
	unavailable coverage = "unavailable"
)

const (
	maxLookUps = 256             // of this process's keys, when the scan falls short
	lookUpTime = 2 * time.Second // for all of them
)

// A listing is every lock that could be found at one time. It never changes.
type listing struct {
	readAt   time.Time
	coverage coverage
	notice   string  // why it is not complete
	locks    []*lock // longest first
	byKey    map[weblocker.Key]*lock
	totals   totals
	atLeast  bool            // the total of waiters is a minimum
	hotKeys  []hotkeys.Tally // all that the locker tracks, so that a filter can reach past the top ten
}

// A lister reads Redis and this process, within limits.
type lister struct {
	locker   *weblocker.WebLocker
	slow     time.Duration
	maxLocks int
	maxBytes int
	maxTime  time.Duration
}

func newLister(locker *weblocker.WebLocker) lister {
	return lister{locker: locker, slow: wire.DefaultSlow, maxLocks: 50_000, maxBytes: 32 << 20, maxTime: 5 * time.Second}
}

// storedLocks are what Redis said of each lock.
type storedLocks map[weblocker.Key]storedLock

// A storedLock is one lock as Redis gave it. The zero value means that Redis was not read.
type storedLock struct {
	weblocker.LockInfo
	sentAt, repliedAt time.Time // Redis read the lock between these two times
}

func (lr *lister) list() *listing {
	seen := make(storedLocks)
	ls := &listing{byKey: make(map[weblocker.Key]*lock)}
	ls.coverage, ls.notice = lr.scan(seen)
	if ls.coverage != complete {
		lr.lookUpLocal(seen)
	}

	// The snapshot comes after the scan, because merge relies on its being the newer of the two.
	queues := lr.locker.Snapshot()
	ls.readAt, ls.hotKeys = time.Now(), peek.At(lr.locker).HotKeys(math.MaxInt)
	for _, q := range queues {
		ls.add(lr.merge(q, seen[q.Key], ls.readAt))
	}
	for key, remote := range seen {
		if ls.byKey[key] == nil && remote.Held() {
			ls.add(lr.merge(weblocker.QueueInfo{Key: key}, remote, ls.readAt))
		}
	}
	slices.SortFunc(ls.locks, func(a, b *lock) int {
		return cmp.Or(cmp.Compare(b.longest, a.longest), cmp.Compare(a.name, b.name))
	})
	return ls
}

func (ls *listing) add(l *lock) {
	ls.locks, ls.byKey[l.local.Key] = append(ls.locks, l), l
	ls.totals.Locks++
	ls.totals.Holders += len(l.holders)
	ls.totals.Waiters += l.waiting
	ls.atLeast = ls.atLeast || l.atLeast
	for _, h := range l.holders {
		if h.Slow {
			ls.totals.Slow++
		}
	}
}

const findOthers = " Type namespace:id in the filter to look up any other."

// scan adds the locks in Redis to seen, which keeps them even if the scan is cut short.
// It returns how much of Redis it covered, and a notice if that was not all.
func (lr *lister) scan(seen storedLocks) (coverage, string) {
	ctx, cancel := context.WithTimeout(context.Background(), lr.maxTime)
	defer cancel()
	start, bytes := time.Now(), 0
	for info, err := range lr.locker.List(ctx, "") {
		switch bytes += size(info); {
		case errors.Is(err, errors.ErrUnsupported):
			return unlisted, "Locks named by a key function cannot be listed, so these are the ones that this process uses." + findOthers
		case scanForbidden(err):
			return unlisted, "This service's Redis user may not SCAN, so these are the locks that this process uses." + findOthers
		case err != nil && ctx.Err() != nil:
			return partial, fmt.Sprintf("The scan of Redis was stopped after %v, so locks may be missing.", lr.maxTime) + findOthers
		case err != nil:
			return unavailable, "Redis could not be read. This process's holders and waiters are shown; others may be missing. Cause: " + displayText(err.Error())
		case len(seen) == lr.maxLocks || bytes > lr.maxBytes:
			return partial, fmt.Sprintf("Redis has more than the page keeps, so the scan was stopped after %d locks.", len(seen)) + findOthers
		}
		seen[info.Key] = storedLock{info, start, time.Now()}
	}
	return complete, ""
}

// scanForbidden reports whether the ACL leaves out SCAN. That is a valid set-up, not an outage.
func scanForbidden(err error) bool {
	return redis.HasErrorPrefix(err, "NOPERM") && strings.Contains(err.Error(), "'scan'")
}

func size(info weblocker.LockInfo) int {
	n := len(info.Key.ID)
	for _, h := range info.Holders {
		n += len(h.Value)
		for _, other := range h.Others {
			n += len(other.Value)
		}
	}
	for _, w := range info.Waiters {
		n += len(w.Value)
	}
	return n
}

// lookUpLocal asks about the keys that the scan missed and this process uses,
// those that it has waited longest for first.
func (lr *lister) lookUpLocal(seen storedLocks) {
	queues := slices.DeleteFunc(lr.locker.Snapshot(), func(q weblocker.QueueInfo) bool { return seen[q.Key].Held() })
	slices.SortFunc(queues, func(a, b weblocker.QueueInfo) int { return cmp.Compare(longestWait(b), longestWait(a)) })
	queues = queues[:min(len(queues), maxLookUps)]

	found := make([]storedLock, len(queues))
	var wg sync.WaitGroup
	for i, q := range queues {
		wg.Go(func() { found[i] = lr.inspect(context.Background(), q.Key) })
	}
	wg.Wait()
	for i, q := range queues {
		seen[q.Key] = found[i]
	}
}

func longestWait(q weblocker.QueueInfo) time.Duration {
	if len(q.Waiters) == 0 {
		return 0
	}
	return q.Waiters[0].Waited
}

// inspect returns the zero storedLock on an error: the listing's notice already
// says that locks may be missing.
func (lr *lister) inspect(ctx context.Context, key weblocker.Key) storedLock {
	ctx, cancel := context.WithTimeout(ctx, lookUpTime)
	defer cancel()
	asked := time.Now()
	info, err := lr.locker.Inspect(ctx, key.Namespace, key.ID)
	if err != nil {
		return storedLock{}
	}
	return storedLock{info, asked, time.Now()}
}

// lookUp returns the lock with this key, or nil. It asks Redis if s may have missed it.
func (lr *lister) lookUp(ctx context.Context, ls *listing, key weblocker.Key) *lock {
	known := ls.byKey[key]
	alreadyRead := known != nil && known.readFromRedis
	if key.ID == "" || ls.coverage == complete || alreadyRead {
		return known
	}
	remote := lr.inspect(ctx, key)
	if !remote.Held() {
		return known
	}
	local := weblocker.QueueInfo{Key: key}
	if known != nil {
		local.Waiters = known.local.Waiters // the listing's holders are older than what Redis has just said
	}
	return lr.merge(local, remote, time.Now())
}
