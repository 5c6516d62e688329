package weblocker

import (
	"context"
	"crypto/tls"
	"log/slog"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weblock/weblock/internal/wire"
)

// An Option configures [Open], [New], [NewQuorum] and [NewLocal]. Every [LockOption] is one too,
// and sets the default for the locker's calls.
type Option interface{ apply(*lockerOptions) }

type option func(*lockerOptions)

func (o option) apply(s *lockerOptions) { o(s) }

// lockerOptions do not change after New.
type lockerOptions struct {
	prefix          string
	keyFunc         func(namespace, id string) string
	identity        string
	customLogger    *slog.Logger
	registerer      prometheus.Registerer
	maxWaiters      int
	maxTotalWaiters int
	commandTimeout  time.Duration
	ticketTTL       time.Duration
	acks            int
	ackTimeout      time.Duration
	foreignTurns    wire.ForeignTurns
	configureTLS    func(*tls.Config) error // for Open; only the command sets it
	observers       []func(context.Context, Event)
	logSampling     sampling
	eventSampling   sampling
	defaults        lockOptions
}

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

// WithLogger sets the logger. The default, and the meaning of nil, is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return option(func(s *lockerOptions) { s.customLogger = logger })
}

// WithMetrics registers the weblock_* series. Lockers that share a registry
// share the series. By default nothing is registered.
func WithMetrics(registerer prometheus.Registerer) Option {
	return option(func(s *lockerOptions) { s.registerer = registerer })
}

// WithMaxWaiters caps the callers in this process that wait for one key, holders
// not counted. One more gets [ErrQueueFull] at once. The default is 1,024.
func WithMaxWaiters(n int) Option {
	return option(func(s *lockerOptions) { s.maxWaiters = n })
}

// WithMaxTotalWaiters is [WithMaxWaiters] for all keys together. The default is 100,000.
func WithMaxTotalWaiters(n int) Option {
	return option(func(s *lockerOptions) { s.maxTotalWaiters = n })
}

// WithCommandTimeout bounds one request to one server, whatever the client's
// own timeouts and retries. The default is 2 s.
func WithCommandTimeout(d time.Duration) Option {
	return option(func(s *lockerOptions) { s.commandTimeout = d })
}

// WithTicketTTL sets how long a waiter keeps its place in the queue in Redis (its
// ticket) without polling, and so how long a crashed waiter can delay the others.
// Waiters poll at least three times in it. The default is 3 s; keep it many round
// trips long.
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

func newLockerOptions(opts []Option) (lockerOptions, error) {
	s := lockerOptions{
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
			opt.apply(&s)
		}
	}
	return s, s.withUnitHint(&s.defaults, s.check())
}

func (s *lockerOptions) check() error {
	_, tagged := wire.HashTag(s.prefix)
	switch {
	case strings.Contains(s.prefix, "{") && !tagged:
		return invalidOption("the key prefix %q opens a brace without making a hash tag", s.prefix)
	case s.identity == "" || len(s.identity) > 255 || strings.Contains(s.identity, ":pid=") || strings.ContainsFunc(s.identity, unicode.IsControl):
		return invalidOption(`an identity is 1 to 255 bytes with no control character and no ":pid=", got %.260q`, s.identity)
	case s.maxWaiters < 1 || s.maxTotalWaiters < 1:
		return invalidOption("the waiter caps must be at least 1, got %d and %d in total", s.maxWaiters, s.maxTotalWaiters)
	case s.commandTimeout <= 0 || s.commandTimeout > maxLease:
		return invalidOption("the command timeout must be positive and at most a year, got %v", s.commandTimeout)
	case s.ticketTTL < 10*time.Millisecond || s.ticketTTL > maxLease:
		return invalidOption("the ticket TTL must be from 10ms to a year, got %v", s.ticketTTL)
	case s.acks < 0 || s.acks > 0 && s.ackTimeout <= 0:
		return invalidOption("replica acks need a count of 0 or more and a positive timeout, got %d and %v", s.acks, s.ackTimeout)
	case !s.logSampling.valid() || !s.eventSampling.valid():
		return invalidOption("a sample rate must be from 0 to 1")
	case s.foreignTurns != wire.ForeignTurns{} && (s.foreignTurns.Gap < time.Millisecond || s.foreignTurns.Every < s.foreignTurns.Gap || s.foreignTurns.Every > maxLease):
		return invalidOption("foreign turns need a gap of at least 1ms, and a period from that gap to a year, got %v every %v", s.foreignTurns.Gap, s.foreignTurns.Every)
	case !s.defaults.plain() || s.defaults.limited || len(s.defaults.sharedNamespaces) > 0:
		return invalidOption("WithShared, WithSharedNamespaces, WithLimit, WithFencing, WithMinHold, WithBarging and WithTakeover belong on a call or in With, not in New")
	}
	return s.defaults.check()
}

func hostname() string {
	if host, err := os.Hostname(); err == nil && host != "" {
		return host
	}
	return "unknown"
}
