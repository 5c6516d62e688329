package redisstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// A Server implements [wire.Store].
type Server struct {
	cfg       wire.StoreConfig
	transport *batch.Transport
	listener  *listener
	channel   string
	// unmerged is set if one script cannot name the keys of several locks, as on a cluster.
	// Releases of exclusive locks are then sent one by one.
	unmerged atomic.Bool
}

// New returns a Server on a client that has passed [batch.CheckClient].
func New(client redis.UniversalClient, cfg wire.StoreConfig) *Server {
	s := &Server{cfg: cfg, channel: wire.Channel(cfg.Prefix, cfg.LockerID)}
	s.transport = batch.New(client, batch.Config{Timeout: cfg.CommandTimeout, Acks: cfg.Acks, AckTimeout: cfg.AckTimeout, Merge: s.mergeReleases})
	_, oneSlot := wire.HashTag(cfg.Prefix)
	s.unmerged.Store(s.transport.Sharded() && !oneSlot)
	s.listener = &listener{Server: s, done: make(chan struct{})}
	return s
}

// Send implements wire.Store.
func (s *Server) Send(r *wire.Request) { s.newExchange(r, nil).sendAs(s.firstForm(r)) }

// SendAll implements wire.Store.
func (s *Server) SendAll(requests []*wire.Request) {
	calls := make([]*batch.Call, len(requests))
	for i, r := range requests {
		calls[i] = s.newExchange(r, nil).prepare(s.firstForm(r))
	}
	s.transport.SubmitAll(calls)
}

// Start is Send with the outcome going to done instead of the sink.
func (s *Server) Start(r *wire.Request, done func(wire.Outcome)) {
	s.newExchange(r, done).sendAs(s.firstForm(r))
}

func (s *Server) newExchange(r *wire.Request, done func(wire.Outcome)) *exchange {
	e := spareExchanges.Get().(*exchange)
	e.server, e.request, e.done = s, r, done
	e.call.Key, e.call.Owner = r.Key, e
	return e
}

// Evict implements wire.Store.
func (s *Server) Evict(ctx context.Context, key, value string, only *wire.Victims) (bool, error) {
	var o wire.Outcome
	done := make(chan struct{})
	s.Start(&wire.Request{Verb: wire.Evict, Key: key, Value: value, Victims: only}, func(result wire.Outcome) {
		o = result
		close(done)
	})
	if err := batch.Await(ctx, done, s.cfg.CommandTimeout); err != nil {
		return false, err
	}
	// An earlier send, whose reply was lost, may be why the value is gone.
	return o.Err == nil && (o.Held || o.Resent), o.Err
}

// Shard implements wire.Store.
func (s *Server) Shard(key string) string { return s.transport.Shard(key) }

// Explain implements wire.Store.
func (s *Server) Explain(key string, err error) error { return s.transport.Explain(key, err) }

// Scan implements wire.Store.
func (s *Server) Scan(ctx context.Context, prefix string, yield func([]string) bool) error {
	return s.ScanWith(ctx, &batch.Scanner{Prefix: prefix, Yield: yield})
}

// ScanWith is Scan with a scanner that may have seen other servers.
func (s *Server) ScanWith(ctx context.Context, scanner *batch.Scanner) error {
	return scanner.Scan(ctx, s.transport)
}

// Listen implements wire.Store.
func (s *Server) Listen() { s.listener.start() }

// Close implements wire.Store.
func (s *Server) Close(ctx context.Context) { s.CloseBy(ctx, time.Now().Add(s.cfg.CommandTimeout)) }

// CloseBy is Close with a time limit of the caller's choice.
func (s *Server) CloseBy(ctx context.Context, limit time.Time) {
	ctx, cancel := context.WithDeadline(ctx, limit)
	defer cancel()
	s.listener.stop(ctx)
	s.transport.Close(ctx)
}
