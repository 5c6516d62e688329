package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// The statuses in the reply of lua/hold_join.lua.
const (
	joinHeld int64 = iota + 1
	joinTookOver
	joinBusy
	joinNotAParticipant
	joinHoldIsFull
)

// leftFinishedHold stands in place of the step's subject_held for a participant that has left a finished hold in time.
const leftFinishedHold = 2

// staysInHold reports whether r is from a participant that joins its hold or stays in it.
// Such a request changes no holder, so it needs neither the step nor the queue.
func staysInHold(r *wire.Request) bool { return r.Participant != nil && r.Verb != wire.Release }

// mayEndHold reports whether the step needs the hold's record. Every eviction does, because
// the victim may have been given a hold token since its value was read.
func (e *exchange) mayEndHold() bool {
	r := e.request
	evicts := r.Verb == wire.Evict || r.Verb == wire.Takeover
	leavesHold := r.Participant != nil
	return e.form != asLockAlone && (evicts || leavesHold)
}

// participantArg is the last argument of the scripts that know of hold tokens.
// lua/hold_args.lua names the same fields in the same order.
func participantArg(r *wire.Request) string {
	const absent = "-"
	p := cmp.Or(r.Participant, &wire.Participant{})
	bit := map[bool]int{false: 0, true: 1}
	victims := cmp.Or(r.Victims, &wire.Victims{})
	var (
		digest, id              = cmp.Or(p.Digest, absent), cmp.Or(p.ID, absent)
		createsHold             = bit[p.CreatesHold]
		minHoldMs               = wire.MillisecondsUp(r.MinHold)
		parkingID               = cmp.Or(p.Parking, absent)
		parkingTTLMs            = wire.MillisecondsUp(p.Park)
		endsParkings            = bit[p.EndsParkings]
		ttlMs                   = r.TTL.Milliseconds()
		workedMs                = p.Worked.Milliseconds()
		value                   = cmp.Or(wire.EscapeValue(p.Value), absent)
		finishes, keepsParkings = bit[p.Finishes], bit[victims.KeepParkings]
		orParked                = bit[victims.OrParked]
		victimIDs               = absent
	)
	if r.Victims != nil {
		victimIDs = strings.Join(victims.IDs, ",") + "," // so that an empty list is still a word
	}
	return fmt.Sprintf("%s %s %d %d %s %d %d %d %d %s %d %d %d %d %d %s",
		digest, id, createsHold, minHoldMs, parkingID, parkingTTLMs, endsParkings, ttlMs,
		workedMs, value, p.Fence, p.Attempt, finishes, keepsParkings, orParked, victimIDs)
}

func (e *exchange) encodeHoldJoin(c *batch.Call) {
	r := e.request
	record := wire.ParticipantsKey(e.server.cfg.Prefix, r.Key)
	subject, verb := r.Value, r.Verb.String()
	c.SetScript(holdJoinScript, 2, r.Key, record, subject, verb, participantArg(r))
}

// readHoldJoin reads the reply that lua/hold_join.lua describes, and reports whether it had that form.
func (e *exchange) readHoldJoin(o *wire.Outcome) bool {
	in := readList(e.call.Val())
	status, timeMs, holder, fence, finished := in.int(), in.int(), in.string(), in.int(), in.int()
	o.Holder, o.Finished, o.HoldState = holder, finished == 1, in.holdState()
	switch status {
	case joinHeld, joinTookOver:
		o.Held, o.LeaseLeft, o.Fence, o.TookOver = true, wire.Milliseconds(timeMs), fence, status == joinTookOver
	case joinBusy:
		o.Busy, o.RetryAfter = true, wire.RetryAfter(timeMs)
	case joinHoldIsFull:
		o.Fault, o.Err = wire.Permanent, wire.ErrTooManyParticipants
	case joinNotAParticipant:
	default:
		return false
	}
	return !in.bad
}

// holder reads the holder in a step's reply, which lua/step_holder.lua may have described.
func (l *replyList) holder() (string, *wire.HoldState) {
	if l.more() {
		if _, isPlain := l.items[0].(string); isPlain {
			return l.string(), nil
		}
	}
	described := l.list()
	value, state := described.string(), described.holdState()
	l.bad = described.bad
	return value, state
}

// holdState reads the list of lua/hold_describe.lua. It returns nil for an empty one.
func (l *replyList) holdState() *wire.HoldState {
	in := l.list()
	if !in.more() {
		return nil
	}
	nowMs, onlyMinHold := in.int(), in.int() == 1
	state := &wire.HoldState{InMinHold: onlyMinHold, Parked: !onlyMinHold && !in.more()}
	for in.more() {
		state.AtWork = append(state.AtWork, wire.ParseWorker(in.string(), nowMs))
	}
	l.bad = in.bad
	return state
}

// readHoldState adds to state what keeps the key taken. It asks Redis only if the holder has a hold token.
func (s *Server) readHoldState(ctx context.Context, key string, state wire.State) error {
	if len(state.Holders) != 1 {
		return nil
	}
	holder := &state.Holders[0]
	if _, _, ok := wire.ParseHold(holder.Value); !ok {
		return nil
	}
	c := batch.NewScriptCall(holdStateScript, key, batch.Route{Priority: wire.Normal}, 2, key, wire.ParticipantsKey(s.cfg.Prefix, key), holder.Value)
	if err := s.transport.Do(ctx, c); redis.IsTryAgainError(err) {
		return nil // while its slot migrates it shows as the first holder's
	} else if err != nil {
		return err
	}
	in := replyList{items: []any{c.Val()}}
	if described := in.holdState(); in.bad {
		return badReply(c)
	} else if described != nil {
		holder.HoldState = *described
	}
	return nil
}
