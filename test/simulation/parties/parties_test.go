package parties

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/store/memory/memstore"
	"github.com/weblock/weblock/internal/wire"
)

var seeds = flag.Uint64("seeds", 30, "how many worlds to run")

const (
	prefix, key = "lock:", "lock:a"
	ms          = time.Millisecond
)

// A hold is one acquisition, with all its parties.
type hold struct {
	digest string // "" until it is lent
	lent   bool   // the token is known to be good, or was
	over   bool   // the store has been seen without it since
	fence  int64
	// parkedUntil is what Park has promised, while no party may have ended that.
	parkedUntil wire.Time
	unparking   int // parties that have asked to end what they found
}

type caller struct {
	name   string
	locker *locker
	waiter *locktable.Waiter
	hold   *hold
	parks  wire.Time // the end of the parking that its release asks for
}

func (c *caller) String() string { return c.name }

type locker struct {
	table  *locktable.Table
	signer *wire.Signer
}

type event struct {
	at wire.Time
	do func()
}

type world struct {
	*testing.T
	rng     *rand.Rand
	seed    uint64
	now     wire.Time
	events  []event
	store   memstore.Store
	lockers map[string]*locker // by channel
	order   []*locker
	callers []*caller
	holds   []*hold // those that were lent
	faults  float64 // the odds of each kind
	tally   map[string]int
}

func TestPartiesOnAFaultyNetwork(t *testing.T) {
	tally := make(map[string]int)
	all := []uint64{122} // a late claim and a late Park once founded a hold again, after another had replaced its record
	for seed := range *seeds {
		all = append(all, seed)
	}
	for _, seed := range all {
		w := &world{T: t, rng: rand.New(rand.NewPCG(seed, 0)), seed: seed, now: 1, lockers: make(map[string]*locker), tally: tally}
		w.run()
	}
	t.Log(tally)
	for _, name := range []string{"resumed", "ended", "parked"} {
		if tally[name] == 0 {
			t.Errorf("no world reached: %s", name)
		}
	}
}

func (w *world) run() {
	w.faults = []float64{0, 0.03, 0.12}[w.seed%3]
	for i := range 3 {
		l := &locker{signer: wire.NewSigner("h", 1, fmt.Sprint("a", i)), table: locktable.New(locktable.Config{
			CommandTimeout: 200 * ms, TicketTTL: 600 * ms, MaxWaiters: 100, MaxTotalWaiters: 100, Seed: w.seed,
		})}
		w.lockers[wire.Channel(prefix, l.signer.ID())], w.order = l, append(w.order, l)
	}
	for range 60 {
		w.after(w.upTo(5*time.Second), w.arrive)
	}
	for len(w.events) > 0 {
		e := w.events[0]
		w.now, w.events = e.at, w.events[1:]
		e.do()
		w.audit()
	}
	for _, l := range w.order {
		w.check(l.table.String() == "", "a table still has %v", l.table)
	}
	for _, c := range w.callers {
		w.check(c.waiter.State() == locktable.Done, "%v is still %v", c, c.waiter.State())
	}
	w.now = w.now.Add(time.Minute)
	w.check(w.store.Empty(w.micros()), "the store does not empty by itself")
}

func (w *world) check(ok bool, format string, args ...any) {
	if !ok {
		w.Fatalf("seed %d, at %v: %s\n%s", w.seed, w.now, fmt.Sprintf(format, args...), w.store.Dump(w.micros(), key))
	}
}

func (w *world) micros() memstore.Micros            { return 1e15 + memstore.Micros(w.now/1000) }
func (w *world) chance(p float64) bool              { return w.rng.Float64() < p }
func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rng.Int64N(int64(d))) }

func (w *world) after(d time.Duration, do func()) {
	at := w.now.Add(max(d, 1))
	i, _ := slices.BinarySearchFunc(w.events, at+1, func(e event, at wire.Time) int { return int(e.at - at) })
	w.events = slices.Insert(w.events, i, event{at, do})
}

// delay is the time that something takes to cross the network.
func (w *world) delay() time.Duration {
	if w.chance(w.faults) {
		return w.upTo(time.Second)
	}
	return w.upTo(3 * ms)
}

func (w *world) carry(l *locker, r *wire.Request) {
	from := memstore.Sender{Prefix: prefix, Channel: wire.Channel(prefix, l.signer.ID()), Sent: w.now}
	apply := func() wire.Outcome {
		o, posts := w.store.Apply(w.micros(), from, r)
		for _, post := range posts {
			if !w.chance(w.faults) {
				w.after(w.delay(), func() { w.step(w.lockers[post.Channel], locktable.Message{Message: post.Message}) })
			}
		}
		return o
	}
	if w.chance(w.faults) {
		w.after(w.upTo(2*time.Second), func() { apply() })
	}
	w.after(w.delay(), func() {
		o := wire.Outcome{Request: r, Delivery: wire.Unknown, Fault: wire.Transient, Err: wire.ErrNoAnswer}
		if !w.chance(w.faults) { // or the request is lost
			if answer := apply(); !w.chance(w.faults) { // or the reply is
				o = answer
			}
		}
		w.after(w.delay(), func() { w.step(l, locktable.Outcome{Outcome: o}) })
	})
}

