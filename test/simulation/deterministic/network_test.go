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

// A network is the medium of a seeded run. Every trip takes a random time, so
// even a sound one reorders.
type network struct {
	*world
	dice
	// While it storms, each request or message has these odds of a fault.
	stormEnds                time.Duration
	requestOdds, messageOdds float64
	requestFaults            []requestFault
	longestDelay             time.Duration

	frozen map[byte]time.Duration // until when each shard's server is, by the first letter of its keys
	onSend func(*packet)
}

func newNetwork(w *world, seed uint64) *network {
	n := &network{world: w, dice: newDice(seed, 1), frozen: map[byte]time.Duration{}}
	w.medium = n
	return n
}

// A requestFault is a way for a request to go wrong.
type requestFault func(*network, *packet)

var requestFaults = []requestFault{
	(*network).loseRequest, (*network).loseReply, (*network).delayRequest, (*network).delayReply, (*network).landAfterFailing,
	(*network).duplicate, (*network).resend, (*network).failToSend, (*network).refuse, (*network).failHalfWay,
}

func (n *network) hop() time.Duration { return n.trip/4 + n.upTo(n.trip/4) }

func (n *network) strikes(odds float64) bool { return n.now < n.stormEnds && n.chance(odds) }

// delay returns how late something is to be.
func (n *network) delay() time.Duration {
	d := n.between(n.trip, n.longestDelay)
	n.troubledUntil = max(n.troubledUntil, n.now+d+n.aftermath())
	return d
}

func (n *network) act(c *caller, d time.Duration, move func()) { n.after(d, c.l, move) }

func (n *network) carry(p *packet) {
	if n.onSend != nil {
		n.onSend(p)
	}
	if n.strikes(n.requestOdds) {
		n.fault(0)
		oneOf(n.dice, n.requestFaults...)(n, p)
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
		if !p.heard {
			p.from.hear(p, o)
		}
	})
}

func (n *network) fail(p *packet, delay time.Duration, delivery wire.Delivery, fault wire.Fault) {
	n.answer(p, delay, failure(p, delivery, fault))
}

func failure(p *packet, delivery wire.Delivery, fault wire.Fault) wire.Outcome {
	return wire.Outcome{Request: p.request, Delivery: delivery, Fault: fault, Err: errInjected}
}

// breakUp is how long a client takes to notice that a request has failed.
func (n *network) breakUp() time.Duration {
	return oneOf(n.dice, n.hop(), n.between(n.trip, clientTimeout))
}

func (n *network) loseRequest(p *packet) { n.fail(p, n.breakUp(), wire.Unknown, wire.Transient) }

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
	n.noteCopy(p)
	n.toStore(p, oneOf(n.dice, 0, n.delay()), func(wire.Outcome) {})
	n.toStore(p, 0, func(o wire.Outcome) { n.answer(p, 0, o) })
}

func (w *world) noteCopy(p *packet) {
	w.strayed(p.request)
	if p.request.Verb == wire.Release {
		w.mark(p.request.Value, copied)
	}
}

// resend is the client's own second try, after a broken connection.
func (n *network) resend(p *packet) {
	n.toStore(p, oneOf(n.dice, 0, n.delay()), func(wire.Outcome) {})
	n.toStore(p, n.hop(), func(o wire.Outcome) {
		o.Resent = true
		n.answer(p, 0, o)
	})
}

func (n *network) failToSend(p *packet) { n.fail(p, n.breakUp(), wire.NotSent, wire.Transient) }

// refuse is an error from the server, such as LOADING or a wrong password.
func (n *network) refuse(p *packet) {
	n.fail(p, n.hop(), wire.Answered, oneOf(n.dice, wire.Transient, wire.Transient, wire.Permanent))
}

// failHalfWay is a script that fails after its writes, or too few replicas' acks.
func (n *network) failHalfWay(p *packet) {
	n.toStore(p, 0, func(o wire.Outcome) {
		if !n.config.RequireFullLease {
			o = failure(p, wire.Answered, wire.Transient)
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
	case n.now < to.deafUntil:
	case n.strikes(n.messageOdds):
		n.fault(0)
		for range n.IntN(3) { // lost, late, or repeated
			deliver(oneOf(n.dice, 0, n.delay(), n.delay()))
		}
	default:
		deliver(0)
	}
}
