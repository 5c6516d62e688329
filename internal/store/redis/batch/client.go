package batch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

const otherSetups = "use one server, Sentinel, Cluster or NewQuorum"

// CheckClient refuses the clients that can put one key on two servers, or that
// return before Redis has answered. It sends nothing.
func CheckClient(client redis.UniversalClient) error {
	switch c := client.(type) {
	case nil:
		return errors.New("the Redis client is nil")
	case interface{ ActiveDatabaseID() int }: // a MultiDBClient, which go-redis has only from 9.24
		return errors.New("a redis.MultiDBClient switches between databases that do not share their locks; " + otherSetups)
	case *redis.Client:
		if c == nil {
			return CheckClient(nil)
		}
	case *redis.ClusterClient:
		if c == nil {
			return CheckClient(nil)
		}
	case interface{ IsBlocking() bool }:
		if c == (*redis.AutoPipeliner)(nil) {
			return CheckClient(nil)
		}
		if !c.IsBlocking() {
			return errors.New("the commands of AsyncAutoPipeline return before Redis has answered; pass the client that it was made from")
		}
	}
	if isRing(client) {
		return errors.New("a redis.Ring moves keys to another shard when one is down, so two callers could hold one lock; " + otherSetups)
	}
	return nil
}

// isRing sees through wrappers. Only a Ring refuses to make an AutoPipeliner
// with this error, and the invalid options keep any other client from making one.
func isRing(client redis.UniversalClient) bool {
	_, err := client.AutoPipelineWithOptions(&redis.AutoPipelineOptions{MaxBatchSize: -1})
	return errors.Is(err, redis.ErrRingAutoPipelineUnsupported)
}

// A routing is how a client chooses the server for a command.
type routing uint8

const (
	oneServer      routing = iota // a plain or Sentinel client, wrapped or not
	openCluster                   // a cluster client whose nodes can be addressed
	wrappedCluster                // a cluster client behind a type that hides its nodes
)

// routingOf sees through wrappers, and sends nothing. A transaction on no key
// starts only in a client that has no server to choose.
func routingOf(client redis.UniversalClient) routing {
	switch client.(type) {
	case *redis.Client:
		return oneServer
	case clusterClient:
		return openCluster
	}
	r := wrappedCluster
	_ = client.Watch(context.Background(), func(*redis.Tx) error {
		r = oneServer
		return nil
	})
	return r
}

// countPrimaries is how many of a wrapped cluster client's primaries have slots, or 0
// for a server that is no cluster, as behind redis.NewFailoverClusterClient.
func (t *Transport) countPrimaries(ctx context.Context) (int, error) {
	slots, isCluster, err := t.askSlots(ctx)
	if !isCluster {
		return 0, nil
	}
	return max(len(slots), 1), err
}

// askSlots asks the server behind a wrapped cluster client for one slot of each
// primary. A cluster client cannot work unless its user may send one of these two commands.
func (t *Transport) askSlots(ctx context.Context) (slots []int, isCluster bool, err error) {
	ranges, err := t.client.ClusterSlots(ctx).Result()
	if !commandUnavailable(err) {
		owners := make(map[string]int)
		for _, r := range ranges {
			if len(r.Nodes) > 0 {
				owners[r.Nodes[0].ID+r.Nodes[0].Addr] = r.Start
			}
		}
		return slices.Collect(maps.Values(owners)), true, OwnError(err)
	}
	shards, err := t.client.ClusterShards(ctx).Result()
	if commandUnavailable(err) {
		return nil, false, nil
	}
	for _, shard := range shards {
		if len(shard.Slots) > 0 {
			slots = append(slots, int(shard.Slots[0].Start))
		}
	}
	return slots, true, OwnError(err)
}

// commandUnavailable reports whether the server lacks a command, or keeps it from this user.
func commandUnavailable(err error) bool {
	return err != nil && slices.ContainsFunc([]string{noCluster, "noperm", "unknown command", "unknown subcommand"},
		func(s string) bool { return strings.Contains(strings.ToLower(err.Error()), s) })
}

// needsOwnClient is the fault of a feature that a wrapper's cluster cannot give.
func needsOwnClient(feature string, primaries int) error {
	return &setupError{
		cause: fmt.Errorf("%s must address each of the cluster's %d primaries, which this client's type hides", feature, primaries),
		fix:   "pass the *redis.ClusterClient itself, or a type that embeds it",
	}
}

// Address is the one server that client talks to, or "" if that can change.
func Address(client redis.UniversalClient) string {
	if c, ok := client.(interface{ Options() *redis.Options }); ok && c.Options().Addr != "FailoverClient" {
		return c.Options().Addr
	}
	return ""
}
