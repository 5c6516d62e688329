package deterministic

import (
	"flag"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/weblock/weblock/internal/locktable"
)

var (
	replay    = flag.Uint64("seed", 0, "run only this seed, and log its trace")
	firstSeed = flag.Uint64("from", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 600, "how many seeds to run")
	sample    = flag.Uint64("sample", 1, "call Verify and check the store's leases in only one seed of this many")
)

const maxFailures = 20

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // a world is small, and leaves much garbage
	os.Exit(m.Run())
}

func simulate(seed uint64, s setting) *world {
	w := populate(seed, s)
	w.guard(w.run)
	return w
}

// guard turns a panic into a violation, so that it comes with its seed and its trace.
func (w *world) guard(run func()) {
	defer func() {
		if p := recover(); p != nil {
			w.violate(invariants, "panic: %v\n%s", p, debug.Stack())
		}
	}()
	run()
}

func TestSimulation(t *testing.T) {
	if *replay != 0 {
		w := simulate(*replay, setting{traced: true})
		t.Log("\n" + w.fullTrace())
		for _, v := range w.violations {
			t.Error(v)
		}
		return
	}
	var (
		mu       sync.Mutex // guards total and failures
		total    tally
		failures int
		workers  sync.WaitGroup
	)
	n := uint64(runtime.GOMAXPROCS(0))
	for worker := range n {
		workers.Go(func() {
			for seed, stop := *firstSeed+worker, false; seed < *firstSeed+*seeds && !stop; seed += n {
				w := simulate(seed, setting{skipVerify: seed%*sample != 0})
				mu.Lock()
				total.add(&w.tally)
				if len(w.violations) > 0 {
					failures++
					t.Errorf("%v\nreplay: go test ./test/simulation/deterministic -run TestSimulation -seed %d", w.violations[0], seed)
				}
				stop = failures >= maxFailures
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	t.Log(total)
	reachedHoldTokens := total.resumes > 0 && total.parkings > 0 && total.refusals[locktable.Ended] > 0
	if *seeds >= 100 && !reachedHoldTokens {
		t.Error("no seed resumed a hold, or none parked one, or none found one ended")
	}
}

func (t *tally) add(other *tally) {
	t.steps += other.steps
	t.acquisitions += other.acquisitions
	t.relays += other.relays
	t.faults += other.faults
	t.resumes += other.resumes
	t.parkings += other.parkings
	for i, n := range other.requests {
		t.requests[i] += n
	}
	for i := range other.refusals {
		t.refusals[i] += other.refusals[i]
		t.releaseResults[i] += other.releaseResults[i]
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := uint64(1); seed <= 10; seed++ {
		first, second := simulate(seed, setting{traced: true, skipVerify: true}), simulate(seed, setting{traced: true})
		if len(first.trace) != len(second.trace) || first.tally != second.tally {
			t.Fatalf("seed %d: first %v, and then %v", seed, first.tally, second.tally)
		}
		for i, line := range first.trace[1:] { // the first line has the setting
			if again := second.trace[i+1]; line != again {
				t.Fatalf("seed %d: first %q, and then %q", seed, line, again)
			}
		}
	}
}
