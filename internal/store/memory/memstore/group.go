package memstore

import (
	"cmp"
	"slices"
)

// A group is the sorted set of shared or limited holders.
type group struct {
	members []member // by expiry, then value
	expiry  map[string]int64
}

type member struct {
	expires int64
	value   string
}

func (g *group) find(m member) int {
	i, _ := slices.BinarySearchFunc(g.members, m, func(a, b member) int {
		return cmp.Or(cmp.Compare(a.expires, b.expires), cmp.Compare(a.value, b.value))
	})
	return i
}

// addOrExtend adds a member, or makes it expire later.
func (g *group) addOrExtend(value string, expires int64) {
	m := member{max(expires, g.expiry[value]), value}
	g.remove(value)
	if g.expiry == nil {
		g.expiry = make(map[string]int64)
	}
	g.members, g.expiry[value] = slices.Insert(g.members, g.find(m), m), m.expires
}

func (g *group) remove(value string) bool {
	expires, ok := g.expiry[value]
	if ok {
		i := g.find(member{expires, value})
		g.members = slices.Delete(g.members, i, i+1)
		delete(g.expiry, value)
	}
	return ok
}

// removeExpired removes the members whose leases have ended, and reports whether there were any.
func (g *group) removeExpired(now int64) bool {
	n := g.find(member{expires: now + 1})
	for _, m := range g.members[:n] {
		delete(g.expiry, m.value)
	}
	g.members = g.members[n:]
	return n > 0
}

func (g *group) lastExpiry() int64 { return g.members[len(g.members)-1].expires }
