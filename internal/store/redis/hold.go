package redisstore

import (
	"cmp"
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// replyHoldIsFull stands in place of the lease if a Resume finds that the hold has no room for it.
const replyHoldIsFull = -2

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
	var (
		digest, id   = cmp.Or(p.Digest, absent), cmp.Or(p.ID, absent)
		createsHold  = bit[p.CreatesHold]
		minHoldMs    = wire.MillisecondsUp(r.MinHold)
		parkingID    = cmp.Or(p.Parking, absent)
		parkingTTLMs = wire.MillisecondsUp(p.Park)
		endsParkings = bit[p.EndsParkings]
		ttlMs        = r.TTL.Milliseconds()
	)
	return fmt.Sprintf("%s %s %d %d %s %d %d %d", digest, id, createsHold, minHoldMs, parkingID, parkingTTLMs, endsParkings, ttlMs)
}

func (e *exchange) encodeHoldJoin(c *batch.Call) {
	r := e.request
	record := wire.ParticipantsKey(e.server.cfg.Prefix, r.Key)
	subject, verb := r.Value, r.Verb.String()
	c.SetScript(holdJoinScript, 2, r.Key, record, subject, verb, participantArg(r))
}

func (e *exchange) readHoldJoin(o *wire.Outcome) bool {
	in := readList(e.call.Val())
	leaseLeftMs, holder := in.int(), in.string()
	o.Held, o.LeaseLeft, o.Holder = leaseLeftMs >= 0, wire.Milliseconds(max(leaseLeftMs, 0)), holder
	if leaseLeftMs == replyHoldIsFull {
		o.Fault, o.Err = wire.Permanent, wire.ErrTooManyParticipants
	}
	return !in.bad
}

// readHoldState records in state whether only a parking, or only a minimum hold, keeps the
// key taken. It asks Redis only if the holder has a hold token.
func (s *Server) readHoldState(ctx context.Context, key string, state wire.State) error {
	if len(state.Holders) != 1 {
		return nil
	}
	_, digest, ok := wire.ParseHold(state.Holders[0].Value)
	if !ok {
		return nil
	}
	c := batch.NewScriptCall(holdStateScript, key, batch.Route{Priority: wire.Normal}, 2,
		key, wire.ParticipantsKey(s.cfg.Prefix, key), participantArg(&wire.Request{Participant: &wire.Participant{Digest: digest}}))
	if err := s.transport.Do(ctx, c); err != nil && !redis.IsTryAgainError(err) { // while its slot migrates it shows as held
		return err
	}
	keptBy := c.Val()
	state.Holders[0].Parked, state.Holders[0].InMinHold = keptBy == "parking", keptBy == "minimum hold"
	return nil
}
