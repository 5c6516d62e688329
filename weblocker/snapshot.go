package weblocker

import (
	"cmp"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/locktable"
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
	entries := l.core.entries()
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.call.name, b.call.name) })
	var queues []QueueInfo
	for i, e := range entries {
		if i == 0 || e.call.name != entries[i-1].call.name {
			queues = append(queues, QueueInfo{Key: e.call.key})
		}
		q, h := &queues[len(queues)-1], describeHolder(e.value)
		if h.TTL = e.validity; h.TTL == 0 {
			q.Waiters = append(q.Waiters, Waiter{Caller: h.Caller, Waited: e.elapsed})
		} else {
			q.Holders = append(q.Holders, LocalHolder{Holder: h, Held: e.elapsed, Slow: e.slow, Place: e.call.site.Location(e.call.ctx)})
		}
	}
	for _, q := range queues {
		slices.SortFunc(q.Holders, func(a, b LocalHolder) int { return cmp.Compare(b.Held, a.Held) })
	}
	return queues
}

// An entry is a copy of what the table knows of one holder or waiter.
type entry struct {
	call     *call
	value    string
	validity time.Duration // 0 for a waiter
	elapsed  time.Duration // of its hold or its wait
	slow     bool
}

// entries only copies: parsing the values under the mutex would hold up every lock.
func (c *core) entries() (entries []entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	for w := range c.table.Waiters() {
		in, h := w.Call(), w.Hold()
		e := entry{call: in.Caller.(*call), value: in.Value, validity: w.Validity(now), elapsed: now.Sub(in.Since)}
		if e.validity > 0 {
			e.value, e.elapsed = h.Value, now.Sub(h.Began)
			e.slow = in.Options.Slow > 0 && e.elapsed >= in.Options.Slow && in.Usage != locktable.MultiKey
		}
		if e.validity > 0 || w.State().Waiting() {
			entries = append(entries, e)
		}
	}
	return entries
}
