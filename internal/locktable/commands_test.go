package locktable

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// This file has the commands of a scenario. testdata/README.md lists them.

func (s *stage) command(name string, args []string) {
	first := strings.Join(args[:min(len(args), 1)], "")
	switch name {
	case "new":
		*s = *newStage(func(c *Config) { c.RequireFullLease, c.Unordered = first == "replica-acks", first == "unordered" })
	case "join":
		s.join(first, args[1:])
	case "resume", "run":
		s.resume(first, name == "run", slices.Contains(args, "takeover"))
	case "fail":
		s.step(Release{Waiter: s.waiters[first], KeepParking: true})
	case "lend":
		s.step(Lend{Waiter: s.waiters[first], Digest: stageDigest, Park: s.duration(args[1])})
	case "begin":
		s.step(Begin{s.waiters[first]})
	case "release":
		s.step(Release{Waiter: s.waiters[first]})
	case "cancel":
		s.step(Cancel{s.waiters[first]})
	case "extend":
		s.lastExtendID++
		s.step(Extend{Waiter: s.waiters[first], TTL: s.duration(args[1]), ID: s.lastExtendID})
	case "close":
		s.step(Close{})
	case "abort":
		s.step(Abort{})
	case "resubscribe":
		s.inbox = nil
		s.step(Subscribed{})
	case "sleep":
		s.sleep(s.duration(first))
	case "pause":
		s.now = s.now.Add(s.duration(first))
	case "receive":
		s.receive(first)
	case "apply", "answer", "resend", "lose", "reject":
		s.move(name, first)
	case "apply-lost":
		s.applyLost()
	case "other":
		s.other(first, args[1])
	case "delete":
		s.store.Delete(s.storeNow(), stageKey)
	case "store":
		state := s.store.Inspect(s.storeNow(), stageKey)
		s.printf("store has: holders %v, tickets %v", valuesOf(state.Holders), valuesOf(state.Waiters))
	default:
		s.failf("no such command: %s", name)
	}
}

func valuesOf(entries []wire.Entry) (values []string) {
	for _, e := range entries {
		value, _, inMinHold := strings.Cut(e.Value, ":rest=")
		values = append(values, value+only(inMinHold, " ", "in min-hold"))
	}
	return values
}

func (s *stage) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		s.failf("%w", err)
	}
	return d
}

type callerName string

func (n callerName) String() string { return string(n) }

const stageDigest = "dddddddddddddddddddddddddddddddd"

func (s *stage) resume(name string, run, takeover bool) {
	opts := &Options{Mode: wire.Exclusive, TTL: 10 * time.Second, MaxWait: time.Minute, FirstBackoff: time.Minute, MaxBackoff: time.Minute}
	if takeover {
		opts.Takeover, opts.MaxWait = true, 500*time.Millisecond
	}
	s.waiters[name] = NewWaiter(Call{
		Caller: callerName(name), Options: opts, Key: stageKey, Deadline: s.now.Add(opts.MaxWait), ContextEnd: Never,
		Resume: &HoldRef{Digest: stageDigest, ParticipantID: ourID + "." + name, Run: run},
	})
	s.step(Join{s.waiters[name]})
}

