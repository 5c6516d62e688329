package topology

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weblock/weblock/weblocker"
)

func TestHungMinorityAddsNoLatencyToASplitVote(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	f := newFleet(t, patientQuorum(servers))
	l := f.locker()
	must(t, use(t, l, "1"))
	f.awaitClean(servers...)
	pause(t, servers[0])
	must(t, servers[1].Do("set", f.key("1"), "competitor").Err())

	// A server that may only be slow gets 25 ms or more. Load can delay any one
	// attempt, but a wait for the hung server would delay them all.
	eventually(t, "a split vote that does not wait", func() bool {
		began := time.Now()
		wantError(t, await(t, "the vote", start(t, l, "1", weblocker.WithNoWait())), weblocker.ErrLocked)
		return time.Since(began) < 20*time.Millisecond
	})
	f.awaitClean(servers[2])
}

// It counts the whole process's goroutines, so it runs alone.
func TestHungMinorityPilesUpNoGoroutines(t *testing.T) {
	const callers, locksEach, allowed = 8, 250, 60
	servers := startServers(t, 3)
	l := newFleet(t, patientQuorum(servers)).locker()
	must(t, use(t, l, "1"))
	before := runtime.NumGoroutine()
	pause(t, servers[0])

	var wg sync.WaitGroup
	for i := range callers {
		wg.Go(func() {
			for range locksEach {
				if err := use(t, l, strconv.Itoa(i)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	more := runtime.NumGoroutine() - before
	t.Logf("%d more goroutines after %d locks", more, callers*locksEach)
	if more > allowed {
		t.Errorf("want at most %d", allowed)
	}
}

func TestCloseDoesNotWaitForAServerThatHasLongBeenHung(t *testing.T) {
	t.Parallel()
	const timeout = 3 * time.Second
	servers := startServers(t, 3)
	f := newFleet(t, patientQuorum(servers))
	l := f.locker(weblocker.WithCommandTimeout(timeout))
	pause(t, servers[0])
	must(t, use(t, l, "1"))
	time.Sleep(timeout)

	began := time.Now()
	must(t, l.Close(context.Background()))
	if took := time.Since(began); took >= timeout {
		t.Errorf("Close took %v", took)
	}
}
