// Package wire defines what a locker and its store share: the keys, values and
// messages of format 1 (docs/protocol.md), and the requests and outcomes that pass
// between them. It reads no clock and does no I/O.
//
// # An example
//
// A caller on the host web-1 wants the lock doc:7, which another process holds. Its
// locker has the id 0a and the key prefix "lock:web:". (A real id has 24 digits.)
//
// The value. The locker's [Signer] makes a value that no other call will ever have.
// The lock's key stores it while this caller holds, and [ParseValue] reads it back:
//
//	locked:host=web-1:pid=42:random=0a:time=1700000000000:count=3
//
// The keys. The lock is one key, and the rest are helpers that exist only when they are
// needed. The number N is chosen so that all are in the lock's cluster slot (keys.go).
//
//	lock:web:doc:7                the lock itself
//	lock:web:~q{N}lock:web:doc:7  its queue, with at most one ticket for each locker
//	lock:web:~g{N}lock:web:doc:7  its group of shared or limited holders
//	lock:web:~p{N}lock:web:doc:7  the participants of a hold that has a hold token
//	lock:web:~n{N}lock:web:doc:7  the lockers' contention reports
//
// The request. At 10 ms on its own clock, the locker gives its [Store] a [Request]. It
// says: grant the lock to this candidate, or else make its ticket mine in the queue.
//
//	Request{
//		Verb: Acquire, TicketAction: ReplaceTicket, Key: "lock:web:doc:7", SentAt: 10 ms, TicketTTL: 3 s,
//		Candidates: []Ticket{{Value: the value, TTL: 30 s, Mode: Exclusive, Flags: FullLease}},
//	}
//
// The outcome. The store gives the locker's [Sink] exactly one [Outcome]. Had the lock
// been free, it would have a [Grant] of 30 s. As it is, the caller has to wait:
//
//	Outcome{Delivery: Answered, Enqueued: the value, Holder: the other process's value}
//
// The message. 30 ms later the other process releases. The store gives the lock to the
// oldest ticket, and publishes a [Message] on the channel lock:web:~locker:0a. Its fields
// are the kind, the send time in nanoseconds, the lease in milliseconds, the fencing
// token, the length of the key, and then the key and the value:
//
//	grant 10000000 3000 0 14 lock:web:doc:7locked:host=web-1:pid=42:...
//
// This lease is provisional: it ends when the ticket would have, in case the locker has
// died. It counts from the send time that the message echoes, so however late the message
// is, the locker can tell from its own clock how much is left ([ValidUntil]).
package wire
