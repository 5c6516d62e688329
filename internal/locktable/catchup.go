package locktable

// maxRechecks are in flight at once, so as not to crowd out real work.
const maxRechecks = 8

// rechecks are the holders that are to ask the store whether they still hold.
type rechecks struct {
	pending  []*Waiter
	inFlight int
}

// catchUp looks for what was missed while the subscription was down: grants,
// evictions, and locks that a failover dropped.
func (t *Table) catchUp() {
	t.rechecks.pending = nil
	for _, k := range inOrder(t.keys) {
		if k.queue.first != nil && k.view.contact != unasked {
			t.pollNow(k)
		}
		for w := range k.holders.all() {
			t.rechecks.pending = append(t.rechecks.pending, w)
		}
	}
	t.sendRechecks()
}

func (t *Table) recheckEnded() {
	t.rechecks.inFlight--
	t.sendRechecks()
}

func (t *Table) sendRechecks() {
	r := &t.rechecks
	for ; len(r.pending) > 0 && r.inFlight < maxRechecks; r.pending = r.pending[1:] {
		if w := r.pending[0]; w.state == Holding && !t.closed {
			r.inFlight++
			t.send(t.newExtension(forRecheck, w.entry, 0), w.key.shard)
		}
	}
	if len(r.pending) == 0 {
		r.pending = nil
	}
}
