package weblocker

import (
	"context"
	"crypto/tls"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weblock/weblock/internal/wire"
)

// This file has every Option that is not a LockOption.

// An Option configures [Open], [New], [NewQuorum] and [NewLocal]. Every [LockOption] is one too,
// and sets the default for the locker's calls.
type Option interface{ apply(*lockerOptions) }

type option func(*lockerOptions)

func (opt option) apply(s *lockerOptions) { opt(s) }

// A backend is the kind of store that a locker has.
type backend uint8

const (
	onRedis backend = iota
	onQuorum
	inMemory
)

// lockerOptions are the settings of a locker. They do not change after New.
type lockerOptions struct {
	backend  backend
	defaults lockOptions

	prefix   string
	keyFunc  func(namespace, id string) string
	identity string

	maxWaiters      int
	maxTotalWaiters int

	commandTimeout time.Duration
	ticketTTL      time.Duration
	acks           int
	ackTimeout     time.Duration
	foreignTurns   wire.ForeignTurns
	configureTLS   func(*tls.Config) error // for Open; only the command sets it

	log           logger
	registerer    prometheus.Registerer
	observers     []func(context.Context, Event)
	logSampling   sampling
	eventSampling sampling

	warnedOfUnits atomic.Uint32 // a bit for each durationOption
}

func newLockerOptions(b backend, opts []Option) (*lockerOptions, error) {
	s := &lockerOptions{
		backend:         b,
		prefix:          "lock:web:",
		identity:        hostname(),
		maxWaiters:      1024,
		maxTotalWaiters: 100_000,
		commandTimeout:  2 * time.Second,
		ticketTTL:       3 * time.Second,
		logSampling:     sampling{rate: 1},
		eventSampling:   sampling{rate: 1},
		defaults:        defaultLockOptions,
	}
	for _, opt := range opts {
		if opt != nil {
			opt.apply(s)
		}
	}
	if err := s.check(); err != nil {
		return nil, s.withUnitHint(&s.defaults, err)
	}
	return s, s.checkBackend()
}

func hostname() string {
	if host, err := os.Hostname(); err == nil && host != "" {
		return host
	}
	return "unknown"
}

// Names.

// WithKeyPrefix sets what every key and channel starts with. The default is
// "lock:web:". Braces in it must form a whole hash tag, which puts every lock in
// one cluster slot, and which a key function's keys must then have too. An empty
// prefix gets a warning, since a forced release could delete the application's own keys.
func WithKeyPrefix(prefix string) Option {
	return option(func(s *lockerOptions) { s.prefix = prefix })
}

// WithKeyFunc names each lock's key in another system's layout, so that the two
// exclude each other. Calls that map to one key share one lock. Helper keys keep
// the prefix, so lockers share a queue and a group of readers only if they share
// that too. Locks named this way cannot be listed.
func WithKeyFunc(name func(namespace, id string) string) Option {
	return option(func(s *lockerOptions) { s.keyFunc = name })
}

// WithIdentity sets the host that a lock's value names. The default is the host name.
func WithIdentity(host string) Option {
	return option(func(s *lockerOptions) { s.identity = host })
}

// Bounds on the queues.

// WithMaxWaiters caps the callers in this process that wait for one key, holders
// not counted. One more gets [ErrQueueFull] at once. The default is 1,024.
//
// Below the cap, an overloaded key skips two kinds of waiter, and only if the last in the queue has
// a better chance:
//
//   - Once a caller has run out of time, it skips a waiter that was queued then and is in the last
//     four round trips of its wait, or the last quarter if that is less.
//   - Once holders are being cancelled in mid-work, after waiting longer than they worked, it skips
//     a waiter that could not finish the work before its context ends. The work's length is
//     estimated from recent holds. For a context with no deadline, the end is estimated from how
//     long recent callers stayed.
func WithMaxWaiters(n int) Option {
	return option(func(s *lockerOptions) { s.maxWaiters = n })
}

// WithMaxTotalWaiters is [WithMaxWaiters] for all keys together. The default is 100,000.
func WithMaxTotalWaiters(n int) Option {
	return option(func(s *lockerOptions) { s.maxTotalWaiters = n })
}

