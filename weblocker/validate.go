package weblocker

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// This file checks the options, alone and together, and works out what they mean for the lock table.

const (
	minLease    = 3 * time.Millisecond // the drift allowance would use up a shorter one
	maxLease    = 365 * 24 * time.Hour
	maxMetaSize = 4096
)

func (s *lockerOptions) check() error {
	_, tagged := wire.HashTag(s.prefix)
	badIdentity := s.identity == "" || len(s.identity) > 255 || strings.Contains(s.identity, ":pid=") || strings.ContainsFunc(s.identity, unicode.IsControl)
	acksLackTimeout := s.acks > 0 && s.ackTimeout <= 0
	turns := s.foreignTurns
	turnsInRange := time.Millisecond <= turns.Gap && turns.Gap <= turns.Every && turns.Every <= maxLease
	switch {
	case strings.Contains(s.prefix, "{") && !tagged:
		return invalidOption("the key prefix %q opens a brace without making a hash tag", s.prefix)
	case badIdentity:
		return invalidOption(`an identity is 1 to 255 bytes with no control character and no ":pid=", got %.260q`, s.identity)
	case s.maxWaiters < 1 || s.maxTotalWaiters < 1:
		return invalidOption("the waiter caps must be at least 1, got %d and %d in total", s.maxWaiters, s.maxTotalWaiters)
	case s.commandTimeout <= 0 || s.commandTimeout > maxLease:
		return invalidOption("the command timeout must be positive and at most a year, got %v", s.commandTimeout)
	case s.ticketTTL < 10*time.Millisecond || s.ticketTTL > maxLease:
		return invalidOption("the ticket TTL must be from 10ms to a year, got %v", s.ticketTTL)
	case s.acks < 0 || acksLackTimeout:
		return invalidOption("replica acks need a count of 0 or more and a positive timeout, got %d and %v", s.acks, s.ackTimeout)
	case !s.logSampling.valid() || !s.eventSampling.valid():
		return invalidOption("a sample rate must be from 0 to 1")
	case s.hasForeignTurns() && !turnsInRange:
		return invalidOption("foreign turns need a gap of at least 1ms, and a period from that gap to a year, got %v every %v", turns.Gap, turns.Every)
	case !s.defaults.plain() || s.defaults.limited || len(s.defaults.sharedNamespaces) > 0:
		return invalidOption("WithShared, WithSharedNamespaces, WithLimit, WithFencing, WithMinHold, WithBarging and WithTakeover belong on a call or in With, not in New")
	}
	return s.defaults.check()
}

// checkBackend refuses the options that a quorum cannot honestly give.
func (s *lockerOptions) checkBackend() error {
	switch {
	case s.backend != onQuorum:
	case s.acks > 0:
		return fmt.Errorf("%w: a quorum relies on its majority, not on replica acks", errors.ErrUnsupported)
	case s.hasForeignTurns():
		return fmt.Errorf("%w: a quorum has no foreign turns, and needs none: its keys are free between holders", errors.ErrUnsupported)
	}
	return nil
}

func (s *lockerOptions) hasForeignTurns() bool { return s.foreignTurns != wire.ForeignTurns{} }

// prepare checks o and works out what the table needs of it, once for all the calls that share it.
func (s *lockerOptions) prepare(o *lockOptions) {
	s.warnOfUnitMistakes(o)
	o.barging = o.barging && s.backend != onQuorum // a quorum has no queue to stay out of
	if o.invalid = o.check(); o.invalid == nil && s.backend == onQuorum {
		o.invalid = o.checkQuorum()
	}
	o.encodedMeta = wire.EncodeMeta(o.meta)
	lockerAllowsRelay := s.acks == 0 && s.backend != onQuorum && !s.hasForeignTurns()
	o.forTable = locktable.Options{
		Mode: o.mode(), TTL: o.lease(), MaxWait: o.maxWait, MaxAttempts: o.maxAttempts, OutageLimit: o.outageLimit,
		FirstBackoff: o.firstBackoff, MaxBackoff: o.maxBackoff, Jitter: o.jitter,
		MaxHold: o.maxHold, MinHold: o.minHold, Slow: o.slow, Fenced: o.fenced, Barging: o.barging, Takeover: o.takeover,
		Relay: o.relay && o.plain() && lockerAllowsRelay, RelaySlack: o.relaySlack,
	}
	if s.backend == inMemory {
		o.forTable.OutageLimit = 0 // memory has no outages
	}
	if o.forReader = nil; len(o.sharedNamespaces) > 0 && o.invalid == nil {
		reader := *o
		reader.modeOptions = modeOptions{shared: true, fenced: o.fenced}
		s.prepare(&reader)
		o.forReader = &reader
	}
}

// forNamespace returns the options for one key.
func (o *lockOptions) forNamespace(namespace string) *lockOptions {
	if o.forReader != nil && slices.Contains(o.sharedNamespaces, namespace) {
		return o.forReader
	}
	return o
}

