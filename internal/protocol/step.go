package protocol

import (
	"context"
	"slices"
	"time"
)

// The step script's short replies.
const (
	replyFreed    = 1 // and the line was empty
	replyHandedOn = 2 // to the first of the line, for a short lease
)

// step runs the script that every change of holder or ticket goes through.
func (s *Server) step(ctx context.Context, verb string, r *Request, p patience) (Reply, error) {
	c := s.stepCall(verb, r, true)
	err := s.do(ctx, c, r, p)
	if migrating(err) && s.needsNoHelpers(ctx, r, p) {
		resent := c.resent
		c = s.stepCall(verb, r, false)
		c.resent = resent
		err = s.do(ctx, c, r, p)
	}
	if err != nil {
		return Reply{}, err
	}
	reply, err := s.readStep(c, r)
	// An earlier send, whose reply was lost, may be why the value is gone.
	reply.Freed = reply.Freed || c.resent && verb != verbTakeover
	return reply, err
}

// needsNoHelpers reports whether the step is exclusive and nobody is queued.
// Then the lock's key alone will do, which Redis serves during a migration.
func (s *Server) needsNoHelpers(ctx context.Context, r *Request, p patience) bool {
	if sig, ok := ParseValue(r.Value); ok && sig.Mode != Exclusive {
		return false
	}
	if slices.ContainsFunc(r.Line, func(t Ticket) bool { return t.Mode != Exclusive }) {
		return false
	}
	queue, _ := HelperKeys(s.cfg.Prefix, r.Key)
	c := newScriptCall(existsScript, r.Key, urgent, 1, queue)
	return s.t.do(ctx, c, p, nil) == nil && c.Val() == int64(0)
}

func (s *Server) stepCall(verb string, r *Request, helpers bool) *call {
	args := append(make([]any, 0, 14), r.Key)
	if helpers {
		queue, group := HelperKeys(s.cfg.Prefix, r.Key)
		args = append(args, queue, group)
	}
	keys := len(args)
	args = append(args, r.Value)

	lane := urgent
	if verb == verbClaim {
		lane = 0
	}
	switch {
	case verb == verbEvict || verb == verbTakeover:
		args = append(args, verb, ownerChannel(s.cfg.Prefix, r.Value), "")
	case !r.Sent.IsZero():
		args = append(args, verb, s.channel, int64(r.Sent.Sub(s.epoch)))
	case verb == verbRest:
		args = append(args, verb, "", "")
	default:
		return newScriptCall(stepScript, r.Key, lane, keys, args...)
	}
	args = append(args, s.cfg.TicketTTL.Milliseconds(), millisecondsUp(r.Rest))
	now := time.Now() // not r.Sent, which may be from before a refused SET NX
	for _, t := range r.Line {
		args = append(args, t.Value, t.TTL.Milliseconds(), now.Sub(t.Since).Microseconds(), int(t.Mode), flagWords[t.Flags])
		if t.Flags&Whole != 0 {
			lane = s.t.durable(lane)
		}
	}
	return newScriptCall(stepScript, r.Key, lane, keys, args...)
}

// readStep passes the wins in a reply to the Handler, and returns the rest.
func (s *Server) readStep(c *call, r *Request) (Reply, error) {
	switch val := c.Val(); {
	case val == int64(replyFreed):
		return Reply{Answered: true, Freed: true}, nil
	case val == int64(replyHandedOn) && len(r.Line) > 0:
		t := r.Line[0]
		lease := min(t.TTL, s.cfg.TicketTTL.Truncate(time.Millisecond))
		s.cfg.Handler.Granted(r.Key, Grant{Value: t.Value, Sent: r.Sent, Lease: lease})
		return Reply{Answered: true, Freed: true, Holder: t.Value}, nil
	}

	in := readList(c.Val())
	reply := Reply{Answered: true, Freed: in.int() == 1, Holder: in.string(), Retry: retryAfter(in.int())}
	if filed, ok := in.ticket(r.Line); ok {
		reply.Filed = filed.Value
	}
	var err error
	for in.more() {
		t, ok := in.ticket(r.Line)
		g := Grant{Value: t.Value, Sent: r.Sent, Lease: milliseconds(in.int()), Fence: in.int(), Whole: t.Flags&Whole != 0}
		switch {
		case !ok || in.bad:
			return Reply{}, badReply(c)
		case g.Whole && c.underReplicated():
			err = ErrNotReplicated
			s.cfg.Handler.Uncertain(r.Key, t.Value)
		default:
			s.cfg.Handler.Granted(r.Key, g)
		}
	}
	if in.bad {
		return Reply{}, badReply(c)
	}
	return reply, err
}

// retryAfter turns a PTTL into the first moment at which the key is gone.
func retryAfter(pttl int64) time.Duration {
	if pttl < 0 {
		return 0
	}
	return milliseconds(pttl + 1)
}
