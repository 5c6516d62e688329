package weblocker

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/redis/go-redis/v9"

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

func start(b backend, opts []Option, newStore func(wire.StoreConfig) wire.Store) (*WebLocker, error) {
	c, err := newCore(b, opts)
	if err != nil {
		return nil, fmt.Errorf("weblock: %w", err)
	}
	c.start(newStore)
	return &WebLocker{core: c, defaults: &c.options.defaults}, nil
}

// With returns a locker with other defaults. It shares the queues and the
// connection of l, and closing either closes both.
func (l *WebLocker) With(opts ...LockOption) *WebLocker {
	return &WebLocker{core: l.core, defaults: l.optionsFor(opts)}
}

// optionsFor returns options that nobody changes, so calls that give none share the defaults.
func (l *WebLocker) optionsFor(opts []LockOption) *lockOptions {
	if len(opts) == 0 {
		return l.defaults
	}
	o := *l.defaults
	o.apply(opts)
	l.core.options.prepare(&o)
	return &o
}

// Validate returns the error that every call with this namespace and these
// options would fail with, or nil. It lets a program fail when it starts.
func (l *WebLocker) Validate(namespace string, opts ...LockOption) error {
	if err := checkNamespace(namespace); err != nil {
		return err
	}
	o := l.optionsFor(opts).forNamespace(namespace)
	return l.core.options.withUnitHint(o, o.invalid)
}

// Logger returns the logger that the locker writes to.
func (l *WebLocker) Logger() *slog.Logger { return l.core.options.log.get() }

// ReportUnlocked logs and counts work that goes ahead without its lock, because
// of cause. It is for code that chooses to fail open while Redis is unavailable.
func (l *WebLocker) ReportUnlocked(ctx context.Context, namespace, id string, cause error) {
	l.core.reporting.unlockedRun(ctx, Key{namespace, id}, cause)
}

// Ping returns nil if a lock could be taken now, for a readiness check. It writes a
// key that lasts 1 ms, so a server that is full or read-only fails it. It needs every
// primary of a cluster, a majority of a quorum, and the replicas of [WithReplicaAcks].
// The error matches [ErrUnavailable] or [ErrClosed], or is ctx's. No metric counts it.
func (l *WebLocker) Ping(ctx context.Context) error {
	if l.core.closed.Load() {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := l.core.store.Ping(ctx); err != nil {
		return storeError(ctx, err)
	}
	return nil
}

// Close turns away waiters and new calls with [ErrClosed], and waits for holders
// to finish. If ctx ends first it cancels them, with a cause that matches both
// [ErrLockLost] and ErrClosed, and returns ctx's error. Their keys stay taken
// until their work returns or their TTL ends. Close does not close a client that
// was passed in. It does close those of [Open], so there a cancelled holder's key
// stays until its TTL ends. A second call is harmless.
func (l *WebLocker) Close(ctx context.Context) error { return l.core.close(ctx) }
