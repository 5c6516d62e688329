package batch

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/wire"
)

// A Call is one command on its way to Redis.
type Call struct {
	redis.Cmd
	inline [7]any         // the arguments of the commonest commands, in the same allocation
	self   [1]redis.Cmder // the call as a list, which a pipeline takes without allocating one

	Key   string // picks the server
	Route Route
	Owner Owner

	Fault  error // why it failed; redis.Nil is no fault
	Resent bool  // an earlier send may have been applied

	script    *Script
	expires   time.Time // not worth sending after this
	abandoned atomic.Bool
	acked     bool // enough replicas have it
}

// An Owner is whoever submitted a Call. Its methods run on a worker, and must not block.
type Owner interface {
	// Encode sets the command, just before it is sent.
	Encode(*Call)
	// Done is called once, when the call has ended, sent or not.
	Done(*Call)
}

// Then is the Owner of a Call whose command is set already.
type Then func(*Call)

// Encode implements Owner.
func (Then) Encode(*Call) {}

// Done implements Owner.
func (then Then) Done(c *Call) { then(c) }

// A Route picks a lane. Each priority has its own, so that a flood of polls never
// delays a caller's first request, nor a flood of those a release.
type Route struct {
	Priority   wire.Priority
	Replicated bool // follow it with WAIT, if replica acks are configured
}

// A Script is Lua that a Call can run.
type Script struct {
	source, sha any // as command arguments, boxed once
}

// NewScript returns a Script with this source.
func NewScript(source string) *Script {
	return &Script{source: source, sha: redis.NewScript(source).Hash()}
}

// NewCall returns a Call of one command.
func NewCall(key string, r Route, args ...any) *Call {
	c := &Call{Key: key, Route: r}
	c.SetCommand(args...)
	return c
}

// NewScriptCall returns a Call that runs s with args, of which the first few are keys.
func NewScriptCall(s *Script, key string, r Route, keys int, args ...any) *Call {
	c := &Call{Key: key, Route: r}
	c.SetScript(s, keys, args...)
	return c
}

// SetCommand makes c send args.
func (c *Call) SetCommand(args ...any) {
	c.script = nil
	c.setArgs(append(c.inline[:0], args...))
}

// SetScript makes c run s with args, of which the first few are keys.
func (c *Call) SetScript(s *Script, keys int, args ...any) {
	all := c.inline[:0]
	if n := 3 + len(args); n > len(c.inline) {
		all = make([]any, 0, n)
	}
	c.script = s
	c.setArgs(append(append(all, "evalsha", s.sha, keys), args...))
}

func (c *Call) setArgs(args []any) {
	c.Cmd = *redis.NewCmd(context.Background(), args...)
}

// NoRetry stops go-redis from resending unseen: a release must know whether its
// "not mine" answers the first send.
func (*Call) NoRetry() bool { return true }

// Outcome returns how the call went, apart from its reply.
func (c *Call) Outcome() wire.Outcome {
	o := wire.Outcome{Err: c.Fault, Resent: c.Resent}
	if c.Fault == nil {
		return o
	}
	if o.Fault = wire.Transient; Permanent(c.Fault) {
		o.Fault = wire.Permanent
	}
	switch {
	case unsent(c.Fault) && !c.Resent:
		o.Delivery = wire.NotSent
	case Unanswered(c.Fault):
		o.Delivery = wire.Unknown
	}
	return o
}

// UnderReplicated reports whether c asked for replicas and got too few.
func (c *Call) UnderReplicated() bool { return c.Route.Replicated && !c.acked }

func (c *Call) wanted(now time.Time) bool { return now.Before(c.expires) && !c.abandoned.Load() }

// prepareResend prepares c for another send, if that is likely to help at once.
// A missing script is always sent. Another connection is tried only if reconnect is set.
func (c *Call) prepareResend(reconnect bool) bool {
	switch {
	case c.Fault == nil || !c.wanted(time.Now()):
		return false
	case c.script != nil && redis.HasErrorPrefix(c.Fault, "NOSCRIPT"):
		c.setArgs(append([]any{"eval", c.script.source}, c.Args()[2:]...))
		c.script = nil
		return true
	case !reconnect:
		return false
	case brokenConnection(c.Fault):
		c.Resent = true
	case !redis.IsReadOnlyError(c.Fault): // go-redis has dropped that connection
		return false
	}
	c.setArgs(c.Args())
	return true
}

// recordFault takes the result from go-redis.
func (c *Call) recordFault() {
	if c.Fault = OwnError(c.Err()); errors.Is(c.Fault, redis.Nil) {
		c.Fault = nil
	}
}
