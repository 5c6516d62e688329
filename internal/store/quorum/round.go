package quorum

import (
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A round sends one command to every server, and counts the replies until the
// result is known. Its starter sets the first group of fields.
type round struct {
	command command
	// agrees says whether an answer counts as a yes.
	agrees func(*reply) bool
	// awaitAll goes on past a majority, to wait for every server that is not overdue.
	awaitAll bool
	// extraGrace is added to the time that a silent server gets.
	extraGrace time.Duration
	// onReply, if it is set, sees each reply before it is counted, and those that come after the end.
	onReply func(server int, r *reply)
	// onEnd is called once.
	onEnd func(*tally)

	tally
	timer timer
	ended bool
}

func isHeld(r *reply) bool  { return r.Held }
func anyAnswer(*reply) bool { return true }

// A tally is the replies that came before a round ended.
type tally struct {
	replies         []*reply // by server; nil while it is pending
	yes, no, failed int
	sentAt          wire.Time
	took            time.Duration // until the latest answer
	// fault has an error if too few servers answered to decide anything.
	fault wire.Outcome
}

func (t *tally) answered() int { return t.yes + t.no }
func (t *tally) pending() int  { return len(t.replies) - t.answered() - t.failed }

// answers returns the replies that are neither pending nor failures.
func (t *tally) answers() []*reply {
	var answers []*reply
	for _, r := range t.replies {
		if isAnswer(r) {
			answers = append(answers, r)
		}
	}
	return answers
}

func isAnswer(r *reply) bool { return r != nil && r.Err == nil }

// accepted reports whether a majority said yes.
func (c *coordinator) accepted(t *tally) bool { return t.yes >= c.majority }

// rejected reports whether so many said no that a majority cannot say yes.
func (c *coordinator) rejected(t *tally) bool { return c.deniesMajority(t.no) }

// exhausted reports whether further replies could not make a majority of answers, or none is to come.
func (c *coordinator) exhausted(t *tally) bool { return t.pending() == 0 || c.deniesMajority(t.failed) }

func (c *coordinator) startRound(rd *round) {
	rd.sentAt, rd.replies = c.now, make([]*reply, len(c.servers))
	for i := range c.servers {
		c.send(i, rd.command, func(r *reply) { c.countReply(rd, i, r) })
	}
	c.reviewRound(rd)
}

func (c *coordinator) countReply(rd *round, server int, r *reply) {
	if rd.onReply != nil {
		rd.onReply(server, r)
	}
	if rd.ended {
		return
	}
	rd.replies[server] = r
	switch {
	case r.Err != nil:
		rd.failed++
	case rd.agrees(r):
		rd.yes++
		rd.took = c.now.Sub(rd.sentAt)
	default:
		rd.no++
		rd.took = c.now.Sub(rd.sentAt)
	}
	c.reviewRound(rd)
}

// reviewRound ends the round if there is nothing more to wait for, and otherwise sets its timer.
func (c *coordinator) reviewRound(rd *round) {
	if deadline := c.roundDeadline(rd); deadline > c.now {
		c.timers.set(&rd.timer, deadline, func() { c.reviewRound(rd) })
		return
	}
	c.timers.stop(&rd.timer)
	rd.ended, rd.fault = true, c.faultOf(&rd.tally)
	c.recordHungServers(&rd.tally)
	rd.onEnd(&rd.tally)
}

// recordHungServers marks the servers that were overdue at the end of a round which a majority answered.
func (c *coordinator) recordHungServers(t *tally) {
	if t.answered() < c.majority {
		return
	}
	for i := range c.servers {
		s := &c.servers[i]
		silentThroughout := s.silentSince != 0 && s.silentSince <= t.sentAt
		if overdue := s.overdueAt(t.sentAt, t.took); silentThroughout && overdue <= c.now {
			s.hungSince = overdue
		}
	}
}

// roundDeadline is when to stop waiting for the servers that have not replied.
func (c *coordinator) roundDeadline(rd *round) wire.Time {
	decided := c.accepted(&rd.tally) || c.rejected(&rd.tally)
	limit := rd.sentAt.Add(c.roundLimit)
	switch {
	case c.exhausted(&rd.tally), decided && !rd.awaitAll:
		return c.now
	case !decided && rd.answered() < c.majority:
		return limit
	}
	// There are enough answers to give a result, but the rest could improve it.
	var lastOverdue wire.Time
	for i, r := range rd.replies {
		if r == nil {
			// However slow a server has been, one that has been silent for a whole round is hung.
			s := &c.servers[i]
			overdue := min(s.overdueAt(rd.sentAt, rd.took), s.awaitedSince(rd.sentAt).Add(c.roundLimit))
			lastOverdue = max(lastOverdue, overdue.Add(rd.extraGrace))
		}
	}
	return min(lastOverdue, limit)
}

// faultOf returns the fault of a round that has ended, if it has one. That is
// permanent only if every server's fault is.
func (c *coordinator) faultOf(t *tally) wire.Outcome {
	if t.answered() >= c.majority || c.rejected(t) {
		return wire.Outcome{}
	}
	cause := wire.Outcome{Fault: wire.Transient, Err: wire.ErrNoAnswer}
	if c.exhausted(t) {
		cause = wire.Outcome{}
		for _, r := range t.replies {
			if r != nil && r.Err != nil && cause.Fault != wire.Transient {
				cause = r.Outcome
			}
		}
	}
	err := fmt.Errorf("only %d of %d servers answered: %w", t.answered(), len(t.replies), cause.Err)
	return wire.Outcome{Delivery: wire.Unknown, Fault: cause.Fault, Err: err}
}
