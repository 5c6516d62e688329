package locktable

// Under overload a key skips waiters that are out of time (overload.go). It skips them only
// for somebody with a better chance, and they give up at their own deadline. With no
// overload nobody is skipped.

func (t *Table) skipOutOfTime(k *key) {
	t.undoNeedlessSkips(k)
	for k.queue.first != nil && k.overload.shouldSkipFirst(&k.queue, k.poller.roundTrip, t.now) {
		t.setState(k.queue.skipFirst(), Skipped)
		k.poller.pollBy(t.now)
	}
}

func (t *Table) undoNeedlessSkips(k *key) {
	q := &k.queue
	if q.skipped.len == 0 {
		return
	}
	if q.first != nil && q.first.state == Confirming {
		return // it may have the lock, and can only confirm that from the front
	}
	if k.overload.dropDisprovedCancelAge(q.skipped.first, t.now) {
		for q.skipped.len > 0 {
			t.unskipLast(k)
		}
	}
	if q.first == nil { // there is nobody better now
		t.unskipLast(k)
	}
}

// unskipLast puts the newest of the skipped waiters back at the front of the queue.
func (t *Table) unskipLast(k *key) {
	w := k.queue.skipped.last
	k.queue.moveToFront(w)
	t.setState(w, Queued)
	k.poller.pollBy(t.now)
}

// nextSkip is when the first waiter will be out of time, so that the store must get a better
// one's ticket. Behind a holder in this process there is no need, since its release skips first.
func (t *Table) nextSkip(k *key) Time {
	w := k.queue.first
	if w == nil || k.exclusiveHolder() != nil || !k.overload.maySkip(w) {
		return Never
	}
	if at := k.overload.latestStart(w).Add(-w.handOffTime(k.poller.roundTrip)); at > t.now {
		return at
	}
	return Never
}
