package quorum

import (
	"github.com/weblock/weblock/internal/wire"
)

// release frees a value on every server. It ignores the request's candidates:
// the servers wake all waiters, and those of this locker race like any others.
//
// The attempt is remembered until the table has the outcome. Until then the table
// would take a new win of this caller for the value that it is releasing.
func (c *coordinator) release(r *wire.Request) {
	a := c.findAttempt(r.Key, r.Value)
	if a == nil {
		a = &attempt{caller: caller{key: r.Key}, value: r.Value, votes: make([]vote, len(c.servers))}
	}
	c.endAttempt(a)
	if r.MinHold > 0 {
		a.minHoldEnd = r.SentAt.Add(r.MinHold)
	}
	// A waiter that leaves is released under the caller's own value, which no server ever stores.
	isAttemptValue := wire.EntryID(r.Value) != r.Value
	c.startRound(&round{
		command: command{op: opRelease, request: r},
		agrees:  isHeld,
		onReply: func(server int, rep *reply) {
			if isAttemptValue {
				c.removalReplied(server, a.stray(c.now, server), rep)
			}
		},
		onEnd: func(t *tally) {
			o := t.fault
			o.Held = o.Err == nil && !c.rejected(t)
			c.reportThen(r, o, func() { c.forget(a) })
		},
	})
}

// evict is the input for an operator's forced release of a value, which may be another locker's.
func (c *coordinator) evict(key, value string, onEnd func(*tally)) {
	rd := &round{
		command:  command{op: opRelease, request: &wire.Request{Verb: wire.Evict, Key: key, Value: value}},
		agrees:   isHeld,
		awaitAll: true,
	}
	// An eviction that a majority has carried out is finished in the background. One
	// that failed is not, since it must not take effect after the operator was told so.
	finishOn := func(server int, r *reply) {
		failed := r != nil && r.Err != nil
		if failed && rd.ended && c.accepted(&rd.tally) {
			c.retryLater(server, stray{key: key, value: value, giveUpAt: c.now.Add(strayLife)})
		}
	}
	rd.onReply = finishOn
	rd.onEnd = func(t *tally) {
		for server, r := range t.replies {
			finishOn(server, r)
		}
		onEnd(t)
	}
	c.startRound(rd)
}
