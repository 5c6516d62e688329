package quorum

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A coordinator makes a quorum's decisions. Its driver calls advance with the time,
// then one of its inputs, and then takeEffects. It is not safe for concurrent use.
type coordinator struct {
	servers  []server
	majority int
	// roundLimit ends a round just before its caller gives up, so that the error can say who answered.
	roundLimit time.Duration

	now     wire.Time
	timers  timerHeap
	effects effects
	closed  bool

	attempts     map[caller]*attempt // each caller's current attempt
	attemptCount uint64
	splitVotes   [256]int // split votes in a row, for the keys that hash to each index
	random       *rand.Rand
}

func newCoordinator(servers int, commandTimeout time.Duration, seed uint64) *coordinator {
	return &coordinator{
		servers:    make([]server, servers),
		majority:   servers/2 + 1,
		roundLimit: commandTimeout - commandTimeout/64,
		attempts:   make(map[caller]*attempt),
		random:     rand.New(rand.NewPCG(seed, 0)),
	}
}

// deniesMajority reports whether so many servers leave too few others for a majority.
func (c *coordinator) deniesMajority(servers int) bool { return servers > len(c.servers)-c.majority }

// advance sets the time, and fires the timers that are due.
func (c *coordinator) advance(now wire.Time) {
	c.now = now
	for c.timers.next() <= now {
		c.timers.pop().fire()
	}
}

// request is the input for a request of the lock table. Each gets exactly one report.
func (c *coordinator) request(r *wire.Request) {
	switch r.Verb {
	case wire.Acquire:
		c.acquire(r)
	case wire.Release:
		c.release(r)
	case wire.Extend:
		c.extend(r)
	case wire.Probe:
		c.probe(r, func(t *tally) { c.report(r, t.fault) })
	default: // No change of holder is atomic across servers, so there is no takeover or relay.
		c.report(r, wire.Outcome{Delivery: wire.NotSent, Fault: wire.Permanent, Err: fmt.Errorf("a quorum cannot %v", r.Verb)})
	}
}

// receive is the input for the end of a call. The driver gives it once for each.
func (c *coordinator) receive(sent *call, r *reply) {
	if r.Delivery == wire.Answered {
		c.servers[sent.server].recordAnswer(c.now.Sub(sent.sentAt))
	}
	sent.onReply(r)
}

// close is the input that ends background work. Requests are still served.
func (c *coordinator) close() {
	c.closed = true
	for i := range c.servers {
		c.timers.stop(&c.servers[i].strays.retry)
	}
}

// effects are what the driver must do after an input, in this order.
type effects struct {
	calls   []*call
	reports []report
}

func (c *coordinator) takeEffects() effects {
	taken := c.effects
	c.effects = effects{}
	return taken
}

// A report is an outcome for the lock table.
type report struct {
	outcome wire.Outcome
	// delivered, unless it is nil, is an input to give once the table has the outcome.
	delivered func()
}

func (c *coordinator) report(r *wire.Request, o wire.Outcome) { c.reportThen(r, o, nil) }

func (c *coordinator) reportThen(r *wire.Request, o wire.Outcome, delivered func()) {
	o.Request = r
	c.effects.reports = append(c.effects.reports, report{o, delivered})
}

// An operation is what a command asks of one server.
type operation uint8

const (
	opVote    operation = iota // store value if the key is free, or else leave request's ticket
	opFill                     // store value for ttl if the key is free, or extend it to ttl
	opUndo                     // remove value and wake nobody, leaving minHold in its place
	opRelease                  // carry out request, a release or an eviction
	opForward                  // carry out request, an extension or a probe, as a lone server would
	opExists                   // say whether key exists
	opInspect                  // read the lock at key
)

// A command is an operation and its arguments.
type command struct {
	op           operation
	key, value   string
	ttl, minHold time.Duration
	request      *wire.Request
	source       wire.Source // for opInspect
}

// A call is a command on its way to one server.
type call struct {
	command
	server  int
	sentAt  wire.Time
	onReply func(*reply)
}

// A reply is how a call ended. Held says whether the server agreed.
type reply struct {
	wire.Outcome
	state wire.State // for opInspect
}

func (c *coordinator) send(server int, cmd command, onReply func(*reply)) {
	c.servers[server].recordSent(c.now)
	c.effects.calls = append(c.effects.calls, &call{command: cmd, server: server, sentAt: c.now, onReply: onReply})
}
