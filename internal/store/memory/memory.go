// Package memory keeps one locker's locks in that process's memory, for
// weblocker.NewLocal. Package memstore has all the rules. This package adds a clock and a
// mutex, and delivers what Redis would have sent over the network.
//
// For example, an operator's call evicts the holder h while the waiter w has a ticket:
//
//  1. [Store.Evict] takes the mutex, reads the clock, and applies the request. The memstore
//     returns two messages: h was evicted, and w is granted the lock.
//  2. Evict lets go of the mutex, and only then gives both messages to the [wire.Sink]. The
//     sink may send its next request at once, which would otherwise deadlock.
//  3. Evict returns. Everything has happened on the caller's goroutine, so no request
//     is ever in flight.
//
// There is only one locker, so every message is for it, whichever channel it names.
package memory

import (
	"context"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/store/memory/memstore"
	"github.com/weblock/weblock/internal/wire"
)

// A Store implements [wire.Store].
type Store struct {
	cfg     wire.StoreConfig
	channel string
	// epoch is the wall time of the locker's time 0. Fencing tokens count from it,
	// so they rise across a restart, and a step of the wall clock ends no lease.
	epoch memstore.Micros

	mu      sync.Mutex // guards the rest
	locks   memstore.Store
	reports map[string]wire.Report
}

// New returns an empty Store.
func New(cfg wire.StoreConfig) *Store {
	epoch := time.Now().Add(-time.Duration(cfg.Now()))
	return &Store{cfg: cfg, reports: make(map[string]wire.Report), channel: wire.Channel(cfg.Prefix, cfg.LockerID), epoch: memstore.Micros(epoch.UnixMicro())}
}

func (s *Store) micros(now wire.Time) memstore.Micros {
	return s.epoch + memstore.Micros(time.Duration(now).Microseconds())
}

func (s *Store) apply(r *wire.Request) wire.Outcome {
	s.mu.Lock()
	now := s.cfg.Now()
	o, posts := s.locks.Apply(s.micros(now), memstore.Sender{Prefix: s.cfg.Prefix, Channel: s.channel, Turns: s.cfg.ForeignTurns, Sent: now}, r)
	s.mu.Unlock()
	for _, post := range posts {
		s.cfg.Sink.Message(post.Message)
	}
	return o
}

// Send implements wire.Store.
func (s *Store) Send(r *wire.Request) { s.cfg.Sink.Outcome(s.apply(r)) }

// SendAll implements wire.Store.
func (s *Store) SendAll(requests []*wire.Request) {
	for _, r := range requests {
		s.Send(r)
	}
}

// Evict implements wire.Store.
func (s *Store) Evict(_ context.Context, key, value string, only *wire.Victims) (bool, error) {
	return s.apply(&wire.Request{Verb: wire.Evict, Key: key, Value: value, Victims: only}).Held, nil
}

// Inspect implements wire.Store.
func (s *Store) Inspect(_ context.Context, key string, _ wire.Source) (wire.State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.locks.Inspect(s.micros(s.cfg.Now()), key)
	state.Reports, state.HasReports = s.reportsLocked(key), true
	return state, nil
}

// Scan implements wire.Store.
func (s *Store) Scan(ctx context.Context, prefix string, yield func([]string) bool) error {
	s.mu.Lock()
	names := s.locks.Taken(s.micros(s.cfg.Now()), prefix)
	s.mu.Unlock()
	yield(names)
	return ctx.Err()
}

// Ping implements wire.Store. Memory is always there.
func (*Store) Ping(context.Context) error { return nil }

// Shard implements wire.Store.
func (*Store) Shard(string) string { return "" }

// Explain implements wire.Store.
func (*Store) Explain(_ string, err error) error { return err }

// Listen implements wire.Store. Messages need no subscription here.
func (*Store) Listen() {}

// Close implements wire.Store. Nothing is ever in flight.
func (*Store) Close(context.Context) {}
