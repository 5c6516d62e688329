package topology

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/wire"
	"github.com/weblock/weblock/weblocker"
)

// wrapper hides a client's type, as an application's own type does.
type wrapper struct{ redis.UniversalClient }

// wrappings are the ways in which a client is hidden.
var wrappings = map[string]func(*testing.T, redis.UniversalClient) redis.UniversalClient{
	"struct": func(_ *testing.T, c redis.UniversalClient) redis.UniversalClient { return wrapper{c} },
	"AutoPipeliner": func(t *testing.T, c redis.UniversalClient) redis.UniversalClient {
		auto, err := c.AutoPipeline()
		must(t, err)
		return auto
	},
	"async in a struct": func(t *testing.T, c redis.UniversalClient) redis.UniversalClient {
		async, err := c.AsyncAutoPipeline()
		must(t, err)
		return wrapper{async}
	},
}

// through is a site whose lockers share one client.
func through(client redis.UniversalClient) site {
	return func(opts ...weblocker.Option) (*weblocker.WebLocker, error) { return weblocker.New(client, opts...) }
}

func TestWrappedCluster(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 0, "--cluster-node-timeout", "600000")
	allow(t, documented(t, "Exclusive", "Hand-off", "Listing", "Replica acks", "Cluster"), c.Nodes...)
	login := func(o *redis.ClusterOptions) { o.Username, o.Password = user, password }
	holdThirty := func(t *testing.T, f fleet) *weblocker.WebLocker {
		l := f.locker()
		for i := range 30 {
			acquire(t, l, strconv.Itoa(i))
		}
		return l
	}
	for name, wrap := range wrappings {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, through(wrap(t, c.Client(login))))
			try(t, "features", f.site, []feature{exclusion, wakeUp, fencing, check})
			if l := holdThirty(t, f); !scansEveryPrimary {
				wantListingRefused(t, l)
			} else if ids := listed(t, l); len(ids) != 30 {
				t.Errorf("List shows %d of 30 locks", len(ids))
			}
			for _, mode := range []weblocker.LockOption{nil, weblocker.WithFencing()} {
				err := use(t, f.locker(oneAck), "acked", mode, weblocker.WithMaxWait(5*time.Second))
				wantLasting(t, err, "pass the *redis.ClusterClient itself")
			}
		})
	}
	t.Run("a scan that cannot go round is refused", func(t *testing.T) {
		client := c.Client(login, func(o *redis.ClusterOptions) { o.DisableRoutingPolicies = true })
		wantListingRefused(t, holdThirty(t, newFleet(t, through(wrapper{client}))))
	})
}

// scansEveryPrimary is whether a cluster client's SCAN goes round the cluster, as it does from go-redis 9.24.
var scansEveryPrimary = !strings.HasPrefix(redis.Version(), "9.22.") && !strings.HasPrefix(redis.Version(), "9.23.")

func wantListingRefused(t *testing.T, l *weblocker.WebLocker) {
	t.Helper()
	var last error
	for _, last = range l.List(t.Context(), ns) {
		continue
	}
	wantMessage(t, last, "pass the *redis.ClusterClient itself")
}

func wantMessage(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error with %q", err, part)
	}
}

// With one primary WAIT cannot go astray, whatever the client is.
func TestWrappedClientsOfOnePrimaryKeepReplicaAcks(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	replica := redistest.StartReplica(t, server, "")
	allow(t, documented(t, "Exclusive", "Hand-off", "Listing", "Replica acks"), server)
	// This is what NewFailoverClusterClient makes.
	sites := map[string]site{"cluster client with a map of its own": through(wrapper{clusterClient(t, &redis.ClusterOptions{
		Username: user, Password: password,
		ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
			return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: server.Addr}}}}, nil
		},
	})})}
	for name, wrap := range wrappings {
		sites[name] = through(wrap(t, server.Client(login)))
	}
	for name, s := range sites {
		try(t, name, s.with(oneAck), []feature{exclusion, wakeUp, list})
	}
	stopReplication(t, server, replica)
	for _, s := range sites {
		l := newFleet(t, s).locker(weblocker.WithReplicaAcks(1, 20*time.Millisecond))
		wantError(t, use(t, l, "1", weblocker.WithNoWait()), wire.ErrNotReplicated)
	}
}

func clusterClient(t testing.TB, o *redis.ClusterOptions) *redis.ClusterClient {
	client := redis.NewClusterClient(o)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestUnsafeClientsAreRefusedWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	down := redistest.Client(t, "127.0.0.1:0")
	async, err := down.AsyncAutoPipeline()
	must(t, err)
	for reason, client := range map[string]redis.UniversalClient{
		"redis.Ring":        wrapper{wrapper{ring}},
		"AsyncAutoPipeline": async,
		"made from":         struct{ *redis.AutoPipeliner }{async},
		"is nil":            (*redis.AutoPipeliner)(nil),
	} {
		_, err := weblocker.New(client)
		wantError(t, err, weblocker.ErrInvalidOption)
		wantMessage(t, err, reason)
	}
	newFleet(t, through(wrapper{down})).locker(oneAck)
}
