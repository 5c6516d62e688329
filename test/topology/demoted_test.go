package topology

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

// A hostName leads new connections to whichever server it names now.
type hostName struct {
	server atomic.Pointer[redistest.Server]
}

func (h *hostName) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	return faultlink.TCP(h.server.Load().Addr)(ctx, network, "")
}

// demote makes s a replica that has yet to receive anything from its primary.
func demote(t *testing.T, s *redistest.Server) {
	must(t, s.Do("config", "set", "masterauth", "wrong").Err())
	host, port, err := net.SplitHostPort(s.Addr)
	must(t, err)
	must(t, s.Do("replicaof", host, port).Err())
}

// fillPools leaves n idle connections in each of the client's pools.
func fillPools(t *testing.T, client *redis.Client, n int) {
	slowRead := []any{"xread", "block", 50, "streams", "nothing", "$"}
	eventually(t, "the pools to fill", func() bool {
		var wg sync.WaitGroup
		for range n {
			wg.Go(func() { client.Do(t.Context(), slowRead...) })
			wg.Go(func() {
				pipe := client.Pipeline()
				pipe.Do(t.Context(), slowRead...)
				_, _ = pipe.Exec(t.Context())
			})
		}
		wg.Wait()
		stats := client.PoolStats()
		pipelinesFull := stats.PipelineStats == nil || int(stats.PipelineStats.IdleConns) >= n // go-redis 9.22 has one pool
		return int(stats.IdleConns) >= n && pipelinesFull
	})
}

// The locks are on the new primary, and every pooled connection leads to the old.
func TestOnlyAPrimarysNotMineIsBelieved(t *testing.T) {
	t.Parallel()
	requests := map[string]func(*weblocker.WebLocker, *weblocker.Lock) error{
		"Release": func(_ *weblocker.WebLocker, k *weblocker.Lock) error { return k.Release(t.Context()) },
		"Extend":  func(_ *weblocker.WebLocker, k *weblocker.Lock) error { return k.Extend(t.Context(), 2*never) },
		"Check": func(_ *weblocker.WebLocker, k *weblocker.Lock) error {
			_, err := k.Check(t.Context())
			return err
		},
		"ForceRelease": func(l *weblocker.WebLocker, k *weblocker.Lock) error {
			if n, err := l.ForceRelease(t.Context(), ns, k.Key().ID); err != nil || n == 1 {
				return err
			}
			return errors.New("nothing was released")
		},
		"ForceReleaseValue": func(l *weblocker.WebLocker, k *weblocker.Lock) error {
			if freed, err := l.ForceReleaseValue(t.Context(), ns, k.Key().ID, k.Value()); err != nil || freed {
				return err
			}
			return errors.New("nothing was released")
		},
	}
	for name, request := range requests {
		for kind, servers := range map[string]int{"exclusive": 1, "shared": 1, "quorum": 3} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				t.Parallel()
				names, clients := make([]hostName, servers), make([]redis.UniversalClient, servers)
				current, old := startServers(t, servers), redistest.Start(t)
				for i := range names {
					names[i].server.Store(current[i])
					clients[i] = current[i].Client(func(o *redis.Options) { o.Dialer = names[i].dial })
				}
				f, mode := newFleet(t, through(clients[0])), weblocker.LockOption(nil)
				switch kind {
				case "shared":
					mode = weblocker.WithShared()
				case "quorum":
					f.site = func(opts ...weblocker.Option) (*weblocker.WebLocker, error) {
						return weblocker.NewQuorum(clients, opts...)
					}
				}
				l := f.locker()
				var locks []*weblocker.Lock
				for i := range 20 {
					locks = append(locks, acquire(t, l, strconv.Itoa(i), mode))
				}
				must(t, old.Do("set", f.key("0"), "an earlier holder").Err())
				demote(t, old)
				for i := range names {
					names[i].server.Store(old)
					must(t, current[i].Do("client", "kill", "type", "normal").Err())
					fillPools(t, clients[i].(*redis.Client), 8)
					names[i].server.Store(current[i])
				}

				must(t, request(l, locks[0])) // alone, it meets every stale connection of one pool
				var wg sync.WaitGroup
				for _, lock := range locks[1:] {
					wg.Go(func() {
						if err := request(l, lock); err != nil {
							t.Error(err)
						}
					})
				}
				wg.Wait()
			})
		}
	}
}

func TestAReplicaConfirmsAndRefusesNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	f := newFleet(t, single(server.Client))
	held := acquire(t, f.locker(), "1")
	demote(t, server)
	_, err := held.Check(t.Context())
	wantMessage(t, err, "READONLY")
	wantMessage(t, use(t, f.locker(), "1", weblocker.WithNoWait()), "READONLY")

	must(t, server.Do("replicaof", "no", "one").Err())
	fill(t, server)
	before, err := server.Info("persistence")
	must(t, err)
	_, err = held.Check(t.Context())
	must(t, err)
	wantLocked(t, f.locker(), "1")
	after, err := server.Info("persistence")
	must(t, err)
	if field := "rdb_changes_since_last_save"; before[field] != after[field] {
		t.Errorf("asking changed data: %s went from %s to %s", field, before[field], after[field])
	}
}
