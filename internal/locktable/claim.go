package locktable

import "github.com/weblock/weblock/internal/wire"

// A entryState is what the store may have of a value, and who wants it.
//
//	unsent ⇄ maybeStored ─► owned ─► releasing ─► gone
//	              │           │          │ the release failed, or must be repeated
//	              │           └─► kept   ▼
//	              └─ its waiter left ─► sweeping ─► gone
//
// An owned claim whose lease is lost is gone. Its holder's Release brings it back
// as releasing, because the key can outlast the lease's validity.
type entryState uint8

const (
	unsent      entryState = iota // the store has nothing
	maybeStored                   // a request has named it, so it may have a ticket or the lock
	owned                         // its waiter holds the lock
	aborted                       // Abort ended the hold, and the key stays taken while the work runs on
	releasing                     // its holder's release is in flight
	orphaned                      // nobody wants it, and it is released until the store answers
	gone                          // it has left the table
)

func (s entryState) String() string {
	return [...]string{"unsent", "maybe stored", "owned", "kept", "releasing", "sweeping", "gone"}[s]
}

// A entry is one value in the store, and the lease on it.
type entry struct {
	id     string // wire.EntryID of value
	value  string
	mode   wire.Mode
	state  entryState
	key    *key    // nil once it is gone
	waiter *Waiter // who waits for it or holds it, if anybody
	timer  timer   // owned: its renewal or its end. sweeping: its next try, as for a Resume that failed

	offers int // requests that may have stored it
	// evictedAt is the table's last stamp when word came of an eviction. That word can
	// outrun the grant itself, so grants for requests up to then are void.
	evictedAt Time
	// releaseAgain says that a request in doubt may store the value after the
	// release that is next answered, so that it must be released once more.
	releaseAgain bool

	lease
	cleanup
	finishers   list         // holders that wait to hear whether they held to the end
	chain       *relayChain  // nil unless its holder may relay
	participant *participant // nil unless its hold has a token
}

// entryFor returns the waiter's claim, and makes it when it is first needed.
func (t *Table) entryFor(w *Waiter) *entry {
	if w.entry == nil {
		w.entry = t.newEntry(w.key, w.call.Value, w.options().Mode)
		w.entry.waiter = w
	}
	return w.entry
}

func (t *Table) newEntry(k *key, value string, mode wire.Mode) *entry {
	c := &entry{id: wire.EntryID(value), value: value, mode: mode}
	c.timer.owner = c
	t.register(k, c)
	return c
}

func (t *Table) register(k *key, c *entry) {
	c.key = k
	k.entries++
	t.entries[c.id] = c
}

// findEntry returns the claim that value belongs to, or nil.
func (t *Table) findEntry(name, value string) *entry {
	if c := t.entries[wire.EntryID(value)]; c != nil && c.key.name == name {
		return c
	}
	return nil
}

func (c *entry) cleaning() bool { return c.state == releasing || c.state == orphaned }

// setEntryState changes a claim's state, and stops the timer of the state that it leaves.
func (t *Table) setEntryState(c *entry, next entryState) {
	if c.cleaning() {
		t.cleanups--
	}
	if c.state = next; c.cleaning() {
		t.cleanups++
	}
	t.timers.set(&c.timer, Never)
	if next == gone {
		delete(t.entries, c.id)
		c.key.entries--
		t.mark(c.key)
		c.key = nil
	}
}

// offer notes that a request is about to name the claim.
func (t *Table) offer(c *entry) {
	c.offers++
	t.setEntryState(c, maybeStored)
}

// retract undoes one offer, when its request is known to have stored nothing.
func (t *Table) retract(c *entry) {
	if c.offers--; c.offers == 0 && c.state == maybeStored {
		t.setEntryState(c, unsent)
	}
}

// disown parts a waiter from a claim that it will never hold.
func (t *Table) disown(w *Waiter) {
	c := w.entry
	if c == nil {
		return
	}
	w.entry, c.waiter = nil, nil
	if c.state == unsent {
		t.setEntryState(c, gone)
	} else {
		t.orphan(c, w.options().TTL)
	}
}

func (c *entry) fire(t *Table) {
	switch c.state {
	case orphaned:
		t.queueCleanup(c)
	case owned:
		t.tendLease(c)
	default:
		t.askToResume(c)
	}
}
