package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/batch"
	"github.com/weblock/weblock/internal/wire"
)

// Inspect implements wire.Store.
func (s *Server) Inspect(ctx context.Context, key string, from wire.Source) (wire.State, error) {
	queue, group := wire.HelperKeys(s.cfg.Prefix, key)
	var err error
	// While the slot migrates, settle for the keys that Redis will serve together.
	for _, keys := range [][]any{{key, queue, group, wire.NotesKey(s.cfg.Prefix, key)}, {key, queue, group}, {key, group}, {key}} {
		c := batch.NewScriptCall(inspectScript, key, batch.Route{Priority: wire.Normal}, len(keys), append(keys, string(from))...)
		if err = s.transport.Do(ctx, c); err == nil {
			state, err := readState(c)
			if err != nil {
				return state, err
			}
			return state, s.readHoldState(ctx, key, state)
		}
		if !redis.IsTryAgainError(err) {
			break
		}
	}
	return wire.State{}, err
}

func readState(c *batch.Call) (wire.State, error) {
	in := readList(c.Val())
	holders, waiters := in.list(), in.list()
	var state wire.State
	for holders.more() {
		state.Holders = append(state.Holders, wire.Entry{Value: holders.string(), Time: wire.Milliseconds(holders.int())})
	}
	for waiters.more() {
		state.Waiters = append(state.Waiters, wire.Entry{Value: waiters.string(), Time: time.Duration(waiters.int()) * time.Microsecond})
	}
	if state.Noted = in.more(); state.Noted {
		notes := in.list()
		state.Notes = readReports(&notes)
		in.bad = in.bad || notes.bad
	}
	if in.bad || holders.bad || waiters.bad {
		return wire.State{}, badReply(c)
	}
	state.SortWaiters()
	return state, nil
}
