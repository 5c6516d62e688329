package admin

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/contention/reports"
	"github.com/weblock/weblock/internal/participants"
	"github.com/weblock/weblock/internal/peek"
	"github.com/weblock/weblock/internal/wire"
	"github.com/weblock/weblock/weblocker"
)

// A lock is what this process and Redis know of one key, together.
type lock struct {
	local          weblocker.QueueInfo
	readFromRedis  bool            // Redis replied when it was asked about this key
	holders        []holder        // longest first
	waiters        []waiter        // longest first; of another process, only its first
	waiting        int             // in all processes
	atLeast        bool            // more may be waiting
	knownPositions int             // how many of the waiters have a certain position
	waitsFor       []weblocker.Key // the locks that its holders wait for
	deadlock       *weblocker.Deadlock

	name       string        // namespace:id, as it is shown
	longest    time.Duration // the longest hold or wait
	searchText string        // what the filter searches, in lower case
}

// A holder is a holder in any process. If it is not local it has no call site, and
// its Held may include its wait.
type holder struct {
	weblocker.LocalHolder
	local bool
}

// exact reports whether Held is known to leave out the wait.
func (h holder) exact() bool {
	reported := !h.Since.IsZero() && !h.MayIncludeWait
	return h.local || reported
}

type waiter struct {
	weblocker.Waiter
	local bool
}

// merge joins this process's snapshot of a key with what Redis said of it. A caller that is in both counts once.
func (lr *lister) merge(local weblocker.QueueInfo, remote storedLock, now time.Time) *lock {
	l := &lock{local: local, readFromRedis: !remote.sentAt.IsZero(), name: local.Key.Namespace + ":" + displayText(local.Key.ID)}
	l.holders = lr.mergeHolders(local.Holders, remote, now)
	holding := make(map[string]bool) // by value
	self := ""                       // the part of a value that names this locker
	for _, h := range l.holders {
		holding[h.Value] = true
	}
	for _, h := range local.Holders {
		if h.TakenBy == nil { // a resumed lock has the value of the locker that first took it
			self = lockerOf(h.Caller)
		}
	}
	for _, w := range local.Waiters {
		if self = lockerOf(w.Caller); !holding[w.Value] { // otherwise its grant is on its way, and it is listed as a holder
			l.waiters = append(l.waiters, waiter{w, true})
		}
	}
	age := remote.age(local.Waiters, now)
	for _, w := range remote.Waiters {
		if lockerOf(w.Caller) != self {
			w.Waited += age
			l.waiters = append(l.waiters, waiter{w, false})
		}
	}
	l.index()
	l.countWaiters(remote)
	l.deadlock, l.waitsFor = remote.Deadlock, peek.WaitsFor(remote.LockInfo).([]weblocker.Key)
	return l
}

// mergeHolders lists each hold once. Where Redis has a hold, Redis says who is at work in it and
// for how much longer, so that every instance shows the same. The snapshot cannot: it knows of
// no participant in another process. It adds only what a caller's own process alone knows.
func (lr *lister) mergeHolders(ours []weblocker.LocalHolder, remote storedLock, now time.Time) (holders []holder) {
	indexOf := make(map[string]int, len(ours)) // by the value that the hold began with
	for i, h := range ours {
		holders, indexOf[wire.WithoutHold(h.Value)] = append(holders, holder{h, true}), i
	}
	for _, h := range remote.Holders {
		switch i, isOurs := indexOf[wire.WithoutHold(h.Value)]; {
		case isOurs && !h.Parked && participants.SameCaller(h.Caller, ours[i].Caller):
			holders[i].Holder = h
		case isOurs:
			holders[i] = lr.remoteHolder(h, now)
		case !superseded(h, ours, now.Sub(remote.sentAt)):
			holders = append(holders, lr.remoteHolder(h, now))
		}
	}
	return holders
}

