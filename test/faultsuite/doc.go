// Faultsuite runs worker processes against real Redis servers while it breaks
// both, and checks the recorded history against docs/guarantees.md.
//
//	go run -C test/faultsuite . -topology sentinel,cluster -faults 30 -seed 7
//
// The seed fixes the faults and each caller's choices, but not their timing.
// It exits with 1 if a check fails, and with 2 if it could not finish.
//
// It needs Unix, and redis-server or the program in WEBLOCK_REDIS_SERVER. So that a failover has
// something to lose, it cuts replicas off just before it kills their primary.
//
// # The checks
//
//   - exclusion fails if porcupine finds that no correct lock could have granted the recorded
//     leases. A killed or paused holder counts until its lease ends. The key that has takeovers is
//     left out.
//   - fencing fails if a key's fencing tokens do not rise, or a resource that checks them accepts a
//     stale write.
//   - progress fails if a worker or key goes without an acquisition for 30 s after a fault. Without
//     replica acks, work must also resume while a replaced primary or a quorum's minority is still
//     down.
//   - leftovers fails if a key has no TTL, or Redis does not empty once the workers have gone.
//   - reports fails if an error contradicts what happened, such as work that ran despite
//     ErrNotAcquired, or a loss that was not reported. The fault link-echo may cause a false loss,
//     since a copy of a release can overtake the original.
//
// An overlap is excused only where the table of faults in docs/guarantees.md says "overlap", and
// only for holds on the affected shard that span part of the fault. A run with no overlap does not
// show that such a fault is safe. A new fault needs a row in that table, since a test compares it
// with the suite's own list.
package main
