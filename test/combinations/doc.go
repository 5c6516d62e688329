// Package combinations holds only tests. They check that every combination of
// features keeps the promises of docs/guarantees.md and docs/guide.md.
// docs/testing.md has the commands and the limits.
//
// One seed goes through three steps:
//
//  1. A plan is drawn from the table in features_test.go: a store, the lockers'
//     options, the faults, and some dozens of calls with options of their own.
//  2. A world runs the plan through the public API on a virtual clock, and records a
//     history. It judges nothing. Requests pass through a faulty link to a real
//     redis-server, which runs the real scripts on the same clock.
//  3. The rules judge the history. Each group has a file rules_*_test.go, and
//     model_test.go says when a key may be taken and when it must be.
//
// The faults delay, lose and copy requests, replies and messages. They also cancel callers, hang
// observers and cut lockers off. A failure saves its trace, and prints the command that replays it.
// On a quorum a replay may need -count 20, since the seed does not fix the order of simultaneous
// requests.
//
// # Adding a feature
//
// Give it a name and a row in features_test.go. The row sets lockerOption for an option
// of the locker, option for an option of a call, invoke for a new way to make a
// call, or act for something that the work does with its lock. If the library refuses
// it together with another feature, add that pair to refusedPairs. The plans then mix
// it with everything else, and TestCombinations fails unless every allowed pair has run.
//
// If the feature changes a promise, change the rule that states the promise, under
// c.has(yourFeature). If it makes a new promise, write a function in the file of its
// group, and add it to the list in rules_test.go. A rule may excuse only what the docs
// say can happen.
package combinations
