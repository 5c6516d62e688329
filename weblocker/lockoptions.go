package weblocker

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// This file has every LockOption. To add one, give lockOptions its field here, and check it
// and pass it to the lock table in validate.go. A duration also goes in units.go. One that
// changes the kind of lock belongs in modeOptions, and so in plain and in prepare's forReader.

// Forever sets no limit, when given to [WithMaxWait] or [WithAutoRenew].
const Forever time.Duration = math.MaxInt64

// A LockOption configures one call, or sets a default in [WebLocker.With] or [New].
// Those that change the kind of lock, such as [WithShared], cannot be given to New.
// A later value replaces an earlier one, except that metadata merges, and a mode
// once set stays set. A bad value or combination makes the call, or New, fail with
// [ErrInvalidOption].
//
// Options take a [time.Duration], so WithMaxWait(10000) means 10 µs. A value that looks like this
// mistake is used as given, but the locker warns once for each option, and mentions it in the
// errors that follow.
type LockOption func(*lockOptions)

func (opt LockOption) apply(s *lockerOptions) { s.defaults.apply([]LockOption{opt}) }

// lockOptions are the options of one call.
type lockOptions struct {
	ttl               time.Duration
	maxHold           time.Duration
	backgroundRelease bool

	maxWait        time.Duration
	maxAttempts    int
	outageLimit    time.Duration
	failOnDeadlock bool
	firstBackoff   time.Duration
	maxBackoff     time.Duration
	jitter         float64

	modeOptions
	reentry    Reentry
	relay      bool
	relaySlack time.Duration

	slow    time.Duration
	meta    map[string]string // shared between calls, so replaced and never changed
	sampled bool

	// lockerOptions.prepare derives these from the rest.
	forTable    locktable.Options
	encodedMeta wire.Meta
	invalid     error        // why no call with these options can work
	forReader   *lockOptions // for a key in one of the shared namespaces
}

// modeOptions change what kind of lock a call takes. New refuses them, so that no
// call takes a weaker lock than it appears to.
type modeOptions struct {
	shared   bool
	limited  bool
	limit    int
	fenced   bool
	minHold  time.Duration
	barging  bool
	takeover bool

	sharedNamespaces []string
}

var defaultLockOptions = lockOptions{
	ttl:          30 * time.Second,
	maxWait:      10 * time.Second,
	firstBackoff: 50 * time.Millisecond,
	maxBackoff:   time.Second,
	jitter:       0.25,
	slow:         wire.DefaultSlow,
}

func (o *lockOptions) apply(opts []LockOption) {
	for _, opt := range opts {
		if opt != nil {
			opt(o)
		}
	}
}

// The lease.

// WithTTL sets the length of the lease, rounded down to milliseconds: from 3 ms to a
// year, and 30 s by default. To allow for clock drift, the holder treats the lease
// as ending 1% of d plus 2 ms early.
func WithTTL(d time.Duration) LockOption {
	return func(o *lockOptions) { o.ttl = d }
}

// WithAutoRenew renews the lease in the background, every third of its TTL,
// until the lock has been held for maxHold, which may be [Forever]. The TTL is
// then how long a crashed holder blocks the others. A maxHold below the TTL
// shortens the lease to maxHold. The default, 0, is off.
func WithAutoRenew(maxHold time.Duration) LockOption {
	return func(o *lockOptions) { o.maxHold = maxHold }
}

// WithBackgroundRelease saves a round trip, and gives up one report of a lost lock: if Redis
// has forgotten the key, as in a failover, the call's error does not say so. The loss still shows
// in logs, metrics and events. The error goes by the lease on this process's clock, and by any
// loss that the process has already learnt of.
//
// The call returns as soon as its work ends. The release is sent at once, but nobody waits for
// it, so another process may find the key taken for a moment. A later caller in this process is
// not refused because of it, even with [WithNoWait]. [WebLocker.Close] waits for such releases.
// While 4,096 are unanswered, callers wait for their own. So does a lock that has a hold token.
//
// A later caller that has to wait for the release's reply counts that towards its wait limit, and
// gets [ErrUnavailable] if none comes. In package middleware, a loss that the reply shows after
// Unlock still ends the request's context.
func WithBackgroundRelease() LockOption {
	return func(o *lockOptions) { o.backgroundRelease = true }
}

