package deterministic

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

var valueHead = regexp.MustCompile(`locked:host=(\w+):pid=\d+:random=\w+:time=\d+:count=(\d+)(:limit=\d+)?`)

// shorten writes each value in the text as its caller's name, such as p2.17.
func shorten(text string) string { return valueHead.ReplaceAllString(text, "$1.$2") }

// fullTrace is the trace, and then the tables as they stand.
func (w *world) fullTrace() string {
	text := strings.Join(w.trace, "\n") + "\n"
	for _, l := range w.lockers {
		text += fmt.Sprintf("%v, whose clock says %v:\n%v", l, l.clock(), l.table)
	}
	return shorten(text)
}

// words joins the parts that are wanted.
type words []string

func (s *words) add(wanted bool, parts ...any) {
	if wanted {
		*s = append(*s, fmt.Sprint(parts...))
	}
}

func (s words) String() string { return strings.Join(s, " ") }

func describeRequest(r *wire.Request) string {
	s := words{fmt.Sprintf("#%d %v %s", r.ID, r.Verb, r.Key)}
	s.add(r.Value != "", r.Value)
	s.add(r.TTL > 0, "ttl=", r.TTL)
	s.add(r.MinHold > 0, "minHold=", r.MinHold)
	s.add(r.LikelyFree, "nx")
	if p := r.Participant; p != nil {
		s.add(true, "hold=", strings.TrimLeft(p.Digest, "0"), " as ", p.ID)
		s.add(p.CreatesHold, "creates")
		s.add(p.Parking != "", "park=", p.Park)
		s.add(p.EndsParkings, "endsParkings")
	}
	s.add(r.TicketAction != wire.KeepTicket, r.TicketAction)
	for _, t := range r.Candidates {
		s.add(true, "[", t.Value, " ", t.Flags, "]")
	}
	return s.String()
}

func describe(o *wire.Outcome) string {
	s := words{describeRequest(o.Request) + ":"}
	s.add(o.Fault != wire.NoFault, o.Delivery, ", ", o.Fault)
	s.add(o.Resent, "resent")
	s.add(o.Held, "held")
	for _, g := range o.Grants {
		s.add(true, "grants ", g.Value, " for ", g.Lease)
	}
	s.add(o.Enqueued != "", "enqueued=", o.Enqueued)
	s.add(o.Holder != "", "holder=", o.Holder)
	s.add(o.OldestOtherWait != 0, "oldestOtherWait=", o.OldestOtherWait)
	return s.String()
}

func describeInput(in locktable.Input) string {
	switch in := in.(type) {
	case locktable.Outcome:
		return describe(&in.Outcome)
	case locktable.Message:
		return fmt.Sprintf("%s %s for %v from %v", in.Kind, in.Value, in.Lease, in.SentAt)
	}
	return fmt.Sprintf("%T", in)
}

func (j *job) String() string {
	opts := j.opts
	s := words{fmt.Sprintf("%s ttl=%v wait=%v work=%v", j.key, opts.TTL, opts.MaxWait, j.work)}
	s.add(opts.Mode == wire.Shared, "shared")
	s.add(opts.Mode > wire.Exclusive, "limit=", opts.Mode)
	s.add(opts.MaxAttempts > 0, "attempts=", opts.MaxAttempts)
	s.add(opts.OutageLimit > 0, "outage=", opts.OutageLimit)
	s.add(opts.MaxHold > 0, "renews=", opts.MaxHold)
	s.add(opts.MinHold > 0, "minHold=", opts.MinHold)
	s.add(opts.Relay, "relay=", opts.RelaySlack)
	s.add(opts.Fenced, "fenced")
	s.add(opts.Barging, "barging")
	s.add(opts.Takeover, "takeover")
	s.add(j.usage == locktable.Manual, "detached")
	s.add(j.usage == locktable.MultiKey, "otherKeysWait=", j.otherKeysWait)
	s.add(j.releasesInBackground, "background")
	s.add(j.resumes > 0, "resumes")
	s.add(j.lendsAfter > 0, "lendsAfter=", j.lendsAfter)
	s.add(j.parks > 0, "parks=", j.parks)
	s.add(j.keepsParking, "keepsParking")
	s.add(j.contextLasts > 0, "contextLasts=", j.contextLasts)
	return s.String()
}