// Redis.

// WithCommandTimeout bounds one request to one server, whatever the client's
// own timeouts and retries. The default is 2 s.
func WithCommandTimeout(d time.Duration) Option {
	return option(func(s *lockerOptions) { s.commandTimeout = d })
}

// WithTicketTTL sets how long a waiter keeps its place in the queue in Redis (its
// ticket) without polling, and so how long a crashed waiter can delay the others.
// Waiters poll at least three times in it. The default is 3 s; keep it many round
// trips long.
//
// A locker sends 2,000 routine polls a second at most, so with waiters on more than 2,000 keys its
// tickets live longer: 1.5 ms for each such key. If several such processes die, each can delay a
// queue by one ticket TTL, until their tickets have expired.
//
// A lock that is won through the queue lasts only as long as its ticket, until its holder extends
// it. The holder does so at once if it has [WithAutoRenew] or recent holds were long, and otherwise
// after 20 ms.
func WithTicketTTL(d time.Duration) Option {
	return option(func(s *lockerOptions) { s.ticketTTL = d })
}

// WithReplicaAcks starts work, and counts a renewal, only once n replicas have
// the lock. A failover then keeps the lock if n covers every replica that can be
// promoted. Each request waits for them up to timeout, within the command
// timeout, and too few is a transient fault. The default, 0, is off.
func WithReplicaAcks(n int, timeout time.Duration) Option {
	return option(func(s *lockerOptions) { s.acks, s.ackTimeout = n, timeout })
}

// WithForeignTurns gives clients that poll with a plain SET NX a chance at a busy
// key, which otherwise passes from one holder here straight to the next. Once the
// key has been held without a break for the period every, the next release leaves it
// free for gap, or until such a client takes it. Readers stop being admitted for
// that, and no lease is cut. Make gap longer than the other client's pause between
// polls, and set it in every process that locks the key. It is off by default, and a
// quorum refuses it.
func WithForeignTurns(every, gap time.Duration) Option {
	return option(func(s *lockerOptions) { s.foreignTurns = wire.ForeignTurns{Every: every, Gap: gap} })
}

// Logs, metrics and events.

// WithLogger sets the logger. The default, and the meaning of nil, is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return option(func(s *lockerOptions) { s.log.custom = logger })
}

// WithMetrics registers the weblock_* series. Lockers that share a registry
// share the series. By default nothing is registered.
func WithMetrics(registerer prometheus.Registerer) Option {
	return option(func(s *lockerOptions) { s.registerer = registerer })
}

// WithObserver calls observe with each event, and the context of the call that
// it belongs to. It may be given more than once. An observer is called from
// many goroutines, the caller's among them, so it should be quick. One call's
// events come in order. An observer that blocks or panics breaks no lock.
//
// An observer may call the methods of the call's [Lock].
func WithObserver(observe func(context.Context, Event)) Option {
	return option(func(s *lockerOptions) {
		if observe != nil {
			s.observers = append(s.observers, observe)
		}
	})
}

// WithLogSampleRate writes debug logs for this fraction of calls, each call's
// all or none. The default is 1. Warnings and metrics are never sampled.
func WithLogSampleRate(rate float64) Option {
	return option(func(s *lockerOptions) { s.logSampling = sampling{rate: rate} })
}

// WithLogSampler is [WithLogSampleRate] by a function, asked once for each call.
func WithLogSampler(keep func(context.Context, Key) bool) Option {
	return option(func(s *lockerOptions) { s.logSampling = sampling{rate: 1, keep: keep} })
}

// WithEventSampleRate shows observers this fraction of calls, each call's
// events all or none. The default is 1.
func WithEventSampleRate(rate float64) Option {
	return option(func(s *lockerOptions) { s.eventSampling = sampling{rate: rate} })
}

// WithEventSampler is [WithEventSampleRate] by a function, asked once for each call.
func WithEventSampler(keep func(context.Context, Key) bool) Option {
	return option(func(s *lockerOptions) { s.eventSampling = sampling{rate: 1, keep: keep} })
}
