package deterministic

import (
	"flag"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

var deeper = flag.Int("deeper", 0, "allow so many more faults in each case of the search")

// A search visits every state that a few calls can reach. A table cannot be copied,
// so to try another move it replays its path in a new world.
type search struct {
	jobs    []*job // in order of arrival
	settled int    // so many have arrived and been answered before the search begins
	faults  int

	seen          map[uint64]bool
	path          []int
	ends, relayed int // runs that went to their end, and those of them that had a relay
}

func (s *search) replayPath(traced bool) *explorer {
	setting := defaults()
	// Nothing is in flight for longer than all the arrivals take.
	setting.roundTrip, setting.traced = time.Duration(len(s.jobs))*ms, traced
	x := &explorer{world: newWorld(setting), toCome: s.jobs, faultsLeft: s.faults}
	x.scheduler, x.open, x.replaying = x, len(s.jobs), !traced
	for _, j := range s.jobs {
		for len(x.lockers) <= j.lockerIndex {
			x.lockers = append(x.lockers, x.boot(0))
		}
	}
	for range s.settled {
		x.nextArrival()
		x.flow(nil)
	}
	for _, choice := range s.path {
		x.guard(func() { x.make(x.moves()[choice]) })
	}
	x.replaying = false
	return x
}

// visit goes on from the end of the path, where x is, and returns a broken promise if it finds one.
func (s *search) visit(x *explorer) []violation {
	moves, here := x.moves(), x.past
	if len(moves) == 0 {
		s.ends++
		s.relayed += min(x.tally.relays, 1)
		x.guard(x.run)
		return x.violations
	}
	for i, m := range moves {
		next := here.after(m).sum()
		if s.seen[next] {
			continue
		}
		s.seen[next] = true
		if x.past != here {
			x = s.replayPath(false)
			m = x.moves()[i]
		}
		s.path = append(s.path, i)
		if x.guard(func() { x.make(m) }); len(x.violations) > 0 {
			return x.violations
		}
		if found := s.visit(x); len(found) > 0 {
			return found
		}
		s.path = s.path[:len(s.path)-1]
	}
	return nil
}

func fenced(j *job)   { j.opts.Fenced = true }
func detached(j *job) { j.usage = locktable.Manual }

func relayingWithin(slack time.Duration) option {
	return func(j *job) { j.opts.Relay, j.opts.RelaySlack = true, slack }
}

func limitedTo(n wire.Mode) option { return func(j *job) { j.opts.Mode = n } }

func TestEveryOrderOfSmallCases(t *testing.T) {
	in := func(lockerIndex int, options ...option) *job {
		j := call(lockerIndex, ms, options...)
		j.opts.MaxWait = forever
		return j
	}
	relaying, near, slack := relayingWithin(0), relayingWithin(ms), relayingWithin(time.Second)
	two, leaves := limitedTo(2), leavingAfter(time.Hour) // the search decides when
	for _, c := range []struct {
		name            string
		settled, faults int
		jobs            []*job
	}{
		{"a race", 0, 1, []*job{in(0, fenced), in(1, fenced)}},
		{"a race of two for a held lock", 1, 0, []*job{in(0), in(1), in(2)}},
		{"a hand-off", 2, 2, []*job{in(0, fenced), in(1, fenced)}},
		{"a full lease", 2, 1, []*job{in(0), in(1, detached)}},
		{"three lockers", 3, 1, []*job{in(0), in(1), in(2)}},
		{"a local successor", 2, 0, []*job{in(0), in(1), in(0)}},
		{"a waiter leaves", 2, 0, []*job{in(0), in(1, leaves), in(1)}},
		{"a waiter leaves with a grant", 3, 0, []*job{in(0), in(1, detached, leaves), in(2)}},
		{"readers and a writer", 4, 0, []*job{in(0, reading), in(1), in(0, reading), in(1, reading)}},
		{"a limit", 3, 0, []*job{in(0, two), in(1, two), in(2, two)}},
		{"a relay with no slack", 0, 0, []*job{in(0, relaying), in(0, relaying)}},
		{"a relay", 2, 1, []*job{in(0, slack), in(0, slack)}},
		{"a relay chain", 1, 0, []*job{in(0, slack), in(0, slack), in(0, slack)}},
		{"a relay and another locker", 3, 1, []*job{in(0, slack), in(0, slack), in(1)}},
		{"another locker in the middle of a chain", 3, 0, []*job{in(0, near), in(0, near), in(1), in(0, near)}},
		{"another locker that came well before", 5, 0, []*job{in(0, near), in(0, near), in(1), in(1), in(0, near)}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := &search{jobs: c.jobs, settled: c.settled, faults: c.faults + *deeper, seen: map[uint64]bool{}}
			if found := s.visit(s.replayPath(false)); len(found) > 0 {
				t.Fatalf("%v\n%s", found[0], s.replayPath(true).fullTrace())
			}
			t.Logf("%s, %d faults: %d states, %d of them final", c.name, s.faults, len(s.seen), s.ends)
			if s.ends == 0 || c.jobs[0].opts.Relay && s.relayed == 0 {
				t.Error("the case never got to its point")
			}
		})
	}
}
