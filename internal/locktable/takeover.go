package locktable

import "github.com/weblock/weblock/internal/wire"

// A waiter with the takeover option waits like any other. At its deadline it evicts its
// victim, which is the holder that it saw when its wait began.

// chooseVictim takes the holder in this process, if there is one. Otherwise the holder
// that the last poll saw could be long gone, so it polls to see the present one.
func (t *Table) chooseVictim(k *key, w *Waiter) {
	if h := k.exclusiveHolder(); h != nil {
		w.victim = h.hold.Value
		return
	}
	k.queue.needVictim = append(k.queue.needVictim, w)
	t.pollNow(k)
}

// takeOver asks the store to replace the victim by w. The request names its victim, so
// waiters that time out together cannot evict each other.
func (t *Table) takeOver(w *Waiter) {
	k := w.key
	t.markChanged(k)
	t.reportAttempt(k.poller.pending, w, Cancelled, nil, "")
	t.setState(w, TakingOver)
	w.attempts++
	p := t.newRequest(forTakeover, wire.Takeover, k.name)
	p.waiter = w
	p.request.Value, p.request.Mode, p.request.TicketTTL = w.victim, wire.Exclusive, t.cfg.TicketTTL
	t.addCandidate(p, w, wire.FullLease|wire.Barging)
	t.send(p, k.shard)
}

// tookOver stops a victim in this process before the grant starts its successor.
// p is nil if the request has timed out.
func (t *Table) tookOver(p *pendingRequest, r *wire.Request) {
	t.evicted(r.Key, r.Value)
	if p != nil {
		t.emit(Effect{Kind: TookOver, Waiter: p.waiter, Holder: r.Value})
	}
}

// takeoverEnded refuses the waiter, unless a grant has admitted it by now.
func (t *Table) takeoverEnded(p *pendingRequest, o *wire.Outcome) {
	w := p.waiter
	if w.state != TakingOver {
		return
	}
	k := w.key
	k.poller.recordOutcome(o, t.now)
	if o.Fault != wire.NoFault {
		t.reportAttempt(p, w, Unavailable, o.Err, "")
	} else {
		t.reportAttempt(p, w, Locked, nil, o.Holder)
	}
	if k.exclusiveHolder() == nil {
		t.recordHolder(k, o.Holder, o.HoldState)
	}
	t.giveUp(w)
}
