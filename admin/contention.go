package admin

import (
	"slices"

	"github.com/weblock/weblock/internal/contention/hotkeys"
	"github.com/weblock/weblock/weblocker"
)

// This file has the parts of the JSON that are about more than one lock: hot keys and deadlocks.

const (
	maxHotKeys   = 10
	maxDeadlocks = 10
	maxLinks     = 50 // of one deadlock
)

type keyRow struct {
	Namespace string `json:"namespace"`
	ID        string `json:"id"`
}

func newKeyRow(key weblocker.Key) keyRow {
	return keyRow{displayText(key.Namespace), displayText(key.ID)}
}

type hotKeyRow struct {
	keyRow
	Calls   int   `json:"calls"`
	Refused int   `json:"refused"`
	Waited  int64 `json:"waited_ms"`
}

func newHotKeyRows(tallies []hotkeys.Tally) []hotKeyRow {
	rows := []hotKeyRow{}
	for _, t := range first(tallies, maxHotKeys) {
		rows = append(rows, hotKeyRow{newKeyRow(weblocker.Key(t.Key)), t.Calls, t.Refused, t.Waited.Milliseconds()})
	}
	return rows
}

type deadlockRow struct {
	LinkCount int       `json:"link_count"`
	Links     []linkRow `json:"links"`
}

type linkRow struct {
	keyRow
	Host     string `json:"host"`
	PID      int    `json:"pid"`
	CallSite string `json:"place"`
	WaitsFor keyRow `json:"waits_for"`
}

// withAwaitedLocks returns these locks, followed by every lock that their holders wait for,
// directly or through other locks. A deadlock of any of them blocks one of the given locks.
func (ls *listing) withAwaitedLocks(locks []*lock) []*lock {
	all, seen := slices.Clip(locks), make(map[*lock]bool)
	for i := 0; i < len(all); i++ {
		for _, key := range all[i].waitsFor {
			if awaited := ls.byKey[key]; awaited != nil && !seen[awaited] {
				all, seen[awaited] = append(all, awaited), true
			}
		}
	}
	return all
}

// newDeadlockRows lists each deadlock of these locks once. A lock is in one at most.
func newDeadlockRows(locks []*lock) []deadlockRow {
	rows, listed := []deadlockRow{}, make(map[weblocker.Key]bool)
	for _, l := range locks {
		if l.deadlock == nil || listed[l.local.Key] || len(rows) == maxDeadlocks {
			continue
		}
		row := deadlockRow{LinkCount: len(l.deadlock.Links)}
		for i, link := range l.deadlock.Links {
			if listed[link.Key] = true; i < maxLinks {
				row.Links = append(row.Links, linkRow{newKeyRow(link.Key), displayText(link.Holder.Host), link.Holder.PID, displayText(link.Place), newKeyRow(link.WaitsFor)})
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// deadlocked reports whether this holder is one of the links.
func (l *lock) deadlocked(h holder) bool {
	return l.deadlock != nil && slices.ContainsFunc(l.deadlock.Links, func(link weblocker.DeadlockLink) bool { return link.Holder.Value == h.Value })
}
