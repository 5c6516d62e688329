package locktable

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/store/memory/memstore"
	"github.com/weblock/weblock/internal/wire"
)

const (
	stageKey       = "doc"
	ourID          = "0a"
	otherID        = "0b"
	stageTicketTTL = 3 * time.Second
)

var errInvariant = errors.New("an invariant is broken")

// A stage is a table, a store, and between them a network that moves only when a scenario says so.
type stage struct {
	table *Table
	store memstore.Store
	now   Time
	timer Time

	waiters      map[string]*Waiter
	pending      []*exchange     // requests that have had no outcome yet
	lost         []*wire.Request // requests that were given up on, which the store may yet run
	inbox        []wire.Message  // published to the table, and not yet received
	released     map[string]bool
	lastSentAt   Time
	lastExtendID uint64

	log strings.Builder
	err error // the first failure
}

// An exchange is a request on its way, and its reply once the store has run it.
type exchange struct {
	request *wire.Request
	reply   *wire.Outcome
}

func newStage(edit func(*Config)) *stage {
	cfg := Config{CommandTimeout: 2 * time.Second, TicketTTL: stageTicketTTL, MaxWaiters: 4, MaxTotalWaiters: 8}
	if edit != nil {
		edit(&cfg)
	}
	return &stage{table: New(cfg), timer: Never, waiters: make(map[string]*Waiter), released: make(map[string]bool)}
}

// valuePattern finds values, to print each as the name of its caller.
var valuePattern = regexp.MustCompile(`locked:host=(\w+):pid=1:random=\w+:time=1:count=1`)

func valueOf(name, lockerID string) string {
	return "locked:host=" + name + ":pid=1:random=" + lockerID + ":time=1:count=1"
}

// play runs commands, and returns what happened and then the table's state.
func (s *stage) play(script string) (string, error) {
	s.log.Reset()
	played := false
	for line := range strings.Lines(script) {
		if words := strings.Fields(line); s.err == nil && words[0][0] != '#' {
			played = true
			s.command(words[0], words[1:])
		}
	}
	if played {
		state := s.table.String()
		if state == "" {
			state = "empty"
		}
		for line := range strings.Lines(state) {
			s.printf("| %s", strings.TrimSuffix(line, "\n"))
		}
	}
	return valuePattern.ReplaceAllString(s.log.String(), "$1"), s.err
}

func (s *stage) printf(format string, args ...any) { fmt.Fprintf(&s.log, format+"\n", args...) }

func (s *stage) failf(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
}

// step gives the table an input, as the driver would. Each input comes 1 ms after the last,
// so the table never has to adjust a send time, and times print as round numbers.
func (s *stage) step(in Input) {
	s.now = s.now.Add(time.Millisecond)
	s.stepNow(in)
}

func (s *stage) stepNow(in Input) {
	var effects Effects
	s.table.Step(s.now, in, &effects)
	for _, e := range effects {
		s.carryOut(e)
	}
	if err := s.table.Verify(); err != nil {
		s.failf("%w: %w", errInvariant, err)
	}
}

// sleep moves the clock, with a Tick whenever the table has asked for one.
func (s *stage) sleep(d time.Duration) {
	end := s.now.Add(d)
	for s.timer <= end && s.err == nil {
		s.now, s.timer = max(s.now, s.timer), Never
		s.stepNow(Tick{})
	}
	s.now = end
}

func (s *stage) carryOut(e Effect) {
	switch e.Kind {
	case SetTimer:
		s.timer = e.At
	case Send:
		s.send(e.Request)
	case Joined, Attempted, Extended: // only for the metrics
	case Admit:
		s.printf("admit %v%s", e.Waiter.call.Caller, only(e.Waiter.hold.Fence != 0, " fence=", e.Waiter.hold.Fence-int64(storeEpoch)))
	case Slow, TookOver:
		s.printf("%v: %v%s", e.Kind, e.Waiter.call.Caller, only(e.Holder != "", " from ", e.Holder))
	default:
		s.printf("%v %v: %v", e.Kind, e.Waiter.call.Caller, e.Reason)
	}
}

func (s *stage) send(r *wire.Request) {
	s.pending = append(s.pending, &exchange{request: r})
	if r.SentAt <= s.lastSentAt {
		s.failf("request %d has no later send time than the one before", r.ID)
	}
	s.lastSentAt = r.SentAt
	var candidates []string
	for _, t := range r.Candidates {
		candidates = append(candidates, t.Value+only(t.Flags != 0, "/", t.Flags))
		if s.released[t.Value] {
			s.failf("request %d has a candidate whose value has been released", r.ID)
		}
	}
	if r.Verb == wire.Release {
		s.released[r.Value] = true
	}
	s.printf("send %d: %v%s%s%s%s", r.ID, r.Verb, only(r.Value != "", " ", r.Value), only(r.TTL > 0, " ttl=", r.TTL),
		only(r.MinHold > 0, " min-hold=", r.MinHold), only(r.TicketAction == wire.ReplaceTicket || candidates != nil, " ", candidates))
}

// only returns the label and the value if ok, and otherwise "".
func only(ok bool, label string, value any) string {
	if !ok {
		return ""
	}
	return label + fmt.Sprint(value)
}

const storeEpoch = memstore.Micros(1e15)

func (s *stage) storeNow() memstore.Micros { return storeEpoch + memstore.Micros(s.now/1000) }

// apply has the store run a request from the table or from the other locker.
func (s *stage) apply(lockerID string, sent Time, r *wire.Request) wire.Outcome {
	o, posts := s.store.Apply(s.storeNow(), memstore.Sender{Channel: wire.Channel("", lockerID), Sent: sent}, r)
	for _, post := range posts {
		if post.Channel == wire.Channel("", ourID) {
			s.inbox = append(s.inbox, post.Message)
			s.printf("store publishes: %s%s", post.Kind, only(post.Value != "", " ", post.Value))
		}
	}
	return o
}
