package quorum

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// acquire serves the first candidate of an acquire request.
//
// The lock table may send a second request for a caller before the first is
// answered. If each made an attempt, both could win:
//
//  1. The poll "x:try=1" is delayed. The holder releases, and the table polls again.
//  2. "x:try=2" wins. x does its work, and releases that value.
//  3. "x:try=1" reaches the servers, finds the key free, and wins too.
//  4. The table knows x as "x:try=2", so the key stays taken for a whole TTL.
//
// So a request that finds an attempt under way waits for its result.
func (c *coordinator) acquire(r *wire.Request) {
	a := c.attempts[caller{r.Key, r.Candidates[0].Value}]
	switch {
	case a == nil:
		c.startAttempt(r)
	case a.state == voting, a.state == undoing:
		a.deferred = append(a.deferred, r)
	case a.state == granted:
		c.confirmWin(a, r)
	default: // The caller's release has overtaken this request.
		c.report(r, askAgain)
	}
}

// askAgain refuses a request, and has the table repeat it at once if the caller still waits.
var askAgain = wire.Outcome{RetryAfter: time.Nanosecond}

func (c *coordinator) startAttempt(r *wire.Request) {
	candidate := r.Candidates[0]
	c.attemptCount++
	a := &attempt{
		caller: caller{r.Key, candidate.Value},
		value:  wire.AttemptValue(candidate.Value, c.attemptCount),
		votes:  make([]vote, len(c.servers)),
	}
	c.attempts[a.caller] = a
	for i := range a.votes {
		a.votes[i].writes++
	}
	leaseEnd := r.SentAt.Add(candidate.TTL)
	c.startRound(&round{
		command: command{op: opVote, key: r.Key, value: a.value, request: r},
		agrees:  isHeld,
		onReply: func(server int, rep *reply) { c.voteReplied(a, server, rep, leaseEnd) },
		onEnd: func(t *tally) {
			if c.accepted(t) {
				c.win(a, r, leaseEnd)
			} else {
				c.lose(a, r, t)
			}
		},
	})
}

func (c *coordinator) win(a *attempt, r *wire.Request, leaseEnd wire.Time) {
	a.state, a.leaseEnd = granted, leaseEnd
	*c.splitVotesOf(r.Key) = 0
	c.keepUntil(a, c.now.Add(r.Candidates[0].TTL))
	c.planRepair(a)

	// The deferred requests share the grant, which counts from when the first was sent.
	c.report(r, grant(a, r))
	for _, later := range a.deferred {
		c.report(later, grant(a, r))
	}
	a.deferred = nil
}

func grant(a *attempt, r *wire.Request) wire.Outcome {
	return wire.Outcome{Holder: a.value, Grants: []wire.Grant{{Value: a.value, SentAt: r.SentAt, Lease: r.Candidates[0].TTL, FullLease: true}}}
}

// lose undoes the votes of an attempt that has no majority. It reports the loss once
// the servers that voted yes have been tried, so that the caller's next attempt is not
// refused because of this one. It does not wait long for a server that has turned slow.
func (c *coordinator) lose(a *attempt, r *wire.Request, t *tally) {
	a.state = undoing
	outcome := t.fault
	if outcome.Err == nil {
		outcome = c.refusal(r, t)
	}

	var patience timer
	finish := func() {
		if a.state == undoing {
			c.timers.stop(&patience)
			c.reportLoss(a, r, outcome)
		}
	}
	awaited := t.yes
	undoTried := func() {
		if awaited--; awaited == 0 {
			finish()
		}
	}
	for i, v := range a.votes {
		switch {
		case v.storedUntil != 0:
			c.undo(i, a.stray(c.now, i), undoTried)
		case v.mayBeStored:
			c.undo(i, a.stray(c.now, i), nil)
		}
	}
	if awaited == 0 {
		finish()
		return
	}
	c.timers.set(&patience, min(c.now.Add(minGrace+2*t.took), t.sentAt.Add(c.roundLimit)), finish)
}

// reportLoss ends an attempt that lost. The newest deferred request gets an attempt
// of its own, since it may have been sent because the lock has just come free.
func (c *coordinator) reportLoss(a *attempt, r *wire.Request, outcome wire.Outcome) {
	c.endAttempt(a)
	c.forget(a)
	c.report(r, outcome)
	if len(a.deferred) == 0 {
		return
	}
	newest := len(a.deferred) - 1
	for _, superseded := range a.deferred[:newest] {
		c.report(superseded, outcome)
	}
	c.startAttempt(a.deferred[newest])
}

// refusal names the value with the most votes as the holder, and says when to try again.
func (c *coordinator) refusal(r *wire.Request, t *tally) wire.Outcome {
	var o wire.Outcome
	if candidate := r.Candidates[0]; !candidate.Flags.Has(wire.NoEnqueue) {
		o.Enqueued = candidate.Value
	}
	rivalVotes, mostVotes := make(map[string]int), 0
	for _, answer := range t.answers() {
		if answer.Held {
			continue
		}
		rival := wire.WithoutMinHold(answer.Holder)
		if rivalVotes[rival]++; rivalVotes[rival] >= mostVotes {
			o.Holder, o.RetryAfter, mostVotes = answer.Holder, answer.RetryAfter, rivalVotes[rival]
		}
	}

	// After a split vote nobody holds the lock, so no release will wake anybody. Each
	// rival tries again at a random moment, so that they stop colliding. Two rivals
	// show a split too, because the round may have ended before our own vote was counted.
	severalValues := t.yes > 0 || len(rivalVotes) > 1
	splits := c.splitVotesOf(r.Key)
	if severalValues && mostVotes < c.majority {
		*splits = min(*splits+1, maxSplitDoublings)
		o.RetryAfter = 1 + time.Duration(c.random.Int64N(int64(time.Millisecond)<<*splits))
	} else {
		*splits = 0
	}
	return o
}

// maxSplitDoublings bounds the pause after a split vote, which starts at up to 2 ms.
const maxSplitDoublings = 16

func (c *coordinator) splitVotesOf(key string) *int {
	return &c.splitVotes[wire.Slot(key)%len(c.splitVotes)]
}

// confirmWin serves a caller that has won already, and whose table asks again.
// Either the grant came too late to use, or this request crossed it on the way.
// A new attempt would be refused by the caller's own votes, so those are extended.
//
// If that fails, the votes are given up only if no holder can be relying on them.
func (c *coordinator) confirmWin(a *attempt, r *wire.Request) {
	extension := &wire.Request{Verb: wire.Extend, Mode: wire.Exclusive, Key: r.Key, Value: a.value, TTL: r.Candidates[0].TTL, SentAt: r.SentAt}
	leaseEndBefore := a.leaseEnd
	c.extendVotes(a, extension, func(t *tally) {
		// If a renewal has succeeded meanwhile, the refusals may be out of date.
		knownLost := c.rejected(t) && a.leaseEnd == leaseEndBefore
		switch {
		case a.state != granted:
			c.report(r, askAgain)
		case c.accepted(t):
			c.report(r, grant(a, r))
		case knownLost || c.now >= a.leaseEnd:
			c.giveUp(a)
			c.report(r, askAgain)
		default:
			c.report(r, c.unconfirmed(t))
		}
	})
}

// giveUp undoes the votes of a win that has lost its majority.
func (c *coordinator) giveUp(a *attempt) {
	c.endAttempt(a)
	c.forget(a)
	for i, v := range a.votes {
		if v.mayBeStored {
			c.undo(i, a.stray(c.now, i), nil)
		}
	}
}
