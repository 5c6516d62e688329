package weblocker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A Mode is a kind of lock.
type Mode string

// The modes.
const (
	ModeExclusive Mode = "exclusive"
	ModeShared    Mode = "shared"
	ModeLimited   Mode = "limited"
)

func describeMode(m wire.Mode) Mode {
	switch m {
	case wire.Exclusive:
		return ModeExclusive
	case wire.Shared:
		return ModeShared
	}
	return ModeLimited
}

// A Caller is what a lock's value says about who asked for the lock. A value in
// another client's format gives only Value and ModeExclusive. All of its text
// comes from Redis: escape it before showing it.
type Caller struct {
	Value string
	Host  string
	PID   int
	Asked time.Time // by the caller's own clock
	Mode  Mode
	Limit int // the n of WithLimit
	Meta  map[string]string
}

// A Holder is a caller that has the lock.
//
// A hold that has a hold token is one Holder, however many participants it has. Its Value is the
// lock's. The rest of its Caller, Since and SlowAfter are those of the participant at work, or of
// several the one that joined last. While nobody is at work they are the first holder's. A process
// of weblock's release 2 that has resumed the hold does not say who it is, so its Host is empty.
type Holder struct {
	Caller
	// TTL is what is left of its lease. It is negative for another client's key
	// that never expires, and 0 in an [AcquireError]. For a hold that has a hold token
	// it lasts until the last lease or parking ends.
	TTL time.Duration
	// Resting means that its work is over, and [WithMinHold] keeps the key taken.
	Resting bool
	// Since is when its hold began, to within half a second. Inspect and List set it,
	// but not on a quorum, nor for a holder of weblock's release 1 or one that is resting or parked.
	// For a participant in a hold that has a hold token, it is when that began to work.
	Since time.Time
	// MayIncludeWait means that Since is only the earliest time at which the hold can have
	// begun. Redis keeps the end of a wait for 6 s after the holder's process last reported it,
	// so an older holder that never waited looks the same as one that waited and then crashed.
	MayIncludeWait bool
	// SlowAfter is its [WithSlowThreshold]: [Forever] if that is off, and 0 if it is
	// the default or not known.
	SlowAfter time.Duration
	// Parked means that nobody is at work, and [Lock.Park] keeps the key taken.
	Parked bool
	// TakenBy is who first took the lock, or nil if that is the caller described.
	TakenBy *Caller
	// Others are the hold's other participants at work, in the order in which they joined.
	Others []Caller

	// workerIDs name the participants at work to the store. It is nil for a lock with no hold token.
	workerIDs []string
}

// A Waiter is a caller that is waiting for the lock.
type Waiter struct {
	Caller
	Waited time.Duration
	// Behind is, in a [LockInfo], how many more are known to wait in its process.
	Behind int
}

// String returns the host, pid and metadata, or else the value, safe to print.
func (who Caller) String() string {
	if who.isUnknownParticipant() {
		return "an unknown process that has resumed the lock"
	}
	if who.Host == "" {
		return printable(who.Value)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s pid %d", printable(who.Host), who.PID)
	for _, name := range slices.Sorted(maps.Keys(who.Meta)) {
		fmt.Fprintf(&b, " %s=%s", printable(name), printable(who.Meta[name]))
	}
	return b.String()
}

func describeHolder(value string) Holder {
	h := Holder{Caller: Caller{Value: value, Mode: ModeExclusive}}
	if sig, ok := wire.ParseValue(value); ok {
		h.Host, h.PID, h.Asked, h.Meta = sig.Host, sig.PID, sig.Asked, sig.Meta
		h.Mode, h.Resting = describeMode(sig.Mode), sig.InMinHold
		if sig.Slow != wire.DefaultSlow {
			h.SlowAfter = cmp.Or(sig.Slow, Forever)
		}
		if h.Mode == ModeLimited {
			h.Limit = int(sig.Mode)
		}
	}
	return h
}
