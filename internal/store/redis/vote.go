package redisstore

import (
	"time"

	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// This file is a server's part in a quorum. Each method returns at once, and calls
// done with an outcome whose Held says whether the server agreed.

// A VoteRequest asks one server to store Value at Key, unless it has another value there.
type VoteRequest struct {
	Key, Value string
	TTL        time.Duration
	Priority   wire.Priority
	TicketTTL  time.Duration // of the ticket that a refusal leaves; 0 leaves none
	Waited     time.Duration // how long the caller has waited, for that ticket
}

// Vote sends r. A refusal names the holder, and when its value expires.
func (s *Server) Vote(r VoteRequest, done func(wire.Outcome)) {
	var (
		lockKey, queueKey = r.Key, wire.QueueKey(s.cfg.Prefix, r.Key)
		ttlMs             = wire.MillisecondsUp(r.TTL)
		ticketTTLMs       = r.TicketTTL.Milliseconds()
		waitedUs          = r.Waited.Microseconds()
	)
	c := batch.NewScriptCall(quorumVoteScript, r.Key, batch.Route{Priority: r.Priority}, 2, lockKey, queueKey,
		r.Value, ttlMs, s.channel, ticketTTLMs, waitedUs)
	s.startCall(c, done, func(o *wire.Outcome) {
		in := readList(c.Val())
		voted, holder, holderLeftMs := in.int(), in.string(), in.int()
		o.Held, o.Holder, o.RetryAfter = voted == 1, holder, wire.RetryAfter(holderLeftMs)
	})
}

// A voteRemoval is the arguments of quorum_release.lua, which explains them.
type voteRemoval struct {
	key, value string
	action     string
	channel    string
	minHold    time.Duration
}

// ReleaseVote removes a vote and wakes the key's waiters. r is a Release or an Evict.
func (s *Server) ReleaseVote(r *wire.Request, done func(wire.Outcome)) {
	removal := voteRemoval{key: r.Key, value: r.Value, action: "release", minHold: r.MinHold}
	othersMayWaitHere := len(r.Candidates) > 0 || r.TicketAction == wire.WithdrawTicket
	switch {
	case r.Verb == wire.Evict:
		removal.action, removal.channel = "evict", wire.OwnerChannel(s.cfg.Prefix, r.Value)
	case !othersMayWaitHere:
		removal.channel = s.channel
	}
	s.removeVote(removal, done)
}

// UndoVote removes a vote and wakes nobody. The key stays taken for minHold.
func (s *Server) UndoVote(key, value string, minHold time.Duration, done func(wire.Outcome)) {
	s.removeVote(voteRemoval{key: key, value: value, action: "undo", minHold: minHold}, done)
}

func (s *Server) removeVote(r voteRemoval, done func(wire.Outcome)) {
	lockKey, queueKey := r.key, wire.QueueKey(s.cfg.Prefix, r.key)
	minHoldMs := wire.MillisecondsUp(r.minHold)
	c := batch.NewScriptCall(quorumReleaseScript, r.key, batch.Route{Priority: wire.Urgent}, 2, lockKey, queueKey,
		r.value, r.action, r.channel, minHoldMs)
	// An earlier send, whose reply was lost, may be why the value is gone.
	s.startCall(c, done, func(o *wire.Outcome) { o.Held = c.Val() == int64(1) || c.Resent })
}

// Exists asks whether a key exists, which any server that is up can answer.
func (s *Server) Exists(key string, done func(wire.Outcome)) {
	c := batch.NewScriptCall(existsScript, key, batch.Route{Priority: wire.Normal}, 1, key)
	s.startCall(c, done, func(o *wire.Outcome) { o.Held = c.Val() == int64(1) })
}

// StartInspect reads a lock into state.
func (s *Server) StartInspect(key string, from wire.Source, state *wire.State, done func(wire.Outcome)) {
	queue, group := wire.HelperKeys(s.cfg.Prefix, key)
	c := batch.NewScriptCall(inspectScript, key, batch.Route{Priority: wire.Normal}, 3, key, queue, group, string(from))
	s.startCall(c, done, func(o *wire.Outcome) {
		if *state, o.Err = readState(c); o.Err != nil {
			o.Fault = wire.Transient
		}
	})
}

// startCall has read fill in the outcome of a call that did not fail.
func (s *Server) startCall(c *batch.Call, done func(wire.Outcome), read func(*wire.Outcome)) {
	c.Owner = batch.Then(func(c *batch.Call) {
		s.publishUnsent(c)
		o := c.Outcome()
		if o.Err == nil {
			read(&o)
		}
		done(o)
	})
	s.transport.Submit(c)
}
