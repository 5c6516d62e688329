// Package deadlock finds cycles of holders that wait for each other, in the reports
// that lockers keep beside their locks. It reads no clock and does no I/O.
//
// [Explore] reads the locks that some waits lead to. [Find] works out which waits can
// never be granted, and groups those that are on a cycle. The locks are not read at
// one instant, and a report may be stale, so a [Watch] confirms a cycle only once every
// report in it has been written again and still says the same.
package deadlock

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weblock/weblock/internal/contention/reports"
	"github.com/weblock/weblock/internal/wire"
)

// maxLocks bounds what one search reads.
const maxLocks = 4096

// A Graph is some locks, by name. One that could not be read is nil.
type Graph map[string]*reports.Lock

// Explore reads the named locks, those that their holders wait for, and so on. read
// returns one lock for each name, or nil in its place.
func Explore(names []string, read func(names []string) []*reports.Lock) Graph {
	g := make(Graph)
	for len(names) > 0 {
		var fresh []string
		for _, name := range names {
			if _, known := g[name]; !known && len(g) < maxLocks {
				g[name], fresh = nil, append(fresh, name)
			}
		}
		names = nil
		for i, lock := range read(fresh) {
			g[fresh[i]] = lock
			for _, link := range linksOf(fresh[i], lock) {
				names = append(names, link.Wait.Key.Name)
			}
		}
	}
	return g
}

// A Caller names one call in the fleet.
type Caller struct {
	LockerID string
	Count    uint64
}

// A Link is a holder of one lock whose context waits for another.
type Link struct {
	Held   reports.Key
	Holder *reports.Holder
	Wait   reports.Wait
}

// Waiter names the call that waits.
func (l Link) Waiter() Caller { return Caller{l.Holder.LockerID, l.Wait.Count} }

func linksOf(name string, lock *reports.Lock) (links []Link) {
	if lock == nil {
		return nil
	}
	for i := range lock.Holders {
		for _, w := range lock.Holders[i].Waits {
			links = append(links, Link{reports.Key{Name: name}, &lock.Holders[i], w})
		}
	}
	return links
}

// A Cycle is the links of one deadlock, each after one that leads to it. Cycles that
// share a lock count as one. Every locker that finds it puts the same link first:
// that wait reports the deadlock, and ends if it may.
type Cycle []Link

// Find returns the deadlocks in g.
func Find(g Graph) []Cycle { return cycles(stuck(g, g.links())) }

func (g Graph) links() (links []Link) {
	for _, name := range slices.Sorted(maps.Keys(g)) {
		links = append(links, linksOf(name, g[name])...)
	}
	return links
}

// stuck returns the links whose wait would go on even if everybody else who can
// finish did so. It starts by supposing that every link is stuck. It then drops each
// link that the remaining stuck holders do not block, and repeats until none is dropped.
func stuck(g Graph, links []Link) []Link {
	links = slices.DeleteFunc(links, func(l Link) bool { return g[l.Wait.Key.Name] == nil || holds(g[l.Wait.Key.Name], l.Waiter()) })
	for {
		stuckHolders := make(map[string]int) // by lock
		for i, l := range links {
			if i == 0 || l.Holder != links[i-1].Holder {
				stuckHolders[l.Held.Name]++
			}
		}
		before := len(links)
		links = slices.DeleteFunc(links, func(l Link) bool { return !blocked(g[l.Wait.Key.Name], stuckHolders[l.Wait.Key.Name], l) })
		if len(links) == before {
			return links
		}
	}
}

func holds(lock *reports.Lock, c Caller) bool {
	return slices.ContainsFunc(lock.Holders, func(h reports.Holder) bool { return c == Caller{h.LockerID, h.Count} })
}

// blocked reports whether a wait cannot get a lock so long as stuckHolders of its holders stay.
func blocked(lock *reports.Lock, stuckHolders int, l Link) bool {
	if stuckHolders == 0 {
		return false
	}
	keptOut := func(m wire.Mode) bool {
		return !lock.Holders[0].Mode.Mixes(m) || m > wire.Exclusive && stuckHolders >= int(m)
	}
	// A reader could join readers, but not past a writer. The tickets that are surely
	// ahead of it are those up to its own locker's.
	own := slices.IndexFunc(lock.Tickets, func(t reports.Ticket) bool { return t.LockerID == l.Holder.LockerID })
	return keptOut(l.Wait.Mode) || slices.ContainsFunc(lock.Tickets[:own+1], func(t reports.Ticket) bool { return keptOut(t.Mode) })
}

// cycles groups the links that are on a cycle, and drops those that only lead to one.
func cycles(links []Link) (found []Cycle) {
	from, into := make(map[string][]Link), make(map[string][]Link)
	for _, l := range links {
		from[l.Held.Name], into[l.Wait.Key.Name] = append(from[l.Held.Name], l), append(into[l.Wait.Key.Name], l)
	}
	group := components(links, from, into)
	slices.SortStableFunc(links, precedence)
	visited := make(map[string]bool)
	var cycle Cycle
	var visit func(key reports.Key)
	visit = func(key reports.Key) {
		if visited[key.Name] {
			return
		}
		visited[key.Name] = true
		slices.SortStableFunc(from[key.Name], precedence)
		for _, l := range from[key.Name] {
			if group[l.Wait.Key.Name] == group[key.Name] {
				l.Held = key
				cycle = append(cycle, l)
				visit(l.Wait.Key)
			}
		}
	}
	for _, l := range links {
		if held := l.Held.Name; !visited[held] && group[held] == group[l.Wait.Key.Name] {
			cycle = nil
			visit(into[held][0].Wait.Key)
			found = append(found, cycle)
		}
	}
	return found
}

// precedence puts first the waits that may be ended, and among those the oldest, which
// stays the same while others join the deadlock.
func precedence(a, b Link) int {
	switch {
	case a.Wait.Fails == b.Wait.Fails:
		return cmp.Or(cmp.Compare(a.Wait.Asked, b.Wait.Asked), cmp.Compare(a.Holder.LockerID, b.Holder.LockerID), cmp.Compare(a.Wait.Count, b.Wait.Count))
	case a.Wait.Fails:
		return -1
	}
	return 1
}

// components maps each lock to one lock of its strongly connected component, by Kosaraju's method.
func components(links []Link, from, into map[string][]Link) map[string]string {
	var finished []string
	seen := make(map[string]bool)
	var forward func(name string)
	forward = func(name string) {
		if !seen[name] {
			seen[name] = true
			for _, l := range from[name] {
				forward(l.Wait.Key.Name)
			}
			finished = append(finished, name)
		}
	}
	for _, l := range links {
		forward(l.Held.Name)
	}
	group := make(map[string]string)
	var backward func(name, root string)
	backward = func(name, root string) {
		if _, ok := group[name]; !ok {
			group[name] = root
			for _, l := range into[name] {
				backward(l.Held.Name, root)
			}
		}
	}
	for _, name := range slices.Backward(finished) {
		backward(name, name)
	}
	return group
}
