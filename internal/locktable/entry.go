package locktable

import "github.com/weblock/weblock/internal/wire"

// An entryState is what the store may have of a value, and who wants it.
//
//	unsent ⇄ maybeStored ─► owned ──────► releasing ─► gone
//	              │           │              ▲   │ the release failed, or must be repeated
//	              │           └─► aborted ───┘   ▼
//	              └─ its waiter left ───────► orphaned ─► gone
//
// An owned entry whose lease is lost is gone. Its holder's Release brings it back
// as releasing, because the key in the store can outlast the lease's validity.
type entryState uint8

const (
	unsent      entryState = iota // the store has nothing
	maybeStored                   // it has been a candidate, so it may have a ticket or the lock
	owned                         // its waiter holds the lock
	aborted                       // Abort ended the hold, and the key stays taken while the work runs on
	releasing                     // its holder's release is pending
	orphaned                      // nobody wants it, and it is released until the store confirms that
	gone                          // it has left the table
)

func (state entryState) String() string {
	return [...]string{"unsent", "maybe stored", "owned", "aborted", "releasing", "orphaned", "gone"}[state]
}

// An entry is one value that the store may have, and the lease on it.
type entry struct {
	id     string // wire.EntryID of value
	value  string
	mode   wire.Mode
	state  entryState
	key    *key    // nil once it is gone
	waiter *Waiter // who waits for it or holds it, if anybody
	timer  timer   // for the renewal or end of its lease, or for the next try of a clean-up or a resume

	possibleWrites int // requests that may have stored it
	// evictedAt is the table's last send time when a message said that the value was evicted.
	// That message can overtake the grant itself, so grants for requests up to then are void.
	evictedAt Time
	// releaseAgain says that a request in doubt may store the value after the next
	// release has removed it, so that one more release is needed.
	releaseAgain bool

	lease
	removal
	releasers   list         // former holders that wait to learn whether they held to the end
	chain       *relayChain  // nil unless its holder may relay
	participant *participant // nil unless its hold has a hold token
}

// entryFor returns the waiter's entry, and adds it to the table when it is first needed.
func (t *Table) entryFor(w *Waiter) *entry {
	if w.entry == nil {
		w.entry, w.unusedEntry = w.unusedEntry, nil
		w.entry.waiter = w
		t.addEntry(w.key, w.entry)
	}
	return w.entry
}

// makeEntry returns an entry that is in no table yet.
func makeEntry(value string, mode wire.Mode) *entry {
	e := &entry{id: wire.EntryID(value), value: value, mode: mode}
	e.timer.owner = e
	return e
}

func (t *Table) newEntry(k *key, value string, mode wire.Mode) *entry {
	e := makeEntry(value, mode)
	t.addEntry(k, e)
	return e
}

func (t *Table) addEntry(k *key, e *entry) {
	e.key = k
	k.entries++
	t.entries[e.id] = e
}

// findEntry returns the entry that a value of the named key belongs to, or nil.
func (t *Table) findEntry(name, value string) *entry {
	if e := t.entries[wire.EntryID(value)]; e != nil && e.key.name == name {
		return e
	}
	return nil
}

func (e *entry) beingRemoved() bool { return e.state == releasing || e.state == orphaned }

// setEntryState also stops the timer of the state that the entry leaves.
func (t *Table) setEntryState(e *entry, next entryState) {
	if e.beingRemoved() {
		t.removing--
	}
	if e.state = next; e.beingRemoved() {
		t.removing++
	}
	t.timers.set(&e.timer, Never)
	if next == gone {
		delete(t.entries, e.id)
		e.key.entries--
		t.markChanged(e.key)
		e.key = nil
	}
}

// addPossibleWrite records that a request may store the entry's value.
func (t *Table) addPossibleWrite(e *entry) {
	e.possibleWrites++
	t.setEntryState(e, maybeStored)
}

// dropPossibleWrite undoes addPossibleWrite, when its request is known to have stored nothing.
func (t *Table) dropPossibleWrite(e *entry) {
	if e.possibleWrites--; e.possibleWrites == 0 && e.state == maybeStored {
		t.setEntryState(e, unsent)
	}
}

// discardEntry parts a waiter from an entry that it will never hold. If the store may have the value, it is cleaned up.
func (t *Table) discardEntry(w *Waiter) {
	e := w.entry
	if e == nil {
		return
	}
	w.entry, e.waiter = nil, nil
	if e.state == unsent {
		t.setEntryState(e, gone)
	} else {
		t.orphan(e, w.options().TTL)
	}
}

func (e *entry) fire(t *Table) {
	switch e.state {
	case orphaned:
		t.queueCleanup(e)
	case owned:
		t.renewOrExpire(e)
	default:
		t.sendResume(e)
	}
}