// The wait.

// WithMaxWait bounds the whole wait, this process's queue included. The default
// is 10 s. [Forever] leaves it to the context, and 0 is [WithNoWait].
func WithMaxWait(d time.Duration) LockOption {
	return func(o *lockOptions) { o.maxWait = d }
}

// WithNoWait makes one attempt, which fails with [ErrLocked] if anyone holds
// the lock or is waiting for it.
func WithNoWait() LockOption { return WithMaxWait(0) }

// WithMaxAttempts ends the wait once the caller has asked Redis for the lock n
// times. It does not bound the wait: a caller behind a holder or a waiter in its
// own process makes no attempts. Use [WithMaxWait] for that. The default, 0, is off.
func WithMaxAttempts(n int) LockOption {
	return func(o *lockOptions) { o.maxAttempts = n }
}

// WithOutageLimit ends a wait with [ErrUnavailable] once the key's server has
// failed, or been silent, for d without a break. While that lasts new calls end at
// once, and the server is probed in the background. A call behind an exclusive
// holder in its own process goes on waiting for that holder. The default, 0, is off.
//
// Each primary of a cluster is tracked separately, and waiting for a busy key is no outage. The
// probe goes every 100 ms, and its first answer ends the outage. That can still take 1.1 s, because
// go-redis dials only once a second after as many failed dials as its pool has connections.
func WithOutageLimit(d time.Duration) LockOption {
	return func(o *lockOptions) { o.outageLimit = d }
}

// WithFailOnDeadlock lets the wait end with [ErrDeadlock], within about 2 s, if it is part of a
// cycle of holders that wait for each other. Of the waits in a cycle that have it, only the oldest
// ends, and the others go on once its caller has released what it holds. Without it a cycle is only
// reported, since a goroutine that shares a holder's context need not block that holder.
//
// A call counts as holding the locks that its context holds through the same locker.
// A quorum finds no deadlocks, so there it has no effect.
func WithFailOnDeadlock() LockOption {
	return func(o *lockOptions) { o.failOnDeadlock = true }
}

// WithBackoff sets the pause between polls, which doubles from first to limit. The
// defaults are 50 ms and 1 s. Few programs need it: a waiter is normally woken by a
// message, and polls in case that is lost. Whatever the limit, it polls often enough
// to keep its place in the queue.
func WithBackoff(first, limit time.Duration) LockOption {
	return func(o *lockOptions) { o.firstBackoff, o.maxBackoff = first, limit }
}

// WithJitter varies each pause between polls at random, by up to this fraction
// of it either way: from 0 to 1, and 0.25 by default.
func WithJitter(fraction float64) LockOption {
	return func(o *lockOptions) { o.jitter = fraction }
}

// The kind of lock.

// WithShared takes a read lock. Readers run together, each on its own lease,
// and exclude every other kind of holder. A waiting writer holds back the
// readers that arrive after it.
func WithShared() LockOption {
	return func(o *lockOptions) { o.shared = true }
}

// WithSharedNamespaces takes the keys in these namespaces shared, and any others
// as the call's other options say. In [WebLocker.RunWithLocks] that locks a child
// inside its parent: edits of two documents run together, and an exclusive lock on
// their project excludes both. [WithShared] overrides it.
//
// Fencing covers every key. A limit, a minimum hold and barging apply only to the keys outside
// these namespaces.
func WithSharedNamespaces(namespaces ...string) LockOption {
	namespaces = slices.Clone(namespaces)
	return func(o *lockOptions) { o.sharedNamespaces = namespaces }
}

