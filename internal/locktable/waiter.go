package locktable

import (
	"fmt"
	"slices"
	"time"
)

// A State is where a waiter is in its life.
type State uint8

// The states. Those from Queued to TakingOver are the waiting states.
const (
	Arriving   State = iota // it has not joined yet
	Queued                  // the store has said nothing about it yet
	Blocked                 // the store has said that it must wait
	Skipped                 // under overload it has too little time left, and others go first
	Confirming              // it was granted a lease that will not do, and asks for a whole one
	TakingOver              // its wait is over, and it has asked to evict the holder
	Resuming                // it has asked to join a hold, and is in no queue
	Holding                 // its work may run
	Lost                    // its lease has ended, and its work has not
	Releasing               // its work has ended, and the store has yet to say whether it held to the end
	Done                    // it was refused, or its release has finished
)

// moves lists all that a waiter may do next. Every change of state goes through
// become, which holds it to this table.
var moves = [...][]State{
	Arriving: {
		Queued,   // Join
		Resuming, // Resume
		Done,     // refused at once: closed, no room, an outage, or it will not wait
	},
	Queued: {
		Blocked,    // the store's answer to a line that began with it
		Skipped,    // overload.go
		Confirming, // a grant that is short, late, or in doubt
		TakingOver, // its deadline, if it has a victim
		Holding,    // a usable grant, or a relay
		Done,       // its deadline or attempt limit, Cancel, Close, an outage, a deadlock, or a permanent fault
	},
	Blocked: {Skipped, Confirming, TakingOver, Holding, Done}, // as from Queued
	Skipped: {
		Queued,     // nobody better is left, or it has stayed past the age at which callers usually leave
		Confirming, // a grant that was already on its way
		Holding,
		Done,
	},
	Confirming: {
		Queued,  // the whole lease came too late as well
		Blocked, // the lock has gone to another since
		TakingOver, Holding, Done,
	},
	TakingOver: {Holding, Done},
	Resuming: {
		Holding, // the store has made it a party
		Done,    // the hold has ended, or as from Queued
	},
	Holding: {
		Lost,      // the lease ran out, the store no longer has it, or Abort
		Releasing, // Release
		Done,      // Cancel, which crossed with its Admit
	},
	Lost:      {Releasing, Done}, // as from Holding
	Releasing: {Done},            // the store's answer, or one command timeout
	Done:      {},
}

func (s State) String() string {
	return [...]string{"arriving", "queued", "blocked", "skipped", "confirming", "taking over", "resuming", "holding", "lost", "releasing", "done"}[s]
}

// Waiting reports whether s is one of the waiting states.
func (s State) Waiting() bool { return Queued <= s && s <= TakingOver }

// A Waiter is one call for one key.
type Waiter struct {
	call  Call
	state State
	// entered is the table's last stamp when the state last changed. Only a
	// request with a later stamp was sent in the present state.
	entered Time

	key        *key   // while it waits or holds
	entry      *entry // from when it is first offered to the store
	prev, next *Waiter
	timer      timer // waiting: its deadline. Holding: its slow threshold. Releasing after a relay: its time limit

	attempts int
	victim   string // the holder that a takeover may evict
	hold     Hold
}

// A Hold describes a waiter's time with the lock.
type Hold struct {
	Value    string // as the store has it
	Fence    int64
	Admitted Time
	Began    Time   // Admitted, or for a Pinned waiter the time of Begin
	Ended    Time   // 0 while it holds
	Loss     Reason // OK unless it was lost before its release
	// RenewalFailed says that the lease expired although the store had been asked to renew it.
	RenewalFailed bool

	validUntil     Time // as it stood when the hold ended
	autoRenewUntil Time // from the Spec, once the work has begun
	renewUntil     Time // from the RenewUntil input
}

// NewWaiter returns a waiter that is ready to Join.
func NewWaiter(call Call) *Waiter {
	w := &Waiter{call: call, attempts: call.Attempts}
	w.timer.owner = w
	return w
}

// Call returns what the waiter was made with. Only Begin changes it.
func (w *Waiter) Call() *Call { return &w.call }

// State returns the waiter's state as of the last step.
func (w *Waiter) State() State { return w.state }

// Attempts returns how many requests for the lock have counted as the waiter's own.
func (w *Waiter) Attempts() int { return w.attempts }

// Hold returns the waiter's hold, which is zero until it is admitted.
func (w *Waiter) Hold() *Hold { return &w.hold }

// Validity returns how much longer the waiter safely holds. It goes by the time
// given, since after a pause the Tick that ends a lease comes late.
func (w *Waiter) Validity(now Time) time.Duration {
	if w.state != Holding {
		return 0
	}
	return max(w.entry.until.Sub(now), 0)
}

func (w *Waiter) options() *Options { return w.call.Options }

func (t *Table) become(w *Waiter, next State) {
	if !slices.Contains(moves[w.state], next) && t.broken == nil {
		t.broken = fmt.Errorf("%v went from %v to %v", w.call.Caller, w.state, next)
	}
	w.state, w.entered = next, t.lastSentAt
}

func (w *Waiter) fire(t *Table) {
	switch w.state {
	case Holding:
		t.emit(Effect{Kind: Slow, Waiter: w})
	case Resuming:
		t.checkResume(w)
	case Releasing:
		t.finishUnconfirmed(w)
	default:
		t.checkWait(w)
	}
}
