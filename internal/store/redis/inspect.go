package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// Inspect implements wire.Store.
func (s *Server) Inspect(ctx context.Context, key string, from wire.Source) (wire.State, error) {
	queue, group := wire.HelperKeys(s.cfg.Prefix, key)
	var err error
	reports := wire.ReportsKey(s.cfg.Prefix, key)
	// While the slot migrates, Redis refuses a script that names an absent key. So try fewer each time.
	for _, keys := range [][]any{{key, queue, group, reports}, {key, queue, group}, {key, group}, {key}} {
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

// readState reads the reply of lua/inspect.lua.
func readState(c *batch.Call) (wire.State, error) {
	in := readList(c.Val())
	holders, waiters := in.list(), in.list()
	var state wire.State
	for holders.more() {
		value, leaseLeftMs := holders.string(), holders.int()
		state.Holders = append(state.Holders, wire.Entry{Value: value, Time: wire.Milliseconds(leaseLeftMs)})
	}
	for waiters.more() {
		value, waitedUs := waiters.string(), waiters.int()
		state.Waiters = append(state.Waiters, wire.Entry{Value: value, Time: time.Duration(waitedUs) * time.Microsecond})
	}
	if state.HasReports = in.more(); state.HasReports {
		reports := in.list()
		state.Reports = readReports(&reports)
		in.bad = in.bad || reports.bad
	}
	if in.bad || holders.bad || waiters.bad {
		return wire.State{}, badReply(c)
	}
	state.SortWaiters()
	return state, nil
}
