package locktable

import "iter"

// This file has the methods that read a table. None of them changes it.

// InUse reports whether anybody waits or holds.
func (t *Table) InUse() bool { return t.queued+t.resuming+t.holding > 0 }

// Busy reports whether the table is in use, or has a value to remove from the store.
func (t *Table) Busy() bool { return t.InUse() || t.removing > 0 }

// QueueLength returns how many callers wait for the key. Tentative waiters do not count.
func (t *Table) QueueLength(name string) int {
	if k := t.keys[name]; k != nil {
		return k.queue.total() - k.queue.tentative
	}
	return 0
}

// CheckCapacity returns OK if one more caller may wait for the key, and otherwise KeyFull or TableFull.
func (t *Table) CheckCapacity(name string) Reason {
	switch {
	case t.QueueLength(name) >= t.cfg.MaxWaiters:
		return KeyFull
	case t.queued >= t.cfg.MaxTotalWaiters:
		return TableFull
	}
	return OK
}

// Waiters yields everybody who holds or is queued. Keys come in no order, but each
// key's waiters come in the order of service.
func (t *Table) Waiters() iter.Seq[*Waiter] {
	return func(yield func(*Waiter) bool) {
		for _, k := range t.keys {
			if !k.yieldWaiters(yield) {
				return
			}
		}
	}
}

// WaitersOf is [Table.Waiters] for one key.
func (t *Table) WaitersOf(name string) iter.Seq[*Waiter] {
	return func(yield func(*Waiter) bool) {
		if k := t.keys[name]; k != nil {
			k.yieldWaiters(yield)
		}
	}
}

// yieldWaiters reports whether yield accepted them all.
func (k *key) yieldWaiters(yield func(*Waiter) bool) bool {
	for _, l := range [...]*list{&k.holders, &k.queue.list, &k.queue.skipped} {
		for w := range l.all() {
			if !yield(w) {
				return false
			}
		}
	}
	return true
}
