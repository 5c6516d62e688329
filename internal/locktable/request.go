package locktable

import (
	"strings"

	"github.com/weblock/weblock/internal/wire"
)

// A purpose is why a request was sent, which decides what its outcome means.
type purpose uint8

const (
	forPoll        purpose = iota // poll.go
	forTakeover                   // takeover.go
	forRelease                    // release.go
	forCleanup                    // cleanup.go
	forRenewal                    // lease.go
	forExtend                     // an Extend input
	forRecheck                    // resubscribe.go
	forRelayUpdate                // relay.go
	forProbe                      // outage.go
	forResume                     // resume.go
)

// A pendingRequest has been sent, and has neither been answered nor timed out.
type pendingRequest struct {
	request        wire.Request
	firstCandidate [1]wire.Ticket // saves an allocation when there is one candidate, as there mostly is
	purpose        purpose
	timer          timer // for the command timeout

	entry    *entry  // what it releases or extends
	waiter   *Waiter // whose attempt or extension it is, until that has been reported
	extendID uint64
	shard    *shard
}

// newRequest starts a request, with a later send time than any before. The caller fills it in, and then calls send.
func (t *Table) newRequest(why purpose, verb wire.Verb, name string) *pendingRequest {
	t.lastRequestID++
	t.lastSentAt = max(t.now, t.lastSentAt+1)
	p := &pendingRequest{purpose: why, request: wire.Request{ID: t.lastRequestID, Verb: verb, Key: name, SentAt: t.lastSentAt}}
	p.timer.owner = p
	return p
}

func (t *Table) send(p *pendingRequest, sh *shard) {
	p.shard = sh
	t.expectReplyFrom(sh)
	t.pending[p.request.ID] = p
	t.timers.set(&p.timer, t.now.Add(t.cfg.CommandTimeout))
	t.emit(Effect{Kind: Send, Request: &p.request})
}

// fire gives up on a request at the command timeout. Its real outcome still comes, whenever
// the Redis client is done with it. Only then are its values cleaned up for the last time,
// since the request could overtake a clean-up that was sent any sooner.
func (p *pendingRequest) fire(t *Table) {
	t.requestEnded(p, &wire.Outcome{Request: &p.request, Delivery: wire.Unknown, Fault: wire.Transient, Err: wire.ErrNoAnswer})
}

// receiveOutcome first records what the outcome says about values, which is true however
// late it comes. Then it ends the request, unless that has timed out already.
func (t *Table) receiveOutcome(o *wire.Outcome) {
	p := t.pending[o.Request.ID]
	if o.Fault == wire.NoFault {
		t.lastAnswered = max(t.lastAnswered, o.Request.SentAt)
	}
	if o.Request.Verb == wire.Takeover && o.Held {
		t.tookOver(p, o.Request)
	}
	t.accountForCandidates(o)
	for _, g := range o.Grants {
		if t.receiveGrant(o.Request.Key, g, o) == tooLate {
			o.Fault, o.Err = wire.Transient, errTooLate
		}
	}
	if p != nil {
		t.requestEnded(p, o)
	}
}

func (t *Table) requestEnded(p *pendingRequest, o *wire.Outcome) {
	delete(t.pending, p.request.ID)
	t.timers.set(&p.timer, Never)
	t.recordShardOutcome(p.shard, o)
	switch p.purpose {
	case forTakeover:
		t.takeoverEnded(p, o)
	case forResume:
		t.resumeEnded(p, o)
	case forRelease, forCleanup:
		t.releaseEnded(p, o)
	case forRenewal, forExtend, forRecheck, forRelayUpdate:
		t.extensionEnded(p, o)
	}
	k := t.keys[p.request.Key]
	if k == nil {
		return
	}
	t.updateBackgroundReleases(k, p, o)
	switch {
	case k.poller.pending == nil:
	case k.poller.pending == p:
		t.queueRequestEnded(k, p, o)
	case o.Fault == wire.NoFault && len(p.request.Candidates) > 0:
		// A later request has superseded this one. Under overload that may happen to every
		// request, and a store that answers them all must not be taken for silent.
		k.poller.recordOutcome(o, t.now)
		k.poller.silentSince = k.poller.pending.request.SentAt
	}
}

// accountForCandidates works out which of a request's candidates the store may now have,
// besides those that it says it has granted.
func (t *Table) accountForCandidates(o *wire.Outcome) {
	r := o.Request
	for _, c := range r.Candidates {
		// A script that fails keeps its earlier writes, and the reply does not mention a placeholder.
		inDoubt := o.Fault != wire.NoFault || o.Resent || c.Flags.Has(wire.Placeholder)
		mayBeStored := inDoubt || o.Enqueued == c.Value
		switch {
		case mayBeStored && o.Delivery != wire.NotSent:
			if e := t.recordMaybeStored(r.Key, c.Value, c.TTL); e != nil {
				e.releaseAgain = e.releaseAgain || o.Delivery == wire.Unknown
				e.key.poller.mayHaveTicket = true
			}
		case !hasGrantFor(o, c.Value):
			if e := t.findEntry(r.Key, c.Value); e != nil {
				t.dropPossibleWrite(e)
			}
		}
	}
}

// hasGrantFor reports whether the outcome grants the lock to value. A quorum grants it under a longer value.
func hasGrantFor(o *wire.Outcome, value string) bool {
	for i := range o.Grants {
		granted := o.Grants[i].Value
		if granted == value {
			return true
		}
		if strings.HasPrefix(granted, value) && wire.EntryID(granted) == value {
			return true
		}
	}
	return false
}
