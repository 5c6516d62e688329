package quorum

import (
	"context"
	"time"

	redisstore "github.com/weblock/weblock/internal/store/redis"
	"github.com/weblock/weblock/internal/wire"
)

// step gives the coordinator the time and one input, and carries out the effects. It
// does that without the mutex, since a server or the lock table may call straight back.
func (q *Quorum) step(input func()) {
	q.mu.Lock()
	now := q.cfg.Now()
	q.coordinator.advance(now)
	input()
	todo := q.coordinator.takeEffects()
	q.setTimerLocked(now)
	q.mu.Unlock()

	for _, c := range todo.calls {
		q.execute(c)
	}
	for _, r := range todo.reports {
		q.cfg.Sink.Outcome(r.outcome)
		if r.delivered != nil {
			q.step(r.delivered)
		}
	}
}

// setTimerLocked has the quorum's one real timer follow the coordinator's earliest.
func (q *Quorum) setTimerLocked(now wire.Time) {
	due := q.coordinator.timers.next()
	switch due {
	case q.timerDue:
	case wire.Never:
		q.timer.Stop()
	default:
		q.timer.Reset(due.Sub(now))
	}
	q.timerDue = due
}

func (q *Quorum) timerFired() {
	q.step(func() { q.timerDue = wire.Never })
}

// execute starts a call on its server. The reply is the input of a later step.
func (q *Quorum) execute(c *call) {
	store, r := q.stores[c.server], new(reply)
	done := func(o wire.Outcome) {
		r.Outcome = o
		q.step(func() { q.coordinator.receive(c, r) })
	}
	switch c.op {
	case opVote:
		store.Vote(q.voteRequest(c), done)
	case opFill:
		store.Vote(redisstore.VoteRequest{Key: c.key, Value: c.value, TTL: c.ttl, Priority: wire.Normal}, done)
	case opUndo:
		store.UndoVote(c.key, c.value, c.minHold, done)
	case opRelease:
		store.ReleaseVote(c.request, done)
	case opForward:
		store.Start(c.request, done)
	case opExists:
		store.Exists(c.key, done)
	case opInspect:
		store.StartInspect(c.key, c.source, &r.state, done)
	}
}

func (q *Quorum) voteRequest(c *call) redisstore.VoteRequest {
	candidate := c.request.Candidates[0]
	var ticketTTL time.Duration
	if !candidate.Flags.Has(wire.NoEnqueue) {
		ticketTTL = c.request.TicketTTL
	}
	return redisstore.VoteRequest{
		Key: c.key, Value: c.value, TTL: candidate.TTL, Priority: c.request.Priority,
		TicketTTL: ticketTTL, Waited: q.cfg.Now().Sub(candidate.Since),
	}
}

// awaitRound gives the coordinator an input that starts a round, and waits for that round's end.
func (q *Quorum) awaitRound(ctx context.Context, start func(onEnd func(*tally))) (*tally, error) {
	result := make(chan *tally, 1)
	q.step(func() { start(func(t *tally) { result <- t }) })
	select {
	case t := <-result:
		return t, t.fault.Err
	case <-ctx.Done():
		return new(tally), ctx.Err()
	}
}
