package locktable

import (
	"slices"

	"github.com/weblock/weblock/internal/wire"
)

// chooseVictim fixes whom a takeover may evict: the holder when its wait began.
// The last poll's holder could be long gone, so unless the holder is ours it asks for a fresh look.
func (t *Table) chooseVictim(k *key, w *Waiter) {
	if h := k.exclusiveHolder(); h != nil {
		w.victim = h.hold.Value
		return
	}
	k.takers = append(k.takers, w)
	t.pollNow(k)
}

func (k *key) assignVictims(holder string) {
	for _, w := range k.takers {
		if w.call.Value != holder {
			w.victim = holder
		}
	}
	k.takers = nil
}

func (k *key) forgetTaker(w *Waiter) {
	k.takers = slices.DeleteFunc(k.takers, func(other *Waiter) bool { return other == w })
}

// takeOver asks to swap the victim for w. The request names its victim, so
// waiters that time out together cannot evict each other.
func (t *Table) takeOver(w *Waiter) {
	k := w.key
	t.mark(k)
	t.reportAttempt(k.pending, w, Cancelled, nil, "")
	t.become(w, TakingOver)
	w.attempts++
	f := t.newRequest(forTakeover, wire.Takeover, k.name)
	f.waiter = w
	f.request.Value, f.request.Mode, f.request.TicketTTL = w.victim, wire.Exclusive, t.cfg.TicketTTL
	t.addCandidate(f, w, wire.FullLease|wire.Barging)
	t.send(f, k.shard)
}

// tookOver stops a victim in this process before the grant starts its successor.
// f is nil if the request was overdue.
func (t *Table) tookOver(f *pendingRequest, r *wire.Request) {
	t.evicted(r.Key, r.Value)
	if f != nil {
		t.emit(Effect{Kind: TookOver, Waiter: f.waiter, Holder: r.Value})
	}
}

func (t *Table) takeoverEnded(f *pendingRequest, o *wire.Outcome) {
	w := f.waiter
	if w.state != TakingOver {
		return
	}
	k := w.key
	k.view.note(o, t.now)
	if o.Fault != wire.NoFault {
		t.reportAttempt(f, w, Unavailable, o.Err, "")
	} else {
		t.reportAttempt(f, w, Locked, nil, o.Holder)
	}
	if k.exclusiveHolder() == nil {
		t.seeHolder(k, o.Holder)
	}
	t.giveUp(w)
}
