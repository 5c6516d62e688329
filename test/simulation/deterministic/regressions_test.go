package deterministic

import (
	"testing"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// These are bugs that the simulation found, cut down so that no seed matters. The checker's
// rules are their assertions.

// defaults are weblocker's, on a network with a round trip of up to 1 ms.
func defaults() setting {
	return setting{
		config:    locktable.Config{CommandTimeout: 2 * time.Second, TicketTTL: 3 * time.Second, MaxWaiters: 1 << 20, MaxTotalWaiters: 1 << 20},
		roundTrip: ms, maxTTL: 30 * time.Second,
	}
}

// fleet returns so many lockers on a network with no faults.
func fleet(s setting, lockers int) *network {
	w := newWorld(s)
	for range lockers {
		w.lockers = append(w.lockers, w.boot(0))
	}
	return newNetwork(w, 1)
}

// mustPass runs the world to its end.
func (w *world) mustPass(t *testing.T) {
	t.Helper()
	w.guard(w.run)
	if len(w.violations) == 0 {
		return
	}
	if w.traced {
		t.Log("\n" + w.fullTrace())
	}
	t.Fatal(w.violations[0])
}

// An option changes a job.
type option func(*job)

func call(lockerIndex int, work time.Duration, options ...option) *job {
	j := &job{lockerIndex: lockerIndex, key: "a", opts: plainOptions(), work: work}
	for _, o := range options {
		o(j)
	}
	return j
}

func reading(j *job) { j.opts.Mode = wire.Shared }
func barging(j *job) { j.opts.Barging = true }

func leavingAfter(d time.Duration) option {
	return func(j *job) { j.contextLasts, j.cancelsContext, j.stopsWork = d, true, true }
}

// inTurn runs the jobs, which arrive 10 ms apart.
func inTurn(t *testing.T, jobs ...*job) {
	t.Helper()
	s := defaults()
	s.traced = true
	n := fleet(s, 3)
	for i, j := range jobs {
		n.plan(time.Duration(i+1)*10*ms, j)
	}
	n.mustPass(t)
}

func TestABargerBehindALocalHolderDoesNotMakeItsKeySpin(t *testing.T) {
	inTurn(t, call(0, time.Second), call(0, ms, barging), call(0, ms))
}

func TestTheTicketPassesOnWhenAWaiterBehindABargerLeaves(t *testing.T) {
	inTurn(t, call(1, 60*ms), call(0, ms, barging), call(0, ms, leavingAfter(15*ms)), call(0, ms), call(2, ms))
}

func TestAReaderKeepsItsPositionWhenTheWriterAheadLeavesDuringTheHandOff(t *testing.T) {
	for cancelDelay := us; cancelDelay < ms; cancelDelay += 50 * us {
		inTurn(t, call(0, 100*ms), call(0, ms, func(j *job) { j.cancelDelay = cancelDelay }), call(0, ms, reading), call(1, ms))
	}
}

func TestTheTicketPassesOnWhenAReaderBehindABargerGoesIn(t *testing.T) {
	n := fleet(defaults(), 2)
	n.plan(0, call(1, time.Second, reading))
	n.plan(10*ms, call(0, ms, barging))
	n.plan(20*ms, call(0, time.Second, reading))
	n.plan(20*ms+us, call(0, ms))
	n.plan(30*ms, call(1, ms, reading))
	n.mustPass(t)
}

func TestAGrantIsConfirmedFromBehindABarger(t *testing.T) {
	n := fleet(defaults(), 1)
	n.plan(0, call(0, 2*time.Second))
	n.plan(10*ms, call(0, ms, barging))
	n.plan(20*ms, call(0, ms, detached))
	n.after(100*ms, nil, func() { n.deleteKey(0, "a", 0) }) // so the next poll wins, with a holder still here
	n.mustPass(t)
}

func TestALockerKeepsItsPositionWhenTheLastOfManyCandidatesLeaves(t *testing.T) {
	for leaves := 100 * ms; leaves < 103*ms; leaves += 100 * us {
		n := fleet(defaults(), 2)
		n.plan(0, call(0, 100*ms))
		for range 12 {
			n.plan(10*ms, call(0, 50*ms, reading))
		}
		n.plan(20*ms, call(0, ms, leavingAfter(leaves-20*ms)))
		n.plan(30*ms, call(0, ms))
		n.plan(40*ms, call(1, ms, reading))
		n.mustPass(t)
	}
}

// The second hold replaces the record of the first. Late copies of the first holder's acquire
// request, and of the request that created its hold, must still not bring that hold back.
func TestLateRequestsDoNotCreateAHoldAgain(t *testing.T) {
	lending := func(j *job) { j.lendsAfter = ms }
	n := fleet(defaults(), 2)
	var late []*packet
	n.onSend = func(p *packet) {
		if p.from == n.lockers[0] && p.request.Verb != wire.Release {
			late = append(late, p)
		}
	}
	n.plan(0, call(0, 10*ms, lending))
	n.plan(50*ms, call(1, 10*ms, lending))
	n.after(100*ms, nil, func() {
		for _, p := range late {
			n.apply(p)
		}
	})
	n.mustPass(t)
}
