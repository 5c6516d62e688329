package quorum

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	redisstore "github.com/weblock/weblock/internal/store/redis"
	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// A Quorum implements [wire.Store].
type Quorum struct {
	cfg      wire.StoreConfig
	stores   []*redisstore.Server
	majority int

	mu          sync.Mutex // guards the rest, and is never held while a store or the sink is called
	coordinator *coordinator
	timer       *time.Timer
	timerDue    wire.Time
}

// Check refuses clients that cannot outvote a failure.
func Check(clients []redis.UniversalClient) error {
	if len(clients) < 3 {
		return fmt.Errorf("a quorum needs at least 3 servers, got %d", len(clients))
	}
	for i, client := range clients {
		if err := batch.CheckClient(client); err != nil {
			return fmt.Errorf("client %d: %w", i, err)
		}
		for j, earlier := range clients[:i] {
			if sameServer(client, earlier) {
				return fmt.Errorf("clients %d and %d are the same server, which would vote twice", j, i)
			}
		}
	}
	return nil
}

func sameServer(a, b redis.UniversalClient) bool {
	sameClient := reflect.ValueOf(a).Comparable() && a == b
	sameAddress := batch.Address(a) != "" && batch.Address(a) == batch.Address(b)
	return sameClient || sameAddress
}

// New returns a Quorum on clients that have passed Check.
func New(clients []redis.UniversalClient, cfg wire.StoreConfig) *Quorum {
	c := newCoordinator(len(clients), cfg.CommandTimeout, rand.Uint64())
	q := &Quorum{cfg: cfg, majority: c.majority, coordinator: c, timerDue: wire.Never}
	q.timer = time.AfterFunc(time.Hour, q.timerFired)
	q.timer.Stop()

	all := &subscriptions{tolerated: len(clients) - q.majority, down: make(map[int]bool)}
	for i, client := range clients {
		own := cfg
		own.Sink = serverSink{Sink: cfg.Sink, all: all, server: i}
		q.stores = append(q.stores, redisstore.New(client, own))
	}
	return q
}

// Send implements wire.Store.
func (q *Quorum) Send(r *wire.Request) { q.step(func() { q.coordinator.request(r) }) }

// SendAll implements wire.Store.
func (q *Quorum) SendAll(requests []*wire.Request) {
	for _, r := range requests {
		q.Send(r)
	}
}

// Ping implements wire.Store.
func (q *Quorum) Ping(ctx context.Context) error {
	probe := &wire.Request{Verb: wire.Probe, Priority: wire.Normal, Key: q.cfg.Prefix}
	_, err := q.awaitRound(ctx, func(onEnd func(*tally)) { q.coordinator.probe(probe, onEnd) })
	return err
}

// Evict implements wire.Store. A quorum has no hold tokens, so the value alone names the victim.
func (q *Quorum) Evict(ctx context.Context, key, value string, _ *wire.Victims) (bool, error) {
	t, err := q.awaitRound(ctx, func(onEnd func(*tally)) { q.coordinator.evict(key, value, onEnd) })
	// One server is enough: its message can make the owner release on the others first.
	return t.yes > 0, err
}

// Inspect implements wire.Store.
func (q *Quorum) Inspect(ctx context.Context, key string, from wire.Source) (wire.State, error) {
	t, err := q.awaitRound(ctx, func(onEnd func(*tally)) { q.coordinator.inspect(key, from, onEnd) })
	if err != nil {
		return wire.State{}, err
	}
	return mergeStates(t, q.majority), nil
}

// Scan implements wire.Store. A held lock is on a majority, and any two majorities
// share a server, so it is enough to scan a majority. Those that answer promptly go first.
func (q *Quorum) Scan(ctx context.Context, prefix string, yield func([]string) bool) error {
	t, err := q.awaitRound(ctx, func(onEnd func(*tally)) { q.coordinator.findResponsive(prefix, onEnd) })
	if err != nil {
		return err
	}
	var responsive, others []*redisstore.Server
	for i, r := range t.replies {
		if isAnswer(r) {
			responsive = append(responsive, q.stores[i])
		} else {
			others = append(others, q.stores[i])
		}
	}
	scanner := &batch.Scanner{Prefix: prefix, Yield: yield}
	needed, spare := q.majority, len(q.stores)-q.majority
	for _, store := range append(responsive, others...) {
		if err = store.ScanWith(ctx, scanner); err == nil {
			needed--
		} else {
			spare--
		}
		if needed == 0 || spare < 0 {
			break
		}
	}
	return err
}

// WriteReport implements wire.Store. A quorum keeps no contention reports.
func (*Quorum) WriteReport(_, _ string) {}

// Shard implements wire.Store. Every key is on every server.
func (*Quorum) Shard(string) string { return "" }

// Explain implements wire.Store.
func (q *Quorum) Explain(key string, err error) error {
	for _, store := range q.stores {
		if explained := store.Explain(key, err); explained != err { //nolint:errorlint // it asks whether anything was added
			return explained
		}
	}
	return err
}

// Listen implements wire.Store.
func (q *Quorum) Listen() {
	for _, store := range q.stores {
		store.Listen()
	}
}

// Close implements wire.Store. Each server's timeout counts from when it fell
// silent, so one that has long been hung is not waited for.
func (q *Quorum) Close(ctx context.Context) {
	limits := make([]time.Time, len(q.stores))
	q.step(func() {
		c := q.coordinator
		c.close()
		for i := range limits {
			silentFor := c.now.Sub(c.servers[i].awaitedSince(c.now))
			limits[i] = time.Now().Add(q.cfg.CommandTimeout - silentFor)
		}
	})
	var wg sync.WaitGroup
	for i, store := range q.stores {
		wg.Go(func() { store.CloseBy(ctx, limits[i]) })
	}
	wg.Wait()
}
