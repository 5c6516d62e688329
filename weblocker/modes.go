package weblocker

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A modeOptions holds the options that change what kind of lock a call takes. New
// refuses them, so that no call takes a weaker lock than it appears to.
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

// plain reports whether the lock is exclusive, with nothing added.
func (v *modeOptions) plain() bool {
	return v.mode() == wire.Exclusive && !v.fenced && v.minHold == 0 && !v.barging && !v.takeover
}

// WithShared takes a read lock. Readers run together, each on its own lease,
// and exclude every other kind of holder. A waiting writer holds back the
// readers that arrive after it.
func WithShared() LockOption {
	return func(t *lockOptions) { t.shared = true }
}

// WithSharedNamespaces takes the keys in these namespaces shared, and any others
// as the call's other options say. In [WebLocker.RunWithLocks] that locks a child
// inside its parent: edits of two documents run together, and an exclusive lock on
// their project excludes both. [WithShared] overrides it.
func WithSharedNamespaces(namespaces ...string) LockOption {
	namespaces = slices.Clone(namespaces)
	return func(t *lockOptions) { t.sharedNamespaces = namespaces }
}

// WithLimit lets up to n such holders in at once, across the fleet. Callers that
// disagree on n each go by their own: one enters when there are fewer than its n
// holders. A limit of 1 is the exclusive lock.
func WithLimit(n int) LockOption {
	return func(t *lockOptions) { t.limited, t.limit = true, n }
}

// WithFencing gives the lock a token, [Lock.Fence], greater than any given for
// the key before. A resource that refuses a token below the last it saw is safe
// even from a holder that has not yet noticed its loss.
func WithFencing() LockOption {
	return func(t *lockOptions) { t.fenced = true }
}

// WithMinHold keeps the key taken until d after it was acquired, though the call
// returns when its work does. It is for exclusive locks. If the holder crashes,
// the TTL alone counts.
func WithMinHold(d time.Duration) LockOption {
	return func(t *lockOptions) { t.minHold = d }
}

// WithBarging takes no place in the fleet's queue: the caller polls, and takes the
// lock if it is free. It starves while others are queued. It is for exclusive locks.
func WithBarging() LockOption {
	return func(t *lockOptions) { t.barging = true }
}

// WithTakeover evicts the holder at the wait limit, if it is still the one seen
// when the wait began, and otherwise ends with [ErrTimeout]. The old holder is
// told but may still be running, so combine it with [WithFencing]. It is for
// exclusive locks, and evicts no reader and no minimum hold.
func WithTakeover() LockOption {
	return func(t *lockOptions) { t.takeover = true }
}

func (v *modeOptions) mode() wire.Mode {
	switch {
	case v.shared:
		return wire.Shared
	case v.limited:
		return wire.Mode(v.limit)
	}
	return wire.Exclusive
}

func (t *lockOptions) checkMode() error {
	for _, namespace := range t.sharedNamespaces {
		if !validNamespace(namespace) {
			return invalidOption("WithSharedNamespaces takes one namespace an argument, of A-Z a-z 0-9 _ . -, got %.140q", namespace)
		}
	}
	switch {
	case t.shared && t.limited:
		return invalidOption("a lock cannot be both shared and limited; WithLimit alone lets several in")
	case t.limited && (t.limit < 1 || t.limit > math.MaxInt32):
		return invalidOption("the limit must be from 1 to %d, got %d", math.MaxInt32, t.limit)
	case t.minHold < 0 || t.minHold > maxLease:
		return invalidOption("the minimum hold must be from 0 to a year, got %v", t.minHold)
	case !t.exclusive() && (t.minHold > 0 || t.barging || t.takeover):
		return invalidOption("a minimum hold, barging and takeover are for exclusive locks only")
	case t.takeover && (t.noWait() || t.maxWait == Forever):
		return invalidOption("a takeover happens at the wait limit, so it needs one that is neither 0 nor Forever")
	}
	return nil
}

// checkQuorum refuses what independent servers cannot honestly give.
func (t *lockOptions) checkQuorum() error {
	switch {
	case !t.exclusive():
		return fmt.Errorf("%w: a quorum has no shared or limited locks, since each majority could admit different holders", errors.ErrUnsupported)
	case t.fenced:
		return fmt.Errorf("%w: a quorum has no fencing, since its servers share no counter or clock", errors.ErrUnsupported)
	case t.takeover:
		return fmt.Errorf("%w: a quorum has no takeover, since no swap is atomic across servers", errors.ErrUnsupported)
	}
	return nil
}
