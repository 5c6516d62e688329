package quorum

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

var seeds = flag.Int("seeds", 300, "how many seeds TestSimulation runs; -run TestSimulation/N$ replays one")

// TestSimulation has callers in three lockers race for one key, while calls are
// delayed, dropped and cut off, and a minority of the servers goes down. It checks that:
//
//   - a holder's value is on a majority for as long as its lease is valid;
//   - every request gets exactly one outcome;
//   - every caller that keeps asking gets the lock;
//   - once all have left, no vote, attempt or timer is left behind.
func TestSimulation(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { simulate(t, seed) })
	}
}

func simulate(t *testing.T, seed uint64) {
	const faultsLast, callersEach = 3 * time.Second, 4
	w := newWorld(t, 3+int(seed%3), seed)
	w.fateOf = w.randomFate
	w.after(faultsLast, func() { w.fateOf = w.randomDelay })
	for i := range (len(w.servers) - 1) / 2 {
		w.after(w.upTo(faultsLast/2), func() {
			w.servers[i].down = true
			w.after(w.upTo(faultsLast/2), func() { w.servers[i].down = false })
		})
	}

	var callers []*simulatedCaller
	for range 3 {
		l := w.newLocker()
		for range callersEach {
			c := &simulatedCaller{l: l, value: fmt.Sprint("caller", len(callers)), ttl: longTTL}
			if w.oneIn(3) {
				c.ttl = 20*ms + w.upTo(200*ms)
			}
			callers = append(callers, c)
			w.after(w.upTo(faultsLast), c.arrive)
		}
	}
	w.runFor(5 * time.Minute)

	for _, c := range callers {
		if c.state != callerGone {
			t.Errorf("%s never got the lock", c.value)
		}
	}
	for _, s := range w.servers {
		if s.get(w.now) != "" {
			t.Errorf("votes were left behind: %s", w.stored())
		}
	}
	for _, l := range w.lockers {
		if left := l.leftovers(); left != "" {
			t.Errorf("a locker still has %s", left)
		}
	}
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.random.Int64N(int64(d))) }

func (w *world) randomDelay(*call) fate { return fate{there: w.upTo(2 * ms), back: w.upTo(2 * ms)} }

func (w *world) randomFate(c *call) fate {
	f := w.randomDelay(c)
	switch w.random.IntN(16) {
	case 0, 1:
		f.there = w.upTo(300 * ms)
	case 2, 3:
		f.back = w.upTo(300 * ms)
	case 4:
		f.dropped = true
	case 5:
		f.cutOff, f.there = true, w.upTo(lateVotePause)
	}
	return f
}

type callerState uint8

const (
	callerWaiting callerState = iota
	callerHolding
	callerReleasing
	callerGone
)

// A simulatedCaller treats the quorum as the lock table does: its polls may
// overlap, it may distrust a grant, and it remembers only one granted value.
type simulatedCaller struct {
	l     *locker
	value string
	ttl   time.Duration

	state      callerState
	granted    string
	validUntil wire.Time
	nextPoll   timer
}

func (c *simulatedCaller) arrive() {
	w := c.l.w
	c.granted = c.value
	c.poll()
	if w.oneIn(4) {
		w.after(w.upTo(200*ms), func() {
			if c.state == callerWaiting {
				c.release(0)
			}
		})
	}
}

func (c *simulatedCaller) poll() {
	if c.state != callerWaiting {
		return
	}
	w := c.l.w
	if w.oneIn(3) {
		w.after(w.upTo(5*ms), c.poll)
	}
	c.l.send(acquiring(c.value, c.ttl), func(o wire.Outcome) {
		for _, g := range o.Grants {
			c.takeGrant(g)
		}
		pause := 20*ms + w.upTo(100*ms)
		if o.RetryAfter > 0 {
			pause = min(pause, o.RetryAfter)
		}
		w.events.set(&c.nextPoll, w.now.Add(pause), c.poll)
	})
}

func (c *simulatedCaller) takeGrant(g wire.Grant) {
	w := c.l.w
	switch {
	case c.state == callerGone, c.state == callerReleasing && c.validUntil == 0: // it left without holding
		c.granted = g.Value
		c.release(0)
	case c.state == callerWaiting:
		c.granted = g.Value
		if until := wire.ValidUntil(g.SentAt, g.Lease); w.now < until && !w.oneIn(8) {
			c.state, c.validUntil = callerHolding, until
			c.work(1 + w.random.IntN(20))
		}
	}
}

// work holds the lock for some steps, and renews it in a few of them.
func (c *simulatedCaller) work(steps int) {
	w := c.l.w
	if steps == 0 || w.now >= c.validUntil {
		minHold := time.Duration(0)
		if w.oneIn(4) {
			minHold = w.upTo(100 * ms)
		}
		c.release(minHold)
		return
	}
	c.checkMajority()
	if w.oneIn(3) {
		c.l.send(extending(c.granted, c.ttl), func(o wire.Outcome) {
			if c.state != callerHolding || w.now >= c.validUntil || o.Err != nil {
				return
			}
			if !o.Held {
				w.t.Fatalf("at %v %s was told of a loss, though no server forgot anything: %s", w.now, c.granted, w.stored())
			}
			c.validUntil = max(c.validUntil, wire.ValidUntil(o.Request.SentAt, c.ttl))
			c.checkMajority()
		})
	}
	w.after(w.upTo(20*ms), func() { c.work(steps - 1) })
}

// checkMajority proves exclusion, since no two values can have a majority at once.
func (c *simulatedCaller) checkMajority() {
	w, votes := c.l.w, 0
	for _, s := range w.servers {
		if s.get(c.validUntil) == c.granted {
			votes++
		}
	}
	if votes < c.l.c.majority {
		w.t.Fatalf("at %v %s is valid until %v, but only %d servers keep it that long: %s", w.now, c.granted, c.validUntil, votes, w.stored())
	}
}

// release is sent once, whatever its outcome, so any vote that it misses is the coordinator's to remove.
func (c *simulatedCaller) release(minHold time.Duration) {
	c.state = callerReleasing
	c.l.send(wire.Request{Verb: wire.Release, Value: c.granted, MinHold: minHold}, func(wire.Outcome) { c.state = callerGone })
}
