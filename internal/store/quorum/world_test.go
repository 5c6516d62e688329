package quorum

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

const (
	testKey        = "lock"
	commandTimeout = time.Second
)

var errLink = errors.New("the link failed")

// A fakeServer is one server's copy of testKey.
type fakeServer struct {
	value   string
	expires wire.Time
	down    bool
}

func (s *fakeServer) get(now wire.Time) string {
	if now >= s.expires {
		return ""
	}
	return s.value
}

// run does what the scripts do.
func (s *fakeServer) run(cmd command, now wire.Time) wire.Outcome {
	value, ttl, minHold := cmd.value, cmd.ttl, cmd.minHold
	switch cmd.op {
	case opVote:
		ttl = cmd.request.Candidates[0].TTL
	case opRelease, opForward:
		value, ttl, minHold = cmd.request.Value, cmd.request.TTL, cmd.request.MinHold
	}
	stores := cmd.op == opVote || cmd.op == opFill
	if stores && s.get(now) == "" {
		s.value, s.expires = value, now.Add(ttl)
	}
	if holder := s.get(now); holder != value {
		return wire.Outcome{Holder: holder}
	}
	if cmd.op == opRelease || cmd.op == opUndo {
		s.value, s.expires = value+":rest", now.Add(minHold)
	} else {
		s.expires = max(s.expires, now.Add(ttl))
	}
	return wire.Outcome{Held: true, LeaseLeft: s.expires.Sub(now)}
}

// A fate is what the network does with one call.
type fate struct {
	there, back time.Duration
	dropped     bool // the call never arrives
	cutOff      bool // the caller is told of a failure after back, whenever the call arrives
}

var prompt = fate{there: time.Millisecond, back: time.Millisecond}

// A world runs coordinators against fake servers, on a virtual clock.
type world struct {
	t       *testing.T
	now     wire.Time
	events  timerHeap
	random  *rand.Rand
	servers []fakeServer
	fateOf  func(*call) fate
	lockers []*locker
}

func newWorld(t *testing.T, servers int, seed uint64) *world {
	return &world{
		t: t, now: 1, random: rand.New(rand.NewPCG(seed, 1)),
		servers: make([]fakeServer, servers), fateOf: func(*call) fate { return prompt },
	}
}

func (w *world) after(d time.Duration, event func()) { w.events.set(new(timer), w.now.Add(d), event) }

func (w *world) runFor(d time.Duration) {
	end := w.now.Add(d)
	for w.events.next() <= end {
		event := w.events.pop()
		w.now = event.due
		event.fire()
	}
	w.now = end
}

// stored returns each server's value, with "-" for none.
func (w *world) stored() string {
	var values []string
	for _, s := range w.servers {
		if value := s.get(w.now); value != "" {
			values = append(values, value)
		} else {
			values = append(values, "-")
		}
	}
	return strings.Join(values, " ")
}

func (w *world) wantStored(want string) {
	w.t.Helper()
	if got := w.stored(); got != want {
		w.t.Fatalf("at %v the servers have %q, want %q", w.now, got, want)
	}
}

// A locker drives one coordinator, as Quorum does.
type locker struct {
	w         *world
	c         *coordinator
	timer     timer
	onOutcome map[*wire.Request]func(wire.Outcome)
}

func (w *world) newLocker() *locker {
	l := &locker{
		w: w, c: newCoordinator(len(w.servers), commandTimeout, w.random.Uint64()),
		onOutcome: make(map[*wire.Request]func(wire.Outcome)),
	}
	w.lockers = append(w.lockers, l)
	return l
}

func (l *locker) step(input func()) {
	l.c.advance(l.w.now)
	input()
	todo := l.c.takeEffects()
	if due := l.c.timers.next(); due == wire.Never {
		l.w.events.stop(&l.timer)
	} else {
		l.w.events.set(&l.timer, max(due, l.w.now), func() { l.step(func() {}) })
	}
	for _, c := range todo.calls {
		l.execute(c)
	}
	for _, r := range todo.reports {
		onOutcome := l.onOutcome[r.outcome.Request]
		if onOutcome == nil {
			l.w.t.Fatalf("a second outcome for %+v", r.outcome.Request)
		}
		delete(l.onOutcome, r.outcome.Request)
		onOutcome(r.outcome)
		if r.delivered != nil {
			l.step(r.delivered)
		}
	}
}

func (l *locker) execute(c *call) {
	w, server, f := l.w, &l.w.servers[c.server], l.w.fateOf(c)
	replyWith := func(o wire.Outcome) {
		w.after(f.back, func() { l.step(func() { l.c.receive(c, &reply{Outcome: o}) }) })
	}
	if server.down {
		replyWith(wire.Outcome{Delivery: wire.NotSent, Fault: wire.Transient, Err: errLink})
		return
	}
	if f.dropped || f.cutOff {
		replyWith(wire.Outcome{Delivery: wire.Unknown, Fault: wire.Transient, Err: errLink})
	}
	if !f.dropped {
		w.after(f.there, func() {
			if o := server.run(c.command, w.now); !f.cutOff {
				replyWith(o)
			}
		})
	}
}

func (l *locker) send(r wire.Request, onOutcome func(wire.Outcome)) {
	r.Key = testKey
	if r.SentAt == 0 {
		r.SentAt = l.w.now
	}
	l.onOutcome[&r] = onOutcome
	l.step(func() { l.c.request(&r) })
}

// start sends a request. Its outcome is there once the world has run for long enough.
func (l *locker) start(r wire.Request) *wire.Outcome {
	outcome := new(wire.Outcome)
	l.send(r, func(o wire.Outcome) { *outcome = o })
	return outcome
}

// do sends a request, and runs the world until it has its outcome.
func (l *locker) do(r wire.Request) wire.Outcome {
	outcome := l.start(r)
	for outcome.Request == nil {
		l.w.runFor(time.Millisecond)
	}
	return *outcome
}

// leftovers describes what the locker still has or awaits, or is "".
func (l *locker) leftovers() string {
	if len(l.onOutcome)+len(l.c.attempts)+len(l.c.timers) == 0 {
		return ""
	}
	return fmt.Sprintf("%d unanswered requests, %d attempts and %d timers", len(l.onOutcome), len(l.c.attempts), len(l.c.timers))
}

func acquiring(value string, ttl time.Duration) wire.Request {
	return wire.Request{Verb: wire.Acquire, Candidates: []wire.Ticket{{Value: value, TTL: ttl}}}
}

func extending(value string, ttl time.Duration) wire.Request {
	return wire.Request{Verb: wire.Extend, Value: value, TTL: ttl}
}

func releasing(value string) wire.Request { return wire.Request{Verb: wire.Release, Value: value} }
