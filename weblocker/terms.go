package weblocker

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// Forever sets no limit, when given to [WithMaxWait] or [WithAutoRenew].
const Forever time.Duration = math.MaxInt64

const (
	minLease    = 3 * time.Millisecond // the drift allowance would use up a shorter one
	maxLease    = 365 * 24 * time.Hour
	maxMetaSize = 4096
)

// A LockOption configures one call, or sets a default in [WebLocker.With] or [New].
// Those that change the kind of lock, such as [WithShared], cannot be given to New.
// A later value replaces an earlier one, except that metadata merges, and a mode
// once set stays set. A bad value or combination makes the call, or New, fail with
// [ErrInvalidOption].
type LockOption func(*lockOptions)

func (o LockOption) apply(s *lockerOptions) { s.defaults.apply([]LockOption{o}) }

// lockOptions are the options of one call.
type lockOptions struct {
	ttl            time.Duration
	maxWait        time.Duration
	firstBackoff   time.Duration
	maxBackoff     time.Duration
	jitter         float64
	maxAttempts    int
	slow           time.Duration
	maxHold        time.Duration
	reentry        Reentry
	meta           map[string]string // shared between calls, so replaced and never changed
	sampled        bool
	outageLimit    time.Duration
	relay          bool
	relaySlack     time.Duration
	failOnDeadlock bool
	modeOptions

	// prepare derives these from the rest.
	spec    locktable.Options
	invalid error        // why no call with these terms can work
	reader  *lockOptions // for a key in one of the shared namespaces
}

var defaultLockOptions = lockOptions{
	ttl:          30 * time.Second,
	maxWait:      10 * time.Second,
	firstBackoff: 50 * time.Millisecond,
	maxBackoff:   time.Second,
	jitter:       0.25,
	slow:         wire.DefaultSlow,
}

// WithTTL sets the length of the lease, rounded down to milliseconds: from 3 ms to a
// year, and 30 s by default. To allow for clock drift, the holder treats the lease
// as ending 1% of d plus 2 ms early.
func WithTTL(d time.Duration) LockOption {
	return func(t *lockOptions) { t.ttl = d }
}

// WithMaxWait bounds the whole wait, this process's queue included. The default
// is 10 s. [Forever] leaves it to the context, and 0 is [WithNoWait].
func WithMaxWait(d time.Duration) LockOption {
	return func(t *lockOptions) { t.maxWait = d }
}

// WithNoWait makes one attempt, which fails with [ErrLocked] if anyone holds
// the lock or is waiting for it.
func WithNoWait() LockOption { return WithMaxWait(0) }

// WithBackoff sets the pause between polls, which doubles from first to limit. The
// defaults are 50 ms and 1 s. Few programs need it: a waiter is normally woken by a
// message, and polls in case that is lost. Whatever the limit, it polls often enough
// to keep its place in the queue.
func WithBackoff(first, limit time.Duration) LockOption {
	return func(t *lockOptions) { t.firstBackoff, t.maxBackoff = first, limit }
}

// WithJitter varies each pause between polls at random, by up to this fraction
// of it either way: from 0 to 1, and 0.25 by default.
func WithJitter(fraction float64) LockOption {
	return func(t *lockOptions) { t.jitter = fraction }
}

// WithMaxAttempts ends the wait once the caller has asked Redis for the lock n
// times. It does not bound the wait: a caller behind a holder or a waiter in its
// own process makes no attempts. Use [WithMaxWait] for that. The default, 0, is off.
func WithMaxAttempts(n int) LockOption {
	return func(t *lockOptions) { t.maxAttempts = n }
}

// WithSlowThreshold reports a holder that still holds after d, with a warning,
// a counter and an event. The default is 5 s, and 0 is off.
func WithSlowThreshold(d time.Duration) LockOption {
	return func(t *lockOptions) { t.slow = d }
}

// WithAutoRenew renews the lease in the background, every third of its TTL,
// until the lock has been held for maxHold, which may be [Forever]. The TTL is
// then how long a crashed holder blocks the others. The default, 0, is off.
func WithAutoRenew(maxHold time.Duration) LockOption {
	return func(t *lockOptions) { t.maxHold = maxHold }
}

// WithOutageLimit ends a wait with [ErrUnavailable] once the key's server has
// failed, or been silent, for d without a break. While that lasts new calls end at
// once, and the server is probed in the background. A call behind an exclusive
// holder in its own process goes on waiting for that holder. The default, 0, is off.
func WithOutageLimit(d time.Duration) LockOption {
	return func(t *lockOptions) { t.outageLimit = d }
}

