// Package redisstore keeps locks on one Redis primary, a Sentinel set or a cluster.
// It turns a [wire.Request] into a command or a Lua script, turns the reply into a
// [wire.Outcome], and keeps the locker's subscription alive. It remembers nothing about
// a lock: the lock table decides what to send, and the scripts decide who is granted.
//
// # An example
//
// A caller in locker B asks for a lock that locker A holds.
//
//  1. B's lock table hands [Server.Send] an acquire request. Send wraps it in an
//     exchange, which follows one request until its outcome, and returns at once.
//  2. The table thinks that the lock may be free, so the exchange first sends a plain
//     SET NX. Package batch pipelines it with other requests.
//  3. SET NX is refused. The exchange sends the same request again, as a call of the step
//     script. That leaves B's ticket in the lock's queue, and replies with the holder.
//  4. The exchange reads the reply into an outcome, and gives it to the [wire.Sink].
//  5. A releases. Its call of the step script stores the value of B's caller in the lock,
//     and publishes a grant on B's channel.
//  6. B's listener receives the grant, and gives it to the sink as a [wire.Message]. If
//     that message is lost, the reply to B's next poll has the grant too.
//
// # Where to read on
//
// lua/step.lua explains how a lock passes from holder to holder, and why a late, lost or
// repeated request is harmless. exchange.go chooses the command for a request. step.go,
// extend.go, hold.go, inspect.go and vote.go each encode the arguments of some scripts and
// read their replies. Package memstore does in Go what the scripts do, and a test
// compares the two, so change them together. docs/protocol.md specifies what is stored.
//
// For that test, add a new kind of request to history_test.go and to mustReach, the paths that the
// histories must take. Add a new key to both stores' dumps.
package redisstore