// countWaiters counts the waiters of all processes. For this process it uses the
// snapshot's count, which is newer than the one that came with the scan.
func (l *lock) countWaiters(remote storedLock) {
	behind, listed := make([]int, len(l.waiters)), 0
	for i, w := range l.waiters {
		if behind[i] = w.Behind; w.local {
			listed++
		}
	}
	l.waiting = max(listed+remote.Waiting-remote.WaitingHere, len(l.waiters))
	othersUnknown := !l.readFromRedis && listed > 0
	l.atLeast = remote.AtLeast || othersUnknown
	l.knownPositions = reports.KnownPositions(behind, l.waiting, l.atLeast)
}

// lockerOf is the part of a value that all of a locker's callers share. A waiter
// is not known by its whole value, which changes when it retries.
func lockerOf(c weblocker.Caller) string {
	locker, _, _ := strings.Cut(c.Value, ":time=")
	return locker
}

// age returns how much longer the waiters have waited since Redis replied. If this
// process's first waiter is in both readings, the difference between its two times gives
// that exactly, so sorting by time waited keeps Redis's order of service.
func (stored storedLock) age(ours []weblocker.Waiter, now time.Time) time.Duration {
	for _, w := range stored.Waiters {
		if len(ours) > 0 && lockerOf(w.Caller) == lockerOf(ours[0].Caller) && w.Asked.Equal(ours[0].Asked) {
			return ours[0].Waited - w.Waited
		}
	}
	return now.Sub(stored.repliedAt)
}

// superseded reports whether h has given way to one of ours since Redis was asked.
//
//  1. The scan reads h as the holder.
//  2. h releases the lock, and a caller in this process gets it.
//  3. The snapshot shows that caller. Listing both would show two exclusive holders.
//
// If our holder is older than the scan, it has lost its key without knowing. Both then
// believe that they hold the lock, and both are shown.
func superseded(h weblocker.Holder, ours []weblocker.LocalHolder, since time.Duration) bool {
	if len(ours) == 0 {
		return false
	}
	newest := ours[len(ours)-1]
	beganAfterScan := newest.Held <= since
	conflicts := h.Mode == weblocker.ModeExclusive || h.Mode != newest.Mode
	return beganAfterScan && conflicts
}

func (lr *lister) remoteHolder(h weblocker.Holder, now time.Time) holder {
	described := weblocker.LocalHolder{Holder: h}
	if !h.Asked.IsZero() && !h.Parked {
		described.Held = max(now.Sub(cmp.Or(h.Since, h.Asked)), 0) // its clock may be ahead
		described.Slow = lr.slow > 0 && described.Held >= cmp.Or(h.SlowAfter, lr.slow) && !h.Resting
	}
	return holder{described, false}
}

// index sorts the callers and builds the text that filters search, once for all viewers.
func (l *lock) index() {
	slices.SortStableFunc(l.holders, func(a, b holder) int { return cmp.Compare(b.Held, a.Held) })
	slices.SortStableFunc(l.waiters, func(a, b waiter) int { return cmp.Compare(b.Waited, a.Waited) })
	words := []string{searchableKey(l.local.Key)}
	for _, h := range l.holders {
		l.longest = max(l.longest, h.Held)
		words = append(words, searchable(h.Caller))
		if h.TakenBy != nil {
			words = append(words, searchable(*h.TakenBy))
		}
		for _, other := range h.Others {
			words = append(words, searchable(other))
		}
	}
	for _, w := range l.waiters {
		l.longest = max(l.longest, w.Waited)
		words = append(words, searchable(w.Caller))
	}
	l.searchText = strings.ToLower(strings.Join(slices.Compact(words), "\n"))
}

// searchableKey returns a lock's name as the page shows it, and as plain text.
func searchableKey(key weblocker.Key) string {
	return key.Namespace + ":" + displayText(key.ID) + "\n" + key.Namespace + ":" + key.ID
}

// searchable returns a caller's text as the page shows it. If any of it had to be quoted,
// the plain text is added, so that a filter finds it in either form.
func searchable(c weblocker.Caller) string {
	shown := c.String()
	if !strings.Contains(shown, `"`) {
		return shown
	}
	forms := []string{shown, cmp.Or(c.Host, c.Value)}
	for name, value := range c.Meta {
		forms = append(forms, name+"="+value)
	}
	return strings.Join(forms, "\n")
}
