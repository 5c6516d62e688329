package quorum

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A lock with a bare majority is lost when one of its servers fails. A repair
// gives it the votes that it lacks, without waiting for its next renewal.
const (
	// firstRepairPause lets a rival undo its vote, and spares brief holds the cost.
	firstRepairPause = 25 * time.Millisecond
	// The pause doubles up to maxRefusedPause while a server has another value, which
	// should soon go, and up to maxFailingPause while it fails.
	maxRefusedPause = 250 * time.Millisecond
	maxFailingPause = 30 * time.Second
)

// isMissing reports whether a server may drop the value before the lease ends, with
// no call in flight that could change that.
func (v vote) isMissing(leaseEnd wire.Time) bool { return v.writes == 0 && v.storedUntil < leaseEnd }

func (c *coordinator) mayRepair(a *attempt) bool {
	return a.state == granted && c.now < a.leaseEnd && !c.closed
}

// planRepair sets the attempt's repair timer, if a vote is missing.
func (c *coordinator) planRepair(a *attempt) {
	if !c.mayRepair(a) {
		return
	}
	missing, complete, maxPause := false, true, maxFailingPause
	for _, v := range a.votes {
		complete = complete && v.storedUntil >= a.leaseEnd
		if v.isMissing(a.leaseEnd) {
			missing = true
			if !v.failing {
				maxPause = maxRefusedPause
			}
		}
	}
	if complete {
		a.repairs = 0
	}
	if !missing {
		c.timers.stop(&a.repair)
		return
	}
	const maxDoublings = 16 // more than enough to reach either limit
	due := c.now.Add(min(firstRepairPause<<min(a.repairs, maxDoublings), maxPause))
	if !a.repair.isSet() || due < a.repair.due {
		c.timers.set(&a.repair, due, func() { c.repair(a) })
	}
}

// repair checks the lock on every server, which fills in the missing votes if a
// majority confirms it. Filling them in unchecked could hide a loss:
//
//  1. x holds the lock on A and B. A restarts, and forgets it.
//  2. y wins on A and C, does its work, and releases.
//  3. x stores its value on C. With B it has a majority again, so its renewal
//     succeeds, and it never learns that y ran beside it.
func (c *coordinator) repair(a *attempt) {
	if c.mayRepair(a) {
		a.repairs++
		check := &wire.Request{Verb: wire.Extend, Mode: wire.Exclusive, Priority: wire.Routine, Key: a.caller.key, Value: a.value}
		c.extendVotes(a, check, func(*tally) {})
	}
}

// fillMissingVotes may be called only when a majority has just confirmed the lock.
func (c *coordinator) fillMissingVotes(a *attempt) {
	if !c.mayRepair(a) {
		return
	}
	leaseEnd := a.leaseEnd
	fill := command{op: opFill, key: a.caller.key, value: a.value, ttl: leaseEnd.Sub(c.now)}
	for i := range a.votes {
		if a.votes[i].isMissing(leaseEnd) {
			a.votes[i].writes++
			c.send(i, fill, func(r *reply) { c.voteReplied(a, i, r, leaseEnd) })
		}
	}
}
