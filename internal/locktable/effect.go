package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// Effects is what a step asks of the driver, in order. Step appends to it.
type Effects []Effect

// An Effect is one thing to do. Its Kind says which fields are set.
type Effect struct {
	Kind      EffectKind
	Reason    Reason
	Waiter    *Waiter
	Request   *wire.Request
	Err       error           // the store's fault, with the Reason Unavailable
	Holder    string          // a value seen holding the lock
	HoldState *wire.HoldState // of Holder's hold as it was seen At, in a Refuse; or nil
	Queued    int             // other waiters for the key
	ExtendID  uint64
	LeaseLeft time.Duration
	At        Time
}

// An EffectKind says what to do.
type EffectKind uint8

// The kinds of effect. Those from Joined on are reports: the table goes on the same whether or not anyone acts on them.
const (
	// Send hands Request to the store, which must answer with one Outcome.
	Send EffectKind = iota
	// SetTimer asks for a Tick at At, in place of any asked for before.
	SetTimer
	// Admit lets Waiter start its work.
	Admit
	// Refuse ends Waiter's wait, for Reason. Holder and Queued describe the lock.
	Refuse
	// Revoke tells Waiter that it has lost its lock, for Reason. It must take effect before any later Admit.
	Revoke
	// Finish ends Waiter's release. The Reason is OK, Unavailable if the store has
	// not confirmed it, or else how the lock was lost.
	Finish
	// ExtendResult ends the Extend input with this ExtendID, with Reason and LeaseLeft.
	ExtendResult

	// Joined says that Waiter is in its key's queue. The Reason is Locked if it is known to have to wait.
	Joined
	// Attempted is a request for the lock that counts as Waiter's own. The Reason
	// is OK, Locked by Holder, Ended, Unavailable, or Cancelled if the
	// waiter left, or a later request superseded this one, before the reply.
	Attempted
	// Extended is a renewal or an extension of Waiter's lease: OK or Unavailable.
	Extended
	// Slow says that Waiter has held for its slow threshold.
	Slow
	// TookOver says that Waiter has evicted Holder.
	TookOver
)

func (kind EffectKind) String() string {
	return [...]string{"send", "timer", "admit", "refuse", "revoke", "finish", "extend result", "joined", "attempted", "extended", "slow", "took over"}[kind]
}

// A Reason says why something did not go well.
type Reason uint8

// The reasons.
const (
	OK Reason = iota

	Timeout     // the wait ended with the lock held by another
	Locked      // somebody holds the lock, or is ahead
	KeyFull     // too many wait for the key, or take part in the hold that was to be resumed
	TableFull   // too many wait in all
	Unavailable // the store failed, or was silent
	Cancelled   // the caller left
	Closed      // the table was closed
	Deadlock    // it was in a cycle of waits
	Ended       // the hold that was to be resumed is over

	Expired  // the lease ran out
	Evicted  // it was removed by force
	NotHeld  // the store has no such holder
	Released // the holder had let go
)

func (reason Reason) String() string {
	return [...]string{
		"ok", "timeout", "locked", "key full", "table full", "unavailable", "cancelled", "closed", "deadlock", "ended",
		"expired", "evicted", "not held", "released",
	}[reason]
}
