package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/store/redis/batch"
)

// In a cluster every message reaches a locker through the node where it has
// subscribed. If that node is slow, so are the hand-offs on every other shard.
const (
	latencyCheckPeriod = time.Second
	// A node is left if it takes slowRoundTrip at least, and another is fasterFactor times as fast.
	slowRoundTrip = 20 * time.Millisecond
	fasterFactor  = 4
	// pingsPerCheck lets a node show its best time, since one ping may have to connect first.
	pingsPerCheck = 3
	// maxChoicesTried bounds the search for a choice that leads to another primary.
	maxChoicesTried = 32
)

// A fasterNode ends a subscription, and says which choice of node to use for the next.
type fasterNode struct{ choice int }

func (fasterNode) Error() string { return "another node of the cluster is much faster" }

// watchLatency calls leave if another primary is much faster than the subscription's,
// which is current. It sends nothing while the locker is idle, and asks one other
// primary at a time, and only while current is slow.
func (ln *listener) watchLatency(ctx context.Context, current redis.UniversalClient, choice int, leave context.CancelCauseFunc) {
	for {
		select {
		case <-time.After(latencyCheckPeriod):
		case <-ctx.Done():
			return
		}
		if ln.cfg.Sink.Idle() || !ln.takesAtLeast(ctx, current, slowRoundTrip) {
			continue
		}
		var other redis.UniversalClient
		if other, choice = ln.nextPrimary(ctx, current, choice); other == nil {
			continue
		}
		// current is timed again, in case what slowed it was a pause of this process.
		otherTook, answered := ln.fastestPing(ctx, other, 0)
		if answered && ln.takesAtLeast(ctx, current, max(fasterFactor*otherTook, slowRoundTrip)) {
			leave(fasterNode{choice})
			return
		}
	}
}

// nextPrimary returns the first later choice that leads away from current, and its client or nil.
func (ln *listener) nextPrimary(ctx context.Context, current redis.UniversalClient, choice int) (redis.UniversalClient, int) {
	for range maxChoicesTried {
		choice++
		client, err := ln.clientFor(ctx, ln.routingKey(choice))
		if err != nil {
			break
		}
		if batch.Address(client) != batch.Address(current) {
			return client, choice
		}
	}
	return nil, choice
}

// takesAtLeast reports whether a node answers, but never in less than d. One that
// does not answer is left to the test of a quiet link.
func (ln *listener) takesAtLeast(ctx context.Context, node redis.UniversalClient, d time.Duration) bool {
	took, answered := ln.fastestPing(ctx, node, d)
	return answered && took >= d
}

// fastestPing returns the shortest of a few round trips. It stops at one that is shorter than enough.
func (ln *listener) fastestPing(ctx context.Context, node redis.UniversalClient, enough time.Duration) (fastest time.Duration, answered bool) {
	for range pingsPerCheck {
		took, err := ln.ping(ctx, node)
		if err != nil {
			break
		}
		if !answered || took < fastest {
			fastest, answered = took, true
		}
		if fastest < enough {
			break
		}
	}
	return fastest, answered
}

func (ln *listener) ping(ctx context.Context, node redis.UniversalClient) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, ln.cfg.CommandTimeout)
	defer cancel()
	began := time.Now()
	err := batch.RunAlone(ctx, node, redis.NewStatusCmd(ctx, "ping"))
	return time.Since(began), err
}
