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
	// RequireFullLease says that no work may start on a provisional lease. With replica
	// acks, only a full lease is known to have reached the replicas.
	RequireFullLease bool
	// Unordered says that the store keeps no order between lockers, as on a quorum. There
	// is then no ticket to keep alive while the lock is held here.
	Unordered bool
	Seed      uint64 // for the jitter
}

// Options are the lock options of a call. Calls may share them, so they never change.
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
	Slow    time.Duration // the slow threshold; 0 is off

	Fenced   bool
	Barging  bool
	Takeover bool

	// Relay is for plain exclusive locks only, and the call's value must name a relay chain.
	Relay      bool
	RelaySlack time.Duration
}

func (opts *Options) noWait() bool    { return opts.MaxWait == 0 }
func (opts *Options) exclusive() bool { return opts.Mode == wire.Exclusive }

// A Usage says how a caller holds its lock.
type Usage uint8

// The usages.
const (
	// Scoped work runs under the caller's context, as in RunWithLock.
	Scoped Usage = iota
	// Manual is for a lock that its caller releases, and which outlives its context, as after Acquire. It starts on a full lease.
	Manual
	// MultiKey is for one key of a [MultiKeyCall], until the caller has all its keys
	// and says [Begin]. Only then does the hold begin, and the waiter become Scoped.
	MultiKey
)

// A MultiKeyCall links the waiters of one call for several keys. The keys that the call
// has are renewed only while it waits in a queue for another. So if it hangs anywhere
// else, as in an observer, they expire one TTL later. The zero value is ready for use.
type MultiKeyCall struct {
	queued     int  // its waiters that are in a queue
	lastQueued Time // when one last entered or left a queue
	outage     savedOutage
}

// A HoldRef identifies the hold that a call resumes.
type HoldRef struct {
	Digest        string // of the hold token
	Fence         int64  // the fencing token in the hold token, or 0
	ParticipantID string // the call's name in the hold, unique in the fleet
	// Run makes the call a run, which waits until no other participant is at work (run.go).
	Run bool
}

// A Call is what is particular to one caller.
type Call struct {
	Caller  fmt.Stringer // the driver's own record, which the table only prints
	Options *Options
	Usage   Usage
	Parent  *MultiKeyCall // nil unless Usage is MultiKey
	Resume  *HoldRef      // nil unless the call joins a hold instead of queueing
	// Recursive says that the caller holds this lock already, and that foreign turns are on. A
	// foreign turn waits for the holders to leave, so it must not keep this call waiting.
	Recursive bool

	Key       string
	Namespace string // keys in one namespace tend to be held equally long
	Shard     string // the server of Key; needed only with an OutageLimit
	Value     string // unique in the fleet

	Since      Time // when it arrived
	Deadline   Time // of its wait
	ContextEnd Time // when its context ends, or Never
	Attempts   int  // made by earlier waiters of the same call, whose leases ended before its work could start
}
