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

// story is the trace, and then the tables as they stand.
func (w *world) story() string {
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
	s.add(r.MinHold > 0, "rest=", r.MinHold)
	s.add(r.LikelyFree, "nx")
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
	s.add(o.Enqueued != "", "filed=", o.Enqueued)
	s.add(o.Holder != "", "holder=", o.Holder)
	s.add(o.OldestOtherWait != 0, "rival=", o.OldestOtherWait)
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
	spec := j.spec
	s := words{fmt.Sprintf("%s ttl=%v wait=%v work=%v", j.key, spec.TTL, spec.MaxWait, j.work)}
	s.add(spec.Mode == wire.Shared, "shared")
	s.add(spec.Mode > wire.Exclusive, "limit=", spec.Mode)
	s.add(spec.MaxAttempts > 0, "attempts=", spec.MaxAttempts)
	s.add(spec.OutageLimit > 0, "outage=", spec.OutageLimit)
	s.add(spec.MaxHold > 0, "renews=", spec.MaxHold)
	s.add(spec.MinHold > 0, "minHold=", spec.MinHold)
	s.add(spec.Relay, "relay=", spec.RelaySlack)
	s.add(spec.Fenced, "fenced")
	s.add(spec.Barging, "barging")
	s.add(spec.Takeover, "takeover")
	s.add(j.use == locktable.Detached, "detached")
	s.add(j.use == locktable.MultiKey, "pinned=", j.pinned)
	s.add(j.patience > 0, "patience=", j.patience)
	return s.String()
}
