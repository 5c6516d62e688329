package locktable

import "github.com/weblock/weblock/internal/wire"

// maxSpareKeys are kept for reuse, since an uncontended lock makes and drops one.
const maxSpareKeys = 256

// A key is one lock. It exists while anybody in this process waits for it or holds it,
// or while the store may have a value of ours for it.
type key struct {
	name     string
	holders  list // one exclusive holder or the participants in its hold, or any number of one other mode
	queue    waitQueue
	runs     map[string]*runQueue // by the digest of their hold token
	lender   *entry               // the latest first holder here to give its hold a hold token. It may have gone
	poller   poller
	overload overload
	shard    *shard // nil unless a caller has an outage limit

	entries     int      // how many of the table's entries are for this key
	dueCleanups []*entry // orphans to release at the end of this step
	timer       timer    // for its next poll or skip
	changed     bool     // it is in Table.changedKeys

	backgroundReleases backgroundReleases
}

func (k *key) exclusiveHolder() *Waiter {
	if h := k.holders.first; h != nil && h.options().exclusive() {
		return h
	}
	return nil
}

// holdersExclude reports whether the holders in this process alone keep out a caller of this mode.
func (k *key) holdersExclude(mode wire.Mode) bool {
	h := k.holders.first
	if h == nil {
		return false
	}
	noPermitLeft := mode > wire.Exclusive && k.holders.len >= int(mode)
	return noPermitLeft || !h.options().Mode.Mixes(mode)
}

// behindLocalHolder reports whether the first waiter waits for an exclusive holder in
// this process, and so cannot win a poll. One that is Confirming has been granted the
// lock, which suggests that the store has lost that holder.
func (k *key) behindLocalHolder() bool {
	first := k.queue.first
	return k.exclusiveHolder() != nil && first != nil && first.state != Confirming
}

// keyFor finds or makes a key. It marks it as changed, so that it is dropped again if it stays unused.
func (t *Table) keyFor(name string) *key {
	k := t.keys[name]
	if k == nil {
		if n := len(t.spareKeys); n > 0 {
			k, t.spareKeys = t.spareKeys[n-1], t.spareKeys[:n-1]
		} else {
			k = new(key)
		}
		*k = key{name: name}
		k.poller.due, k.timer.owner = Never, k
		t.keys[name] = k
	}
	t.markChanged(k)
	return k
}

// markChanged has the key updated at the end of the step.
func (t *Table) markChanged(k *key) {
	if !k.changed {
		k.changed = true
		t.changedKeys = append(t.changedKeys, k)
	}
}

func (k *key) fire(t *Table) { t.markChanged(k) }

// updateChangedKeys sends each changed key's clean-ups and poll, if they are due, and sets its timer.
func (t *Table) updateChangedKeys() {
	for i := 0; i < len(t.changedKeys); i++ { // an update may add to the list
		k := t.changedKeys[i]
		t.skipOutOfTime(k)
		t.sendCleanups(k)
		if k.queue.total() == 0 && k.holders.len == 0 {
			t.retire(k)
		} else {
			if t.nextPoll(k) <= t.now {
				t.poll(k)
			}
			t.timers.set(&k.timer, min(t.nextPoll(k), t.nextSkip(k)))
		}
		k.changed, t.changedKeys[i] = false, nil
	}
	t.changedKeys = t.changedKeys[:0]
}

// retire forgets what was known of a lock that nobody here wants any more. The key
// itself stays in the table until its last entry has gone, and its last background release has ended.
func (t *Table) retire(k *key) {
	t.timers.set(&k.timer, Never)
	k.poller.reset()
	k.overload = overload{}
	if k.entries == 0 && len(k.backgroundReleases) == 0 {
		delete(t.keys, k.name)
		if len(t.spareKeys) < maxSpareKeys {
			t.spareKeys = append(t.spareKeys, k)
		}
	}
}
