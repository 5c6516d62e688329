package deterministic

import (
	"fmt"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// These tests pin the rules that keep a lock working under load. The store here is
// never slow, so they count what a real one would be asked to do.

func largeFleet(lockers int) *network {
	s := defaults()
	s.skipVerify = true
	return fleet(s, lockers)
}

func waitsForever(j *job) { j.opts.MaxWait = forever }

func on(key string) option { return func(j *job) { j.key = key } }

// A cost is what each hold of a closed loop asked of the store, and how fast the holds came.
type cost struct{ requests, tickets, perSecond float64 }

// loop has each caller take the lock again as soon as it has let go, so many times.
func loop(t *testing.T, lockers, callers, rounds int, work time.Duration, options ...option) cost {
	t.Helper()
	n := largeFleet(lockers)
	var tickets int
	var end time.Duration
	n.onSend = func(p *packet) { tickets += len(p.request.Candidates) }
	for i := range callers {
		j, left := call(i%lockers, work, append(options, waitsForever)...), rounds
		j.then = func(*caller) {
			if left, end = left-1, n.now; left > 0 {
				n.plan(0, j)
			}
		}
		n.plan(n.upTo(work), j)
	}
	n.mustPass(t)
	holds := float64(callers * rounds)
	c := cost{float64(n.tally.allRequests()) / holds, float64(tickets) / holds, holds / end.Seconds()}
	t.Logf("%d callers in %d lockers: %.2f requests and %.2f tickets a hold, %.0f holds a second", callers, lockers, c.requests, c.tickets, c.perSecond)
	return c
}

func TestAHoldCostsNoMoreAsCallersAreAdded(t *testing.T) {
	const work = 20 * ms
	for _, mode := range []wire.Mode{wire.Shared, 500} {
		var last cost
		for _, callers := range []int{100, 200, 1000} {
			c := loop(t, 2, callers, 8, work, limitedTo(mode))
			permits := callers
			if mode != wire.Shared {
				permits = min(callers, int(mode))
			}
			if allowed := float64(permits) / work.Seconds(); c.requests > 3 || c.tickets > 4 || c.perSecond < max(last.perSecond, 0.7*allowed) {
				t.Errorf("limit %d, %d callers: %+v, where the work allows %.0f a second", mode, callers, c, allowed)
			}
			last = c
		}
	}
}

func TestAHoldCostsLittleMoreAsLockersAreAdded(t *testing.T) {
	few := loop(t, 10, 10, 20, ms)
	for _, lockers := range []int{100, 1000} {
		// A longer wait has more polls, but they back off.
		if c := loop(t, lockers, lockers, 2, ms); c.requests > 4*few.requests || c.perSecond < 0.9*few.perSecond {
			t.Errorf("%d lockers: %+v, and 10 had %+v", lockers, c, few)
		}
	}
}

// The checker fails any key whose later waiter wins.
func TestManyWaitingKeysPollSlowlyAndKeepTheirOrder(t *testing.T) {
	const keys, held, quietFrom, quietFor = 20_000, 25 * time.Second, 14 * time.Second, 10 * time.Second
	n, polls := largeFleet(3), 0
	n.onSend = func(p *packet) {
		if p.from == n.lockers[1] && quietFrom <= n.now && n.now < quietFrom+quietFor {
			polls++
		}
	}
	for i := range keys {
		key, at, first := on(fmt.Sprint("k", i)), time.Duration(i)*50*us, 1+i%2
		n.plan(at, call(0, held, key))
		n.plan(at+10*ms, call(first, ms, key, waitsForever))
		n.plan(at+20*ms, call(3-first, ms, key, waitsForever))
	}
	n.mustPass(t)
	if rate := polls / int(quietFor.Seconds()); rate > 2100 || rate == 0 || n.tally.acquisitions != 3*keys {
		t.Errorf("%d polls a second from one locker, and %d acquisitions", rate, n.tally.acquisitions)
	}
}

const overloadSpan = 30 * time.Second

// An overloadCase is random arrivals for one key, from callers who stay for 2 s.
type overloadCase struct {
	load           float64 // as a multiple of what the key can do
	lockers        int
	cancelsContext bool
	varied         bool
}

// run returns the calls that began their work, in that order.
func (r overloadCase) run(t *testing.T) (started []*caller, capacity float64) {
	const span, work = overloadSpan, 50 * ms
	n := largeFleet(r.lockers)
	for at := ms; at < span; at += time.Duration(n.ExpFloat64() * float64(work+n.roundTrip) / r.load) {
		j := call(n.IntN(r.lockers), work, leavingAfter(2*time.Second))
		if j.cancelsContext = r.cancelsContext; r.varied {
			j.work = work/5 + n.upTo(work*8/5)
		}
		j.then = func(c *caller) {
			if c.began > 0 {
				started = append(started, c)
			}
		}
		n.plan(at, j)
	}
	n.mustPass(t)
	return started, float64(span) / float64(work+n.roundTrip)
}

func overloadCases(loads ...float64) (all []overloadCase) {
	for _, load := range loads {
		for i := range 8 {
			all = append(all, overloadCase{load: load, lockers: 1 + i&1*3, cancelsContext: i&2 != 0, varied: i&4 != 0})
		}
	}
	return all
}

func TestWorkCompletesUnderOverload(t *testing.T) {
	for _, r := range overloadCases(1.2, 2, 10) {
		started, capacity := r.run(t)
		var completed, cutOff float64
		for _, c := range started {
			if c.cutOff {
				cutOff++
			} else if c.ended <= overloadSpan {
				completed++
			}
		}
		done, wasted := completed/capacity, cutOff/float64(len(started))
		t.Logf("%+v: %.0f%% of capacity, %.1f%% cut off", r, 100*done, 100*wasted)
		if done < 0.8 || wasted >= 0.1 {
			t.Errorf("%+v is short of 80%% of capacity, or has 10%% cut off", r)
		}
	}
}

func TestOrderIsExactWithNoOverload(t *testing.T) {
	for _, r := range overloadCases(0.8) {
		started, capacity := r.run(t)
		if float64(len(started)) < 0.7*capacity {
			t.Errorf("%+v: only %d calls ran", r, len(started))
		}
		for i, c := range started[1:] {
			if before := started[i]; c.cutOff || c.arrived < before.arrived && (c.l == before.l || before.arrived-c.arrived > c.w.roundTrip) {
				t.Errorf("%+v: %v, which came at %v, was cut off, or ran after %v, which came at %v", r, c, c.arrived, before, before.arrived)
			}
		}
	}
}

// The stall in these tests is of the server that has the keys that begin with a.
const stallBegins = time.Second

func (n *network) stall(d time.Duration) (ends time.Duration) {
	n.after(stallBegins, nil, func() { n.freezeStore(0, "a", d) })
	return stallBegins + d
}

func TestAnOutageLimitIsForOneShardAndEndsWithTheOutage(t *testing.T) {
	const limit, every = 200 * ms, 10 * ms
	n, wasted := largeFleet(1), 0
	ends := n.stall(30 * time.Second)
	n.onSend = func(p *packet) {
		if p.request.Key[0] == 'a' && stallBegins+5*time.Second < n.now && n.now < ends {
			wasted++
		}
	}
	check := func(c *caller) {
		var want locktable.Reason
		var within time.Duration
		switch {
		case c.key[0] == 'b' || c.arrived < stallBegins-every || c.arrived > ends+time.Second:
			want, within = locktable.OK, every
		case c.arrived < stallBegins || c.arrived >= ends:
			return
		case c.arrived < stallBegins+limit+every:
			want, within = locktable.Unavailable, limit
		default:
			want = locktable.Unavailable
		}
		if took := n.now - c.arrived; (c.refusal != want || took > within) && !t.Failed() {
			t.Errorf("a call for %s at %v ended as %q after %v, want %q within %v", c.key, c.arrived, c.refusal, took, want, within)
		}
	}
	for at := ms; at < ends+2*time.Second; at += every {
		for _, shard := range "ab" {
			j := call(0, ms, on(fmt.Sprintf("%c%d", shard, at/every)))
			j.opts.OutageLimit, j.then = limit, check
			n.plan(at, j)
		}
	}
	n.mustPass(t)
	if wasted > 25*20 { // probes, and the clean-ups of those who came before the limit
		t.Errorf("the server got %d requests in 25 s of its outage", wasted)
	}
}

func TestValuesInDoubtAreCleanedUpWhenAFrozenStoreWakes(t *testing.T) {
	n := largeFleet(2)
	ends := n.stall(55 * time.Second)
	for at := stallBegins + ms; at < ends-11*time.Second; at += 100 * ms {
		j := call(n.IntN(2), ms, on(fmt.Sprint("a", n.IntN(40))))
		j.then = func(c *caller) {
			if c.refusal != locktable.Unavailable {
				t.Errorf("a call at %v ended as %q", c.arrived, c.refusal)
			}
		}
		n.plan(at, j)
	}
	var taken []string
	n.after(ends+1500*ms, nil, func() { taken = n.store.Taken(n.micros(), "") })
	n.mustPass(t)
	if len(taken) > 0 {
		t.Errorf("1.5 s after the store woke, these were taken with no holder: %v", taken)
	}
}

func renewing(j *job) { j.opts.MaxHold = forever }

func TestRenewalsDoNotPileUpInAStall(t *testing.T) {
	const holders = 2000
	n, renewals := largeFleet(1), 0
	ends := n.stall(4 * time.Second)
	n.onSend = func(*packet) {
		if stallBegins <= n.now && n.now < ends {
			renewals++
		}
	}
	for i := range holders {
		j := call(0, 10*time.Second, on(fmt.Sprint("a", i)), renewing)
		j.opts.TTL = 6 * time.Second // so that every holder's renewal falls in the stall
		n.plan(n.upTo(stallBegins/2), j)
	}
	n.mustPass(t)
	if kept := n.tally.releaseResults[locktable.OK]; kept != holders || renewals < holders || renewals > 4*holders {
		t.Errorf("%d of %d holders kept their locks, with %d renewals in the stall", kept, holders, renewals)
	}
}

func TestAProvisionalLeaseIsExtendedAtOnceWhereHoldsAreLong(t *testing.T) {
	for name, jobs := range map[string][2]*job{
		"the earlier holder held for long": {call(0, stallBegins-5*ms), call(1, 5*time.Second)},
		"the holder renews":                {call(0, 5*ms), call(1, 5*time.Second, renewing)},
	} {
		n := largeFleet(2)
		n.stall(3500 * ms)
		won := stallBegins - 5*ms
		n.plan(won-jobs[0].work, jobs[0])
		n.plan(won-jobs[0].work+2*ms, jobs[1])
		n.mustPass(t)
		if n.tally.releaseResults[locktable.OK] != 2 {
			t.Errorf("%s: the stall cost a holder its lock: %v", name, n.tally)
		}
	}
}
