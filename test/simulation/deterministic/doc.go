// Package deterministic holds only tests. They run several lock tables, a memstore
// and a faulty network on one goroutine and a virtual clock, so that a seed replays
// exactly. docs/testing.md says how to run them.
//
// One world serves three kinds of test. simulation_test.go gives it random plans, search_test.go
// tries every order of a small case, and load_test.go counts the requests for each hold with up to
// 1,000 lockers, and the work that completes under overload. In all of them the same checker
// (checker_test.go) watches every step. Its rules are in safety_test.go, order_test.go and
// results_test.go, and those for hold tokens in holdrules_test.go.
//
// A random plan has up to 80 calls, most with faults, after which everything must recover. -sample
// 200 runs the costliest checks in only one seed of 200. A small case (TestEveryOrderOfSmallCases)
// has two to five calls and up to two faults, and -deeper 1 allows one more. There, timers fire
// only at an arrival, in a pause, or when nothing else can happen. Add an option or a fault to
// plan_test.go, and a small case to search_test.go.
//
// # The rules
//
// The checker watches exclusion, fencing, order, progress, deadlines, results and leftovers, and
// that no holder trusts a lease that the store lacks. With hold tokens it checks that parkings last
// as long as they should, and that no ended hold comes back. An evicted holder is excused from
// exclusion and fencing. With hold tokens the rules also allow these:
//
//   - The next waiter may learn only at its next poll that a parking has shortened a hold, if the
//     waiter that was told leaves or a later request overtakes the release.
//   - If a caller gives up on Resume before the store has the hold token, its request can still
//     keep the key for one TTL.
//   - If the store applies a participant's release and then answers with an error, the release can
//     be reported as a loss.
package deterministic
