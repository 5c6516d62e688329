package combinations

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

// A pair is two features, in the order of the table.
type pair [2]name

// A coverage has the pairs of features under which some call's work has run.
type coverage map[pair]bool

func (covered coverage) add(h *history) {
	for _, c := range h.calls {
		if !c.ran() {
			continue
		}
		for i, one := range c.featureSet {
			for _, other := range c.featureSet[i+1:] {
				covered[pair{one.name, other.name}] = true
			}
		}
	}
}

func allowedPairs() (pairs []pair) {
	for i, one := range features {
		for _, other := range features[i+1:] {
			hosted := slices.ContainsFunc(features, func(store *feature) bool { return store.hosts(one) && store.hosts(other) })
			if hosted && one.goesWith(other) {
				pairs = append(pairs, pair{one.name, other.name})
			}
		}
	}
	return pairs
}

// hosts reports whether f is a store on which the other feature can be used.
func (f *feature) hosts(other *feature) bool {
	return f.group == storeGroup && (f == other || f.goesWith(other))
}

func TestRefusedPairsAreRefused(t *testing.T) {
	server := startRedis(t)
	for _, r := range refusedPairs {
		for _, other := range r.others {
			t.Run(fmt.Sprint(r.one, " with ", other), func(t *testing.T) {
				wantRefusal(t, run(t, server, planOfOneCall(r.one, other), bug{}), r.err)
			})
			if pair := (featureSet{featureNamed(r.one), featureNamed(other)}); !pair.admits(featureNamed(runWithLocks)) {
				continue
			}
			// A later key is reserved, which is another way to a lock. The parent's key sorts last.
			t.Run(fmt.Sprint(r.one, " with ", other, " on two keys"), func(t *testing.T) {
				p := planOfOneCall(r.one, other, runWithLocks)
				p.calls[0].keys = allKeys[:2]
				wantRefusal(t, run(t, server, p, bug{}), r.err)
			})
		}
	}
}

func wantRefusal(t *testing.T, h *history, want error) {
	t.Helper()
	c := h.calls[0]
	err := errors.Join(append(h.failures, c.err)...)
	for _, a := range c.actions {
		err = errors.Join(err, a.err)
	}
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

// planOfOneCall has the given features and no others, whether or not they go together.
func planOfOneCall(names ...name) *plan {
	p, d := newPlan(1, onRedis), newDice(1, 0)
	c := &call{request: request{process: &process{name: "p0", closeAt: never}, keys: slices.Clone(allKeys[:1]), delay: firstCall}}
	for _, n := range names {
		c.featureSet = append(c.featureSet, featureNamed(n))
	}
	for _, usual := range []*feature{featureNamed(onRedis), featureNamed(runWithLock)} {
		if !slices.ContainsFunc(c.featureSet, func(f *feature) bool { return f.group == usual.group }) {
			c.featureSet = append(c.featureSet, usual)
		}
	}
	p.featureSet, p.processes, p.calls = c.featureSet, []*process{c.process}, nil
	p.add(d, c)
	return p
}
