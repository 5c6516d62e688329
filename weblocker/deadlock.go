package weblocker

import (
	"fmt"
	"strings"

	"github.com/weblock/weblock/internal/contention/deadlock"
)

// A Deadlock is a cycle of holders that wait for each other.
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