// WithLimit lets up to n such holders in at once, across the fleet. Callers that
// disagree on n each go by their own: one enters when there are fewer than its n
// holders. A limit of 1 is the exclusive lock.
//
// While callers disagree, the largest limit in use is the real bound, and a waiter with a
// smaller one holds back those behind it. Limited holders never mix with readers or an exclusive
// holder.
func WithLimit(n int) LockOption {
	return func(o *lockOptions) { o.limited, o.limit = true, n }
}

// WithFencing gives the lock a token, [Lock.Fence], greater than any given for
// the key before. A resource that refuses a token below the last it saw is safe
// even from a holder that has not yet noticed its loss.
//
// The token comes with the grant, at no extra round trip, and shared and limited holders each get
// their own. It is based on Redis's clock in microseconds. So it keeps rising even when Redis loses
// its data, unless the clock goes back by more than the time since the last token, as it might in a
// failover.
func WithFencing() LockOption {
	return func(o *lockOptions) { o.fenced = true }
}

// WithMinHold keeps the key taken until d after it was acquired, though the call
// returns when its work does. It is for exclusive locks. If the holder crashes,
// the TTL alone counts.
func WithMinHold(d time.Duration) LockOption {
	return func(o *lockOptions) { o.minHold = d }
}

// WithBarging takes no place in the fleet's queue: the caller polls, and takes the
// lock if it is free. It starves while others are queued. It is for exclusive locks.
func WithBarging() LockOption {
	return func(o *lockOptions) { o.barging = true }
}

// WithTakeover evicts the holder at the wait limit, if it is still the one seen
// when the wait began, and otherwise ends with [ErrTimeout]. The old holder is
// told but may still be running, so combine it with [WithFencing]. It is for
// exclusive locks, and evicts no reader and no minimum hold.
//
// When several such waiters time out together, one wins and the rest do not evict it. The winner
// gets a normal lease. Limited holders are never evicted. A forced release, or a takeover by a
// caller with no hold token, ends every participant and parking of a hold, and cancels each
// participant's context. For a run's takeover, see [WebLocker.RunWithToken].
func WithTakeover() LockOption {
	return func(o *lockOptions) { o.takeover = true }
}

// WithReentry sets what a call does when its context already holds the lock.
func WithReentry(mode Reentry) LockOption {
	return func(o *lockOptions) { o.reentry = mode }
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
// replica acks, [WithForeignTurns] or a quorum. Even there it rules out hold tokens.
//
// A lease that was extended beyond its TTL passes on through Redis. The holders that pass one lease
// on count as one, so forcing out any of them, even one that has finished, evicts the current
// holder. If Redis loses the key, more holders can start on it until Redis next answers, for at
// most 100 ms and two round trips.
//
// After a relay, Acquire returns with half the TTL at least.
func WithRelay(slack time.Duration) LockOption {
	return func(o *lockOptions) { o.relay, o.relaySlack = true, slack }
}

// What is reported.

// WithSlowThreshold reports a holder that still holds after d, with a warning,
// a counter and an event. The default is 5 s, and 0 is off.
func WithSlowThreshold(d time.Duration) LockOption {
	return func(o *lockOptions) { o.slow = d }
}

// WithMeta describes the holder to whoever inspects the lock or times out on
// it. It merges over earlier metadata, to 4 KiB of names and values in all.
func WithMeta(meta map[string]string) LockOption {
	meta = maps.Clone(meta)
	return func(o *lockOptions) {
		if len(o.meta) == 0 {
			o.meta = meta
			return
		}
		o.meta = maps.Clone(o.meta)
		maps.Copy(o.meta, meta)
	}
}

// WithSampled logs and observes this call, whatever the locker's sampling.
func WithSampled() LockOption {
	return func(o *lockOptions) { o.sampled = true }
}
