package redisstore

import (
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/batch"
	"github.com/weblock/weblock/internal/wire"
)

// The step script's short replies.
const (
	replyFreed    int64 = 1 // and the line was empty
	replyHandedOn int64 = 2 // to the first of the line, for a short lease, with nobody else queued
)

// These are command arguments, boxed once.
var (
	verbWords = [...]any{wire.Claim: "claim", wire.Release: "release", wire.Evict: "evict", wire.Takeover: "takeover"}
	flagWords = func() (words [wire.FlagSets]any) {
		for flags := range words {
			words[flags] = wire.Flags(flags).String()
		}
		return words
	}()
)

// encodeStep calls the script that every change of holder or ticket goes through.
func (e *exchange) encodeStep(c *batch.Call) {
	r, s := e.request, e.server
	args := append(make([]any, 0, 14), r.Key)
	if e.form != asLockAlone {
		queue, group := wire.HelperKeys(s.cfg.Prefix, r.Key)
		args = append(args, queue, group)
	}
	parties := e.mayEndHold()
	if parties {
		args = append(args, wire.PartiesKey(s.cfg.Prefix, r.Key))
	}
	keys := len(args)
	args = append(args, r.Value)

	verb, options := verbWords[r.Verb], any(0)
	if r.Rest > 0 {
		verb = "rest"
	}
	if turns := s.cfg.Turns; parties || r.Rest > 0 || r.Slack > 0 || turns != (wire.Turns{}) {
		options = fmt.Sprintf("%d %d %d %d", wire.MillisecondsUp(r.Rest), r.Slack.Microseconds(), turns.Every.Milliseconds(), turns.Gap.Milliseconds())
	}
	switch {
	case r.Verb == wire.Evict || r.Verb == wire.Takeover:
		args = append(args, verb, wire.OwnerChannel(s.cfg.Prefix, r.Value), "")
	case r.Filing == wire.Replace:
		args = append(args, verb, s.channel, int64(r.Stamp))
	case r.Filing == wire.Withdraw:
		args = append(args, verb, s.channel, "")
	case options != any(0):
		args = append(args, verb, "", "")
	default:
		c.SetScript(stepScript, keys, args...)
		return
	}
	args = append(args, r.Life.Milliseconds(), options)
	now := s.cfg.Now() // not the stamp: the request may have waited in its lane, or for a refused SET NX
	for _, t := range r.Line {
		args = append(args, t.Value, t.TTL.Milliseconds(), now.Sub(t.Since).Microseconds(), int(t.Mode), flagWords[t.Flags])
	}
	if parties {
		c.SetScript(holdLeaveScript, keys, append(args, participantArg(r))...)
		return
	}
	c.SetScript(stepScript, keys, args...)
}

func (e *exchange) readStep(o *wire.Outcome) bool {
	r := e.request
	switch val := e.call.Val(); {
	case val == replyFreed:
		o.Held = true
		return true
	case val == replyHandedOn && len(r.Line) > 0:
		o.Held, o.Surveyed = true, true
		e.grantFirst(o, min(r.Line[0].TTL, r.Life.Truncate(time.Millisecond)))
		return true
	}
	in := readList(e.call.Val())
	o.Held, o.Holder, o.Retry = in.int() == 1, in.string(), wire.RetryAfter(in.int())
	if filed, ok := in.candidate(r.Line); ok {
		o.Filed = filed.Value
	}
	if len(in.items) == 1 {
		o.Crowd = int(in.int())
	}
	for in.more() {
		t, ok := in.candidate(r.Line)
		if !ok {
			return false
		}
		o.Grants = append(o.Grants, wire.Grant{
			Value: t.Value, Stamp: r.Stamp, Lease: wire.Milliseconds(in.int()), Fence: in.int(), Whole: t.Flags.Has(wire.Whole),
		})
	}
	return !in.bad
}

func (e *exchange) grantFirst(o *wire.Outcome, lease time.Duration) {
	t := &e.request.Line[0]
	o.Holder = t.Value
	o.Grants = []wire.Grant{{Value: t.Value, Stamp: e.request.Stamp, Lease: lease, Whole: t.Flags.Has(wire.Whole)}}
}
