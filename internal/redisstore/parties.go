package redisstore

import (
	"cmp"
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/batch"
	"github.com/weblock/weblock/internal/wire"
)

// replyHoldIsFull stands in place of the lease of a Resume that finds wire.MaxParties.
const replyHoldIsFull = -2

// staysInHold reports whether r is from a party that stays. That needs no queue.
func staysInHold(r *wire.Request) bool { return r.Party != nil && r.Verb != wire.Release }

// mayEndHold reports whether the step needs the record of parties. A victim's
// value does not tell, since its hold may have been given a token since it was seen.
func (e *exchange) mayEndHold() bool {
	r := e.request
	return e.form != asLockAlone && (r.Party != nil || r.Verb == wire.Evict || r.Verb == wire.Takeover)
}

// participantArg is the last argument of the scripts that know of hold tokens.
func participantArg(r *wire.Request) string {
	p := cmp.Or(r.Party, &wire.Party{})
	bit := map[bool]int{true: 1}
	return fmt.Sprintf("%s %s %d %d %s %d %d %d", cmp.Or(p.Digest, "-"), cmp.Or(p.ID, "-"), bit[p.Founds], wire.MillisecondsUp(r.Rest),
		cmp.Or(p.Parking, "-"), wire.MillisecondsUp(p.Park), bit[p.Unparks], r.TTL.Milliseconds())
}

func (e *exchange) encodeHoldJoin(c *batch.Call) {
	r := e.request
	c.SetScript(holdJoinScript, 2, r.Key, wire.PartiesKey(e.server.cfg.Prefix, r.Key), r.Value, r.Verb.String(), participantArg(r))
}

func (e *exchange) readHoldJoin(o *wire.Outcome) bool {
	in := readList(e.call.Val())
	left := in.int()
	o.Held, o.Left, o.Holder = left >= 0, wire.Milliseconds(max(left, 0)), in.string()
	if left == replyHoldIsFull {
		o.Fault, o.Err = wire.Permanent, wire.ErrTooManyParties
	}
	return !in.bad
}

// readHoldState finds out whether the holder in state is a hold with no party at work.
func (s *Server) readHoldState(ctx context.Context, key string, state wire.State) error {
	if len(state.Holders) != 1 {
		return nil
	}
	_, digest, ok := wire.ParseHold(state.Holders[0].Value)
	if !ok {
		return nil
	}
	c := batch.NewScriptCall(holdStateScript, key, batch.Route{Priority: wire.Normal}, 2,
		key, wire.PartiesKey(s.cfg.Prefix, key), participantArg(&wire.Request{Party: &wire.Party{Digest: digest}}))
	if err := s.transport.Do(ctx, c); err != nil && !redis.IsTryAgainError(err) { // while its slot migrates it shows as held
		return err
	}
	state.Holders[0].Parked, state.Holders[0].Resting = c.Val() == "parking", c.Val() == "minimum hold"
	return nil
}
