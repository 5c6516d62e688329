package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// An Input is something that has happened: one of the types in this file.
type Input interface{ input() }

// What callers do.
type (
	// Join adds a new waiter, which queues or resumes a hold. It ends in Admit or Refuse.
	Join struct{ Waiter *Waiter }

	// JoinAll is Join for waiters of one MultiKeyCall, in the order of their keys. All but the
	// first must have a MaxWait of 0. Each ends in Admit or Refuse. One that was admitted is
	// refused after all, as Cancelled, if an earlier one turns out to have to wait.
	JoinAll struct{ Waiters []*Waiter }

	// Lend gives an exclusive holder's hold a hold token, unless it has one, and keeps
	// the key taken for Park from now. It sends nothing: Extend or Release follows.
	Lend struct {
		Waiter *Waiter
		Digest string // of the hold token
		Park   time.Duration
	}

	// Cancel says that the caller has gone without starting its work. It ends in
	// Refuse, unless the waiter was refused already. A lock that it had won passes on.
	Cancel struct{ Waiter *Waiter }

	// Begin says that the work starts. Automatic renewal starts with it, and so does the hold
	// of a MultiKey waiter. So only a waiter that has a MaxHold or is MultiKey needs it.
	Begin struct{ Waiter *Waiter }

	// Release says that the work is over. It ends in Finish.
	Release struct {
		Waiter *Waiter
		// CutOff says that the caller's context ended during the work, which is a sign of overload.
		CutOff bool
		// KeepParking leaves the parkings that a participant found when it resumed. Otherwise they end,
		// and a run that has not parked the lock finishes its hold.
		KeepParking bool
		// Background says that the caller does not wait for the Finish.
		Background bool
	}

	// Extend makes a holder's lease last at least TTL, or with 0 only asks whether it
	// still holds. It ends in an ExtendResult with this ID, which must not be 0.
	Extend struct {
		Waiter *Waiter
		TTL    time.Duration
		ID     uint64
	}

	// RenewUntil keeps a holder's lease renewed until then, beyond what its Options
	// ask for. It replaces an earlier RenewUntil, and 0 cancels that.
	RenewUntil struct {
		Waiter *Waiter
		Until  Time
	}
)

// What the store reports.
type (
	// Outcome is the end of a request that the table sent.
	Outcome struct{ wire.Outcome }

	// Message is a message that the store published to this locker.
	Message struct{ wire.Message }

	// Subscribed says that messages arrive, after a time in which some may have been missed.
	Subscribed struct{}
)

// What the driver does.
type (
	// Tick is the answer to SetTimer.
	Tick struct{}

	// Deadlocked ends a wait that is in a cycle, with Refuse. It does nothing if the wait is over.
	Deadlocked struct{ Waiter *Waiter }

	// Close refuses all waiters, present and future. Holders go on.
	Close struct{}

	// Abort ends every hold after Close, and leaves each key taken until its Release.
	Abort struct{}
)

func (Join) input()       {}
func (JoinAll) input()    {}
func (Lend) input()       {}
func (Cancel) input()     {}
func (Begin) input()      {}
func (Release) input()    {}
func (Extend) input()     {}
func (RenewUntil) input() {}
func (Outcome) input()    {}
func (Message) input()    {}
func (Subscribed) input() {}
func (Tick) input()       {}
func (Deadlocked) input() {}
func (Close) input()      {}
func (Abort) input()      {}
