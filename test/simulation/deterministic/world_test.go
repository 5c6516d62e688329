package deterministic

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/store/memory/memstore"
	"github.com/weblock/weblock/internal/wire"
)

const (
	us     = time.Microsecond
	ms     = time.Millisecond
	never  = time.Duration(math.MaxInt64 / 2)
	prefix = "lock:"
	// endOfTime is later than any run's last event.
	endOfTime  = 3 * time.Hour
	storeEpoch = memstore.Micros(1_800_000_000_000_000)
)

// A setting is what holds for a whole run.
type setting struct {
	config       locktable.Config
	foreignTurns wire.ForeignTurns
	roundTrip    time.Duration // the longest round trip with no fault
	maxTTL       time.Duration
	drifting     bool // the lockers' clocks run up to 1% fast or slow
	// skipVerify leaves out the checks that walk a table or read the store after each step.
	skipVerify bool
	traced     bool
}

// A scheduler decides when things happen, and what goes wrong.
type scheduler interface {
	// carry takes a request to the store, and sees that its locker receives one outcome.
	carry(p *packet)
	publish(to *locker, m wire.Message)
	// act has a caller make its next move, in about d.
	act(c *caller, d time.Duration, move func())
}

// A world is one run: a store, the lockers that share it, and what the checker has seen.
type world struct {
	setting
	scheduler scheduler
	now       time.Duration // the true time, which is also the store's
	timeline  timeline
	store     memstore.Store

	lockers  []*locker // those that are alive
	channels map[string]*locker
	locks    map[string]*lock
	marks    map[string]mark // by wire.EntryID
	open     int             // calls that are planned or under way

	excusedUntil time.Duration // a fault may still have effects until then
	replaying    bool          // these steps have been verified before
	tally        tally
	violations   []violation
	trace        []string
}

// A tally counts what happened.
type tally struct {
	steps, acquisitions, relays, faults int
	resumes, parkings                   int
	requests                            [wire.Resume + 1]int
	refusals, releaseResults            [locktable.Released + 1]int
}

func (t *tally) allRequests() (n int) {
	for _, count := range t.requests {
		n += count
	}
	return n
}

func newWorld(s setting) *world {
	return &world{setting: s, channels: map[string]*locker{}, locks: map[string]*lock{}, marks: map[string]mark{}}
}

func (w *world) micros() memstore.Micros { return storeEpoch + memstore.Micros(w.now.Microseconds()) }

func (w *world) logf(format string, args ...any) {
	if w.traced {
		w.trace = append(w.trace, fmt.Sprintf("%14v ", w.now)+fmt.Sprintf(format, args...))
	}
}

// after runs do in d. If it belongs to a locker, it is put off while that locker is paused,
// and dropped if it has died.
func (w *world) after(d time.Duration, owner *locker, do func()) {
	w.timeline.add(event{at: w.now + d, owner: owner, do: do})
}

// advance runs the next event, and reports whether there was one.
func (w *world) advance() bool {
	if len(w.timeline.events) == 0 || len(w.violations) > 0 {
		return false
	}
	e := w.timeline.next()
	w.now = max(w.now, e.at)
	switch l := e.owner; {
	case w.now > endOfTime:
		w.violate(progress, "the run never ends")
	case l != nil && l.dead:
	case l != nil && w.now < l.pausedUntil:
		// A process that wakes runs what is due in no particular order.
		w.after(l.pausedUntil-w.now+e.at*7919%(50*us), l, e.do)
	default:
		e.do()
	}
	return true
}

// run goes on until nothing is left to happen, or a promise is broken.
func (w *world) run() {
	w.advanceUntil(w.quiet)
	w.checkLeftovers()
	w.advanceUntil(func() bool { return false })
	w.checkEmpty()
}

func (w *world) advanceUntil(done func() bool) {
	for !done() {
		if !w.advance() {
			return
		}
	}
}

// quiet reports whether every call has returned, and every locker has cleaned up.
func (w *world) quiet() bool { return w.open <= 0 && !slices.ContainsFunc(w.lockers, (*locker).busy) }

// A packet is a request on its way.
type packet struct {
	from      *locker
	request   *wire.Request
	sent      wire.Time
	delivered bool // its locker has received the outcome
	applied   int
}

// apply has the store run a request, and publishes its messages.
func (w *world) apply(p *packet) wire.Outcome {
	p.applied++
	sender := memstore.Sender{Prefix: prefix, Channel: p.from.channel, Turns: w.foreignTurns, Sent: p.sent}
	before := w.checkHolds(w.lock(p.request.Key))
	o, posts := w.store.Apply(w.micros(), sender, p.request)
	if w.traced {
		w.logf("store runs %v's %s", p.from, describe(&o))
	}
	w.watchStore(p, before, &o, posts)
	for _, post := range posts {
		w.scheduler.publish(w.channels[post.Channel], post.Message)
	}
	return o
}

// An event is something that is to happen.
type event struct {
	at    time.Duration
	order int
	owner *locker
	do    func()
}

// A timeline is a heap of events. container/heap would allocate for each.
type timeline struct {
	events []event
	added  int
}

func (a *timeline) before(i, j int) bool {
	x, y := &a.events[i], &a.events[j]
	return x.at < y.at || x.at == y.at && x.order < y.order
}

func (a *timeline) add(e event) {
	a.added++
	e.order = a.added
	a.events = append(a.events, e)
	for i := len(a.events) - 1; i > 0 && a.before(i, (i-1)/2); i = (i - 1) / 2 {
		a.events[i], a.events[(i-1)/2] = a.events[(i-1)/2], a.events[i]
	}
}

func (a *timeline) next() event {
	first, n := a.events[0], len(a.events)-1
	a.events[0], a.events = a.events[n], a.events[:n]
	for i, child := 0, 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && a.before(child+1, child) {
			child++
		}
		if !a.before(child, i) {
			break
		}
		a.events[i], a.events[child] = a.events[child], a.events[i]
	}
	return first
}
