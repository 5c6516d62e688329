package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// A coverage says how much of Redis a survey has. Its values are the JSON's.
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

// A survey is every lock that could be found at one time. It never changes.
type survey struct {
	taken    time.Time
	coverage coverage
	notice   string  // why it is not complete
	locks    []*lock // longest first
	byKey    map[weblocker.Key]*lock
	totals   totals
	atLeast  bool // the total of waiters is a minimum
	hotKeys  []hotkeys.Tally
}

// A surveyor reads Redis and this process, within limits.
type surveyor struct {
	locker   *weblocker.WebLocker
	slow     time.Duration
	maxLocks int
	maxBytes int
	maxTime  time.Duration
}

func newSurveyor(locker *weblocker.WebLocker) surveyor {
	return surveyor{locker: locker, slow: wire.DefaultSlow, maxLocks: 50_000, maxBytes: 32 << 20, maxTime: 5 * time.Second}
}

// sightings are what Redis said of each lock.
type sightings map[weblocker.Key]sighting

type sighting struct {
	weblocker.LockInfo
	asked, answered time.Time // Redis read it between the two
}

func (v *surveyor) take() *survey {
	seen := make(sightings)
	s := &survey{byKey: make(map[weblocker.Key]*lock)}
	s.coverage, s.notice = v.scan(seen)
	if s.coverage != complete {
		v.lookUpLocal(seen)
	}

	// This process comes last, so that what it says is never the older news.
	queues := v.locker.Snapshot()
	s.taken, s.hotKeys = time.Now(), peek.At(v.locker).HotKeys(maxHotKeys)
	for _, q := range queues {
		s.add(v.merge(q, seen[q.Key], s.taken))
	}
	for key, remote := range seen {
		if s.byKey[key] == nil && remote.Held() {
			s.add(v.merge(weblocker.QueueInfo{Key: key}, remote, s.taken))
		}
	}
	slices.SortFunc(s.locks, func(a, b *lock) int {
		return cmp.Or(cmp.Compare(b.longest, a.longest), cmp.Compare(a.name, b.name))
	})
	return s
}

func (s *survey) add(l *lock) {
	s.locks, s.byKey[l.local.Key] = append(s.locks, l), l
	s.totals.Locks++
	s.totals.Holders += len(l.holders)
	s.totals.Waiters += l.waiting
	s.atLeast = s.atLeast || l.atLeast
	for _, h := range l.holders {
		if h.Slow {
			s.totals.Slow++
		}
	}
}

const findOthers = " Type namespace:id in the filter to look up any other."

// scan keeps what it found, however it ends.
func (v *surveyor) scan(seen sightings) (coverage, string) {
	ctx, cancel := context.WithTimeout(context.Background(), v.maxTime)
	defer cancel()
	start, bytes := time.Now(), 0
	for info, err := range v.locker.List(ctx, "") {
		switch bytes += size(info); {
		case errors.Is(err, errors.ErrUnsupported):
			return unlisted, "Locks named by a key function cannot be listed, so these are the ones that this process uses." + findOthers
		case scanForbidden(err):
			return unlisted, "This service's Redis user may not SCAN, so these are the locks that this process uses." + findOthers
		case err != nil && ctx.Err() != nil:
			return partial, fmt.Sprintf("The scan of Redis was stopped after %v, so locks may be missing.", v.maxTime) + findOthers
		case err != nil:
			return unavailable, "Redis could not be read. This process's holders and waiters are shown; others may be missing. Cause: " + text(err.Error())
		case len(seen) == v.maxLocks || bytes > v.maxBytes:
			return partial, fmt.Sprintf("Redis has more than the page keeps, so the scan was stopped after %d locks.", len(seen)) + findOthers
		}
		seen[info.Key] = sighting{info, start, time.Now()}
	}
	return complete, ""
}

// scanForbidden tells a sound ACL, which leaves SCAN out, from a failing Redis.
func scanForbidden(err error) bool {
	return redis.HasErrorPrefix(err, "NOPERM") && strings.Contains(err.Error(), "'scan'")
}

func size(info weblocker.LockInfo) int {
	n := len(info.Key.ID)
	for _, h := range info.Holders {
		n += len(h.Value)
	}
	for _, w := range info.Waiters {
		n += len(w.Value)
	}
	return n
}

// lookUpLocal asks about the keys that the scan missed and this process uses,
// those that it has waited longest for first.
func (v *surveyor) lookUpLocal(seen sightings) {
	queues := slices.DeleteFunc(v.locker.Snapshot(), func(q weblocker.QueueInfo) bool { return seen[q.Key].Held() })
	slices.SortFunc(queues, func(a, b weblocker.QueueInfo) int { return cmp.Compare(longestWait(b), longestWait(a)) })
	queues = queues[:min(len(queues), maxLookUps)]

	found := make([]sighting, len(queues))
	var wg sync.WaitGroup
	for i, q := range queues {
		wg.Go(func() { found[i] = v.inspect(context.Background(), q.Key) })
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

// inspect returns the zero sighting on an error: the survey's notice already
// says that locks may be missing.
func (v *surveyor) inspect(ctx context.Context, key weblocker.Key) sighting {
	ctx, cancel := context.WithTimeout(ctx, lookUpTime)
	defer cancel()
	asked := time.Now()
	info, err := v.locker.Inspect(ctx, key.Namespace, key.ID)
	if err != nil {
		return sighting{}
	}
	return sighting{info, asked, time.Now()}
}

// lookUp returns the lock with this key, or nil. It asks Redis if s may have missed it.
func (v *surveyor) lookUp(ctx context.Context, s *survey, key weblocker.Key) *lock {
	known := s.byKey[key]
	if key.ID == "" || s.coverage == complete || known != nil && known.sighted {
		return known
	}
	remote := v.inspect(ctx, key)
	if !remote.Held() {
		return known
	}
	local := weblocker.QueueInfo{Key: key}
	if known != nil {
		local.Waiters = known.local.Waiters // its holders are older news than Redis's
	}
	return v.merge(local, remote, time.Now())
}
