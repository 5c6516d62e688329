package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A relay passes the lock from one caller here to the next with no round trip.
// The successor starts at once on what is left of the lease, so a run of holders
// is one claim. A swap then stores the present holder's value, raises the lease,
// and finds the oldest ticket of another locker. One swap is in flight at a time,
// and confirms every holder that finished before it was sent. Only then does that
// holder's release return, so its result is as true as without a relay.
//
// Every value of a run names the run, and the store takes any of them for the one
// that it has. So it does not matter to a release or an eviction which swaps have landed.

// staleAfter, and two round trips, is how old the store's last answer may be for the lock to pass.
const staleAfter = 100 * time.Millisecond

// A relayChain is the part of a claim that lets it be relayed.
type relayChain struct {
	passes int
	// horizon is a time before which no waiter of another locker arrived.
	horizon  Time
	heardAt  Time // when the store last confirmed the claim, or 0 after a fault
	swapping *pendingRequest
	// longestTTL is the most that a holder has asked to extend the lease to. The store
	// never shortens a lease, so a successor with a shorter TTL must not inherit it.
	longestTTL time.Duration
}

// startChain prepares a newly admitted claim. The grant came in o, or in a message if o is nil.
func (t *Table) startChain(w *Waiter, o *wire.Outcome) {
	if !w.options().Relay {
		return
	}
	// The store grants to the oldest ticket, so no other is older than w.
	w.entry.chain = &relayChain{horizon: w.call.Since, heardAt: t.now}
	if o != nil {
		w.entry.chain.survey(o)
	}
}

func (r *relayChain) survey(o *wire.Outcome) {
	if o.QueueChecked {
		r.horizon = o.Request.SentAt.Add(-o.OldestOtherWait)
	}
}

// surveyForRelay looks at the store's queue if only that stands between the successor and a relay.
func (t *Table) surveyForRelay(c *entry) {
	if next := c.key.queue.first; c.chain != nil && next != nil && next.options().Relay && !c.chain.inTurn(next) {
		t.sendRelayUpdate(c)
	}
}

// inTurn reports whether w would pass nobody in another locker by more than its slack.
func (r *relayChain) inTurn(w *Waiter) bool {
	return w.call.Since <= r.horizon.Add(w.options().RelaySlack)
}

// relay passes the claim that w has finished with to the first waiter, if it may.
func (t *Table) relay(k *key, c *entry, w *Waiter) bool {
	if c.chain == nil {
		return false
	}
	t.skipDoomed(k)
	next := k.queue.first
	if next == nil || !t.mayRelay(c, w, next) {
		return false
	}
	t.timers.set(&w.timer, t.now.Add(t.cfg.CommandTimeout))
	t.disown(next)
	c.chain.passes++
	c.value = wire.RelayValue(next.call.Value, c.id, c.chain.passes)
	c.until, c.provisional = min(c.until, wire.ValidUntil(t.now, next.options().TTL)), true
	c.waiter, next.entry = next, c
	t.startHold(next)
	if c.chain.swapping == nil {
		t.sendRelayUpdate(c)
	}
	return true
}

func (t *Table) mayRelay(c *entry, from, to *Waiter) bool {
	least := t.minProvisionalLease(to)
	if to.call.Usage == Detached {
		least = to.options().TTL / 2
	}
	fresh := c.chain.heardAt != 0 && t.now.Sub(c.chain.heardAt) <= staleAfter+2*c.key.view.trip
	sameTTL := to.options().TTL == from.options().TTL && c.chain.longestTTL <= to.options().TTL
	return to.options().Relay && sameTTL && to.state != Confirming &&
		fresh && c.until.Sub(t.now) >= least && c.chain.inTurn(to)
}

func (t *Table) sendRelayUpdate(c *entry) {
	c.chain.swapping = t.newExtension(forRelay, c, t.renewalTTL(c.waiter))
	t.send(c.chain.swapping, c.key.shard)
}

// relayUpdateEnded takes in the outcome of any extension of a run, after its lease has.
func (t *Table) relayUpdateEnded(f *pendingRequest, o *wire.Outcome) {
	c, r := f.entry, f.entry.chain
	if r.swapping == f {
		r.swapping = nil
	}
	if o.Fault != wire.NoFault || !o.Held {
		r.heardAt = 0 // the renewal's timer tries again
		return
	}
	r.heardAt = t.now
	r.survey(o)
	// The last holder's own release confirms it, and frees the key first.
	for w := c.finishers.first; w != nil && w.entered < f.request.SentAt && w.timer.due() != Never; w = c.finishers.first {
		t.finish(w, OK, nil)
	}
	if c.state == owned && r.swapping == nil && c.finishers.first != nil {
		t.sendRelayUpdate(c)
	}
}
