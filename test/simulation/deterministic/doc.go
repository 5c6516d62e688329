// Package deterministic holds only tests. They run several lock tables, a memstore
// and a faulty network on one goroutine and a virtual clock, so that a seed replays
// exactly. docs/testing.md says how to run them.
//
// One world serves three kinds of test. simulation_test.go gives it random plans,
// search_test.go tries every order of a small case, and load_test.go counts the
// requests of a large one. In all of them the same checker (checker_test.go) watches
// every step. Its rules are in safety_test.go, order_test.go and results_test.go, and
// those for hold tokens in holdrules_test.go.
package deterministic
