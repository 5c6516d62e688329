package locktable

import "time"

const (
	// fileAfter is how long an exclusive hold here must last before the store is
	// told who waits behind it. A brief hold pays nothing, since its release names
	// the successor. A long one may end by eviction or expiry, which names nobody.
	fileAfter = 30 * time.Millisecond
	// maxSpareKeys are kept for reuse, since an uncontended lock makes and drops one.
	maxSpareKeys = 256
)

// A key is one lock's queue, and its conversation with the store. It exists while
// anybody here waits or holds, or the store may have a value of ours for it.
type key struct {
	name    string
	queue   list
	skipped list // in order of arrival; empty if queue is
	holders list // one exclusive holder or the parties to its hold, or any number of one other kind

	impatient   int       // waiters that asked not to wait
	writers     int       // waiters that are not readers
	takers      []*Waiter // takeovers that have yet to see a holder
	entries     int
	dueCleanups []*entry // to be swept at the end of this step

	pending *pendingRequest // the request that speaks for the queue, while it is in flight
	due     Time            // when the store must next hear the line, or Never
	timer   timer
	marked  bool // it is in Table.marked

	view  view
	load  load
	shard *shard // nil unless a caller has an outage limit
}

// A phase is what a key's conversation with the store is doing.
type phase uint8

const (
	idle              phase = iota // nobody waits
	inFlight                       // a request speaks for the queue, and changes are gathered for the next
	behindLocalHolder              // the holder's release will name the successor, so polls only keep a ticket alive
	backoff                        // the next poll is not due yet
)

func (p phase) String() string {
	return [...]string{"idle", "in flight", "behind local holder", "backoff"}[p]
}

func (k *key) phase() phase {
	switch {
	case k.pending != nil:
		return inFlight
	case k.queue.first == nil:
		return idle
	case k.behindHolder():
		return behindLocalHolder
	}
	return backoff
}

func (k *key) waiting() int { return k.queue.len + k.skipped.len }

func (k *key) exclusiveHolder() *Waiter {
	if h := k.holders.first; h != nil && h.options().exclusive() {
		return h
	}
	return nil
}

// behindHolder reports whether the first waiter has no reason to think that it could win.
func (k *key) behindHolder() bool {
	return k.exclusiveHolder() != nil && k.queue.first != nil && k.queue.first.state != Confirming
}

// keyFor finds or makes a key, and marks it, so that it is dropped again if it stays unused.
func (t *Table) keyFor(name string) *key {
	k := t.keys[name]
	if k == nil {
		if n := len(t.spareKeys); n > 0 {
			k, t.spareKeys = t.spareKeys[n-1], t.spareKeys[:n-1]
		} else {
			k = new(key)
		}
		*k = key{name: name, due: Never}
		k.timer.owner = k
		t.keys[name] = k
	}
	t.mark(k)
	return k
}

// mark has the key settled at the end of the step.
func (t *Table) mark(k *key) {
	if !k.marked {
		k.marked = true
		t.marked = append(t.marked, k)
	}
}

// pollNow notes that what the store was last told is out of date, or that the lock is worth a look.
func (t *Table) pollNow(k *key) {
	k.due = min(k.due, t.now)
	t.mark(k)
}

func (k *key) fire(t *Table) { t.mark(k) }

func (t *Table) settleMarked() {
	for i := 0; i < len(t.marked); i++ {
		k := t.marked[i]
		t.settle(k)
		k.marked, t.marked[i] = false, nil
	}
	t.marked = t.marked[:0]
}

// settle sends what the key has to say, and sets its timer.
func (t *Table) settle(k *key) {
	t.skipDoomed(k)
	t.sendCleanups(k)
	if k.waiting() == 0 && k.holders.len == 0 {
		t.vacate(k)
		return
	}
	if t.nextPoll(k) <= t.now {
		t.poll(k)
	}
	t.timers.set(&k.timer, min(t.nextPoll(k), t.nextSkip(k)))
}

func (t *Table) nextPoll(k *key) Time {
	if w := k.queue.first; w != nil && w.state == TakingOver {
		return Never // its own request speaks for it, and no poll's answer could settle it
	}
	switch k.phase() {
	case inFlight:
		return Never
	case idle:
		if k.exclusiveHolder() != nil || !k.view.ticketed {
			return Never // there is no placeholder to clear
		}
	case behindLocalHolder:
		if t.cfg.Unordered {
			return Never
		}
		return max(k.due, k.holders.first.hold.Admitted.Add(fileAfter))
	}
	return k.due
}

// vacate forgets what was known of a lock that nobody here wants any more.
func (t *Table) vacate(k *key) {
	t.timers.set(&k.timer, Never)
	k.due, k.view, k.load = Never, view{}, load{}
	// A newcomer waits for a release, which it would only overtake and be refused.
	// It need not wait for a request on behalf of callers who have all gone.
	if f := k.pending; f != nil && len(f.request.Candidates) == 0 {
		k.view.silentSince = f.request.SentAt
	} else {
		k.pending = nil
	}
	if k.entries == 0 {
		delete(t.keys, k.name)
		if len(t.spareKeys) < maxSpareKeys {
			t.spareKeys = append(t.spareKeys, k)
		}
	}
}
