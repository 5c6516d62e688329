package weblocker

import (
	"cmp"
	"slices"
	"time"
)

// QueueInfo is what this process is doing with one key.
type QueueInfo struct {
	Key     Key
	Holders []LocalHolder // longest first
	Waiters []Waiter      // in the order of service
}

// A LocalHolder is a holder in this process, of which more is known than Redis
// has. Its TTL is its [Lock.Validity].
type LocalHolder struct {
	Holder
	Held  time.Duration
	Slow  bool   // past its slow threshold
	Place string // the file and line that asked for the lock
}

// Snapshot returns this process's queues, sorted by key, without asking Redis.
func (l *WebLocker) Snapshot() []QueueInfo {
	type entry struct {
		*waiter
		value string
		held  *lease
	}
	// Only copy under the mutex: parsing the values would hold up every lock.
	c := l.core
	c.mu.Lock()
	entries := make([]entry, 0, len(c.live))
	for _, q := range c.queues {
		for _, waiters := range []list{q.list, q.aside} {
			for w := waiters.first; w != nil; w = w.next {
				entries = append(entries, entry{w, w.value, nil})
			}
		}
	}
	for _, w := range c.live {
		if w.held != nil {
			entries = append(entries, entry{w, w.value, w.held})
		}
	}
	c.mu.Unlock()

	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
	var queues []QueueInfo
	var name string
	for _, e := range entries {
		h, ok := e.held.describe()
		if e.held != nil && !ok {
			continue
		}
		if e.name != name {
			queues, name = append(queues, QueueInfo{Key: e.Key}), e.name
		}
		if q := &queues[len(queues)-1]; ok {
			q.Holders = append(q.Holders, h)
		} else {
			q.Waiters = append(q.Waiters, Waiter{Caller: describeHolder(e.value).Caller, Waited: time.Since(e.start)})
		}
	}
	for _, q := range queues {
		slices.SortFunc(q.Holders, func(a, b LocalHolder) int { return cmp.Compare(b.Held, a.Held) })
	}
	return queues
}

// describe returns false for no lease, or one that has ended.
func (l *lease) describe() (LocalHolder, bool) {
	if l == nil {
		return LocalHolder{}, false
	}
	h := LocalHolder{Holder: describeHolder(l.value), Place: l.site.Place(l.ctx)}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	h.TTL, h.Held = l.until.Sub(now), now.Sub(l.since)
	h.Slow = l.slow > 0 && h.Held >= l.slow && !l.waitingOn
	return h, l.validAt(now)
}
