// Package batch carries commands to one Redis, or to the primaries of one cluster.
// It sends a command at once if it can, and otherwise pipelines it with others
// that arrive meanwhile. It knows nothing about locks.
//
// Only its workers touch the network. go-redis ignores a context's cancellation
// during a read, so a caller that sent its own commands could not keep a deadline.
//
// # An example
//
// A [Call] is one command, and its [Owner] is told when it has ended. Five calls of
// one priority are submitted in quick succession, to a nearby server.
//
//  1. [Transport.Submit] puts call a in the lane for its server and priority, and
//     returns. The lane wakes a worker, which takes a as a batch of one and sends it.
//  2. Call b arrives before the reply. A second worker sends it on another connection.
//  3. Calls c, d and e find two batches in flight, so they wait in the lane
//     (lane.go). Two is the limit for a nearby server; a distant one gets up to 16 (limit.go).
//  4. The first worker gets its reply and tells a's owner. It then takes c, d and e,
//     and sends them as one pipeline. The busier a lane is, the larger its batches.
//  5. Redis answers NOSCRIPT for d. The worker ends c and e, and sends d again with
//     the script's source. It would also resend after a broken connection, and then
//     sets [Call.Resent], since Redis may have run the first copy (send.go).
//
// Had both workers hung, the lane would have started a third after 10 ms. A call
// that is still in its lane when its timeout is over fails without being sent.
//
// Each priority has its own lane, so a flood of polls cannot delay a release. In a
// cluster each primary has its own lanes, so a hung one delays only its own keys.
// Calls are not ordered: any two may travel on different connections.
package batch
