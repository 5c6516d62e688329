package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A relay passes the lock from one caller in this process to the next with no round trip.
// The holders that pass it along form a relay chain, and share one entry.
//
//  1. Holder a finishes. Its successor b starts at once, on what is left of a's lease.
//  2. A relay update stores b's value, extends the lease, and returns the age of the oldest
//     ticket of another locker. That decides whether b may relay to c in its turn.
//  3. The reply shows that the store had the chain's value after a had finished. Only now does
//     a's release return, so its result is as true as without a relay.
//
// One relay update is pending at a time, and confirms every holder that finished before it was
// sent. Every value of a chain names the chain, and the store accepts any of them for the one
// that it has. So it does not matter to a release or an eviction which updates have arrived.

// maxConfirmationAge, plus two round trips, is how old the store's last reply may be for the lock to be relayed.
const maxConfirmationAge = 100 * time.Millisecond

// A relayChain is the part of an entry that lets it be relayed.
type relayChain struct {
	passes int // how often the lock has been relayed
	// othersSince is a time before which no waiter of another locker arrived.
	othersSince Time
	confirmedAt Time            // when the store last said that it has the entry, or 0 after a fault
	update      *pendingRequest // the relay update that is pending, or nil
	// longestTTL is the most that a holder has asked to extend the lease to. The store
	// never shortens a lease, so a successor with a shorter TTL must not inherit it.
	longestTTL time.Duration
}

// startChain prepares a newly owned entry. The grant came in o, or in a message if o is nil.
func (t *Table) startChain(w *Waiter, o *wire.Outcome) {
	if !w.options().Relay {
		return
	}
	// The store grants to the oldest ticket, so no other is older than w.
	w.entry.chain = &relayChain{othersSince: w.call.Since, confirmedAt: t.now}
	if o != nil {
		w.entry.chain.recordQueueCheck(o)
	}
}

func (rc *relayChain) recordQueueCheck(o *wire.Outcome) {
	if o.QueueChecked {
		rc.othersSince = o.Request.SentAt.Add(-o.OldestOtherWait)
	}
}

// keepsOrder reports whether w would pass nobody in another locker by more than its slack.
func (rc *relayChain) keepsOrder(w *Waiter) bool {
	return w.call.Since <= rc.othersSince.Add(w.options().RelaySlack)
}

// checkQueueForRelay looks at the store's queue, if only a lack of knowledge about it would prevent a relay.
func (t *Table) checkQueueForRelay(e *entry) {
	if next := e.key.queue.first; e.chain != nil && next != nil && next.options().Relay && !e.chain.keepsOrder(next) {
		t.sendRelayUpdate(e)
	}
}

// relay passes the entry that w has finished with to the first waiter, and reports whether it could.
func (t *Table) relay(k *key, e *entry, w *Waiter) bool {
	if e.chain == nil {
		return false
	}
	t.skipOutOfTime(k)
	next := k.queue.first
	if next == nil || !t.mayRelay(e, w, next) {
		return false
	}
	t.timers.set(&w.timer, t.now.Add(t.cfg.CommandTimeout))
	t.discardEntry(next)
	e.chain.passes++
	e.value = wire.RelayValue(next.call.Value, e.id, e.chain.passes)
	e.validUntil, e.provisional = min(e.validUntil, wire.ValidUntil(t.now, next.options().TTL)), true
	e.waiter, next.entry = next, e
	t.admit(next, e.value)
	if e.chain.update == nil {
		t.sendRelayUpdate(e)
	}
	return true
}

func (t *Table) mayRelay(e *entry, from, to *Waiter) bool {
	chain, opts := e.chain, to.options()
	minLease := t.minProvisionalLease(to)
	if to.call.Usage == Manual {
		minLease = opts.TTL / 2
	}
	sameTTL := opts.TTL == from.options().TTL && chain.longestTTL <= opts.TTL
	confirmedLately := chain.confirmedAt != 0 && t.now.Sub(chain.confirmedAt) <= maxConfirmationAge+2*e.key.poller.roundTrip
	enoughLease := e.validUntil.Sub(t.now) >= minLease
	return opts.Relay && to.state != Confirming && sameTTL && confirmedLately && enoughLease && chain.keepsOrder(to)
}

func (t *Table) sendRelayUpdate(e *entry) {
	e.chain.update = t.newExtension(forRelayUpdate, e, t.renewalTTL(e.waiter))
	t.send(e.chain.update, e.key.shard)
}

// relayUpdateEnded handles the outcome of any extension of a chain, after extensionEnded has updated the lease.
func (t *Table) relayUpdateEnded(p *pendingRequest, o *wire.Outcome) {
	e, chain := p.entry, p.entry.chain
	if chain.update == p {
		chain.update = nil
	}
	if o.Fault != wire.NoFault || !o.Held {
		chain.confirmedAt = 0 // the renewal's timer tries again
		return
	}
	chain.confirmedAt = t.now
	chain.recordQueueCheck(o)
	for w := range e.releasers.all() {
		// The chain's last holder has no timer, since it sent a release. It waits for that, so that its key is free when it returns.
		if w.changedSince(p.request.SentAt) || w.timer.due() == Never {
			break
		}
		t.finish(w, OK, nil)
	}
	if e.state == owned && chain.update == nil && e.releasers.first != nil {
		t.sendRelayUpdate(e)
	}
}
