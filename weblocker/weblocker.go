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
//
// # The client's connections
//
// The locker's requests go as pipelines, so hooks see them in ProcessPipelineHook. Acquiring and
// releasing each use up to 16 connections, and leave two of the pool free. The pool is
// PipelinePoolSize if that is set, or else PoolSize. A lower MaxActiveConns counts by half, and a
// wrapper that hides its options counts as 10.
//
// Blocking commands such as BLPOP cannot use up the pipelines' connections if those have a pool of
// their own. On go-redis 9.22, set PipelineReadBufferSize to get one. On 9.24 they have one unless
// PipelinePoolSize is negative. Without such a pool, the error says that the pool is used up.
//
// The locker tests its subscription after each quiet second, or once a minute while nobody holds or
// waits. On a cluster a slow node would delay every hand-off to the lockers that are subscribed
// there. So a locker with holders or waiters pings that node once a second. If it takes 20 ms or
// more to answer, and another primary is four times as fast, the subscription moves. This needs the
// *redis.ClusterClient itself, or a type that embeds it.
//
// # Other clients, and wrappers
//
//   - A plain or Sentinel client works fully inside a type of your own, and so does its
//     AutoPipeliner.
//   - With a cluster client inside a type that embeds [redis.UniversalClient], or its
//     AutoPipeliner, a hung primary delays all keys. With more than one primary, replica acks fail
//     at once, since WAIT could go to the wrong one. So does listing, before go-redis 9.24 or with
//     DisableRoutingPolicies. Embed *redis.ClusterClient instead.
//   - New refuses a Ring, wrapped or not, and a MultiDBClient: both can send one key to two
//     servers. A MultiDBClient inside a type that embeds UniversalClient, or its AutoPipeliner, is
//     UNSAFE AND NOT DETECTED.
//   - With a wrapped cluster client that shards over plain servers by ClusterSlots, replica acks
//     are UNSAFE AND NOT DETECTED.
//   - New refuses the result of AsyncAutoPipeline. Hidden in another type it goes unnoticed, and
//     works like the client that it came from.
//   - With a plain client on a cluster, a cluster client on a plain server, or no password where
//     one is needed, a call fails at once and names the fix. A plain client still works for the
//     keys of the node that it reaches.
//
// # While a cluster's slot migrates
//
// Redis then refuses a script whose keys are not all on one server. For the locks in that slot:
//
//   - Renewal, Extend and Check work, except for a shared or limited lock of which only one of the
//     two keys has moved.
//   - Taking or releasing an exclusive lock works, also with a minimum hold or a takeover, but
//     waiters poll and keep no order across processes. If somebody had queued or taken a fencing
//     token just before, the request waits until that record expires, after one ticket TTL.
//   - Taking or releasing a shared or limited lock waits until the slot has moved, unless the lock
//     has both holders and a queue on one server.
//   - A first HoldToken, and a participant's release, wait until the slot has moved. A
//     participant's renewals, Resume and the start of a run work while the lock's key and the
//     hold's record are on one server. A takeover of such a hold fails with [ErrUnavailable], and
//     evicts nobody. After a forced release, a participant that resumed finds out only at its next
//     request.
//   - Inspect shows the holders, but may miss waiters.
//
// A release that has to wait is retried in the background, and the work still counts as protected.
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
//
// All servers are asked at once, and a majority's answer is enough. A silent minority adds latency
// only in its first moments, and only if the others disagree. A failed attempt is undone
// everywhere, and after a split vote the competing processes retry at random times. A release wakes
// the waiters. A server that missed one is cleaned up if it returns within 15 minutes, for the
// latest 10,000 locks. Beyond that its key is left to expire.
//
// A lock that was won under contention may have a bare majority. Its locker stores it on the other
// servers within half a second of their coming free, so that it can then outlive one of them. A
// server that was failing is tried at pauses that double up to 30 s, and one that lost its data is
// filled at the next renewal or Check. A lock is filled in only just after a majority has confirmed
// it, so a holder that has lost its majority is told so. A copy that was already on its way can
// then keep the key taken until that holder releases it, or its lease ends.
//
// While a server is silent, Inspect shows every value that could have the majority, so it may show
// two holders.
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
//
// If the key prefix has a hash tag, it needs only that slot's primary.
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
//
// It also waits up to one command timeout for log lines and events that are still being delivered.
func (l *WebLocker) Close(ctx context.Context) error { return l.core.close(ctx) }
