package redisstore

import (
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// A form is the command in which a request is sent. The reply to one form may call for another.
type form uint8

const (
	asSet        form = iota // SET NX; if the key is taken, asScript follows
	asMergeable              // asScript, or together with other releases of its batch
	asScript                 // the request's script, with all of the lock's keys
	asQueueCheck             // while a slot migrates: ask whether the lock has a queue
	asLockAlone              // while a slot migrates: the request's script, with only the lock's own key
)

// An exchange follows one request until its outcome, through however many forms that takes.
type exchange struct {
	call    batch.Call
	server  *Server
	request *wire.Request
	form    form
	refusal error // the TRYAGAIN that led to asQueueCheck
	done    func(wire.Outcome)
}

// spareExchanges reuses exchanges, which saves a quarter of what a lock allocates.
var spareExchanges = sync.Pool{New: func() any { return new(exchange) }}

func (s *Server) firstForm(r *wire.Request) form {
	isPlainRelease := r.Verb == wire.Release && len(r.Candidates) == 0 && r.MinHold == 0 && r.TicketAction == wire.KeepTicket
	switch {
	case r.Participant != nil:
		return asScript
	case s.cfg.ForeignTurns != (wire.ForeignTurns{}): // a plain SET NX would take the lock during another client's turn
		return asScript
	case r.LikelyFree:
		return asSet
	case isPlainRelease:
		return asMergeable
	}
	return asScript
}

func (e *exchange) sendAs(f form) { e.server.transport.Submit(e.prepare(f)) }

func (e *exchange) prepare(f form) *batch.Call {
	e.form = f
	e.call.Route = batch.Route{Priority: e.request.Priority, Replicated: f != asQueueCheck && needsReplicas(e.request)}
	return &e.call
}

// needsReplicas reports whether work may start or go on because of the request.
func needsReplicas(r *wire.Request) bool {
	wantsFullLease := slices.ContainsFunc(r.Candidates, func(t wire.Ticket) bool { return t.Flags.Has(wire.FullLease) })
	return wantsFullLease || extendsHold(r) || r.Verb == wire.Probe
}

// extendsHold reports whether the request keeps a lock taken for longer, or opens it to more participants.
// Finishing a hold counts too: if a failover lost that, the hold's job could run again.
func extendsHold(r *wire.Request) bool {
	if r.TTL > 0 {
		return true
	}
	if r.Participant == nil {
		return false
	}
	issuesHoldToken := r.Participant.CreatesHold && r.Verb != wire.Release
	return issuesHoldToken || r.Participant.Parking != "" || r.Participant.Finishes
}

// Encode implements batch.Owner.
func (e *exchange) Encode(c *batch.Call) {
	r, prefix := e.request, e.server.cfg.Prefix
	switch {
	case e.form == asSet:
		c.SetCommand("set", r.Key, r.Candidates[0].Value, "nx", "px", r.Candidates[0].TTL.Milliseconds())
	case e.form == asQueueCheck:
		queue, _ := wire.HelperKeys(prefix, r.Key)
		c.SetScript(existsScript, 1, queue)
	case r.Verb == wire.Probe:
		c.SetCommand("set", wire.ProbeKey(prefix, r.Key), "", "px", 1)
	case staysInHold(r):
		e.encodeHoldJoin(c)
	case r.Verb == wire.Extend || r.Verb == wire.RelayUpdate:
		e.encodeExtension(c)
	default:
		e.encodeStep(c)
	}
}

// Done implements batch.Owner. It ends the exchange, or sends the request in its next form.
//
// Most of the cases are for a cluster slot that is migrating:
//
//  1. The script names the lock, its queue and its group. Some of those do not exist, and
//     Redis cannot tell whether they have moved, so it answers TRYAGAIN.
//  2. An exclusive lock has no group. The exchange asks whether it has a queue.
//  3. If it has none, the script is sent again with the lock alone. If it has one, that would
//     pass the waiters, so the exchange ends with the TRYAGAIN and the lock table retries.
//
// A relay update changes no holder, so it skips the second step.
func (e *exchange) Done(c *batch.Call) {
	e.server.publishUnsent(c)
	succeeded := c.Fault == nil
	migrating := !succeeded && redis.IsTryAgainError(c.Fault)
	mayDropHelpers := migrating && e.form != asLockAlone && !needsHoldRecord(e.request)
	switch {
	case e.form == asSet && succeeded && c.Val() == nil: // the key is taken
		e.sendAs(asScript)
	case e.form == asQueueCheck && succeeded && c.Val() == int64(0):
		e.sendAs(asLockAlone)
	case e.form == asQueueCheck:
		c.Fault = e.refusal
		e.finish()
	case mayDropHelpers && e.request.Verb == wire.RelayUpdate:
		e.sendAs(asLockAlone)
	case mayDropHelpers && allExclusive(e.request):
		e.refusal = c.Fault
		e.sendAs(asQueueCheck)
	default:
		e.finish()
	}
}

// needsHoldRecord reports whether the request is unsafe with the lock alone. A participant
// could free the lock under another, a takeover could cut a minimum hold short, and an
// eviction could hit others than its victims.
func needsHoldRecord(r *wire.Request) bool {
	hasVictims := r.Verb == wire.Evict && r.Victims != nil
	if r.Verb == wire.Takeover || hasVictims {
		_, _, hasToken := wire.ParseHold(r.Value)
		return hasToken
	}
	return r.Participant != nil
}

// allExclusive reports whether the request's subject and all of its candidates are exclusive.
func allExclusive(r *wire.Request) bool {
	if sig, ok := wire.ParseValue(r.Value); ok && sig.Mode != wire.Exclusive {
		return false
	}
	return !slices.ContainsFunc(r.Candidates, func(t wire.Ticket) bool { return t.Mode != wire.Exclusive })
}

func (e *exchange) finish() {
	c := &e.call
	o := c.Outcome()
	o.Request = e.request
	if o.Err == nil && !e.read(&o) {
		o = wire.Outcome{Request: e.request, Delivery: wire.Unknown, Fault: wire.Transient, Err: badReply(c)}
	}
	// A failover could lose a write that the replicas lack. So without them a grant only
	// tells its waiter to ask again, and a renewal does not count.
	extended := o.Held && extendsHold(e.request)
	reliesOnWrite := len(o.Grants) > 0 || extended || e.request.Verb == wire.Probe
	if o.Err == nil && reliesOnWrite && c.UnderReplicated() {
		o.Fault, o.Err = wire.Transient, wire.ErrNotReplicated
		for i := range o.Grants {
			o.Grants[i].FullLease = false
		}
	}
	if e.done != nil {
		e.done(o)
	} else {
		e.server.cfg.Sink.Outcome(o)
	}
	// After a fault the exchange is not reused. A hook may have given up on the command
	// while go-redis still has it, and go-redis would then write into the next request.
	if o.Err == nil && !o.Resent {
		*e = exchange{}
		spareExchanges.Put(e)
	}
}

// read puts the reply into o, and reports whether it had the expected form.
func (e *exchange) read(o *wire.Outcome) bool {
	switch r := e.request; {
	case e.form == asSet:
		e.grantFirst(o, r.Candidates[0].TTL)
	case staysInHold(r):
		return e.readHoldJoin(o)
	case r.Verb == wire.Extend || r.Verb == wire.RelayUpdate:
		return e.readExtension(o)
	case r.Verb != wire.Probe:
		return e.readStep(o)
	}
	return true
}