func (w *world) step(l *locker, in locktable.Input) {
	var effects locktable.Effects
	l.table.Step(w.now, in, &effects)
	err := l.table.Verify()
	w.check(err == nil, "%v", err)
	for _, e := range effects {
		switch e.Kind {
		case locktable.Send:
			w.carry(l, e.Request)
		case locktable.SetTimer:
			w.after(e.At.Sub(w.now), func() { w.step(l, locktable.Tick{}) })
		default:
			w.hear(e.Waiter.Call().Caller.(*caller), e)
		}
	}
}

// arrive starts a caller, which resumes one of the latest holds or else queues.
func (w *world) arrive() {
	c := &caller{name: fmt.Sprint("caller ", len(w.callers)), locker: w.order[w.rng.IntN(len(w.order))], hold: new(hold)}
	value, count := c.locker.signer.Sign(time.UnixMilli(1), wire.Exclusive, nil, wire.DefaultSlow)
	spec := &locktable.Options{
		Mode: wire.Exclusive, TTL: (60*ms + w.upTo(400*ms)).Truncate(ms), MaxWait: time.Second, FirstBackoff: 20 * ms, MaxBackoff: 100 * ms,
		MaxHold: time.Duration(w.rng.IntN(2)) * time.Hour, Fenced: w.chance(0.5),
	}
	c.waiter = locktable.NewWaiter(locktable.Call{
		Caller: c, Options: spec, Usage: locktable.Detached, Key: key, Value: value, Since: w.now, Deadline: w.now.Add(spec.MaxWait), ContextEnd: wire.Never,
	})
	w.callers = append(w.callers, c)
	if w.chance(0.1) {
		w.after(w.upTo(5*ms), func() { w.step(c.locker, locktable.Cancel{Waiter: c.waiter}) })
	}
	if n := len(w.holds); n > 0 && w.chance(0.5) {
		c.hold = w.holds[n-1-w.rng.IntN(min(n, 3))/2]
		c.waiter.Call().Resume = &locktable.HoldRef{Digest: c.hold.digest, ParticipantID: c.locker.signer.ParticipantID(count), Fence: c.hold.fence}
	}
	w.step(c.locker, locktable.Join{Waiter: c.waiter})
}

func (w *world) hear(c *caller, e locktable.Effect) {
	switch {
	case e.Kind == locktable.Admit:
		if c.hold.digest != "" {
			w.tally["resumed"]++
		}
		c.hold.fence = c.waiter.Hold().Fence
		w.after(0, func() { w.step(c.locker, locktable.Begin{Waiter: c.waiter}) })
		work := w.upTo(300 * ms)
		if w.chance(0.5) {
			w.after(w.upTo(work+1), func() {
				w.lend(c, 0)
				w.step(c.locker, locktable.Extend{Waiter: c.waiter, ID: 1})
			})
		}
		w.after(work, func() { w.leave(c) })
	case e.Kind == locktable.Refuse && e.Reason == locktable.Ended:
		w.tally["ended"]++
	case e.Kind == locktable.Revoke:
		w.check(w.faults > 0 || e.Reason == locktable.Expired, "%v lost its lock with no fault: %v", c, e.Reason)
	case e.Kind == locktable.Finish && e.Reason == locktable.OK && c.parks != 0 && c.hold.unparking == 0:
		w.tally["parked"]++
		c.hold.parkedUntil = c.parks
	}
}

func (w *world) lend(c *caller, park time.Duration) {
	if c.hold.digest == "" {
		c.hold.digest, w.holds = fmt.Sprintf("%032x", len(w.holds)+1), append(w.holds, c.hold)
	}
	w.step(c.locker, locktable.Lend{Waiter: c.waiter, Digest: c.hold.digest, Park: park})
}

// leave ends the work with Release, Park(0) or Park.
func (w *world) leave(c *caller) {
	keep := w.chance(0.4)
	if !keep && c.waiter.Hold().Value != "" && c.waiter.Call().Value != wire.EntryID(c.waiter.Hold().Value) { // it resumed
		c.hold.unparking++
		c.hold.parkedUntil = 0
	}
	if !keep && w.chance(0.6) {
		park := 10*ms + w.upTo(400*ms)
		c.parks = wire.ValidUntil(w.now, park)
		w.lend(c, park)
	}
	w.step(c.locker, locktable.Release{Waiter: c.waiter, KeepParking: keep})
}

// audit checks that the store backs every valid lease and every parking that was
// promised, and that a hold which has ended never has the lock again.
func (w *world) audit() {
	var stored wire.Entry
	if holders := w.store.Inspect(w.micros(), key).Holders; len(holders) > 0 {
		stored = holders[0]
	}
	_, digest, _ := wire.ParseHold(stored.Value)
	for _, c := range w.callers {
		if left := c.waiter.Validity(w.now); left > 0 {
			ours := wire.EntryID(stored.Value) == wire.EntryID(c.waiter.Hold().Value)
			w.check(ours && stored.Time+ms >= left, "%v trusts its lease for %v", c, left)
		}
	}
	for _, h := range w.holds {
		has := h.digest == digest
		w.check(!has || !h.over, "the hold %s has come back", h.digest)
		w.check(has || w.now >= h.parkedUntil, "the parking of %s was cut short", h.digest)
		h.lent = h.lent || has
		h.over = h.lent && !has
	}
}
