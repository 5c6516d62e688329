// Package memstore does in Go what weblock's Lua scripts do in Redis. It reads no clock
// and does no I/O: the caller gives it the time, and gets back the outcome and the
// messages to publish. It is the store behind weblocker.NewLocal, the Redis of the
// deterministic simulation, and the model that the scripts are tested against. So its
// files and functions have the names of those in the scripts. Change the two together.
//
// # An example
//
// Locker A holds a lock as a1, and its caller a2 has waited since time 20. Locker B's
// caller b1 has waited since time 10.
//
//  1. [Store.Apply] gets B's acquire request, with the candidate b1. The lock is taken, so
//     b1 is enqueued as B's ticket. The queue has one ticket for each locker.
//  2. Apply gets A's release of a1, with the candidate a2. One step removes a1, finds that
//     b1 is older than a2, makes b1 the holder, and enqueues a2 as A's ticket.
//  3. That Apply returns an outcome for A, which says that a1 held and that a2 is enqueued.
//     It also returns a [Post] for B's channel, which grants the lock to b1.
//
// Nothing expires by itself. Each call first drops what has expired from the lock that it
// opens, and locks that nobody opens again are purged as the store grows.
//
// docs/protocol.md lists the rules, and the scripts' comments give the races behind them.
package memstore
