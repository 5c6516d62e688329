package wire

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// A Store keeps locks: one Redis, a quorum of them, or this process's memory.
// Every method that waits returns within the command timeout, except Scan.
type Store interface {
	// Send starts a request, and never waits for the network. Its Outcome goes to
	// the Sink, perhaps before Send has returned.
	Send(r *Request)
	// SendAll is Send for requests that should share a round trip.
	SendAll(requests []*Request)
	// Shard names the server that has key now, or is "" if there is only one.
	Shard(key string) string
	// Explain adds the likely cause to an error of key's server, if the store knows one.
	Explain(key string, err error) error

	// Ping returns nil if a lock could be granted now, whatever its key.
	Ping(ctx context.Context) error
	// Evict releases another locker's value, sends a message to its owner, and reports whether it held.
	// With victims, it does so only if they are the ones at work.
	Evict(ctx context.Context, key, value string, only *Victims) (bool, error)
	// Inspect reads a lock without changing it.
	Inspect(ctx context.Context, key string, from Source) (State, error)
	// WriteReport sets this locker's report beside a lock, or with "" removes it. It never
	// waits for the network, and does not say whether it worked.
	WriteReport(key, text string)
	// Scan yields the string keys that start with prefix, a page at a time, each once.
	Scan(ctx context.Context, prefix string, yield func([]string) bool) error

	// Listen subscribes in the background, until Close.
	Listen()
	// Close ends the subscription, and waits for the requests in flight. Requests keep working afterwards.
	Close(ctx context.Context)
}

// A Sink receives what a Store learns. Its methods are called from any goroutine,
// with no mutex held, and must not block.
type Sink interface {
	Outcome(Outcome)
	Message(Message)
	// Listening reports that messages arrive (nil), or why they do not.
	Listening(err error)
	// Idle reports whether nobody holds or waits, so that no message is expected.
	Idle() bool
	// MayDropKeys reports, once at most, a memory policy under which Redis drops locks.
	MayDropKeys(policy string)
}

// StoreConfig is what a Store needs besides its clients.
type StoreConfig struct {
	Prefix         string
	LockerID       string // the random part of this locker's values
	CommandTimeout time.Duration
	Acks           int // replicas that must have a full lease; 0 is off
	AckTimeout     time.Duration
	ForeignTurns   ForeignTurns
	Now            func() Time // the locker's clock
	Sink           Sink
}

// A Source is the kind of server whose answer to Inspect counts.
type Source string

// AnyServer includes a replica that the client is connected to, which may be stale.
const (
	AnyServer   Source = "any"
	PrimaryOnly Source = "primary"
)

// State is a lock as the store has it.
type State struct {
	Holders    []Entry // Time is the lease left, or negative if the key never expires
	Waiters    []Entry // one for each locker, oldest first; Time is how long it has waited
	Reports    []Report
	HasReports bool // the store keeps reports, and could read them together with the lock
}

// An Entry is one holder or one ticket in a State.
type Entry struct {
	Value     string
	Time      time.Duration
	HoldState // zero unless it is a hold that has a hold token
}

// SortWaiters puts the oldest first.
func (s State) SortWaiters() {
	slices.SortFunc(s.Waiters, func(a, b Entry) int { return cmp.Compare(b.Time, a.Time) })
}
