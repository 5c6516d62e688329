package wire

import "time"

// Mode is the most holders that a caller accepts, itself included.
type Mode int

// A Mode above Exclusive is a limit.
const (
	Shared    Mode = 0
	Exclusive Mode = 1
)

// Mixes reports whether holders of the two modes can ever hold one lock together.
func (m Mode) Mixes(other Mode) bool {
	return m == Shared && other == Shared || m > Exclusive && other > Exclusive
}

// A Verb says what a Request does.
type Verb uint8

// The verbs. The first four also grant the lock to whoever can have it next.
const (
	Acquire     Verb = iota // ask for the lock on behalf of Candidates
	Release                 // free what Value holds
	Evict                   // free another locker's Value, and tell its owner
	Takeover                // evict the exclusive holder Value in favour of Candidates
	Extend                  // extend Value's lease to TTL; with a TTL of 0, only ask whether it holds
	RelayUpdate             // Extend for a relay chain, which also stores Value as its present holder
	Probe                   // find out whether Key's server would grant a lock
	Resume                  // join the hold of Participant, with a lease of TTL
	StartRun                // Resume, but only if no other participant is at work
)

// String names the verb. The script that joins a hold reads the names of Extend, Resume and StartRun.
func (v Verb) String() string {
	return [...]string{"acquire", "release", "evict", "takeover", "extend", "relay update", "probe", "resume", "run"}[v]
}

// A TicketAction says what a Request does to the one ticket that the store keeps for
// the sender in the key's queue.
type TicketAction uint8

// The ticket actions.
const (
	KeepTicket     TicketAction = iota // leave it as it is
	WithdrawTicket                     // remove it if it is Value's
	ReplaceTicket                      // replace it by the first candidate that must wait, or remove it if none must
)

func (a TicketAction) String() string { return [...]string{"keep", "withdraw", "replace"}[a] }

// A Priority orders requests when the store has more than it can send at once.
type Priority uint8

// The priorities.
const (
	Urgent  Priority = iota // a holder depends on it
	Normal                  // a caller waits for its first reply
	Routine                 // it only repeats what the store has been told
)

// A Request is one step on one lock. Each is safe to deliver late or twice. It
// does not change once it has been handed to a store.
type Request struct {
	ID           uint64
	Verb         Verb
	TicketAction TicketAction
	Priority     Priority
	// LikelyFree says that a plain SET NX of the only candidate's value is worth trying first.
	LikelyFree bool

	Key         string
	Value       string        // the holder that the verb acts on
	Mode        Mode          // of Value
	TTL         time.Duration // for Extend, RelayUpdate and Resume
	MinHold     time.Duration // how long a released key stays taken
	Participant *Participant  // nil unless the hold has a hold token
	Victims     *Victims      // nil unless an Evict is only for these, or a StartRun is a takeover

	// SentAt is a time before the request left, and later than that of any earlier
	// request. Leases count from it, and the store keeps the ticket with the latest.
	SentAt Time
	// Candidates is the front of the sender's queue, in order: its first waiter, those
	// that could enter with it, and the next, whose ticket keeps the sender's queue position.
	Candidates []Ticket
	// TicketTTL is how long a ticket that this request enqueues stays valid.
	TicketTTL time.Duration
	// PlaceholderSlack moves back the placeholder that a limited ticket leaves when it is granted.
	PlaceholderSlack time.Duration
}

// A Ticket is one waiter's request for the lock.
type Ticket struct {
	Value string
	TTL   time.Duration
	Since Time // when it began to wait, which fixes its queue position
	Mode  Mode
	Flags Flags
}

// Flags vary how a Ticket is served.
type Flags uint8

// The flags, in the order of their letters.
const (
	Fenced      Flags = 1 << iota // issue a fencing token with the grant
	FullLease                     // a grant in this request lasts the full TTL
	NoEnqueue                     // enqueue no ticket if the lock is taken
	Barging                       // take a free lock whoever is queued
	Placeholder                   // take no lock, and only keep later tickets back
	Nested                        // its caller holds the lock already, so a foreign turn does not keep it out

	flagLetters = "fwubpn"
	// FlagSets is how many different Flags there are.
	FlagSets = 1 << len(flagLetters)
)

// Has reports whether f includes flag.
func (f Flags) Has(flag Flags) bool { return f&flag != 0 }

// String spells the flags as the scripts read them.
func (f Flags) String() string {
	if f == 0 {
		return "-"
	}
	var word []byte
	for bit := range len(flagLetters) {
		if f.Has(1 << bit) {
			word = append(word, flagLetters[bit])
		}
	}
	return string(word)
}

// ForeignTurns leave a busy lock free now and then, for clients that only poll with
// SET NX. The zero value is off.
type ForeignTurns struct{ Every, Gap time.Duration }
