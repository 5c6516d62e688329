package topology

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
)

// Every hand-off by message goes through the subscription's node, whichever shard has the lock.
func TestSubscriptionLeavesASlowClusterNode(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 0)
	links := make(map[string]*faultlink.Link)
	for _, node := range c.Nodes {
		links[node.Addr] = faultlink.New(faultlink.TCP(node.Addr))
		t.Cleanup(links[node.Addr].Close)
	}
	f := newFleet(t, single(c.Client, func(o *redis.ClusterOptions) {
		o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			return links[addr].Dial(ctx, network, addr)
		}
	}))
	l := f.locker(longTickets)
	acquire(t, l, "held") // an idle locker expects no message, and stays where it is

	// awaitSubscription returns the only node with a subscription, once that is not avoided.
	awaitSubscription := func(avoided *redistest.Server) *redistest.Server {
		var subscribed []*redistest.Server
		eventually(t, "one subscription, on a prompt node", func() bool {
			subscribed = nil
			for _, node := range c.Nodes {
				if channels, err := node.Do("pubsub", "channels", f.prefix+"*").Slice(); err == nil && len(channels) > 0 {
					subscribed = append(subscribed, node)
				}
			}
			return len(subscribed) == 1 && subscribed[0] != avoided
		})
		return subscribed[0]
	}
	slow := awaitSubscription(nil)
	links[slow.Addr].SetDelay(100 * time.Millisecond)
	awaitSubscription(slow)
	wantWakeUps(t, f.on(single(c.Client)).locker(), l)
}
