package quorum

import (
	"github.com/weblock/weblock/internal/wire"
)

// A caller identifies one call of the locker on one key, by the value that the lock table offers for it.
type caller struct{ key, value string }

// An attemptState is how far an attempt has got.
//
//	voting ─► granted ─► ended     released, given up or expired
//	   └────► undoing ─► ended     it lost, and takes back its votes
type attemptState uint8

const (
	voting attemptState = iota
	granted
	undoing
	ended
)

// An attempt is one try for the lock under a value of its own and, if it wins, the hold that follows.
type attempt struct {
	caller caller
	value  string // as the servers store it
	state  attemptState
	votes  []vote // by server

	// deferred has the caller's later acquire requests, which wait for this attempt's result.
	deferred []*wire.Request

	leaseEnd   wire.Time // until when a majority is known to keep the value
	minHoldEnd wire.Time // set by the release, or 0
	expiry     timer     // forgets a win that is never released
	repair     timer
	repairs    int // since every server last had its vote
}

// A vote is what is known about an attempt's value on one server.
type vote struct {
	writes      int       // calls in flight that may store the value or extend its TTL
	storedUntil wire.Time // the server is known to keep the value until then; 0 if it lacks it
	mayBeStored bool      // some call may have stored it, so it must be removed
	mayLandLate bool      // a call was cut off, and the server may yet run it
	failing     bool      // the latest call failed
}

// findAttempt returns the attempt that is stored as value, or nil.
func (c *coordinator) findAttempt(key, value string) *attempt {
	if a := c.attempts[caller{key, wire.EntryID(value)}]; a != nil && a.value == value {
		return a
	}
	return nil
}

// recordReply takes in a reply to a command that, if the server agreed, keeps the value there until the given time.
func (v *vote) recordReply(r *reply, until wire.Time) {
	v.failing = r.Err != nil
	switch {
	case r.Err != nil:
	case r.Held:
		v.storedUntil = max(v.storedUntil, until)
	default:
		v.storedUntil = 0
	}
}

// voteReplied takes in the reply to a vote or a fill, however late it is.
//
// A vote can land after its attempt is over:
//
//  1. The vote for server C is delayed. A and B decide the attempt without it.
//  2. The attempt is released or undone. That reaches C first, and finds nothing.
//  3. The vote reaches C, which stores the value.
//
// So a vote that is answered after the end is undone by itself.
func (c *coordinator) voteReplied(a *attempt, server int, r *reply, until wire.Time) {
	v := &a.votes[server]
	v.writes--
	v.recordReply(r, until)
	cutOff := r.Delivery == wire.Unknown || r.Resent
	// A script that fails keeps its earlier writes.
	failedOnServer := r.Err != nil && r.Delivery == wire.Answered
	mayHaveStored := r.Held || cutOff || failedOnServer
	v.mayBeStored = v.mayBeStored || mayHaveStored
	v.mayLandLate = v.mayLandLate || cutOff

	switch a.state {
	case granted:
		c.planRepair(a)
	case undoing, ended:
		if mayHaveStored {
			c.undo(server, a.stray(c.now, server), nil)
		}
	}
}

// keepUntil has a granted attempt remembered until then at least. By then the
// servers have dropped its value, unless it has been extended.
func (c *coordinator) keepUntil(a *attempt, until wire.Time) {
	if !a.expiry.isSet() || until > a.expiry.due {
		c.timers.set(&a.expiry, until, func() {
			c.endAttempt(a)
			c.forget(a)
		})
	}
}

func (c *coordinator) endAttempt(a *attempt) {
	a.state = ended
	c.timers.stop(&a.expiry)
	c.timers.stop(&a.repair)
}

// forget lets the caller of an attempt that has ended start another.
func (c *coordinator) forget(a *attempt) {
	if c.attempts[a.caller] == a {
		delete(c.attempts, a.caller)
	}
}
