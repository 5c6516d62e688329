package quorum

import (
	"fmt"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// extensionGrace is how much longer an extension waits for a silent server when
// the others disagree. No waiter is held up by that, and a hasty result is only an error.
const extensionGrace = time.Second

// extend renews a lease or, with a TTL of 0, checks it. Only a majority can confirm it.
func (c *coordinator) extend(r *wire.Request) {
	a := c.findAttempt(r.Key, r.Value)
	if a == nil { // It is over here, so no vote is filled in, but the servers still give the answer.
		a = &attempt{state: ended, votes: make([]vote, len(c.servers))}
	}
	c.extendVotes(a, r, func(t *tally) {
		switch {
		case c.accepted(t):
			c.report(r, wire.Outcome{Held: true, LeaseLeft: c.majorityLease(t)})
		case c.rejected(t):
			c.report(r, wire.Outcome{Held: false})
		default:
			c.report(r, c.unconfirmed(t))
		}
	})
}

// extendVotes sends an extension to every server, and keeps the attempt's votes up
// to date. If a majority confirms the lock, it fills in the votes that are missing.
func (c *coordinator) extendVotes(a *attempt, r *wire.Request, onEnd func(*tally)) {
	isWrite := r.TTL > 0
	var leaseEnd wire.Time
	if isWrite {
		leaseEnd = r.SentAt.Add(r.TTL)
		for i := range a.votes {
			a.votes[i].writes++
		}
		if a.state == granted {
			c.keepUntil(a, c.now.Add(c.roundLimit).Add(r.TTL))
		}
	}
	rd := &round{command: command{op: opForward, request: r}, agrees: isHeld, extraGrace: extensionGrace}
	rd.onReply = func(server int, rep *reply) {
		if isWrite {
			a.votes[server].writes--
		}
		a.votes[server].recordReply(rep, leaseEnd)
		if rd.ended && !c.rejected(&rd.tally) {
			c.planRepair(a)
		}
	}
	rd.onEnd = func(t *tally) {
		switch {
		case c.accepted(t):
			a.leaseEnd = max(a.leaseEnd, leaseEnd)
			c.fillMissingVotes(a)
		case !c.rejected(t):
			c.planRepair(a)
		}
		onEnd(t)
	}
	c.startRound(rd)
}

// unconfirmed is the outcome of an extension that was neither accepted nor rejected.
// The lease stays as it was, and the holder may try again until it ends.
func (c *coordinator) unconfirmed(t *tally) wire.Outcome {
	if t.fault.Err != nil {
		return t.fault
	}
	return wire.Outcome{Fault: wire.Transient, Err: fmt.Errorf("only %d of %d servers confirmed the lock", t.yes, len(c.servers))}
}

// majorityLease is how long a majority will have the lock, after an extension that was accepted.
func (c *coordinator) majorityLease(t *tally) time.Duration {
	var leases []time.Duration
	for _, answer := range t.answers() {
		if answer.Held {
			leases = append(leases, answer.LeaseLeft)
		}
	}
	slices.Sort(leases)
	return leases[len(leases)-c.majority]
}
