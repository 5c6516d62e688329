// Package hotkeys finds the keys that one locker's callers contend for most, in
// bounded memory. It reads no clock, and nothing in it is safe for concurrent use.
package hotkeys

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// Minutes is how far back a Ranking goes, the present minute included.
	Minutes = 5
	// maxKeys is how many keys are counted at once. Beyond that the less contended half
	// are forgotten. So the counts are minimums, but a key that stands out keeps its count.
	maxKeys = 256
)

// A Key names a lock.
type Key struct{ Namespace, ID string }

// A Tally counts the calls for one key that found it taken.
type Tally struct {
	Key
	Calls   int
	Refused int           // how many of the calls were refused
	Waited  time.Duration // the total wait of all the calls
}

func (t Tally) plus(u Tally) Tally {
	return Tally{u.Key, t.Calls + u.Calls, t.Refused + u.Refused, t.Waited + u.Waited}
}

// heat weighs a refusal as a second of waiting, since a refusal at a full queue takes no time.
func (t Tally) heat() time.Duration { return t.Waited + time.Duration(t.Refused)*time.Second }

// A Ranking adds up the tallies of the last Minutes. The zero value is empty.
type Ranking struct {
	minutes [Minutes]struct {
		number  int64
		tallies map[Key]Tally
	}
}

// Add counts t at now, which is the time since any fixed moment in the past.
func (r *Ranking) Add(now time.Duration, t Tally) {
	number := int64(now / time.Minute)
	m := &r.minutes[number%Minutes]
	if m.number != number || m.tallies == nil {
		m.number, m.tallies = number, make(map[Key]Tally)
	}
	makeRoom(m.tallies, t.Key, Tally.heat)
	m.tallies[t.Key] = m.tallies[t.Key].plus(t)
}

// Top returns the n hottest keys, hottest first.
func (r *Ranking) Top(now time.Duration, n int) []Tally {
	sums := make(map[Key]Tally)
	for _, m := range r.minutes {
		if int64(now/time.Minute)-m.number < Minutes {
			for key, t := range m.tallies {
				sums[key] = sums[key].plus(t)
			}
		}
	}
	top := slices.SortedFunc(maps.Values(sums), func(a, b Tally) int {
		return cmp.Or(cmp.Compare(b.heat(), a.heat()), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ID, b.ID))
	})
	return top[:min(n, len(top))]
}

// makeRoom forgets the half of m with the least heat, if it is full and lacks key.
func makeRoom[V Tally | *alarm, H int | time.Duration](m map[Key]V, key Key, heat func(V) H) {
	if _, known := m[key]; known || len(m) < maxKeys {
		return
	}
	coolestFirst := slices.SortedFunc(maps.Keys(m), func(a, b Key) int { return cmp.Compare(heat(m[a]), heat(m[b])) })
	for _, key := range coolestFirst[:maxKeys/2] {
		delete(m, key)
	}
}
