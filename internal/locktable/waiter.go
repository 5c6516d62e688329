package locktable

import (
	"fmt"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A State is where a waiter is in its life.
type State uint8

// The states. In those from Queued to TakingOver the waiter is in its key's queue.
const (
	Arriving   State = iota // it has not joined yet
	Queued                  // the store has said nothing about it yet
	Blocked                 // the store has said that it must wait
	Skipped                 // under overload it has too little time left, and others go first
	Confirming              // it was granted a lease that it may not start on, and asks for a full one
	TakingOver              // its wait is over, and it has asked to evict the holder
	Resuming                // it has asked to join a hold, and is not in its key's queue
	Holding                 // its work may run
	Lost                    // its lease has ended, and its work has not
	Releasing               // its work has ended, and the store has yet to say whether it held to the end
	Done                    // it was refused, or its release has finished
)

// transitions lists the states that may follow each state. Every change of state goes
// through setState, which checks it against this list.
var transitions = [...][]State{
	Arriving: {
		Queued,   // Join
		Resuming, // Join, with a hold to resume
		Done,     // refused at once: closed, a full queue, an outage, or it will not wait
	},
	Queued: {
		Blocked,    // the store refused it while it was the first candidate
		Skipped,    // overload.go
		Confirming, // a grant that is in doubt, or whose lease is too short for this waiter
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
		Queued,  // the full lease came too late as well
		Blocked, // the lock has gone to another since
		TakingOver, Holding, Done,
	},
	TakingOver: {Holding, Done},
	Resuming: {
		Holding, // the store has made it a participant
		Done,    // the hold has ended, or as from Queued
	},
	Holding: {
		Lost,      // the lease ran out, the store no longer has it, or Abort
		Releasing, // Release
		Done,      // Cancel: the caller left before its work began
	},
	Lost:      {Releasing, Done}, // as from Holding
	Releasing: {Done},            // the store's reply, or one command timeout
	Done:      {},
}

func (state State) String() string {
	return [...]string{"arriving", "queued", "blocked", "skipped", "confirming", "taking over", "resuming", "holding", "lost", "releasing", "done"}[state]
}

// Waiting reports whether a waiter in this state is in its key's queue.
func (state State) Waiting() bool { return Queued <= state && state <= TakingOver }

// A Waiter is one call for one key. It must not be copied after Init.
type Waiter struct {
	call  Call
	state State
	// lastSentBeforeState is the send time of the table's last request before the
	// state last changed. See changedSince.
	lastSentBeforeState Time
	lastSentBeforeJoin  Time // likewise, from when it joined
	// lastSentBeforeRelease is the same from when a background release that could refuse it last ended.
	lastSentBeforeRelease Time

	key         *key   // while it waits or holds
	entry       *entry // from when it is first a candidate
	unusedEntry *entry // until then. Init makes it, since that runs outside the driver's mutex
	prev, next  *Waiter
	// timer is for its deadline while it waits, and its slow threshold while it holds. While
	// it is Releasing the timer is set only if it waits for more than one request.
	timer timer

	pipeline      *pipeline // nil unless it joined with JoinAll
	pipelineIndex int

	attempts int
	victim   string // the holder that a takeover may evict
	run      *run   // nil unless its call is a run
	hold     Hold
}

// A Hold describes a waiter's time with the lock.
type Hold struct {
	Value    string // as the store has it
	Fence    int64
	Admitted Time
	Began    Time   // Admitted, or for a MultiKey waiter the time of Begin
	Ended    Time   // 0 while it holds
	Loss     Reason // OK unless it was lost before its release
	// RenewalFailed says that the lease expired although the store had been asked to renew it.
	RenewalFailed bool
	// Finished says that the store has reported the hold as finished by a run, so that it takes no parking.
	Finished bool

	validUntil     Time // as it stood when the hold ended
	autoRenewUntil Time // from Options.MaxHold, once the work has begun
	renewUntil     Time // from the RenewUntil input
}

// NewWaiter returns a waiter that is ready to Join.
func NewWaiter(call Call) *Waiter {
	w := new(Waiter)
	w.Init(call)
	return w
}

// Init is NewWaiter for a zero Waiter that is part of another struct.
func (w *Waiter) Init(call Call) {
	w.call, w.attempts, w.timer.owner = call, call.Attempts, w
	if call.Resume == nil {
		w.unusedEntry = makeEntry(call.Value, call.Options.Mode)
	}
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
// given, since after a pause of the process the Tick that ends a lease comes late.
func (w *Waiter) Validity(now Time) time.Duration {
	if w.state != Holding {
		return 0
	}
	return max(w.entry.validUntil.Sub(now), 0)
}

func (w *Waiter) options() *Options { return w.call.Options }

func isReader(w *Waiter) bool { return w != nil && w.options().Mode == wire.Shared }

// changedSince reports whether the waiter entered its present state after the request
// with this send time had left. The reply to that request then says nothing of this state.
func (w *Waiter) changedSince(sentAt Time) bool { return w.lastSentBeforeState >= sentAt }

func (w *Waiter) hasAttemptLimit() bool { return w.options().noWait() || w.options().MaxAttempts > 0 }

// outOfAttempts reports whether a waiter that has made an attempt may not make another.
func (w *Waiter) outOfAttempts() bool {
	opts := w.options()
	if opts.noWait() {
		return true
	}
	return opts.MaxAttempts > 0 && w.attempts >= opts.MaxAttempts
}

func (t *Table) setState(w *Waiter, next State) {
	if !slices.Contains(transitions[w.state], next) && t.broken == nil {
		t.broken = fmt.Errorf("%v went from %v to %v", w.call.Caller, w.state, next)
	}
	w.state, w.lastSentBeforeState = next, t.lastSentAt
}

func (w *Waiter) fire(t *Table) {
	switch w.state {
	case Holding:
		t.emit(Effect{Kind: Slow, Waiter: w})
	case Releasing:
		t.finish(w, Unavailable, wire.ErrNoAnswer)
	default:
		t.checkWait(w)
	}
}
