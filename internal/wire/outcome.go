package wire

import (
	"errors"
	"time"
)

// The faults that are not those of Redis or the network.
var (
	ErrNoAnswer      = errors.New("no answer from Redis in time")
	ErrNotReplicated = errors.New("too few replicas acknowledged the lock")
)

// Delivery says how far a Request is known to have got.
type Delivery uint8

// The deliveries.
const (
	Answered Delivery = iota // the store replied, perhaps with a fault
	Unknown                  // it may have been applied, and may yet be
	NotSent                  // it never left
)

func (d Delivery) String() string { return [...]string{"answered", "unknown", "not sent"}[d] }

// Fault says whether a Request failed, and whether trying again can help.
type Fault uint8

// The faults.
const (
	NoFault   Fault = iota
	Transient       // it may pass by itself
	Permanent       // it will repeat until somebody fixes the set-up
)

func (f Fault) String() string { return [...]string{"ok", "transient", "permanent"}[f] }

// An Outcome is the end of a Request. A store reports exactly one for each.
type Outcome struct {
	Request  *Request
	Delivery Delivery
	Fault    Fault
	Err      error // the cause of the Fault
	// Resent says that the request was sent again after a broken connection, so
	// that an earlier copy may have been applied.
	Resent bool

	Held           bool          // Request.Value held the lock
	LeaseLeft      time.Duration // what is left of its lease, after Extend or RelayUpdate
	Grants         []Grant       // one for each candidate that holds the lock
	Enqueued       string        // the value whose ticket now stands in the queue
	Holder         string        // who has the lock now
	RetryAfter     time.Duration // when the lock may come free with no message; 0 if unknown
	WaitingLockers int           // about how many lockers wait, after a poll that enqueued a ticket; 0 if unknown

	// These are for a hold that has a hold token.
	HoldState *HoldState // of Holder's hold; nil if the store did not say
	Fence     int64      // the fencing token of a participant that has joined, or 0
	Busy      bool       // a StartRun must wait for those at work. RetryAfter is when their leases end
	TookOver  bool       // a StartRun has ended the leases of its victims
	Finished  bool       // a run has finished the hold, so it takes no more parkings

	// QueueChecked says that OldestOtherWait is known. That is how long the oldest ticket
	// of another locker had waited, or 0 if there was none.
	QueueChecked    bool
	OldestOtherWait time.Duration
}

// A Grant says that Value holds the lock for Lease, counted from SentAt.
type Grant struct {
	Value     string
	SentAt    Time
	Lease     time.Duration
	Fence     int64
	FullLease bool // the lease is the full TTL, and the replicas have it if acks are required
}
