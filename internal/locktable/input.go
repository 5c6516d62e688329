package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// An Input is something that has happened: one of the types in this file.
type Input interface{ input() }

// What callers do.
type (
	// Join queues a new waiter. It ends in Admit or Refuse.
	Join struct{ Waiter *Waiter }

	// Resume makes a new waiter a party to the hold whose token has this Digest,
	// without queueing. It ends in Admit or Refuse.
	Resume struct {
		Waiter        *Waiter
		Digest        string
		ParticipantID string // its id, unique in the fleet
		Fence         int64
	}

	// Lend gives an exclusive holder's hold a token, unless it has one, and keeps
	// the key taken for Park from now. It sends nothing: Extend or Release follows.
	Lend struct {
		Waiter *Waiter
		Digest string
		Park   time.Duration
	}

	// Cancel says that the caller has gone without starting its work. It ends in
	// Refuse, unless the waiter was refused already. A lock that it had won passes on.
	Cancel struct{ Waiter *Waiter }

	// Begin says that the work starts. Automatic renewal starts with it, and so does
	// the hold of a Pinned waiter. Other waiters do not need it.
	Begin struct{ Waiter *Waiter }

	// Release says that the work is over. It ends in Finish.
	Release struct {
		Waiter *Waiter
		CutOff bool // the caller's context ended first
		// KeepParking leaves the parkings that a party's Resume found, which otherwise end.
		KeepParking bool
	}

	// Extend raises a holder's lease to TTL, or with 0 only asks whether it still
	// holds. It ends in an Answer to Question, which must not be 0.
	Extend struct {
		Waiter *Waiter
		TTL    time.Duration
		ID     uint64
	}

	// RenewUntil keeps a holder's lease renewed until then, beyond what its Spec
	// asks for. It replaces an earlier one, and 0 takes that back.
	RenewUntil struct {
		Waiter *Waiter
		Until  Time
	}
)

// What the store reports.
type (
	// Outcome is the end of a request that the table sent.
	Outcome struct{ wire.Outcome }

	// Message is news that the store published.
	Message struct{ wire.Message }

	// Subscribed says that messages arrive, after a time in which some may have been missed.
	Subscribed struct{}
)

// What the driver does.
type (
	// Tick is the answer to SetTimer.
	Tick struct{}

	// Close refuses all waiters, present and future. Holders go on.
	Close struct{}

	// Abort ends every hold after Close, and leaves each key taken until its Release.
	Abort struct{}
)

func (Join) input()       {}
func (Resume) input()     {}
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
func (Close) input()      {}
func (Abort) input()      {}
