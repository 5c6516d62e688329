package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weblock/weblock/bench/internal/grid"
)

// These scenarios measure the time that a lock adds to a request whose key is free, as most
// are. Requests arrive at random, each for a key of its own, and the handler does nothing.
var (
	freeNear = scenario{
		name: "free-1ms", title: "Free keys, 2,000 requests a second, 1 ms round trip",
		load: load{Processes: 1, Callers: 32, OwnKeys: true, Arrivals: 2000}, roundTrip: time.Millisecond,
	}
	freeFar = scenario{
		name: "free-5ms", title: "Free keys, 1,000 requests a second, 5 ms round trip",
		load: load{Processes: 1, Callers: 32, OwnKeys: true, Arrivals: 1000}, roundTrip: 5 * time.Millisecond,
	}
)

func (l load) measuresAddedTime() bool { return l.Arrivals > 0 && l.OwnKeys }

// addedTimeGrid compares each lock's median with that of the best library.
func (t table) addedTimeGrid() [][]string {
	lines := [][]string{{"Lock", "Time added, p50", "p99", "p50 against the best library"}}
	libraries := slices.DeleteFunc(slices.Clone(t.rows), func(r row) bool { return r.kind != library })
	for _, r := range t.rows {
		var ratio string
		if len(libraries) > 0 {
			best := slices.MinFunc(libraries, func(a, b row) int { return cmp.Compare(a.p50, b.p50) })
			ratio = fmt.Sprintf("%.2f×", float64(r.p50)/float64(best.p50))
		}
		lines = append(lines, []string{r.name, grid.Time(r.p50), grid.Time(r.p99), ratio})
	}
	return lines
}
