package combinations

import (
	"fmt"
	"slices"
	"testing"
)

// With one locker, and a Redis that answers in no time, a plan goes the same way on
// Redis as on NewLocal: each call has the same outcome, at the same moment.
func TestLocalAndRedisAgree(t *testing.T) {
	server := startRedis(t)
	from, count := *firstSeed, *seedCount/10
	if *onlySeed != 0 {
		from, count = *onlySeed, 1
	}
	for seed := from; seed < from+count; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			local := run(t, server, comparablePlan(seed, onLocal), bug{})
			remote := run(t, server, comparablePlan(seed, onRedis), bug{})
			if difference := firstDifference(local, remote); difference != "" {
				t.Errorf("%s\n%v\ntraces: %s %s\nreplay: go test ./test/combinations -run TestLocalAndRedisAgree -seed %d",
					difference, local.plan, saveTrace(local), saveTrace(remote), seed)
			}
		})
	}
}

// comparablePlan is a plan for NewLocal, moved to the given store. Its callbacks never
// stall, since stalls are drawn for each event, and the stores may differ in their attempts.
func comparablePlan(seed uint64, store name) *plan {
	p := newPlan(seed, onLocal)
	p.featureSet = slices.DeleteFunc(p.featureSet, func(f *feature) bool { return f.name == slowObserver || f.name == slowLog })
	p.featureSet[0] = featureNamed(store)
	for _, c := range p.calls {
		c.featureSet[0] = featureNamed(store)
	}
	return p
}

// firstDifference describes the earliest call that went differently, since later ones may follow from it.
func firstDifference(local, remote *history) string {
	calls := slices.Clone(local.calls)
	answered := func(c *call) int { return int(min(c.answered(), remote.calls[c.id].answered())) }
	slices.SortFunc(calls, func(a, b *call) int { return answered(a) - answered(b) })
	for _, c := range calls {
		twin := remote.calls[c.id]
		if c.outcome() != twin.outcome() || (c.answered()-twin.answered()).Abs() > rounding {
			return fmt.Sprintf("%v: on NewLocal %q at %v, and on Redis %q at %v", c, c.outcome(), c.answered(), twin.outcome(), twin.answered())
		}
	}
	return ""
}