// WithRelay lets the lock pass between two callers of this process with no round
// trip, which speeds up short work on a hot key. A caller may then pass a waiter in
// another process that came at most slack earlier; 0 keeps the order of arrival.
// Each call still returns [ErrLockLost] if its lock was lost. But Redis may be a
// round trip behind [Lock.Value], and a forced release also fails the earlier
// holders whose calls have not yet returned.
//
// Both callers must ask for it, with equal TTLs. It has no effect on a lock that is
// shared, limited, fenced, barging or has a minimum hold or takeover, nor with
// replica acks, [WithForeignTurns] or a quorum.
func WithRelay(slack time.Duration) LockOption {
	return func(t *lockOptions) { t.relay, t.relaySlack = true, slack }
}

// WithMeta describes the holder to whoever inspects the lock or times out on
// it. It merges over earlier metadata, to 4 KiB of names and values in all.
func WithMeta(meta map[string]string) LockOption {
	meta = maps.Clone(meta)
	return func(t *lockOptions) {
		if len(t.meta) == 0 {
			t.meta = meta
			return
		}
		t.meta = maps.Clone(t.meta)
		maps.Copy(t.meta, meta)
	}
}

func (t *lockOptions) apply(opts []LockOption) {
	for _, opt := range opts {
		if opt != nil {
			opt(t)
		}
	}
}

func (t *lockOptions) check() error {
	switch {
	case t.ttl < minLease || t.ttl > maxLease:
		return invalidOption("the TTL must be from %v to a year, got %v; for longer work use WithAutoRenew", minLease, t.ttl)
	case t.maxWait < 0:
		return invalidOption("the wait limit is negative: %v", t.maxWait)
	case t.firstBackoff <= 0 || t.maxBackoff < t.firstBackoff:
		return invalidOption("the back-off must be positive and must not shrink, got %v to %v", t.firstBackoff, t.maxBackoff)
	case !(t.jitter >= 0 && t.jitter <= 1):
		return invalidOption("the jitter must be from 0 to 1, got %v", t.jitter)
	case t.maxAttempts < 0:
		return invalidOption("the attempt limit is negative: %d", t.maxAttempts)
	case t.slow < 0:
		return invalidOption("the slow threshold is negative: %v", t.slow)
	case t.outageLimit < 0:
		return invalidOption("the outage limit is negative: %v", t.outageLimit)
	case t.relaySlack < 0:
		return invalidOption("the relay's slack is negative: %v", t.relaySlack)
	case t.maxHold != 0 && t.maxHold < minLease:
		return invalidOption("the longest hold must be 0 or at least %v, got %v", minLease, t.maxHold)
	case t.reentry < ReentryWait || t.reentry > ReentryFail:
		return invalidOption("unknown re-entry mode %d", t.reentry)
	case t.metaSize() > maxMetaSize:
		return invalidOption("the metadata is %d bytes, and the limit is %d", t.metaSize(), maxMetaSize)
	}
	return t.checkMode()
}

func (t *lockOptions) metaSize() (size int) {
	for name, value := range t.meta {
		size += max(len(name)+len(value), 1)
	}
	return size
}

// lease is the TTL to ask Redis for.
func (t *lockOptions) lease() time.Duration {
	if t.maxHold > 0 {
		return min(t.ttl, t.maxHold).Truncate(time.Millisecond)
	}
	return t.ttl.Truncate(time.Millisecond)
}

func (t *lockOptions) noWait() bool { return t.maxWait == 0 }

func (t *lockOptions) exclusive() bool { return t.mode() == wire.Exclusive }

// prepare works out, once for all the calls that share t, what the table needs of it.
func (c *core) prepare(t *lockOptions) {
	c.units.warn(&c.lockerOptions, t)
	t.barging = t.barging && c.backend != onQuorum // where there is no queue to stay out of
	if t.invalid = t.check(); t.invalid == nil && c.backend == onQuorum {
		t.invalid = t.checkQuorum()
	}
	t.spec = locktable.Options{
		Mode: t.mode(), TTL: t.lease(), MaxWait: t.maxWait, MaxAttempts: t.maxAttempts, OutageLimit: t.outageLimit,
		FirstBackoff: t.firstBackoff, MaxBackoff: t.maxBackoff, Jitter: t.jitter,
		MaxHold: t.maxHold, MinHold: t.minHold, Slow: t.slow, Fenced: t.fenced, Barging: t.barging, Takeover: t.takeover,
		Relay: t.relay && t.plain() && c.acks == 0 && c.backend != onQuorum && c.foreignTurns == wire.ForeignTurns{}, RelaySlack: t.relaySlack,
	}
	if c.backend == inMemory {
		t.spec.OutageLimit = 0 // memory has no outages
	}
	if t.reader = nil; len(t.sharedNamespaces) > 0 && t.invalid == nil {
		reader := *t
		reader.modeOptions = modeOptions{shared: true, fenced: t.fenced}
		c.prepare(&reader)
		t.reader = &reader
	}
}

// forNamespace returns the terms for one key.
func (t *lockOptions) forNamespace(namespace string) *lockOptions {
	if t.reader != nil && slices.Contains(t.sharedNamespaces, namespace) {
		return t.reader
	}
	return t
}
