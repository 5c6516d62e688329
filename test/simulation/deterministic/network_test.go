package deterministic

import (
	"errors"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// clientTimeout is when the client lets go of a request. The table may have given up sooner.
const clientTimeout = 3 * time.Second

var errInjected = errors.New("an injected fault")

// A network is the scheduler of a seeded run. Every hop takes a random time, so
// it reorders even with no fault.
type network struct {
	*world
	random
	// Until faultsEnd, each request or message has these odds of a fault.
	faultsEnd                time.Duration
	requestOdds, messageOdds float64
	requestFaults            []requestFault
	longestDelay             time.Duration

	frozen map[byte]time.Duration // when each shard's server wakes, by the first letter of its keys
	onSend func(*packet)
}

func newNetwork(w *world, seed uint64) *network {
	n := &network{world: w, random: newRandom(seed, 1), frozen: map[byte]time.Duration{}}
	w.scheduler = n
	return n
}

// A requestFault is a way for a request to go wrong.
type requestFault func(*network, *packet)

var requestFaults = []requestFault{
	(*network).loseRequest, (*network).loseReply, (*network).delayRequest, (*network).delayReply, (*network).landAfterFailing,
	(*network).duplicate, (*network).resend, (*network).failToSend, (*network).refuse, (*network).failHalfWay,
}

func (n *network) hop() time.Duration { return n.roundTrip/4 + n.upTo(n.roundTrip/4) }

func (n *network) faultOccurs(odds float64) bool { return n.now < n.faultsEnd && n.chance(odds) }

// delay returns how late something is to be.
func (n *network) delay() time.Duration {
	d := n.between(n.roundTrip, n.longestDelay)
	n.excusedUntil = max(n.excusedUntil, n.now+d+n.recoveryTime())
	return d
}

func (n *network) act(c *caller, d time.Duration, move func()) { n.after(d, c.l, move) }

func (n *network) carry(p *packet) {
	if n.onSend != nil {
		n.onSend(p)
	}
	if n.faultOccurs(n.requestOdds) {
		n.fault(0)
		oneOf(n.random, n.requestFaults...)(n, p)
		return
	}
	n.toStore(p, 0, func(o wire.Outcome) { n.answer(p, 0, o) })
}

// toStore has the store run the request after a hop and a delay, or as soon after as it can.
func (n *network) toStore(p *packet, delay time.Duration, reply func(wire.Outcome)) {
	n.after(n.hop()+delay, nil, func() {
		if thaw := max(p.from.frozenUntil, n.frozen[p.request.Key[0]]); n.now < thaw {
			n.fail(p, clientTimeout, wire.Unknown, wire.Transient)
			n.toStore(p, thaw-n.now, reply)
			return
		}
		reply(n.apply(p))
	})
}

// answer brings the locker an outcome, unless it has had one by then.
func (n *network) answer(p *packet, delay time.Duration, o wire.Outcome) {
	if o.Delivery == wire.Answered {
		delay += n.hop() + max(p.from.frozenUntil-n.now, 0)
	}
	if delay > clientTimeout {
		n.fail(p, clientTimeout, wire.Unknown, wire.Transient)
		return
	}
	n.after(delay, p.from, func() {
		if !p.delivered {
			p.from.receive(p, o)
		}
	})
}

func (n *network) fail(p *packet, delay time.Duration, delivery wire.Delivery, fault wire.Fault) {
	n.answer(p, delay, failure(p, delivery, fault))
}

func failure(p *packet, delivery wire.Delivery, fault wire.Fault) wire.Outcome {
	return wire.Outcome{Request: p.request, Delivery: delivery, Fault: fault, Err: errInjected}
}

// timeToFail is how long a client takes to notice that a request has failed.
func (n *network) timeToFail() time.Duration {
	return oneOf(n.random, n.hop(), n.between(n.roundTrip, clientTimeout))
}

func (n *network) loseRequest(p *packet) { n.fail(p, n.timeToFail(), wire.Unknown, wire.Transient) }

func (n *network) loseReply(p *packet) {
	n.toStore(p, 0, func(wire.Outcome) { n.loseRequest(p) })
}

func (n *network) delayRequest(p *packet) {
	n.fail(p, clientTimeout, wire.Unknown, wire.Transient)
	n.toStore(p, n.delay(), func(o wire.Outcome) { n.answer(p, 0, o) })
}

func (n *network) delayReply(p *packet) {
	n.toStore(p, 0, func(o wire.Outcome) { n.answer(p, n.delay(), o) })
}

func (n *network) landAfterFailing(p *packet) {
	n.loseRequest(p)
	n.toStore(p, n.delay(), func(wire.Outcome) {})
}

// duplicate delivers a copy that the client knows nothing of, perhaps first.
func (n *network) duplicate(p *packet) {
	n.recordCopy(p)
	n.toStore(p, oneOf(n.random, 0, n.delay()), func(wire.Outcome) {})
	n.toStore(p, 0, func(o wire.Outcome) { n.answer(p, 0, o) })
}

func (w *world) recordCopy(p *packet) {
	w.markLateCandidates(p.request)
	if p.request.Verb == wire.Release {
		w.mark(w.subjectOf(p.request), copied)
	}
}

// resend is the client's own second copy, after a broken connection.
func (n *network) resend(p *packet) {
	n.toStore(p, oneOf(n.random, 0, n.delay()), func(wire.Outcome) {})
	n.toStore(p, n.hop(), func(o wire.Outcome) {
		o.Resent = true
		n.answer(p, 0, o)
	})
}

func (n *network) failToSend(p *packet) { n.fail(p, n.timeToFail(), wire.NotSent, wire.Transient) }

// refuse is an error from the server, such as LOADING or a wrong password.
func (n *network) refuse(p *packet) {
	n.fail(p, n.hop(), wire.Answered, oneOf(n.random, wire.Transient, wire.Transient, wire.Permanent))
}

// failHalfWay is a script that fails after its writes, or too few replicas' acks.
func (n *network) failHalfWay(p *packet) {
	n.toStore(p, 0, func(o wire.Outcome) {
		if !n.config.RequireFullLease {
			o = failure(p, wire.Answered, wire.Transient)
			if r := p.request; r.Verb == wire.Release && r.Participant != nil {
				n.mark(n.subjectOf(r), leftWithError)
			}
		} else if len(o.Grants) > 0 || o.Held && p.request.TTL > 0 {
			o.Fault, o.Err = wire.Transient, wire.ErrNotReplicated
			for i := range o.Grants {
				o.Grants[i].FullLease = false
			}
		}
		n.answer(p, 0, o)
	})
}

func (n *network) publish(to *locker, m wire.Message) {
	deliver := func(delay time.Duration) {
		n.after(n.hop()+delay+max(to.frozenUntil-n.now, 0), to, func() { to.step(locktable.Message{Message: m}) })
	}
	switch {
	case n.now < to.unsubscribedUntil:
	case n.faultOccurs(n.messageOdds):
		n.fault(0)
		for range n.IntN(3) { // lost, late, or repeated
			deliver(oneOf(n.random, 0, n.delay(), n.delay()))
		}
	default:
		deliver(0)
	}
}
