// Package quorum keeps exclusive locks on a majority of independent Redis
// servers, in the manner of Redlock. To the lock table it is one more [wire.Store].
//
// A server votes for a value by storing it at the lock's key. Any two majorities
// share a server, and a server has one value at a time, so only one value can
// have a majority. The servers share no queue: a quorum serves only the first
// candidate of a request, and a release wakes all waiters to race for the lock.
//
// # An example
//
// Callers x and y, in different processes, want one key on servers A, B and C.
//
//  1. Each locker starts an attempt. It appends a number to its caller's value, as
//     in "x:try=1", and sends that to all three servers at once. Sending one
//     command to every server and counting the replies is a round (round.go).
//  2. x reaches A and B first, and y reaches C first. With two votes x has
//     won, and its lock table is granted "x:try=1". Nobody waits for C (acquire.go).
//  3. y has been refused twice, so it has lost. It undoes its vote on C, and then
//     reports that x holds the lock. Its next attempt will be "y:try=2", so that an
//     undo which is delayed cannot remove a later vote.
//  4. x has a bare majority, and would lose the lock if A died. So 25 ms later it
//     checks that a majority still has its value, and stores it on C (repair.go).
//     Every renewal does the same for any server that lacks the vote (extend.go).
//  5. B goes down, and x releases. A and C delete the key and wake y, which wins
//     with their two votes (release.go).
//  6. B comes back with "x:try=1" still stored. That stray vote would count against
//     every caller until its TTL ended. But x's locker has kept trying to undo it,
//     and now succeeds (undo.go).
//
// # Structure
//
// The coordinator makes every decision. It reads no clock, starts no goroutine and
// touches no network, so its tests run it against simulated servers. [Quorum] is
// its driver: it takes a mutex, gives the coordinator the time and one input, and
// carries out the resulting effects once the mutex is free.
//
// # Invariants
//
//   - A caller has one attempt at a time, and no new one while an earlier win
//     stands. The lock table remembers one value for each caller, so it would never
//     release a second.
//   - Every vote that a server may have is released, undone, or part of a win.
//   - A missing vote is filled in only just after a majority has confirmed the lock.
//     Otherwise a lock that was lost could come back, and its holder would never know.
package quorum
