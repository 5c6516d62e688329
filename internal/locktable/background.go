package locktable

import (
	"slices"

	"github.com/weblock/weblock/internal/wire"
)

// Nobody waits for a background release, so its caller may ask for the same key again at once:
//
//  1. A reader's release is sent, and its call returns.
//  2. The same goroutine asks for the exclusive lock, with no wait.
//  3. The poll overtakes the release, and is refused by the reader that has already left.
//
// A waiter with attempts to spare would get the lock when the release arrives. For any other,
// the key holds back its poll until the background releases from before its arrival have ended.

// backgroundReleases are a key's pending releases that no caller waits for, oldest first.
type backgroundReleases []*pendingRequest

func (releases *backgroundReleases) remove(p *pendingRequest) {
	*releases = slices.DeleteFunc(*releases, func(other *pendingRequest) bool { return other == p })
}

// mayRefuse reports whether one of the releases could use up an attempt that w cannot spare.
func (releases backgroundReleases) mayRefuse(w *Waiter) bool {
	if !w.options().noWait() && w.options().MaxAttempts == 0 {
		return false
	}
	for _, p := range releases {
		if p.request.SentAt > w.lastSentBeforeJoin {
			break
		}
		if bothReaders := isReader(w) && p.request.Mode == wire.Shared; !bothReaders {
			return true
		}
	}
	return false
}
