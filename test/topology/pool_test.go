package topology

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

// block uses up a client's main pool until the test ends.
func block(t *testing.T, server *redistest.Server, client redis.UniversalClient, n int) {
	for range n {
		go client.BLPop(context.Background(), 0, "jobs") // closing the client ends it
	}
	eventually(t, "the pool to be used up", func() bool {
		info, err := server.Info("clients")
		return err == nil && info["blocked_clients"] == strconv.Itoa(n)
	})
}

func TestBlockingCommandsUseUpThePool(t *testing.T) {
	t.Parallel()
	t.Run("locks get through", func(t *testing.T) {
		t.Parallel()
		server := redistest.Start(t)
		client := server.Client(func(o *redis.Options) { o.PoolSize = 2 })
		if client.PoolStats().PipelineStats == nil { // go-redis 9.22 gives pipelines a pool only on request
			client = server.Client(func(o *redis.Options) { o.PoolSize, o.PipelineReadBufferSize = 2, 64<<10 })
		}
		block(t, server, client, 2)
		must(t, use(t, newFleet(t, through(client)).locker(usualTimeout), "1", weblocker.WithNoWait()))
		try(t, "features", through(client), []feature{wakeUp, list, check})
	})
	t.Run("without a pipeline pool the error names the setting", func(t *testing.T) {
		t.Parallel()
		server := redistest.Start(t)
		client := server.Client(func(o *redis.Options) { o.PoolSize, o.PipelinePoolSize = 2, -1 })
		block(t, server, client, 2)
		wantMessage(t, use(t, newFleet(t, through(client)).locker(usualTimeout), "1", weblocker.WithNoWait()), "PoolSize")
	})
}

func TestIdleConnectionsAreSilentlyDropped(t *testing.T) {
	t.Parallel()
	for name, servers := range map[string]int{"one server": 1, "quorum": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var clients []redis.UniversalClient
			for _, server := range startServers(t, servers) {
				link := faultlink.New(faultlink.TCP(server.Addr))
				t.Cleanup(link.Close)
				client := server.Client(func(o *redis.Options) { o.Dialer, o.ReadTimeout = link.Dial, never })
				fillPools(t, client, 8)
				link.HangExisting()
				clients = append(clients, client)
			}
			f := newFleet(t, func(opts ...weblocker.Option) (*weblocker.WebLocker, error) {
				if servers > 1 {
					return weblocker.NewQuorum(clients, opts...)
				}
				return weblocker.New(clients[0], opts...)
			})
			attempts, results := watchAttempts()
			must(t, use(t, f.locker(attempts, weblocker.WithCommandTimeout(time.Second)), "1", weblocker.WithMaxAttempts(4)))
			if servers == 1 {
				wantMessage(t, <-results, "ConnMaxIdleTime")
			}
		})
	}
}
