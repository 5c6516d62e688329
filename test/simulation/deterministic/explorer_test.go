package deterministic

import (
	"slices"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// longPause outlasts a ticket, and so a provisional lease, and a command timeout.
const longPause = 4 * time.Second

// An explorer is the scheduler of a search. It holds back every request, outcome,
// message and move of a caller, until the search picks it. Time stands still but
// for an arrival, a pause, or a stretch in which only timers are left.
type explorer struct {
	*world
	toCome     []*job
	faultsLeft int
	pending    []*item
	past       past
	cause      uint64 // names the move under way, and so the items that it makes
}

// An item is something that can happen next.
type item struct {
	id     uint64
	at     *locker // where it happens, or nil for the store
	packet *packet // of a request or an outcome
	do     func()
	kind   itemKind
}

type itemKind uint8

const (
	aRequest itemKind = iota
	aCopy             // of a request, whose reply nobody receives
	anOutcome
	aMessage
	aCallersMove
)

// A move is one way for the run to go on.
type move struct {
	id    uint64
	actor int // a locker's index, or one of those below
	do    func()
}

const (
	theStore = 3 + iota
	nowhere  // where lost messages go
	everybody
)

// A past is a hash of the moves that each actor has made. A table and the store are
// deterministic, so runs with equal pasts are in the same state, however their
// actors' moves were interleaved.
type past [everybody]uint64

func (p past) after(m move) past {
	switch m.actor {
	case nowhere:
		p[nowhere] += m.id
	case everybody:
		all := mixHash(p.sum(), m.id)
		for i := range p {
			p[i] = mixHash(all, uint64(i))
		}
	default:
		p[m.actor] = mixHash(p[m.actor], m.id)
	}
	return p
}

func (p past) sum() (h uint64) {
	for _, part := range p {
		h = mixHash(h, part)
	}
	return h
}

func mixHash(a, b uint64) uint64 {
	h := (a ^ a>>31) * 0x9e3779b97f4a7c15
	h = (h ^ h>>29 + b + 1) * 0xbf58476d1ce4e5b9
	return h ^ h>>32
}

func (x *explorer) hold(it item) {
	x.cause = mixHash(x.cause, 0)
	it.id = x.cause
	x.pending = append(x.pending, &it)
}

func (x *explorer) carry(p *packet) { x.holdRequest(p, false) }

func (x *explorer) holdRequest(p *packet, resent bool) {
	x.hold(item{kind: aRequest, packet: p, do: func() {
		o := x.apply(p)
		o.Resent = resent
		x.hold(item{kind: anOutcome, at: p.from, packet: p, do: func() { p.from.receive(p, o) }})
	}})
}

func (x *explorer) holdCopy(p *packet) {
	x.hold(item{kind: aCopy, packet: p, do: func() { x.apply(p) }})
}

func (x *explorer) publish(to *locker, m wire.Message) {
	x.hold(item{kind: aMessage, at: to, do: func() { to.step(locktable.Message{Message: m}) }})
}

// act leaves no choice of when an admitted caller begins, since the table cannot tell.
func (x *explorer) act(c *caller, d time.Duration, move func()) {
	if d == 0 {
		x.after(0, c.l, move)
	} else {
		x.hold(item{kind: aCallersMove, at: c.l, do: move})
	}
}

func (x *explorer) take(it *item) {
	x.pending = slices.DeleteFunc(x.pending, func(other *item) bool { return other == it })
}

func (x *explorer) actor(l *locker) int {
	if l == nil {
		return theStore
	}
	return slices.Index(x.lockers, l)
}

// moves lists all that can happen next. It is empty when the run is over.
func (x *explorer) moves() []move {
	moves := make([]move, 0, 8)
	for _, it := range x.pending {
		moves = append(moves, move{it.id, x.actor(it.at), func() { x.take(it); it.do() }})
	}
	switch {
	case len(x.toCome) > 0:
		moves = append(moves, move{1, everybody, x.nextArrival})
	case len(moves) == 0 && !x.quiet() && len(x.timeline.events) > 0:
		return append(moves, move{2, everybody, x.waitForTimers})
	}
	if x.faultsLeft > 0 && len(x.pending) > 0 {
		moves = append(moves, x.faults()...)
	}
	return moves
}

func (x *explorer) faults() (moves []move) {
	add := func(id uint64, actor int, do func()) {
		moves = append(moves, move{id, actor, func() { x.faultsLeft--; x.fault(0); do() }})
	}
	for _, it := range x.pending {
		addFault := func(n uint64, actor int, do func()) { add(mixHash(it.id, n), actor, func() { x.take(it); do() }) }
		p := it.packet
		fail := func() { p.from.receive(p, failure(p, wire.Unknown, wire.Transient)) }
		switch it.kind {
		case aRequest:
			addFault(1, x.actor(p.from), fail)
			addFault(2, x.actor(p.from), func() { fail(); x.holdCopy(p) })
			addFault(3, theStore, func() { x.recordCopy(p); it.do(); x.holdCopy(p) })
			addFault(4, theStore, func() { x.apply(p); x.holdRequest(p, true) })
		case anOutcome:
			addFault(1, x.actor(it.at), fail)
		case aMessage:
			addFault(1, nowhere, func() {})
			addFault(2, x.actor(it.at), func() { it.do(); x.hold(*it) })
		}
	}
	for lockerIndex, l := range x.lockers {
		if l.calls > 0 {
			add(uint64(10+lockerIndex), everybody, func() { x.pause(l) })
		}
	}
	if holders := x.store.Inspect(x.micros(), "a").Holders; len(holders) > 0 {
		add(3, theStore, func() { x.forceRelease("a", holders[0].Value) })
	}
	return moves
}

func (x *explorer) make(m move) {
	x.past = x.past.after(m)
	x.cause = x.past[m.actor%everybody]
	m.do()
	x.runTimers(x.now, nil)
}

func (x *explorer) nextArrival() {
	x.runTimers(x.now+ms, nil)
	x.arrive(x.toCome[0])
	x.toCome = x.toCome[1:]
}

// runTimers lets the time pass until then, and calls each, if it is not nil, before every event.
func (x *explorer) runTimers(until time.Duration, each func()) {
	for {
		if each != nil {
			each()
		}
		if len(x.timeline.events) == 0 || x.timeline.events[0].at > until || !x.advance() {
			x.now = until
			return
		}
	}
}

func (x *explorer) waitForTimers() {
	x.advanceUntil(func() bool { return len(x.pending) > 0 || x.quiet() })
}

// pause stops one locker and its traffic. The others' traffic flows in order, and their callers go on working.
func (x *explorer) pause(l *locker) {
	x.logf("%v is paused", l)
	x.fault(longPause)
	l.pausedUntil = x.now + longPause
	x.runTimers(l.pausedUntil, func() { x.flow(l) })
}

// flow delivers all traffic in the order that it was sent, but for one locker's, which may be nil.
func (x *explorer) flow(except *locker) {
	flows := func(it *item) bool {
		from := it.at
		if it.packet != nil {
			from = it.packet.from
		}
		return it.kind != aCallersMove && from != except
	}
	for i := slices.IndexFunc(x.pending, flows); i >= 0 && len(x.violations) == 0; i = slices.IndexFunc(x.pending, flows) {
		it := x.pending[i]
		x.take(it)
		it.do()
	}
}
