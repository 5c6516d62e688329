package combinations

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// A history is what happened in one run. Its times count from the start of the run,
// and are never for what did not happen.
type history struct {
	*plan
	claims    []*claim
	holds     []*hold // in the order in which their work began
	parkings  []*parking
	samples   []*sample
	evictions []eviction
	strays    []stray
	leftovers []string // what remained after the last call, or after Close
	failures  []error  // of a constructor, a script, Inspect or the link
	trace     []traceLine
}

type interval struct{ from, to time.Duration }

func (i interval) contains(t time.Duration) bool { return i.from <= t && t < i.to }

func (i interval) overlaps(from, to time.Duration) bool { return i.from <= to && from <= i.to }

// A process is one locker.
type process struct {
	name                string
	outage              outage
	closeAt, closeLimit time.Duration

	locker *weblocker.WebLocker
	lag    lag // the latest
	// faults last from when the link spoiled something until the locker must have recovered.
	faults []interval
}

func (p *process) String() string { return p.name }

func (p *process) hadFault(from, to time.Duration) bool {
	return slices.ContainsFunc(p.faults, func(f interval) bool { return f.overlaps(from, to) })
}

// recoveredAfter returns the first time from t on that no fault affects.
func (p *process) recoveredAfter(t time.Duration) time.Duration {
	for {
		i := slices.IndexFunc(p.faults, func(f interval) bool { return f.contains(t) })
		if i < 0 {
			return t
		}
		t = p.faults[i].to
	}
}

// cancelledHolders reports whether Close had run out of time by t.
func (p *process) cancelledHolders(t time.Duration) bool { return p.closeAt+p.closeLimit <= t }

// A call is one use of the API, as planned and as it went.
type call struct {
	request
	record
}

func (c *call) String() string { return fmt.Sprintf("call %d of %v", c.id, c.process) }

// A record is what a call did.
type record struct {
	dice                               dice
	arrived, began, finished, returned time.Duration // began and finished are those of the work
	runs                               int
	err                                error
	contextErr                         error // of the caller's context, when the call returned
	startedCancelled                   bool  // the caller's context had ended before the call

	token      string
	tokenLease string // the lease that the token stands for

	workContext context.Context
	holds       []*hold
	notHeld     []weblocker.Key // keys that had no valid lease when the work began
	heldOutside []*hold         // the valid holds of its context when it arrived
	actions     []action
	stalls      []stall
	tookOver    string // the lease that its takeover evicted
	releaseErr  error  // of an early Release or a Park
}

func (c *call) ran() bool { return c.runs > 0 }

// answered is when the call's wait ended.
func (c *call) answered() time.Duration { return min(c.began, c.returned) }

// stalled reports whether a callback may have held the call up. One that re-enters a
// lock also delivers that lock's events, when it extends it or is the last to leave.
func (c *call) stalled(from, to time.Duration) bool {
	if c.joins() && slices.ContainsFunc(c.heldOutside, func(outer *hold) bool { return outer.call.stalled(from, to) }) {
		return true
	}
	return slices.ContainsFunc(c.stalls, func(s stall) bool { return s.overlaps(from, to) })
}

// A stall is a time that an observer or a log handler took over one of a call's events.
type stall struct {
	interval
	event string
}

// An action is the use of one of a Lock's methods.
type action struct {
	interval
	name        name
	hold        *hold
	validBefore bool
	validAfter  time.Duration
	err         error
}

// A claim is one call's wait for one key and its lease, as its events told them.
type claim struct {
	call   *call
	key    weblocker.Key
	serial uint64
	events []weblocker.EventKind

	queued, acquired, gaveUp time.Duration
	ended                    time.Duration // when the lease was released or lost
	lost                     bool
}

func (k *claim) String() string { return fmt.Sprintf("%v on %s", k.call, k.key.ID) }

func (k *claim) won() bool { return k.acquired != never }

// served is when it left the queue.
func (k *claim) served() time.Duration { return min(k.acquired, k.gaveUp) }

// A hold is one Lock under which work ran.
type hold struct {
	call  *call
	key   weblocker.Key
	lock  *weblocker.Lock
	value string
	fence int64
	// owner is the same for the calls that count as one holder, through re-entry or a
	// hold token. lease is that too, but is also the same along a relay chain.
	owner, lease string
	root         *hold // the hold that it re-entered, or itself

	letGo       time.Duration // when the work released it, parked it or returned
	leftAtLetGo time.Duration // its validity then
	keptParking bool          // it was let go with Park(0), or is a run that a re-entered Park(0) has failed
}

func (h *hold) String() string { return fmt.Sprintf("%v on %s", h.call, h.key.ID) }

func (h *hold) mode() mode { return h.root.call.modeOn(h.key) }

// A parking is a call of Park with a TTL that may have reached the store.
type parking struct {
	interval  // of the call
	hold      *hold
	ttl       time.Duration
	confirmed bool
}

// A sample is the state of one key at one instant.
type sample struct {
	at     time.Duration
	key    weblocker.Key
	leases []lease // of the work that is running
	// Only an audit fills in the rest. The start of work is too early to ask for them.
	audited  bool
	stored   []weblocker.Holder
	contexts []contextState
}

type lease struct {
	*hold
	left time.Duration
}

// A contextState is that of running work.
type contextState struct {
	call     *call
	cause    error
	lost     *hold // a lock of its own, or one around it, that has been lost
	released bool  // it has let go of a lock
}

// An eviction is the removal of a holder by ForceRelease or a takeover.
type eviction struct {
	at     time.Duration
	lease  string
	forced bool
}

// recordEviction takes any text that ends with the victim's value.
func (h *history) recordEviction(text string, at time.Duration, forced bool) {
	if lease := leaseOf(text); lease != "" { // or it names a party, whose first holder is named too
		h.evictions = append(h.evictions, eviction{at, lease, forced})
	}
}

func (h *history) evicted(lease string, by time.Duration) bool {
	return slices.ContainsFunc(h.evictions, func(e eviction) bool { return e.lease == lease && e.at <= by })
}

// A stray is a request that reached the server when its sender believed it to be over.
type stray struct {
	at   time.Duration
	text string
}

// claimOf returns the claim on whose lease a hold rests.
func (h *history) claimOf(held *hold) *claim {
	for _, k := range slices.Backward(h.claims) {
		if k.call == held.root.call && k.key == held.key && k.won() {
			return k
		}
	}
	return nil
}

// field returns one field of a lock's value, which docs/protocol.md specifies.
func field(value, name string) string {
	_, rest, _ := strings.Cut(value, ":"+name+"=")
	text, _, _ := strings.Cut(rest, ":")
	return text
}

func ownerOf(value string) string {
	if field(value, "random") == "" {
		return ""
	}
	return field(value, "random") + "." + field(value, "count")
}

func leaseOf(value string) string {
	if chain := field(value, "run"); chain != "" {
		return chain[:strings.LastIndex(chain, ".")]
	}
	return ownerOf(value)
}

// A traceLine is formatted only if somebody reads it.
type traceLine struct {
	at     time.Duration
	format string
	args   []any
}

var longValue = regexp.MustCompile(`locked:host=(\w+):pid=\d+:random=\w+:time=\d+:count=(\d+)`)

func (h *history) traceText() string {
	var b strings.Builder
	fmt.Fprintln(&b, h.plan)
	for _, line := range h.trace {
		fmt.Fprintf(&b, "%12.6f %s\n", line.at.Seconds(), fmt.Sprintf(line.format, line.args...))
	}
	return longValue.ReplaceAllString(b.String(), "$1#$2")
}
