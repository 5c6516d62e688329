package redisstore

import (
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/batch"
	"github.com/weblock/weblock/internal/wire"
)

// A form is the command in which a request is sent. A reply may call for another.
type form uint8

const (
	asSet       form = iota // SET NX; if the key is taken, asScript follows
	asMergeable             // asScript, or together with other releases of its batch
	asScript
	// While a slot migrates Redis refuses a script on keys of which some are absent.
	// An exclusive request can do without its helper keys, if nobody is queued.
	asQueueCheck
	asLockAlone
)

// An exchange is one request on its way through its forms.
type exchange struct {
	call    batch.Call
	server  *Server
	request *wire.Request
	form    form
	refusal error // the TRYAGAIN that led to asQueueCheck
	done    func(wire.Outcome)
}

// spareExchanges saves a quarter of what a lock allocates.
var spareExchanges = sync.Pool{New: func() any { return new(exchange) }}

func (s *Server) firstForm(r *wire.Request) form {
	switch {
	case r.Party != nil:
		return asScript
	case s.cfg.Turns != (wire.Turns{}): // a bare SET NX would take the other clients' gap
		return asScript
	case r.LikelyFree:
		return asSet
	case r.Verb == wire.Release && len(r.Line) == 0 && r.Rest == 0 && r.Filing == wire.Keep:
		return asMergeable
	}
	return asScript
}

func (e *exchange) sendAs(f form) {
	e.form = f
	e.call.Route = batch.Route{Priority: e.request.Priority, Replicated: f != asQueueCheck && needsReplicas(e.request)}
	e.server.transport.Submit(&e.call)
}

// needsReplicas reports whether work may start or go on because of the request.
func needsReplicas(r *wire.Request) bool {
	return r.Verb == wire.Probe || extendsHold(r) || slices.ContainsFunc(r.Line, func(t wire.Ticket) bool { return t.Flags.Has(wire.Whole) })
}

// extendsHold reports whether the request keeps a lock taken for longer, or for more parties.
func extendsHold(r *wire.Request) bool {
	p := r.Party
	return r.TTL > 0 || p != nil && (p.Parking != "" || p.Founds && r.Verb != wire.Release)
}

// Encode implements batch.Owner.
func (e *exchange) Encode(c *batch.Call) {
	r, prefix := e.request, e.server.cfg.Prefix
	switch {
	case e.form == asSet:
		c.SetCommand("set", r.Key, r.Line[0].Value, "nx", "px", r.Line[0].TTL.Milliseconds())
	case e.form == asQueueCheck:
		queue, _ := wire.HelperKeys(prefix, r.Key)
		c.SetScript(existsScript, 1, queue)
	case r.Verb == wire.Probe:
		c.SetCommand("set", wire.ProbeKey(prefix, r.Key), "", "px", 1)
	case staysInHold(r):
		e.encodeHoldJoin(c)
	case r.Verb == wire.Extend || r.Verb == wire.Swap:
		e.encodeExtension(c)
	default:
		e.encodeStep(c)
	}
}

// Done implements batch.Owner.
func (e *exchange) Done(c *batch.Call) {
	e.server.publishUnsent(c)
	switch migrating := c.Fault != nil && redis.IsTryAgainError(c.Fault); {
	case e.form == asSet && c.Fault == nil && c.Val() == nil:
		e.sendAs(asScript)
	case e.form == asQueueCheck && c.Fault == nil && c.Val() == int64(0):
		e.sendAs(asLockAlone)
	case e.form == asQueueCheck:
		c.Fault = e.refusal
		e.finish()
	case needsHoldRecord(e.request):
		e.finish()
	case migrating && e.form != asLockAlone && e.request.Verb == wire.Swap:
		e.sendAs(asLockAlone)
	case migrating && e.form != asLockAlone && allExclusive(e.request):
		e.refusal = c.Fault
		e.sendAs(asQueueCheck)
	default:
		e.finish()
	}
}

// needsHoldRecord reports whether the request is unsafe with the lock alone. A party could
// free the lock under another, and a takeover could cut a minimum hold short.
func needsHoldRecord(r *wire.Request) bool {
	if r.Verb == wire.Takeover {
		_, _, hasToken := wire.ParseHold(r.Value)
		return hasToken
	}
	return r.Party != nil
}

func allExclusive(r *wire.Request) bool {
	if sig, ok := wire.ParseValue(r.Value); ok && sig.Mode != wire.Exclusive {
		return false
	}
	return !slices.ContainsFunc(r.Line, func(t wire.Ticket) bool { return t.Mode != wire.Exclusive })
}

func (e *exchange) finish() {
	c := &e.call
	o := c.Outcome()
	o.Request = e.request
	if o.Err == nil && !e.read(&o) {
		o = wire.Outcome{Request: e.request, Delivery: wire.Unknown, Fault: wire.Transient, Err: badReply(c)}
	}
	// Without its replicas a grant is only a wake-up, and a renewal does not count.
	if o.Err == nil && c.UnderReplicated() && (len(o.Grants) > 0 || o.Held && extendsHold(e.request) || e.request.Verb == wire.Probe) {
		o.Fault, o.Err = wire.Transient, wire.ErrNotReplicated
		for i := range o.Grants {
			o.Grants[i].Whole = false
		}
	}
	if e.done != nil {
		e.done(o)
	} else {
		e.server.cfg.Sink.Outcome(o)
	}
	// After a fault, a hook that gave up on the command may have left go-redis holding it.
	if o.Err == nil && !o.Resent {
		*e = exchange{}
		spareExchanges.Put(e)
	}
}

// read puts the reply into o, and reports whether it had the expected form.
func (e *exchange) read(o *wire.Outcome) bool {
	switch r := e.request; {
	case e.form == asSet:
		e.grantFirst(o, r.Line[0].TTL)
	case staysInHold(r):
		return e.readHoldJoin(o)
	case r.Verb == wire.Extend || r.Verb == wire.Swap:
		return e.readExtension(o)
	case r.Verb != wire.Probe:
		return e.readStep(o)
	}
	return true
}