func (s *stage) join(name string, options []string) {
	opts := &Options{Mode: wire.Exclusive, TTL: 10 * time.Second, MaxWait: time.Minute, FirstBackoff: time.Minute, MaxBackoff: time.Minute}
	call := Call{Caller: callerName(name), Options: opts, Key: stageKey, Value: valueOf(name, ourID), Since: s.now.Add(time.Millisecond), ContextEnd: Never}
	switches := map[string]*bool{"fenced": &opts.Fenced, "barging": &opts.Barging, "takeover": &opts.Takeover, "relay": &opts.Relay}
	durations := map[string]*time.Duration{
		"ttl": &opts.TTL, "wait": &opts.MaxWait, "renew": &opts.MaxHold, "min-hold": &opts.MinHold, "outage": &opts.OutageLimit,
	}
	for _, option := range options {
		switch name, text, _ := strings.Cut(option, "="); {
		case switches[name] != nil:
			*switches[name] = true
		case durations[name] != nil:
			*durations[name] = s.duration(text)
		case name == "shared":
			opts.Mode = wire.Shared
		case name == "limit":
			opts.Mode = wire.Mode(s.number(text))
		case name == "detached":
			call.Usage = Manual
		case name == "multi-key":
			call.Usage, call.Parent = MultiKey, new(MultiKeyCall)
		default:
			s.failf("no such option: %s", option)
		}
	}
	if opts.Relay {
		call.Value = wire.RelayValue(call.Value, name, 0)
	}
	call.Deadline = call.Since.Add(opts.MaxWait)
	s.waiters[name] = NewWaiter(call)
	s.step(Join{s.waiters[name]})
}

func (s *stage) number(text string) uint64 {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		s.failf("%w", err)
	}
	return n
}

// receive delivers the oldest message, or with "last" the newest.
func (s *stage) receive(which string) {
	if len(s.inbox) == 0 {
		s.failf("no message is on its way")
		return
	}
	i := 0
	if which == "last" {
		i = len(s.inbox) - 1
	}
	m := s.inbox[i]
	s.inbox = slices.Delete(s.inbox, i, i+1)
	s.step(Message{m})
}

// move takes the request with this number, or else the oldest, one step further on its
// way. how is the scenario's command, which says what happens to it.
func (s *stage) move(how, number string) {
	i := slices.IndexFunc(s.pending, func(p *exchange) bool { return number == "" || p.request.ID == s.number(number) })
	if i < 0 {
		s.failf("%s %s: no such request is on its way", how, number)
		return
	}
	p := s.pending[i]
	run := func() {
		o := s.apply(ourID, p.request.SentAt, p.request)
		p.reply = &o
	}
	switch how {
	case "apply":
		run()
		return
	case "answer":
		if p.reply == nil {
			run()
		}
	case "resend":
		run()
		run()
		p.reply.Resent = true
	case "lose":
		s.step(Outcome{wire.Outcome{Request: p.request, Delivery: wire.Unknown, Fault: wire.Transient, Err: wire.ErrNoAnswer}})
		s.pending, s.lost = slices.Delete(s.pending, i, i+1), append(s.lost, p.request)
		return
	case "reject":
		p.reply = &wire.Outcome{Request: p.request, Fault: wire.Permanent, Err: errors.New("NOPERM")}
	}
	s.pending = slices.Delete(s.pending, i, i+1)
	s.step(Outcome{*p.reply})
}

// applyLost has the store run the oldest request that was lost. Nobody receives the reply.
func (s *stage) applyLost() {
	if len(s.lost) == 0 {
		s.failf("no request has been lost")
		return
	}
	s.apply(ourID, s.lost[0].SentAt, s.lost[0])
	s.lost = s.lost[1:]
}

// other makes a request of another locker, which takes no time. That locker's callers
// are exclusive, and hold for a minute.
func (s *stage) other(verb, name string) {
	s.now = s.now.Add(time.Millisecond)
	r := &wire.Request{Key: stageKey, Value: valueOf(name, otherID), Mode: wire.Exclusive, SentAt: s.now, TicketTTL: time.Minute}
	switch verb {
	case "acquire":
		r.Verb, r.TicketAction = wire.Acquire, wire.ReplaceTicket
		r.Candidates = []wire.Ticket{{Value: r.Value, TTL: time.Minute, Since: s.now, Mode: wire.Exclusive}}
	case "release":
		r.Verb = wire.Release
	case "evict":
		r.Verb, r.Value = wire.Evict, s.waiters[name].call.Value
	default:
		s.failf("the other locker cannot %s", verb)
	}
	s.apply(otherID, s.now, r)
}
