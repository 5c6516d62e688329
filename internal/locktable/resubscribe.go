package locktable

// maxRechecks are pending at once, so as not to crowd out real work.
const maxRechecks = 8

// rechecks are the holders that are to ask the store whether they still hold.
type rechecks struct {
	unsent  []*Waiter
	pending int
}

// resubscribed looks for what was missed while the subscription was down: grants,
// evictions, and locks that a failover dropped.
func (t *Table) resubscribed() {
	t.rechecks.unsent = nil
	for _, k := range inOrder(t.keys) {
		if k.poller.contact != notAsked {
			t.pollNowIfWaiting(k)
		}
		t.wakeRuns(k)
		for w := range k.holders.all() {
			t.rechecks.unsent = append(t.rechecks.unsent, w)
		}
	}
	t.sendRechecks()
}

func (t *Table) recheckEnded() {
	t.rechecks.pending--
	t.sendRechecks()
}

func (t *Table) sendRechecks() {
	checks := &t.rechecks
	for ; len(checks.unsent) > 0 && checks.pending < maxRechecks; checks.unsent = checks.unsent[1:] {
		if w := checks.unsent[0]; w.state == Holding && !t.closed {
			checks.pending++
			t.send(t.newExtension(forRecheck, w.entry, 0), w.key.shard)
		}
	}
	if len(checks.unsent) == 0 {
		checks.unsent = nil
	}
}
