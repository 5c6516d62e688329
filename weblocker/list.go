package weblocker

// A list links waiters through their own fields, so each is in one at most.
type list struct{ first, last *waiter }

// link puts w between two neighbours, which are nil at the ends.
func (l *list) link(w, prev, next *waiter) {
	w.prev, w.next = prev, next
	if prev == nil {
		l.first = w
	} else {
		prev.next = w
	}
	if next == nil {
		l.last = w
	} else {
		next.prev = w
	}
}

func (l *list) unlink(w *waiter) {
	if w.prev == nil {
		l.first = w.next
	} else {
		w.prev.next = w.next
	}
	if w.next == nil {
		l.last = w.prev
	} else {
		w.next.prev = w.prev
	}
	w.prev, w.next = nil, nil
}
