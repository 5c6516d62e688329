package locktable

import (
	"strings"

	"github.com/weblock/weblock/internal/wire"
)

// A purpose is why a request was sent, which decides what its outcome means.
type purpose uint8

const (
	forPoll     purpose = iota // only to speak for the queue
	forTakeover                // takeover.go
	forRelease                 // release.go
	forCleanup                 // sweep.go
	forRenewal                 // lease.go
	forQuestion                // an Extend input
	forRecheck                 // catchup.go
	forRelay                   // relay.go
	forProbe                   // outage.go
	forResume                  // resume.go
)

// A pendingRequest is a request that is neither answered nor overdue.
type pendingRequest struct {
	request        wire.Request
	firstCandidate [1]wire.Ticket // for a line of one, which is the commonest
	purpose        purpose
	timer          timer

	entry    *entry  // what it releases or extends
	waiter   *Waiter // whose attempt or question it is, until that has been reported
	question uint64
	shard    *shard
}

// newRequest starts a request. The caller fills it in, and then calls send.
func (t *Table) newRequest(p purpose, verb wire.Verb, name string) *pendingRequest {
	t.lastID++
	t.lastSentAt = max(t.now, t.lastSentAt+1)
	f := &pendingRequest{purpose: p, request: wire.Request{ID: t.lastID, Verb: verb, Key: name, SentAt: t.lastSentAt}}
	f.timer.owner = f
	return f
}

func (t *Table) send(f *pendingRequest, s *shard) {
	f.shard = s
	t.awaitShard(s)
	t.pending[f.request.ID] = f
	t.timers.set(&f.timer, t.now.Add(t.cfg.CommandTimeout))
	t.emit(Effect{Kind: Send, Request: &f.request})
}

// fire gives up on a request. Its real outcome still comes, whenever the client
// lets go of it, and only then are its values swept: a sweep that was sent any
// sooner could be overtaken by it.
func (f *pendingRequest) fire(t *Table) {
	t.requestEnded(f, &wire.Outcome{Request: &f.request, Delivery: wire.Unknown, Fault: wire.Transient, Err: wire.ErrNoAnswer})
}

// outcome first takes in what the outcome says about values, which is true
// however late it comes, and then tells whoever still waits for the request.
func (t *Table) outcome(o *wire.Outcome) {
	f := t.pending[o.Request.ID]
	if o.Request.Verb == wire.Takeover && o.Held {
		t.tookOver(f, o.Request)
	}
	t.accountForCandidates(o)
	for _, g := range o.Grants {
		if t.granted(o.Request.Key, g, o) == tooLate {
			o.Fault, o.Err = wire.Transient, errTooLate
		}
	}
	if f != nil {
		t.requestEnded(f, o)
	}
}

func (t *Table) requestEnded(f *pendingRequest, o *wire.Outcome) {
	delete(t.pending, f.request.ID)
	t.timers.set(&f.timer, Never)
	t.hearShard(f.shard, o)
	switch f.purpose {
	case forTakeover:
		t.takeoverEnded(f, o)
	case forResume:
		t.resumeEnded(f, o)
	case forRelease:
		t.releaseEnded(f, o)
	case forCleanup:
		t.sweepEnded(f, o)
	case forRenewal, forQuestion, forRecheck, forRelay:
		t.extensionEnded(f, o)
	}
	switch k := t.keys[f.request.Key]; {
	case k == nil:
	case k.pending == f:
		t.candidatesAnswered(k, f, o)
	case k.pending != nil && o.Fault == wire.NoFault && len(f.request.Candidates) > 0:
		// Its line was superseded. Under overload every one may be, and the server must not pass for silent.
		k.view.note(o, t.now)
		k.view.silentSince = k.pending.request.SentAt
	}
}

// accountForCandidates works out which of a line's values the store may now have,
// besides those that it says it has granted.
func (t *Table) accountForCandidates(o *wire.Outcome) {
	r := o.Request
	for _, ticket := range r.Candidates {
		// A script that fails keeps its earlier writes, and a placeholder is filed without a word.
		inDoubt := o.Fault != wire.NoFault || o.Resent || ticket.Flags.Has(wire.Placeholder)
		switch {
		case o.Delivery != wire.NotSent && (inDoubt || o.Enqueued == ticket.Value):
			if c := t.recordMaybeStored(r.Key, ticket.Value, ticket.TTL); c != nil {
				c.releaseAgain = c.releaseAgain || o.Delivery == wire.Unknown
				c.key.view.ticketed = true
			}
		case !grantFor(o, ticket.Value):
			if c := t.findEntry(r.Key, ticket.Value); c != nil {
				t.retract(c)
			}
		}
	}
}

func grantFor(o *wire.Outcome, value string) bool {
	for i := range o.Grants {
		if g := o.Grants[i].Value; strings.HasPrefix(g, value) && (g == value || wire.EntryID(g) == value) {
			return true
		}
	}
	return false
}
