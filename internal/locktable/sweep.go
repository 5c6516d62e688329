package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A sweep releases a value that nobody wants: its waiter gave up, its release
// failed, or a late request stored it again.
const (
	// Past maxSweeps, what would have been swept is left to its TTL.
	maxSweeps = 100_000
	// leastSweepLife is how long a sweep is tried at least. A value's own TTL is no
	// bound, since a frozen server runs a buffered claim whenever it wakes.
	leastSweepLife = 15 * time.Minute
	// sweepSpacing caps the retries of sweeps at 5,000 a second.
	sweepSpacing = 200 * time.Microsecond
	// maxRepeatPause is the longest wait for a request in doubt to land, once the store answers.
	maxRepeatPause = 100 * time.Millisecond
)

// A cleanup is the part of a claim that matters while it is released or swept.
type cleanup struct {
	restUntil Time // the end of its minimum hold, or 0
	giveUpAt  Time
	tries     int // that have failed in a row
}

// suspect takes in that the store has, or may have, a value for so long. It
// returns the value's claim, which it makes and sweeps if there was none, or nil
// if there is no room for one more.
func (t *Table) suspect(name, value string, life time.Duration) *entry {
	c := t.findEntry(name, value)
	switch {
	case c == nil && (t.cleanups >= maxSweeps || t.entries[wire.ClaimID(value)] != nil):
		return nil
	case c == nil:
		c = t.newEntry(t.keyFor(name), value, wire.Exclusive)
		c.offers++
		t.startSweep(c, life)
		t.hurry(c.key)
	case c.state == unsent:
		t.offer(c)
	case c.state == releasing:
		// A sweep that overtook the release would make it look like a loss, or cut a minimum hold short.
		c.sweepAgain = true
	case c.state == sweeping:
		c.sweepAgain = true
		c.offers++
	}
	return c
}

func (t *Table) sweepDeadline(life time.Duration) Time {
	return t.now.Add(max(life, leastSweepLife))
}

func (t *Table) startSweep(c *entry, life time.Duration) {
	if t.cleanups >= maxSweeps {
		t.setEntryState(c, gone)
		return
	}
	t.setEntryState(c, sweeping)
	c.cleanup = cleanup{giveUpAt: t.sweepDeadline(life)}
	t.queueSweep(c)
}

func (t *Table) queueSweep(c *entry) {
	t.timers.set(&c.timer, Never)
	c.key.unswept = append(c.key.unswept, c)
	t.mark(c.key)
}

// sendSweeps sends the sweeps that have come due in this step. The last may also speak for the queue.
func (t *Table) sendSweeps(k *key) {
	for i, c := range k.unswept {
		if c.state != sweeping {
			continue
		}
		f := t.newRelease(forSweep, c)
		f.request.Filing = wire.Withdraw
		if c.tries > 0 {
			f.request.Priority = wire.Routine
		}
		if i == len(k.unswept)-1 && t.sweepSpeaks(k, c) {
			t.attachCandidates(k, f)
		}
		t.send(f, k.shard)
	}
	k.unswept = nil
}

// sweepSpeaks reports whether the sweep of c is to carry the key's line. If it only
// withdrew the ticket, another locker could pass this one before the next poll.
func (t *Table) sweepSpeaks(k *key, c *entry) bool {
	var line []wire.Ticket
	if k.pending != nil {
		line = k.pending.request.Line
	}
	switch first := k.queue.first; {
	case first == nil:
		return true
	case c.tries > 0:
		return false
	case len(line) > 0 && line[len(line)-1].Value == c.value: // it stood for all behind it
		return true
	default:
		return k.due <= t.now && (first.spec().exclusive() || len(line) <= minLimitedCandidates) // two long lines in flight cost too much
	}
}

// sweepEnded takes in the outcome of any release, first or repeated.
func (t *Table) sweepEnded(f *pendingRequest, o *wire.Outcome) {
	c := f.entry
	if c.party != nil {
		t.partyLeft(f, o)
	}
	if c.state != sweeping {
		return
	}
	if o.Fault == wire.NoFault {
		t.sweepAnswered(c, o)
		return
	}
	lastTry := t.closed && f.purpose == forSweep || t.now >= c.giveUpAt || t.cleanups > maxSweeps
	if lastTry || o.Fault == wire.Permanent || c.offers == 0 {
		t.setEntryState(c, gone)
		return
	}
	pause := time.Duration(0)
	if c.tries > 0 {
		pause = max(RetryPause(c.tries-1), time.Duration(t.cleanups)*sweepSpacing)
	}
	c.tries++
	t.timers.set(&c.timer, t.now.Add(pause))
}

func (t *Table) sweepAnswered(c *entry, o *wire.Outcome) {
	// The store is back after failing for a while, so the other sweeps need not sit out their pauses.
	if c.tries > 1 && t.now.Sub(t.recovered) > time.Second {
		t.recovered = t.now
		t.hurrySweeps()
	}
	if !c.sweepAgain {
		t.setEntryState(c, gone)
		return
	}
	// A slow answer may be that of a server which has just woken, and has yet to
	// run what was buffered on other connections.
	c.sweepAgain, c.tries = false, 0
	t.timers.set(&c.timer, t.now.Add(min(t.now.Sub(o.Request.Stamp), maxRepeatPause)))
}

// hurrySweeps brings forward every sweep that is waiting to be tried again.
func (t *Table) hurrySweeps() {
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
func (c *entry) pausing() bool { return c.state == sweeping && c.timer.due() != Never }

// sweepHolder brings a sweep forward when its value turns out to be what blocks the queue.
func (t *Table) sweepHolder(k *key, holder string) {
	if k.entries > 1 && holder != "" {
		if c := t.findEntry(k.name, holder); c != nil && c.pausing() {
			t.queueSweep(c)
		}
	}
}
