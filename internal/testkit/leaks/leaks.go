// Package leaks finds goroutines that tests have left running. A library such as goleak
// would do, but whatever a package's tests import ends up in its users' go.sum.
package leaks

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// permanent are the functions of goroutines that the standard library starts and never stops.
var permanent = []string{"os/signal.loop(", "runtime.ensureSigM", "runtime.ReadTrace("}

// VerifyTestMain runs a package's tests and exits. It fails if they pass but leave a goroutine behind.
func VerifyTestMain(m *testing.M) {
	code := m.Run()
	if code == 0 {
		if left := find(5 * time.Second); len(left) > 0 {
			fmt.Fprintf(os.Stderr, "the tests left %d goroutines running:\n\n%s\n", len(left), strings.Join(left, "\n\n"))
			code = 1
		}
	}
	os.Exit(code)
}

// find waits up to limit for all other goroutines to end, and returns the stacks of those that did not.
func find(limit time.Duration) []string {
	buffer := make([]byte, 4<<20)
	for deadline := time.Now().Add(limit); ; time.Sleep(10 * time.Millisecond) {
		stacks := strings.Split(string(buffer[:runtime.Stack(buffer, true)]), "\n\n")
		others := slices.DeleteFunc(stacks[1:], func(stack string) bool { // the first is the caller's
			return slices.ContainsFunc(permanent, func(name string) bool { return strings.Contains(stack, name) })
		})
		if len(others) == 0 || time.Now().After(deadline) {
			return others
		}
	}
}
