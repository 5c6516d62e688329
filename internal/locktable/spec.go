package locktable

import (
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// Time is a reading of the driver's monotonic clock.
type Time = wire.Time

// Never is after every reading.
const Never = wire.Never

// Config is what holds for every key of a table.
type Config struct {
	CommandTimeout  time.Duration
	TicketTTL       time.Duration
	MaxWaiters      int // for one key
	MaxTotalWaiters int
	// RequireFullLease says that only a whole lease is safe to start on, as with replica acks.
	RequireFullLease bool
	// Unordered says that the store keeps no order between lockers, so that a
	// ticket is worth nothing while the lock is held here.
	Unordered bool
	Seed      uint64 // for the jitter
}

// A Options is the terms of a call. Calls may share one, so it never changes.
type Options struct {
	Mode wire.Mode
	TTL  time.Duration

	MaxWait      time.Duration // 0 is one attempt
	MaxAttempts  int           // 0 is no limit
	OutageLimit  time.Duration // 0 is no limit
	FirstBackoff time.Duration
	MaxBackoff   time.Duration
	Jitter       float64

	MaxHold time.Duration // how long to renew for; 0 is not at all
	MinHold time.Duration
	Slow    time.Duration // 0 is never

	Fenced   bool
	Barging  bool
	Takeover bool

	// Relay is for plain exclusive locks only, and the call's value must name a run.
	Relay      bool
	RelaySlack time.Duration
}

func (s *Options) noWait() bool    { return s.MaxWait == 0 }
func (s *Options) exclusive() bool { return s.Mode == wire.Exclusive }

// A Usage says how a caller holds its lock.
type Usage uint8

// The uses.
const (
	// Scoped work runs under the caller's context.
	Scoped Usage = iota
	// Detached work outlives the caller's context, and starts on a whole lease.
	Detached
	// MultiKey is Scoped for one of several keys. The lease is kept alive while its
	// [Group] waits, and the hold does not begin until the caller says [Begin].
	MultiKey
)

// A MultiKeyCall links the Pinned waiters of one call for several keys. The keys that the call
// has are renewed only while it waits in a queue for another. So if it hangs anywhere
// else, as in an observer, they expire one TTL later. The zero value is ready for use.
type MultiKeyCall struct {
	waiting    int
	lastWaited Time
}

// A Call is what is particular to one caller.
type Call struct {
	Caller  fmt.Stringer // the driver's own record, which the table only prints
	Options *Options
	Usage   Usage
	Parent  *MultiKeyCall // nil unless Use is Pinned
	// Nested says that the caller holds this lock already, and that foreign turns are on. A
	// turn waits for the holders to leave, so it must not keep this call waiting.
	Nested bool

	Key       string
	Namespace string // keys in one namespace tend to be held equally long
	Shard     string // the server of Key; needed only with an OutageLimit
	Value     string // unique in the fleet

	Since      Time // when it arrived
	Deadline   Time // of its wait
	ContextEnd Time // when its context ends, or Never
	Attempts   int  // made by earlier waiters of the same call, whose leases ended before its work could start
}
