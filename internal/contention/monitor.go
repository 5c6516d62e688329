// Package contention watches one locker's contended keys. It tells operators who
// waits, finds deadlocks, and warns of hot keys. None of that decides who gets a
// lock, and no caller waits for any of it.
//
// While any key is contended, a [Monitor] runs a round every 250 ms. Say that caller a
// in process A holds x and waits for y, and caller b in process B holds y and waits for x:
//
//  1. A's next round takes a snapshot of its contended keys. It finds that a's wait has
//     lasted a round, and that a's context holds x. So it writes a report beside x, in the
//     store, which says that x's holder waits for y (package reports). B does the same for y.
//  2. The round also starts a search, which reads y and its report, and so goes on to x. That
//     closes a cycle (package deadlock).
//  3. The reports were read at different times, so the cycle is only suspected. Both lockers
//     rewrite theirs within half a second. A later search sees the same cycle in the newer
//     reports, and believes it.
//  4. Both processes mark their own wait as deadlocked. They agree on which wait is the first of
//     the cycle, and only that one logs it, and ends if it has asked to.
//
// A Monitor also counts the waits that end, to rank hot keys (package hotkeys).
//
// A locker may call a Monitor while it holds its own mutex. So a Monitor never calls its
// [Locker] or the store while it holds its mutex.
package contention

import (
	"context"
	"sync"
	"time"

	"github.com/weblock/weblock/internal/contention/deadlock"
	"github.com/weblock/weblock/internal/contention/hotkeys"
	"github.com/weblock/weblock/internal/contention/reports"
	"github.com/weblock/weblock/internal/wire"
)

// minHotWait keeps the ranking off the path of brief hand-offs.
const minHotWait = 5 * time.Millisecond

// A Locker is what a Monitor watches.
type Locker interface {
	// Snapshot returns what this process is doing with each of the named keys.
	Snapshot(names []string) []KeySnapshot
	// MarkDeadlocked says that these calls are on this cycle, or with nil on none.
	MarkDeadlocked(calls []WaitingCall, cycle deadlock.Cycle)
	// WarnOfHotKey logs the warning. It must not block.
	WarnOfHotKey(hotkeys.Warning)
}

// A Store is the part of a [wire.Store] that has reports.
type Store interface {
	Inspect(ctx context.Context, key string, from wire.Source) (wire.State, error)
	WriteReport(key, text string)
}

// Config is what a Monitor needs.
type Config struct {
	Locker   Locker
	LockerID string
	Store    Store            // nil if it keeps no reports, as on a quorum. Only hot keys are then watched
	Now      func() wire.Time // the locker's clock
}

// A Monitor is safe for concurrent use. It has a timer only while it has something to do.
type Monitor struct {
	cfg Config

	mu        sync.Mutex // guards the rest
	state     monitorState
	timer     *time.Timer
	contended map[string]contendedKey
	writer    reports.Writer
	search    search
	ranking   hotkeys.Ranking
	alarms    hotkeys.Alarms
}

type monitorState uint8

const (
	idle    monitorState = iota
	running              // the timer is set, or a round is under way
	stopped
)

type contendedKey struct {
	since wire.Time
	// renewed says that a caller has found the key taken since the last snapshot began. The
	// key then stays on the list, even if that snapshot shows nobody waiting for it.
	renewed bool
}

// New returns an idle Monitor.
func New(cfg Config) *Monitor { return &Monitor{cfg: cfg} }

// Contended records that a caller has found the named key taken, and waits for it.
func (m *Monitor) Contended(name string, now wire.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cfg.Store == nil || m.state == stopped {
		return
	}
	key, known := m.contended[name]
	if key.renewed {
		return
	}
	if !known {
		key.since = now
	}
	if m.contended == nil {
		m.contended = make(map[string]contendedKey)
	}
	m.contended[name] = contendedKey{since: key.since, renewed: true}
	m.startLocked()
}

// Waited counts a wait for a key that was found taken, unless it was brief.
func (m *Monitor) Waited(key hotkeys.Key, waited time.Duration) {
	if waited < minHotWait {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ranking.Add(time.Duration(m.cfg.Now()), hotkeys.Tally{Key: key, Calls: 1, Waited: waited})
}

// Refused is Waited for a caller that the key's other callers kept from getting it.
func (m *Monitor) Refused(key hotkeys.Key, waited time.Duration, queueLength int, holder string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ranking.Add(time.Duration(m.cfg.Now()), hotkeys.Tally{Key: key, Calls: 1, Refused: 1, Waited: waited})
	if m.alarms.Refused(time.Now(), key, queueLength, holder) {
		m.startLocked()
	}
}

// HotKeys returns the n keys that callers have lately contended for most.
func (m *Monitor) HotKeys(n int) []hotkeys.Tally {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ranking.Top(time.Duration(m.cfg.Now()), n)
}

// Stop ends the rounds for good, and removes the locker's reports.
func (m *Monitor) Stop() {
	m.mu.Lock()
	if m.state == running {
		m.timer.Stop()
	}
	m.state = stopped
	writes := m.writer.Clear()
	m.mu.Unlock()
	m.write(writes)
}

func (m *Monitor) startLocked() {
	if m.state == idle {
		m.state, m.timer = running, time.AfterFunc(reports.Interval, m.round)
	}
}

// round writes the reports that are due, starts a search for deadlocks, and warns of hot keys.
func (m *Monitor) round() {
	snap := m.takeSnapshot()
	drafts := snap.drafts()

	m.mu.Lock()
	if m.state == stopped {
		m.mu.Unlock()
		return
	}
	writes := m.writer.Plan(m.cfg.Now(), drafts)
	m.startSearchLocked(snap.nested)
	warnings, moreOwed := m.alarms.Due(time.Now())
	if moreOwed || len(m.contended) > 0 || !m.writer.Idle() {
		defer m.planNextRound()
	} else {
		m.state, m.contended = idle, nil
	}
	m.mu.Unlock()

	m.write(writes)
	for _, warning := range warnings {
		m.cfg.Locker.WarnOfHotKey(warning)
	}
}

func (m *Monitor) planNextRound() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.state == running {
		m.timer.Reset(reports.Interval)
	}
}

func (m *Monitor) write(writes []reports.Write) {
	for _, w := range writes {
		m.cfg.Store.WriteReport(w.Name, w.Text)
	}
}