func (o *lockOptions) check() error {
	switch {
	case o.ttl < minLease || o.ttl > maxLease:
		return invalidOption("the TTL must be from %v to a year, got %v; for longer work use WithAutoRenew", minLease, o.ttl)
	case o.maxWait < 0:
		return invalidOption("the wait limit is negative: %v", o.maxWait)
	case o.firstBackoff <= 0 || o.maxBackoff < o.firstBackoff:
		return invalidOption("the back-off must be positive and must not shrink, got %v to %v", o.firstBackoff, o.maxBackoff)
	case !(o.jitter >= 0 && o.jitter <= 1):
		return invalidOption("the jitter must be from 0 to 1, got %v", o.jitter)
	case o.maxAttempts < 0:
		return invalidOption("the attempt limit is negative: %d", o.maxAttempts)
	case o.slow < 0:
		return invalidOption("the slow threshold is negative: %v", o.slow)
	case o.outageLimit < 0:
		return invalidOption("the outage limit is negative: %v", o.outageLimit)
	case o.relaySlack < 0:
		return invalidOption("the relay's slack is negative: %v", o.relaySlack)
	case o.maxHold != 0 && o.maxHold < minLease:
		return invalidOption("the longest hold must be 0 or at least %v, got %v", minLease, o.maxHold)
	case o.reentry < ReentryWait || o.reentry > ReentryFail:
		return invalidOption("unknown re-entry mode %d", o.reentry)
	case o.metaSize() > maxMetaSize:
		return invalidOption("the metadata is %d bytes, and the limit is %d", o.metaSize(), maxMetaSize)
	}
	return o.checkMode()
}

func (o *lockOptions) checkMode() error {
	for _, namespace := range o.sharedNamespaces {
		if !validNamespace(namespace) {
			return invalidOption("WithSharedNamespaces takes one namespace an argument, of A-Z a-z 0-9 _ . -, got %.140q", namespace)
		}
	}
	limitInRange := 1 <= o.limit && o.limit <= math.MaxInt32
	needsExclusive := o.minHold > 0 || o.barging || o.takeover
	hasWaitLimit := !o.noWait() && o.maxWait != Forever
	switch {
	case o.shared && o.limited:
		return invalidOption("a lock cannot be both shared and limited; WithLimit alone lets several in")
	case o.limited && !limitInRange:
		return invalidOption("the limit must be from 1 to %d, got %d", math.MaxInt32, o.limit)
	case o.minHold < 0 || o.minHold > maxLease:
		return invalidOption("the minimum hold must be from 0 to a year, got %v", o.minHold)
	case !o.exclusive() && needsExclusive:
		return invalidOption("a minimum hold, barging and takeover are for exclusive locks only")
	case o.takeover && !hasWaitLimit:
		return invalidOption("a takeover happens at the wait limit, so it needs one that is neither 0 nor Forever")
	}
	return nil
}

// checkQuorum refuses what independent servers cannot honestly give.
func (o *lockOptions) checkQuorum() error {
	switch {
	case !o.exclusive():
		return fmt.Errorf("%w: a quorum has no shared or limited locks, since each majority could admit different holders", errors.ErrUnsupported)
	case o.fenced:
		return fmt.Errorf("%w: a quorum has no fencing, since its servers share no counter or clock", errors.ErrUnsupported)
	case o.takeover:
		return fmt.Errorf("%w: a quorum has no takeover, since no swap is atomic across servers", errors.ErrUnsupported)
	}
	return nil
}

// checkHoldTokens refuses the locks that cannot have participants.
func (s *lockerOptions) checkHoldTokens(o *lockOptions) error {
	switch {
	case s.backend == onQuorum:
		return fmt.Errorf("%w: a quorum has no hold tokens, since its servers could disagree on the participants", errors.ErrUnsupported)
	case !o.exclusive():
		return fmt.Errorf("%w: hold tokens are for exclusive locks, not shared or limited ones", errors.ErrUnsupported)
	case o.relay:
		return fmt.Errorf("%w: hold tokens cannot be used with WithRelay, which passes the lock on without telling Redis", errors.ErrUnsupported)
	}
	return nil
}

func (o *lockOptions) metaSize() (size int) {
	for name, value := range o.meta {
		size += max(len(name)+len(value), 1)
	}
	return size
}

// lease is the TTL to ask Redis for.
func (o *lockOptions) lease() time.Duration {
	if o.maxHold > 0 {
		return min(o.ttl, o.maxHold).Truncate(time.Millisecond)
	}
	return o.ttl.Truncate(time.Millisecond)
}

func (o *lockOptions) noWait() bool { return o.maxWait == 0 }

func (o *lockOptions) exclusive() bool { return o.mode() == wire.Exclusive }

// plain reports whether the lock is exclusive, with nothing added.
func (m *modeOptions) plain() bool {
	return m.mode() == wire.Exclusive && !m.fenced && m.minHold == 0 && !m.barging && !m.takeover
}

func (m *modeOptions) mode() wire.Mode {
	switch {
	case m.shared:
		return wire.Shared
	case m.limited:
		return wire.Mode(m.limit)
	}
	return wire.Exclusive
}
