package hotkeys

import (
	"cmp"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/throttle"
)

const (
	// A key is hot from its hotAfter-th refusal, until it has had none for coolAfter.
	hotAfter  = 5
	coolAfter = time.Minute

	// There are at most maxWarnings in any warnEvery, and one for each key.
	warnEvery   = 10 * time.Second
	maxWarnings = 10
)

// A Warning is the refusals of one key since its last warning.
type Warning struct {
	Key
	Refused int
	Queue   int    // the longest that any of them found
	Holder  string // the last value seen holding the lock
}

// Alarms decides when to warn of a hot key. The zero value is ready for use.
type Alarms struct {
	keys    map[Key]*alarm
	limiter *throttle.Throttle[Key]
}

type alarm struct {
	pending Warning
	total   int
	last    time.Time
}

// Refused counts a refusal, and reports whether a warning is now due.
func (a *Alarms) Refused(now time.Time, key Key, queue int, holder string) bool {
	if a.keys == nil {
		a.keys, a.limiter = make(map[Key]*alarm), throttle.New[Key](warnEvery, maxWarnings)
	}
	k := a.keys[key]
	if k == nil || now.Sub(k.last) >= coolAfter {
		makeRoom(a.keys, key, func(k *alarm) int {
			if now.Sub(k.last) >= coolAfter {
				return 0
			}
			return k.total
		})
		k = new(alarm)
		a.keys[key] = k
	}
	k.total, k.last = k.total+1, now
	k.pending = Warning{key, k.pending.Refused + 1, max(k.pending.Queue, queue), cmp.Or(holder, k.pending.Holder)}
	return k.total >= hotAfter
}

// Due returns the warnings to give now, worst first, and whether the rate limit held any back.
func (a *Alarms) Due(now time.Time) (warnings []Warning, owed bool) {
	var hot []*alarm
	for key, k := range a.keys {
		if now.Sub(k.last) >= coolAfter {
			delete(a.keys, key)
		} else if k.total >= hotAfter && k.pending.Refused > 0 {
			hot = append(hot, k)
		}
	}
	slices.SortFunc(hot, func(a, b *alarm) int { return cmp.Compare(b.pending.Refused, a.pending.Refused) })
	for _, k := range hot {
		if _, ok := a.limiter.Allow(k.pending.Key, now); ok {
			warnings, k.pending = append(warnings, k.pending), Warning{}
		}
	}
	return warnings, len(warnings) < len(hot)
}
