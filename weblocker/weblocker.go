package weblocker

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/store/memory"
	"github.com/weblock/weblock/internal/store/quorum"
	redisstore "github.com/weblock/weblock/internal/store/redis"
	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// A WebLocker takes locks in one Redis, one quorum, or its own memory. A process
// needs only one. It keeps one subscription open until [WebLocker.Close].
type WebLocker struct {
	core     *core
	defaults *lockOptions
}

// A backend is the kind of store that a locker has.
type backend uint8

const (
	onRedis backend = iota
	onQuorum
	inMemory
)

// New returns a locker on one Redis primary, a Sentinel client or a cluster.
// It fails only on a bad option or a client that is unsafe for locks, such as a
// [redis.Ring], and so works while Redis is down. The client stays the caller's
// to close, after the locker. Two lockers behave as two processes.
func New(client redis.UniversalClient, opts ...Option) (*WebLocker, error) {
	if err := batch.CheckClient(client); err != nil {
		return nil, fmt.Errorf("weblock: %w", invalidOption("%v", err))
	}
	return start(onRedis, opts, func(cfg wire.StoreConfig) wire.Store { return redisstore.New(client, cfg) })
}

// NewQuorum returns a locker that holds each lock on a majority of three or
// more independent servers (Redlock), so that a minority may fail. Callers in
// one process are served in order, but processes race. Shared and limited
// locks, fencing, takeover and replica acks fail with [errors.ErrUnsupported].
func NewQuorum(clients []redis.UniversalClient, opts ...Option) (*WebLocker, error) {
	if err := quorum.Check(clients); err != nil {
		return nil, fmt.Errorf("weblock: %w", invalidOption("%v", err))
	}
	return start(onQuorum, opts, func(cfg wire.StoreConfig) wire.Store { return quorum.New(clients, cfg) })
}

// NewLocal returns a locker that needs no Redis, for development and for a service
// with one instance. It has every mode, lease, metric and operator call of [New],
// but excludes only its own callers: two local lockers know nothing of each other.
// [WithReplicaAcks] has no effect on it.
func NewLocal(opts ...Option) (*WebLocker, error) {
	return start(inMemory, opts, func(cfg wire.StoreConfig) wire.Store { return memory.New(cfg) })
}

func start(b backend, opts []Option, open func(wire.StoreConfig) wire.Store) (*WebLocker, error) {
	c, err := newCore(b, opts)
	if err != nil {
		return nil, fmt.Errorf("weblock: %w", err)
	}
	return c.start(open), nil
}

func (c *core) start(open func(wire.StoreConfig) wire.Store) *WebLocker {
	c.store = open(wire.StoreConfig{
		Prefix: c.prefix, LockerID: c.signer.ID(), CommandTimeout: c.commandTimeout,
		Acks: c.acks, AckTimeout: c.ackTimeout, ForeignTurns: c.foreignTurns, Now: c.now, Sink: c,
	})
	c.prepare(&c.defaults)
	if c.prefix == "" && c.keyFunc == nil && c.backend != inMemory {
		c.notice(slog.LevelWarn, "weblock: the key prefix is empty, so any key NAMESPACE:ID of the application counts as a lock, "+
			"and a forced release or a takeover deletes it; set WithKeyPrefix")
	}
	c.store.Listen()
	return &WebLocker{core: c, defaults: &c.defaults}
}

func newCore(b backend, opts []Option) (*core, error) {
	s, err := newLockerOptions(opts)
	if err != nil {
		return nil, err
	}
	if b == onQuorum && s.acks > 0 {
		return nil, fmt.Errorf("%w: a quorum relies on its majority, not on replica acks", errors.ErrUnsupported)
	}
	if b == onQuorum && s.foreignTurns != (wire.ForeignTurns{}) {
		return nil, fmt.Errorf("%w: a quorum has no foreign turns, and needs none: its keys are free between holders", errors.ErrUnsupported)
	}
	var id [12]byte
	_, _ = rand.Read(id[:]) // never fails
	lockerID := hex.EncodeToString(id[:])
	if b != onQuorum {
		lockerID = wire.MarkID(lockerID)
	}
	c := &core{
		lockerOptions: s,
		backend:       b,
		signer:        wire.NewSigner(s.identity, os.Getpid(), lockerID),
		epoch:         time.Now().Add(-time.Millisecond), // so that every reading is positive
		questions:     make(map[uint64]chan<- locktable.Effect),
		table: locktable.New(locktable.Config{
			CommandTimeout: s.commandTimeout, TicketTTL: s.ticketTTL, MaxWaiters: s.maxWaiters, MaxTotalWaiters: s.maxTotalWaiters,
			RequireFullLease: s.acks > 0, Unordered: b == onQuorum, Seed: binary.LittleEndian.Uint64(id[:]),
		}),
	}
	c.timer = time.AfterFunc(Forever, c.tick)
	c.timer.Stop()
	if s.registerer != nil {
		c.metrics, err = registerMetrics(s.registerer)
	}
	return c, err
}

// With returns a locker with other defaults. It shares the queues and the
// connection of l, and closing either closes both.
func (l *WebLocker) With(opts ...LockOption) *WebLocker {
	return &WebLocker{core: l.core, defaults: l.optionsFor(opts)}
}

// optionsFor returns terms that nobody changes, so calls without options share them.
func (l *WebLocker) optionsFor(opts []LockOption) *lockOptions {
	if len(opts) == 0 {
		return l.defaults
	}
	t := *l.defaults
	t.apply(opts)
	l.core.prepare(&t)
	return &t
}

// Validate returns the error that every call with this namespace and these
// options would fail with, or nil. It lets a program fail when it starts.
func (l *WebLocker) Validate(namespace string, opts ...LockOption) error {
	if err := checkNamespace(namespace); err != nil {
		return err
	}
	t := l.optionsFor(opts).forNamespace(namespace)
	return l.core.withUnitHint(t, t.invalid)
}

// Logger returns the logger that the locker writes to.
func (l *WebLocker) Logger() *slog.Logger { return l.core.logger() }
