package batch

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/wire"
)

// A call is sent up to usualSends times: for its script, and past broken
// connections. It goes on to maxSends until it has had a new connection, since
// after a failover every idle one may be stale.
const (
	usualSends = 4
	maxSends   = 64
)

// sendBatch ends every call of a batch, which it reorders and overwrites. It returns
// the round trip of the first send, or zero if that failed.
func (t *Transport) sendBatch(ctx context.Context, r Route, batch []*Call, now time.Time) (measured roundTrip) {
	defer t.callsEnded(len(batch))
	unfinished := t.inFlight.Load()
	batch = t.merge(r, endUnwanted(batch, now))
	for _, c := range batch {
		c.Owner.Encode(c)
	}
	for sends := 1; len(batch) > 0; sends++ {
		reconnect := t.mayReconnect(ctx, batch[0].Key, sends)
		t.sendOnce(ctx, r, batch)
		if sends == 1 && batch[0].Fault == nil {
			took := time.Since(now)
			measured = roundTrip{took: took, ended: now.Add(took), calls: unfinished}
		}
		t.addFixes(batch)
		resend := batch[:0]
		for _, c := range batch {
			if c.prepareResend(reconnect) {
				resend = append(resend, c)
			} else {
				c.Owner.Done(c)
			}
		}
		batch = resend
	}
	return measured
}

// mayReconnect reports whether a send that is about to be made, if it fails, may be followed by one on another connection.
func (t *Transport) mayReconnect(ctx context.Context, key string, sends int) bool {
	if sends < usualSends {
		return true
	}
	return sends < maxSends && t.hasIdleConn(ctx, key)
}

// endUnwanted ends the calls that have expired or been abandoned, and returns the others.
func endUnwanted(batch []*Call, now time.Time) []*Call {
	wanted := batch[:0]
	for _, c := range batch {
		if c.wanted(now) {
			wanted = append(wanted, c)
		} else {
			c.Fault = errUnsent
			c.Owner.Done(c)
		}
	}
	return wanted
}

// merge applies Config.Merge. A call that it makes expires with the batch's newest.
func (t *Transport) merge(r Route, batch []*Call) []*Call {
	if len(batch) < 2 || t.cfg.Merge == nil || r != (Route{Priority: wire.Urgent}) {
		return batch
	}
	expires := batch[len(batch)-1].expires
	batch = t.cfg.Merge(batch)
	for _, c := range batch {
		if c.expires.IsZero() {
			c.expires = expires
		}
	}
	return batch
}

// sendOnce leaves each call with its reply or its fault.
//
// Even one call goes as a pipeline. No client defers those, and go-redis can give
// them a pool of their own, which the application's blocking commands cannot use up.
func (t *Transport) sendOnce(ctx context.Context, r Route, batch []*Call) {
	if t.cluster != nil {
		if !t.cluster.loadSlotMap(ctx, batch) {
			return
		}
		defer t.cluster.reloadAfterFaults(ctx, batch)
	}
	if r.Replicated {
		t.sendReplicated(ctx, batch)
		return
	}
	pipe := t.pipelines.Get().(redis.Pipeliner)
	execute(ctx, pipe, batch, nil)
	switch t.client.(type) {
	case *redis.Client, *redis.ClusterClient: // a wrapper may have another client by next time
		t.pipelines.Put(pipe)
	}
}

// execute runs batch, and then last if there is one, in one pipeline.
func execute(ctx context.Context, pipe redis.Pipeliner, batch []*Call, last redis.Cmder) {
	for _, c := range batch {
		c.self[0] = c
		_ = pipe.BatchProcess(ctx, c.self[:]...) // only queues it
	}
	if last != nil {
		_ = pipe.Process(ctx, last)
	}
	cmds, err := pipe.Exec(ctx)
	// A hook can fail a pipeline without marking its commands. They must not
	// then read as a nil reply.
	unmarked := err != nil
	for _, cmd := range cmds {
		unmarked = unmarked && cmd.Err() == nil
	}
	for _, c := range batch {
		if unmarked && c.Val() == nil {
			c.SetErr(err)
		}
		c.recordFault()
	}
}

// RunAlone sends one command that is no Call, on the connections that calls use.
func RunAlone(ctx context.Context, client redis.UniversalClient, cmd redis.Cmder) error {
	pipe := client.Pipeline()
	_ = pipe.Process(ctx, cmd) // only queues it
	_, err := pipe.Exec(ctx)
	return err
}
