package redisstore

import (
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// The replies that lua/shortcuts.lua may give in place of the step script's list.
const (
	// replyReleased says that the subject held, and that the request had no candidates.
	replyReleased int64 = 1
	// replyPassedToSuccessor says that the subject held, that no other locker waits, and
	// that the request's one candidate now holds under a provisional lease.
	replyPassedToSuccessor int64 = 2
)

// These arguments are converted to interface values once, which saves each request the allocations.
var (
	noOptions any = 0

	verbWords = [...]any{wire.Acquire: "acquire", wire.Release: "release", wire.Evict: "evict", wire.Takeover: "takeover"}
	flagWords = func() (words [wire.FlagSets]any) {
		for flags := range words {
			words[flags] = wire.Flags(flags).String()
		}
		return words
	}()
)

// encodeStep calls the step script. lua/step_args.lua names the same arguments in the same order.
func (e *exchange) encodeStep(c *batch.Call) {
	r, s := e.request, e.server
	withRecord := e.mayEndHold()

	args := append(make([]any, 0, 14), r.Key)
	if e.form != asLockAlone {
		queue, group := wire.HelperKeys(s.cfg.Prefix, r.Key)
		args = append(args, queue, group)
	}
	if withRecord {
		args = append(args, wire.ParticipantsKey(s.cfg.Prefix, r.Key))
	}
	keyCount := len(args)

	subject, verb, options := r.Value, stepVerb(r), s.stepOptions(r)
	var channel, sentAt any = "", ""
	switch {
	case r.Verb == wire.Evict || r.Verb == wire.Takeover:
		channel = wire.OwnerChannel(s.cfg.Prefix, subject)
	case r.TicketAction == wire.ReplaceTicket:
		channel, sentAt = s.channel, int64(r.SentAt)
	case r.TicketAction == wire.WithdrawTicket:
		channel = s.channel
	case options == noOptions && !withRecord: // a plain release, for which the script's defaults are right
		c.SetScript(stepScript, keyCount, append(args, subject)...)
		return
	}
	ticketTTLMs := r.TicketTTL.Milliseconds()
	args = append(args, subject, verb, channel, sentAt, ticketTTLMs, options)

	// The request may have waited to be sent, so the time waited is not counted up to its own send time.
	now := s.cfg.Now()
	for _, candidate := range r.Candidates {
		ttlMs, waitedUs := candidate.TTL.Milliseconds(), now.Sub(candidate.Since).Microseconds()
		limit, flags := int(candidate.Mode), flagWords[candidate.Flags]
		args = append(args, candidate.Value, ttlMs, waitedUs, limit, flags)
	}

	if withRecord {
		c.SetScript(holdLeaveScript, keyCount, append(args, participantArg(r))...)
		return
	}
	c.SetScript(stepScript, keyCount, args...)
}

func stepVerb(r *wire.Request) any {
	if r.MinHold > 0 {
		return "min_hold"
	}
	return verbWords[r.Verb]
}

// stepOptions packs the numbers that most requests leave at 0 into one argument.
func (s *Server) stepOptions(r *wire.Request) any {
	turns := s.cfg.ForeignTurns
	if r.MinHold <= 0 && r.PlaceholderSlack <= 0 && turns == (wire.ForeignTurns{}) {
		return noOptions
	}
	minHoldMs, placeholderSlackUs := wire.MillisecondsUp(r.MinHold), r.PlaceholderSlack.Microseconds()
	turnEveryMs, turnGapMs := turns.Every.Milliseconds(), turns.Gap.Milliseconds()
	return fmt.Sprintf("%d %d %d %d", minHoldMs, placeholderSlackUs, turnEveryMs, turnGapMs)
}

// readStep reads the reply that lua/step.lua describes, and reports whether it had that form.
func (e *exchange) readStep(o *wire.Outcome) bool {
	r := e.request
	switch val := e.call.Val(); {
	case val == replyReleased:
		o.Held = true
		return true
	case val == replyPassedToSuccessor && len(r.Candidates) > 0:
		o.Held, o.QueueChecked = true, true
		e.grantFirst(o, min(r.Candidates[0].TTL, r.TicketTTL.Truncate(time.Millisecond)))
		return true
	}

	in := readList(e.call.Val())
	subjectHeld := in.int()
	o.Held, o.Finished = subjectHeld != 0, subjectHeld == leftFinishedHold
	o.Holder, o.HoldState = in.holder()
	o.RetryAfter = wire.RetryAfter(in.int())
	if enqueued, ok := in.candidate(r.Candidates); ok {
		o.Enqueued = enqueued.Value
	}
	if endsInQueueSize := len(in.items) == 1; endsInQueueSize {
		o.WaitingLockers = int(in.int())
	}
	for in.more() {
		granted, ok := in.candidate(r.Candidates)
		if !ok {
			return false
		}
		leaseMs, fencingToken := in.int(), in.int()
		o.Grants = append(o.Grants, wire.Grant{
			Value: granted.Value, SentAt: r.SentAt, Lease: wire.Milliseconds(leaseMs), Fence: fencingToken, FullLease: granted.Flags.Has(wire.FullLease),
		})
	}
	return !in.bad
}

// grantFirst records that the request's first candidate holds, for a reply that says no more than that.
func (e *exchange) grantFirst(o *wire.Outcome, lease time.Duration) {
	t := &e.request.Candidates[0]
	o.Holder = t.Value
	o.Grants = []wire.Grant{{Value: t.Value, SentAt: e.request.SentAt, Lease: lease, FullLease: t.Flags.Has(wire.FullLease)}}
}
