// Package locktable makes every decision that a locker makes: who waits, who
// holds, what to ask the store and when. It is a pure state machine.
// [Table.Step] takes the time and one [Input], changes the table, and returns
// [Effect]s for a driver to carry out. It reads no clock, starts no goroutine
// and calls nobody, so a test can replay any order of events exactly.
//
// # What a table has
//
//   - A [Waiter] is one call for one key, from its arrival to its release. It
//     keeps that name while it holds. waiter.go lists its states.
//   - An entry is one value that the store may have, with the lease on it. Each
//     waiter has a unique value. The entry can outlive its waiter, because a value
//     that nobody wants must still be removed from the store (entry.go).
//   - A key is one lock. It has the holders in this process, a queue of waiters,
//     a poller and an overload estimate (key.go).
//   - A run is a waiter that joins a hold once no other participant is at work. It waits
//     apart from its key's queue (run.go).
//   - A pending request has been sent to the store, and has neither been answered
//     nor timed out (request.go).
//
// The store keeps a second queue for each key, with at most one ticket for each
// locker. A locker's ticket is that of its first waiter. So however many callers
// wait here, one request at a time carries the queue: it lists the candidates, which
// are the waiters at the front that could enter next (candidates.go).
//
// # An example: a lock passes to another process
//
// Caller a is in process A and caller b in process B. Both want one key, with a TTL
// of 30 s. Tickets last 3 s.
//
//	0 ms    A: Join(a). a is first in its queue, so the key polls: it sends an
//	        acquire request with a as its candidate (wait.go, poll.go).
//	1 ms    A: the Outcome has a grant of the full lease. The lease counts from 0 ms,
//	        when the request was sent. The effect Admit starts a's work (grant.go).
//	10 ms   B: Join(b), and a poll. The lock is taken, so the store enqueues a ticket
//	        for b, with the request's send time in it. b is now Blocked. B polls again
//	        now and then, which keeps the ticket alive.
//	40 ms   A: Release(a). The release request also carries A's next candidates, if it
//	        has any. In one script the store frees the lock, gives it to the oldest
//	        ticket, which is b's, and publishes a message to B (release.go).
//	41 ms   A: the Outcome says that a still held. The effect Finish ends a's call.
//	        B: the Message is a grant. B might have died, so the store has given only
//	        a provisional lease, which ends when the ticket would have: 3 s after the
//	        send time that the message echoes. Admit starts b's work.
//	61 ms   B: b still works, so the table extends its lease to the full 30 s (lease.go).
//
// # Why a bad network does no harm
//
// Requests, replies and messages may be lost, late, repeated or reordered.
//
//  1. A lease counts from before its request was sent, and nothing revives one that
//     has ended. Had B received its grant at 2.9 s, it would have worked out that
//     little was left, and asked for a full lease before starting b. Had the message
//     been lost, B's next poll would have found that b holds.
//  2. A released value is never a candidate again. If the store may have a value that
//     nobody wants, its entry is orphaned, and is released until the store confirms
//     that (cleanup.go). Had the reply to a's release been lost, the store's client would
//     have sent the request again. The second copy finds a's value gone, and the Outcome is
//     marked Resent, so that does not count as a loss. With no reply at all, a's call
//     ends after one command timeout, and the release is repeated in the background.
//     Neither can free b's lock, since a release names its value.
//  3. Each request has a later send time than the one before, and the store never lets
//     an older request replace the ticket of a newer one.
//
// # One update for each key
//
// An input does not send polls or clean-ups itself. It marks its key as changed, and
// each changed key is updated once at the end of the step (key.go). That keeps the
// work for a key from growing with the number of its callers.
//
// # Adding a lock option
//
// Add its field to [Options], and put its decisions in a file of their own, as
// takeover.go, outage.go and relay.go do. A new case is a [State] in transitions or
// a purpose of a request, and its invariant goes in [Table.Verify]. The option itself
// is declared in weblocker/lockoptions.go, which says what else it needs there.
package locktable
