package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A sweep releases a value that nobody wants: its waiter gave up, its release
// failed, or a late request stored it again.
const (
	// Past maxOrphans, what would have been swept is left to its TTL.
	maxOrphans = 100_000
	// minCleanupPeriod is how long a sweep is tried at least. A value's own TTL is no
	// bound, since a frozen server runs a buffered claim whenever it wakes.
	minCleanupPeriod = 15 * time.Minute
	// cleanupSpacing caps the retries of sweeps at 5,000 a second.
	cleanupSpacing = 200 * time.Microsecond
	// maxRepeatPause is the longest wait for a request in doubt to land, once the store answers.
	maxRepeatPause = 100 * time.Millisecond
)

// A cleanup is the part of a claim that matters while it is released or swept.
type cleanup struct {
	restUntil Time // the end of its minimum hold, or 0
	giveUpAt  Time
	tries     int // that have failed in a row
}

// recordMaybeStored takes in that the store has, or may have, a value for so long. It
// returns the value's claim, which it makes and sweeps if there was none, or nil
// if there is no room for one more.
func (t *Table) recordMaybeStored(name, value string, life time.Duration) *entry {
	c := t.findEntry(name, value)
	switch {
	case c == nil && (t.cleanups >= maxOrphans || t.entries[wire.EntryID(value)] != nil):
		return nil
	case c == nil:
		c = t.newEntry(t.keyFor(name), value, wire.Exclusive)
		c.offers++
		t.orphan(c, life)
		t.pollNow(c.key)
	case c.state == unsent:
		t.offer(c)
	case c.state == releasing:
		// A sweep that overtook the release would make it look like a loss, or cut a minimum hold short.
		c.releaseAgain = true
	case c.state == orphaned:
		c.releaseAgain = true
		c.offers++
	}
	return c
}

func (t *Table) cleanupDeadline(life time.Duration) Time {
	return t.now.Add(max(life, minCleanupPeriod))
}

func (t *Table) orphan(c *entry, life time.Duration) {
	if t.cleanups >= maxOrphans {
		t.setEntryState(c, gone)
		return
	}
	t.setEntryState(c, orphaned)
	c.cleanup = cleanup{giveUpAt: t.cleanupDeadline(life)}
	t.queueCleanup(c)
}

func (t *Table) queueCleanup(c *entry) {
	t.timers.set(&c.timer, Never)
	c.key.dueCleanups = append(c.key.dueCleanups, c)
	t.mark(c.key)
}

// sendCleanups sends the sweeps that have come due in this step. The last may also speak for the queue.
func (t *Table) sendCleanups(k *key) {
	for i, c := range k.dueCleanups {
		if c.state != orphaned {
			continue
		}
		f := t.newRelease(forCleanup, c)
		f.request.TicketAction = wire.WithdrawTicket
		if c.tries > 0 {
			f.request.Priority = wire.Routine
		}
		if i == len(k.dueCleanups)-1 && t.cleanupCarriesQueue(k, c) {
			t.attachCandidates(k, f)
		}
		t.send(f, k.shard)
	}
	k.dueCleanups = nil
}

// cleanupCarriesQueue reports whether the sweep of c is to carry the key's line. If it only
// withdrew the ticket, another locker could pass this one before the next poll.
func (t *Table) cleanupCarriesQueue(k *key, c *entry) bool {
	var line []wire.Ticket
	if k.pending != nil {
		line = k.pending.request.Candidates
	}
	switch first := k.queue.first; {
	case first == nil:
		return true
	case c.tries > 0:
		return false
	case len(line) > 0 && line[len(line)-1].Value == c.value: // it stood for all behind it
		return true
	default:
		return k.due <= t.now && (first.options().exclusive() || len(line) <= minLimitedCandidates) // two long lines in flight cost too much
	}
}

// sweepEnded takes in the outcome of any release, first or repeated.
func (t *Table) sweepEnded(f *pendingRequest, o *wire.Outcome) {
	c := f.entry
	if c.participant != nil {
		t.partyLeft(f, o)
	}
	if c.state != orphaned {
		return
	}
	if o.Fault == wire.NoFault {
		t.sweepAnswered(c, o)
		return
	}
	lastTry := t.closed && f.purpose == forCleanup || t.now >= c.giveUpAt || t.cleanups > maxOrphans
	if lastTry || o.Fault == wire.Permanent || c.offers == 0 {
		t.setEntryState(c, gone)
		return
	}
	pause := time.Duration(0)
	if c.tries > 0 {
		pause = max(RetryPause(c.tries-1), time.Duration(t.cleanups)*cleanupSpacing)
	}
	c.tries++
	t.timers.set(&c.timer, t.now.Add(pause))
}

func (t *Table) sweepAnswered(c *entry, o *wire.Outcome) {
	// The store is back after failing for a while, so the other sweeps need not sit out their pauses.
	if c.tries > 1 && t.now.Sub(t.recovered) > time.Second {
		t.recovered = t.now
		t.retryCleanupsNow()
	}
	if !c.releaseAgain {
		t.setEntryState(c, gone)
		return
	}
	// A slow answer may be that of a server which has just woken, and has yet to
	// run what was buffered on other connections.
	c.releaseAgain, c.tries = false, 0
	t.timers.set(&c.timer, t.now.Add(min(t.now.Sub(o.Request.SentAt), maxRepeatPause)))
}

// retryCleanupsNow brings forward every sweep that is waiting to be tried again.
func (t *Table) retryCleanupsNow() {
	pausing := make(map[string]*entry) // so as not to sort the claims of every holder too
	for id, c := range t.entries {
		if c.pausing() {
			pausing[id] = c
		}
	}
	for _, c := range inOrder(pausing) {
		t.timers.set(&c.timer, t.now)
	}
}

// pausing reports whether the claim's sweep is waiting to be tried again.
func (c *entry) pausing() bool { return c.state == orphaned && c.timer.due() != Never }

// cleanUpBlockingOrphan brings a sweep forward when its value turns out to be what blocks the queue.
func (t *Table) cleanUpBlockingOrphan(k *key, holder string) {
	if k.entries > 1 && holder != "" {
		if c := t.findEntry(k.name, holder); c != nil && c.pausing() {
			t.queueCleanup(c)
		}
	}
}
