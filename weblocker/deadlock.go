package weblocker

import (
	"fmt"
	"strings"

	"github.com/weblock/weblock/internal/contention/deadlock"
)

// A Deadlock is a cycle of holders that wait for each other.
//
// The locker finds one within 2 s, by these rules:
//
//   - A call counts as holding the locks that its context holds, through the same locker. After
//     Acquire, pass on [Lock.Context]. A goroutine that shares a holder's context counts as that
//     holder even if the holder is not waiting for it, so give background work a context from
//     [Detach].
//   - A reader that is queued behind a writer counts as waiting for whatever blocks the writer.
//   - A limited lock counts only if all of its permits are taken by holders that are stuck.
//   - Cycles that share a lock are reported as one. If one remains after [WithFailOnDeadlock] has
//     ended a wait, another wait is ended.
//   - No cycle is found on a quorum. Nor is one that passes through another kind of client, a lock
//     that was resumed with a hold token, or a wait for anything but a lock.
//   - A search reads 4,096 locks at most, with one round trip for each step of the chain. So a
//     cycle of hundreds of locks takes longer than 2 s.
type Deadlock struct {
	// Links follow the cycle. With shared or limited locks it may branch, and a key come more than once.
	Links []DeadlockLink
}

// A DeadlockLink is a holder of one lock whose context waits for another.
type DeadlockLink struct {
	Key      Key
	Holder   Caller
	Place    string // the file and line that asked for Key
	WaitsFor Key
}

// String names the whole cycle, and is safe to print.
func (dl *Deadlock) String() string {
	links := make([]string, len(dl.Links))
	for i, l := range dl.Links {
		links[i] = fmt.Sprintf("%v is held by %v at %s, which waits for %v", l.Key, l.Holder, printable(l.Place), l.WaitsFor)
	}
	return strings.Join(links, "; ")
}

func describeCycle(cycle deadlock.Cycle) *Deadlock {
	d := new(Deadlock)
	for _, l := range cycle {
		d.Links = append(d.Links, DeadlockLink{
			Key: Key{l.Held.Namespace, l.Held.ID}, Holder: describeHolder(l.Holder.Value).Caller,
			Place: l.Holder.Location, WaitsFor: Key{l.Wait.Key.Namespace, l.Wait.Key.ID},
		})
	}
	return d
}
