package batch

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/wire"
)

// maxNodes bounds the lanes kept for a cluster whose addresses keep changing.
const maxNodes = 1024

// clusterClient matches *redis.ClusterClient, and a type that embeds one.
type clusterClient interface {
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

// A cluster gives each primary lanes of its own, so a hung one delays only its
// own keys. Redirects are still left to go-redis.
type cluster struct {
	client clusterClient
	loaded atomic.Bool // go-redis has a slot map, so MasterForKey no longer blocks

	mu    sync.Mutex // guards nodes
	nodes map[*redis.Client]*lanes
}

func (cl *cluster) lanesFor(t *Transport, key string) *lanes {
	if !cl.loaded.Load() {
		return t.lanes
	}
	primary, err := cl.client.MasterForKey(context.Background(), key)
	if err != nil {
		return t.lanes
	}
	cl.mu.Lock()
	defer cl.mu.Unlock()
	if cl.nodes[primary] == nil {
		if cl.nodes == nil || len(cl.nodes) >= maxNodes {
			cl.nodes = make(map[*redis.Client]*lanes)
		}
		cl.nodes[primary] = t.newLanes(primary)
	}
	return cl.nodes[primary]
}

func (cl *cluster) close() {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	for _, all := range cl.nodes {
		all.close()
	}
}

// primary finds the server for key, and may block to load the slot map.
func (cl *cluster) primary(ctx context.Context, key string) (*redis.Client, error) {
	primary, err := cl.client.MasterForKey(ctx, key)
	if err == nil {
		cl.loaded.Store(true)
	}
	return primary, OwnError(err)
}

// loadSlotMap fetches the slot map for the first batch, or fails the batch.
func (cl *cluster) loadSlotMap(ctx context.Context, batch []*Call) bool {
	if cl.loaded.Load() {
		return true
	}
	_, err := cl.primary(ctx, batch[0].Key)
	for _, c := range batch {
		c.Fault = err
	}
	return err == nil
}

// reloadAfterFaults refreshes the slot map, which go-redis does not do for a command
// that may not be retried or that went straight to a node.
func (cl *cluster) reloadAfterFaults(ctx context.Context, batch []*Call) {
	for _, c := range batch {
		if c.Fault != nil && !redis.HasErrorPrefix(c.Fault, "NOSCRIPT") {
			cl.client.ReloadState(ctx)
			return
		}
	}
}

// Shard names the server that has key now. It is "" for a client with one server,
// and for a cluster whose primaries are hidden or not yet known.
func (t *Transport) Shard(key string) string {
	if t.cluster == nil {
		return ""
	}
	return Address(t.serverFor(context.Background(), key))
}

// Sharded reports whether the client chooses a server for each key.
func (t *Transport) Sharded() bool { return t.routing != oneServer }

// ChoosesPrimary reports whether Primary can tell a cluster's primaries apart.
func (t *Transport) ChoosesPrimary() bool { return t.cluster != nil }

// Primary returns the client of key's primary in a cluster, and otherwise the
// transport's own. It may block to load the slot map.
func (t *Transport) Primary(ctx context.Context, key string) (redis.UniversalClient, error) {
	if t.cluster == nil {
		return t.client, nil
	}
	primary, err := t.cluster.primary(ctx, key)
	if err != nil {
		t.cluster.client.ReloadState(ctx)
		return nil, err
	}
	return primary, nil
}

// KeyOnEachPrimary returns at least one key, and one for each primary that has slots.
func (t *Transport) KeyOnEachPrimary(ctx context.Context) (keys []string, err error) {
	slots, err := withinTimeout(ctx, t, t.slotOfEachPrimary)
	if len(slots) == 0 {
		slots = []int{0}
	}
	for _, slot := range slots {
		keys = append(keys, wire.KeyInSlot(slot))
	}
	return keys, err
}

// slotOfEachPrimary reads the client's own slot map where it can. Asking for one
// would go to any node, and so could fail for a replica that no lock depends on.
func (t *Transport) slotOfEachPrimary(ctx context.Context) (slots []int, err error) {
	if t.cluster == nil {
		slots, _, err = t.askSlots(ctx)
		return slots, err
	}
	seen := make(map[*redis.Client]bool)
	for slot := range wire.Slots {
		primary, err := t.cluster.primary(ctx, wire.KeyInSlot(slot))
		if err != nil {
			return nil, err
		}
		if !seen[primary] {
			seen[primary], slots = true, append(slots, slot)
		}
	}
	return slots, nil
}
