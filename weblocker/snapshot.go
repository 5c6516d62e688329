package weblocker

import (
	"cmp"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// QueueInfo is what this process is doing with one key.
type QueueInfo struct {
	Key     Key
	Holders []LocalHolder // longest first
	Waiters []Waiter      // in the order of service
}

// A LocalHolder is a holder in this process, of which more is known than Redis
// has. Its TTL is its [Lock.Validity]. This process's participants in a hold that has
// a hold token are one LocalHolder, and those in other processes are not known.
type LocalHolder struct {
	Holder
	Held  time.Duration
	Slow  bool   // past its slow threshold
	Place string // the file and line that asked for the lock
}

// Snapshot returns this process's queues, sorted by key, without asking Redis.
func (l *WebLocker) Snapshot() []QueueInfo {
	copies := copyWaiters(l.core.driver)
	slices.SortStableFunc(copies, func(a, b waiterCopy) int { return cmp.Compare(a.request.name, b.request.name) })
	var queues []QueueInfo
	var hold wire.HoldState // of the present key
	now := time.Now()
	for i, e := range copies {
		if i == 0 || e.request.name != copies[i-1].request.name {
			queues = append(queues, QueueInfo{Key: e.request.key})
		}
		q, h := &queues[len(queues)-1], describeHolder(e.value)
		if h.TTL = e.validity; h.TTL == 0 {
			q.Waiters = append(q.Waiters, Waiter{Caller: h.Caller, Waited: e.elapsed})
			continue
		}
		// The participants in a hold have the same value, and come in the order of their admission.
		if _, _, hasToken := wire.ParseHold(e.value); hasToken {
			hold.AtWork = append(hold.AtWork, e.worker)
			if moreFollow := i+1 < len(copies) && copies[i+1].value == e.value; moreFollow {
				continue
			}
			h, hold = h.withHoldState(&hold, now), wire.HoldState{}
		}
		q.Holders = append(q.Holders, LocalHolder{Holder: h, Held: e.elapsed, Slow: e.slow, Place: e.request.site.Location(e.request.ctx)})
	}
	for _, q := range queues {
		slices.SortFunc(q.Holders, func(a, b LocalHolder) int { return cmp.Compare(b.Held, a.Held) })
	}
	return queues
}

// A waiterCopy is what the table knows of one holder or waiter.
type waiterCopy struct {
	request  *request
	value    string
	validity time.Duration // 0 for a waiter
	elapsed  time.Duration // of its hold or its wait
	slow     bool
	worker   wire.Worker // the holder as a participant
}

// copyWaiters only copies: parsing the values under the driver's mutex would hold up every lock.
func copyWaiters(d *driver) (copies []waiterCopy) {
	d.read(func(table *locktable.Table, now wire.Time) {
		for w := range table.Waiters() {
			call, h := w.Call(), w.Hold()
			e := waiterCopy{request: waitOf(w).request, value: call.Value, validity: w.Validity(now), elapsed: now.Sub(call.Since)}
			if e.validity > 0 {
				e.value, e.elapsed = h.Value, now.Sub(h.Began)
				e.worker = wire.Worker{ID: wire.FirstParticipant, Known: true, Worked: e.elapsed}
				if call.Resume != nil {
					e.worker.ID, e.worker.Value = call.Resume.ParticipantID, call.Value
				}
				e.slow = call.Options.Slow > 0 && e.elapsed >= call.Options.Slow && call.Usage != locktable.MultiKey
			}
			if e.validity > 0 || w.State().Waiting() {
				copies = append(copies, e)
			}
		}
	})
	return copies
}
