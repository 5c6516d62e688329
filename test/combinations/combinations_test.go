package combinations

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/weblock/weblock/weblocker"
)

var (
	onlySeed     = flag.Uint64("seed", 0, "run only this seed, and log its trace")
	firstSeed    = flag.Uint64("from", 1, "the first seed")
	seedCount    = flag.Uint64("seeds", 200, "how many seeds to run")
	acquisitions = flag.Int("acquisitions", 0, "run further seeds until there have been this many acquisitions")
	with         = flag.String("with", "", "features that every plan is to have, separated by commas")
	maxFailures  = flag.Int("failures", 5, "stop after this many seeds have failed")
)

func TestMain(m *testing.M) {
	logging.Disable() // go-redis reports each broken connection
	// On one processor goroutines run in much the same order each time, and waking them costs less.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(800)
	os.Exit(m.Run())
}

func TestCombinations(t *testing.T) {
	server := startRedis(t)
	if *onlySeed != 0 {
		t.Log(checkPlan(t, server, newPlan(*onlySeed, requiredFeatures(t)...)).traceText())
		return
	}
	total, covered, failures, seed := newTally(), make(coverage), 0, *firstSeed
	runNextSeed := func(required ...name) {
		// A subtest names the seed even in a panic.
		passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			h := checkPlan(t, server, newPlan(seed, required...))
			total.add(h)
			covered.add(h)
		})
		if seed++; !passed {
			if failures++; failures == *maxFailures {
				t.FailNow()
			}
		}
	}
	for seed < *firstSeed+*seedCount {
		runNextSeed(requiredFeatures(t)...)
	}
	for reported := 0; total.acquisitions() < *acquisitions; {
		if total.acquisitions() >= reported+100_000 {
			reported = total.acquisitions()
			t.Logf("so far: %v", total)
		}
		// An acquisition on a real server costs ten times the CPU, so a long run has fewer of them.
		if *with == "" && seed%5 != 0 {
			runNextSeed(onLocal)
		} else {
			runNextSeed(requiredFeatures(t)...)
		}
	}
	// A pair that chance has missed gets plans that favour it.
	allowed, ran := allowedPairs(), 0
	for _, p := range allowed {
		const tries = 20
		for try := 0; try < tries && !covered[p] && *with == ""; try++ {
			runNextSeed(p[0], p[1])
		}
		if covered[p] {
			ran++
		} else if *with == "" {
			t.Errorf("no work ran under %s with %s", p[0], p[1])
		}
	}
	t.Logf("seeds %d to %d: %v", *firstSeed, seed-1, total)
	t.Logf("work ran under %d of the %d allowed pairs of %d features", ran, len(allowed), len(features))
}

func requiredFeatures(t *testing.T) (required []name) {
	all := featureSet(features)
	for n := range strings.FieldsFuncSeq(*with, func(r rune) bool { return r == ',' }) {
		if !all.has(name(n)) {
			t.Fatalf("-with: %q is not one of %q", n, all.names())
		}
		required = append(required, name(n))
	}
	return required
}

func checkPlan(t *testing.T, server *realRedis, p *plan) *history {
	h := run(t, server, p, bug{})
	var broken []string
	for _, v := range judge(h) {
		if !slices.Contains(broken, v.rule) {
			broken = append(broken, v.rule)
			t.Errorf("%s: %s", v.rule, v.text)
		}
	}
	if len(broken) > 0 {
		var required []string
		for _, n := range p.required {
			required = append(required, string(n))
		}
		t.Logf("%v\ntrace: %s\nreplay: go test ./test/combinations -run TestCombinations -seed %d -with '%s'",
			p, saveTrace(h), p.seed, strings.Join(required, ","))
	}
	return h
}

// saveTrace keeps the trace of a failure, which a replay may not repeat exactly. It returns the file's name.
func saveTrace(h *history) string {
	file, err := os.CreateTemp("", fmt.Sprintf("weblock-seed-%d-*.log", h.seed))
	if err != nil {
		return err.Error()
	}
	_, err = file.WriteString(h.traceText())
	if err := errors.Join(err, file.Close()); err != nil {
		return err.Error()
	}
	return file.Name()
}

// A tally counts what the runs have done.
type tally struct {
	holds                     map[name]int // by store
	outcomes                  map[string]int
	faults, stalls            int
	parkings, relayed, audits int
}

func newTally() *tally { return &tally{holds: make(map[name]int), outcomes: make(map[string]int)} }

func (t *tally) add(h *history) {
	for _, held := range h.holds {
		if held.root == held {
			t.holds[h.featureSet[0].name]++
		}
		if held.owner != held.lease {
			t.relayed++
		}
	}
	for _, c := range h.calls {
		if c.arrived != never {
			t.outcomes[c.outcome()]++
			t.stalls += len(c.stalls)
		}
	}
	for _, p := range h.processes {
		t.faults += len(p.faults)
	}
	for _, s := range h.samples {
		if s.audited {
			t.audits++
		}
	}
	t.parkings += len(h.parkings)
}

func (t *tally) acquisitions() int { return t.holds[onLocal] + t.holds[onRedis] + t.holds[onQuorum] }

func (t *tally) String() string {
	return fmt.Sprintf("%d acquisitions %v, %d of them by relay; %d parkings, %d faults, %d stalled callbacks, %d audits; calls: %v",
		t.acquisitions(), t.holds, t.relayed, t.parkings, t.faults, t.stalls, t.audits, t.outcomes)
}

func (c *call) outcome() string {
	if c.ran() && errors.Is(c.err, weblocker.ErrLockLost) {
		return "ran and lost the lock"
	}
	if c.ran() {
		return "ran"
	}
	for _, reason := range refusalReasons {
		if errors.Is(c.err, reason.err) {
			return reason.err.Error()
		}
	}
	return fmt.Sprint(c.err)
}
