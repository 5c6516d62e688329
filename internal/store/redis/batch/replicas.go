package batch

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// sendReplicated follows a batch with WAIT. That covers only the writes of
// its own connection, so in a cluster each primary is addressed directly.
func (t *Transport) sendReplicated(ctx context.Context, batch []*Call) {
	switch {
	case t.routing == wrappedCluster && !t.unsharded.Load():
		t.sendThroughWrapper(ctx, batch)
		return
	case t.cluster == nil:
		t.executeAndWait(ctx, t.client.Pipeline(), batch)
		return
	}
	byPrimary := make(map[*redis.Client][]*Call, 1)
	for _, c := range batch {
		primary, err := t.cluster.client.MasterForKey(ctx, c.Key)
		if err != nil {
			c.Fault = OwnError(err)
			continue
		}
		byPrimary[primary] = append(byPrimary[primary], c)
	}
	for primary, calls := range byPrimary {
		t.executeAndWait(ctx, primary.Pipeline(), calls)
	}
	t.followRedirects(ctx, batch)
}

// sendThroughWrapper serves a wrapped cluster client, which sends WAIT to any
// primary. That is sound only while there is one, and a cluster can grow, so the
// server is asked each time.
func (t *Transport) sendThroughWrapper(ctx context.Context, batch []*Call) {
	primaries, err := t.countPrimaries(ctx)
	if err == nil && primaries > 1 {
		err = fmt.Errorf("%w%.0w", needsOwnClient("replica acks", primaries), errUnsent)
	}
	if err != nil {
		for _, c := range batch {
			c.SetErr(err)
			c.recordFault()
		}
		return
	}
	t.executeAndWait(ctx, t.client.Pipeline(), batch)
	if primaries == 0 && batch[0].Fault == nil { // so the client does work without a cluster
		t.unsharded.Store(true)
	}
}

// followRedirects does what go-redis would have done for a slot on the move, but
// with a WAIT on the connection to the new primary. It goes one hop: a call that
// is sent further keeps that as its fault.
func (t *Transport) followRedirects(ctx context.Context, batch []*Call) {
	byAddr := make(map[string][]*Call)
	for _, c := range batch {
		if addr, ok := redis.IsAskError(c.Fault); ok {
			byAddr[addr] = append(byAddr[addr], NewCall(c.Key, c.Route, "asking"), c)
		} else if addr, ok := redis.IsMovedError(c.Fault); ok {
			byAddr[addr] = append(byAddr[addr], c)
		}
	}
	if len(byAddr) == 0 {
		return
	}
	primaries, _ := t.primaries(ctx) // without them, each redirect stands as a transient fault
	for _, primary := range primaries {
		calls := byAddr[Address(primary)]
		for _, c := range calls {
			c.setArgs(c.Args())
		}
		if len(calls) > 0 {
			t.executeAndWait(ctx, primary.Pipeline(), calls)
		}
	}
}

func (t *Transport) executeAndWait(ctx context.Context, pipe redis.Pipeliner, batch []*Call) {
	wait := redis.NewIntCmd(ctx, "wait", t.cfg.Acks, t.cfg.AckTimeout.Milliseconds())
	execute(ctx, pipe, batch, wait)
	for _, c := range batch {
		c.acked = wait.Err() == nil && wait.Val() >= int64(t.cfg.Acks)
		if c.Fault == nil && wait.Err() != nil && Permanent(wait.Err()) {
			c.Fault = wait.Err()
		}
	}
}
