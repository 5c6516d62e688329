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

// backgroundReleaseEnded does nothing for a release that a caller waits for.
func (t *Table) backgroundReleaseEnded(k *key, p *pendingRequest, o *wire.Outcome) {
	i := slices.Index(k.backgroundReleases, p)
	if i < 0 {
		return
	}
	k.backgroundReleases = slices.Delete(k.backgroundReleases, i, i+1)
	// Whoever arrived meanwhile starts afresh, as it would have after a release that was
	// waited for. Its first request is then a SET NX, which costs Redis far less than a poll.
	onlyPausedPolls := k.poller.pending == p && p.request.TicketAction != wire.ReplaceTicket
	if onlyPausedPolls && o.Fault == wire.NoFault && k.holders.len == 0 && !k.poller.mayHaveTicket {
		k.poller.pending = nil
		k.poller.reset()
		t.pollNowIfWaiting(k)
	}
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
