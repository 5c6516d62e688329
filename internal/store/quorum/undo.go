package quorum

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

const (
	// Past either bound, a stray vote is left to its TTL. maxStrays is for each server.
	maxStrays = 10_000
	strayLife = 15 * time.Minute
	// strayRetryPause is the time between tries while a server fails.
	strayRetryPause = 250 * time.Millisecond
	// maxStrayRetries are in flight at once, when the server answers again.
	maxStrayRetries = 64
	// lateVotePause is how long a vote that was cut off is given to land, once its server answers.
	lateVotePause = 100 * time.Millisecond
)

// A stray is a vote that a server may have, and that nobody wants. It would count
// against every later caller until its TTL ended.
type stray struct {
	key, value  string
	minHoldEnd  wire.Time // until when the key must stay taken, or 0
	mayLandLate bool
	giveUpAt    wire.Time
}

// stray describes the attempt's vote on one server, for its removal.
func (a *attempt) stray(now wire.Time, server int) stray {
	return stray{
		key: a.caller.key, value: a.value, minHoldEnd: a.minHoldEnd,
		mayLandLate: a.votes[server].mayLandLate, giveUpAt: now.Add(strayLife),
	}
}

func (s stray) undoCommand(now wire.Time) command {
	return command{op: opUndo, key: s.key, value: s.value, minHold: max(s.minHoldEnd.Sub(now), 0)}
}

// undo takes back a vote, and goes on in the background if that fails. It calls
// tried, unless that is nil, after the first try.
func (c *coordinator) undo(server int, s stray, tried func()) {
	c.send(server, s.undoCommand(c.now), func(r *reply) {
		c.removalReplied(server, s, r)
		if tried != nil {
			tried()
		}
	})
}

// removalReplied takes in the reply to an undo or a release.
//
// One removal is not enough for a vote that was cut off:
//
//  1. The server freezes with the vote in a socket's buffer, and the call times out.
//  2. The removal is sent on another connection.
//  3. The server wakes, and happens to run the removal first and the vote second.
//
// So that removal is repeated, a moment after the server has answered it.
func (c *coordinator) removalReplied(server int, s stray, r *reply) {
	switch {
	case r.Err != nil:
		c.retryLater(server, s)
	case s.mayLandLate && !c.closed:
		s.mayLandLate = false
		c.timers.set(new(timer), c.now.Add(lateVotePause), func() { c.undo(server, s, nil) })
	}
}

// A strayQueue has the strays that one server has failed to remove. While it goes on
// failing, one is tried at a time, so a server that is down costs next to nothing.
type strayQueue struct {
	waiting  []stray // oldest first
	inFlight int
	retry    timer
}

func (c *coordinator) retryLater(server int, s stray) {
	q := &c.servers[server].strays
	if len(q.waiting) >= maxStrays {
		q.waiting = q.waiting[1:] // the oldest is the likeliest to have expired
	}
	q.waiting = append(q.waiting, s)
	c.planStrayRetry(server)
}

func (c *coordinator) planStrayRetry(server int) {
	q := &c.servers[server].strays
	retryIsComing := q.inFlight > 0 || q.retry.isSet()
	if len(q.waiting) > 0 && !retryIsComing && !c.closed {
		c.timers.set(&q.retry, c.now.Add(strayRetryPause), func() { c.retryStrays(server, 1) })
	}
}

// retryStrays sends the oldest strays, until limit are in flight.
func (c *coordinator) retryStrays(server, limit int) {
	q := &c.servers[server].strays
	for q.inFlight < limit && len(q.waiting) > 0 {
		s := q.waiting[0]
		if q.waiting = q.waiting[1:]; c.now >= s.giveUpAt {
			continue
		}
		q.inFlight++
		c.send(server, s.undoCommand(c.now), func(r *reply) {
			q.inFlight--
			if r.Fault != wire.Permanent {
				c.removalReplied(server, s, r)
			}
			if r.Fault != wire.Transient {
				c.retryStrays(server, maxStrayRetries)
			}
		})
	}
	if len(q.waiting) == 0 {
		q.waiting = nil // frees the array
	}
}
