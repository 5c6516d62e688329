package deterministic

import (
	"fmt"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/store/memory/memstore"
	"github.com/weblock/weblock/internal/wire"
)

// This file records what the checker knows. It goes by what callers and the store see,
// and never by a table's own account.

// A rule is a promise that is checked.
type rule string

const (
	invariants rule = "invariants" // Table.Verify
	exclusion  rule = "exclusion"
	backing    rule = "backing" // the store has a lock for as long as its holder trusts it
	fencing    rule = "fencing"
	order      rule = "order"
	progress   rule = "progress"
	pollRate   rule = "poll rate"
	deadlines  rule = "deadlines"
	results    rule = "results"
	leftovers  rule = "leftovers"
	holdTokens rule = "hold tokens"
)

type violation struct {
	rule rule
	text string
}

func (v violation) String() string { return string(v.rule) + ": " + v.text }

// violate records a broken promise, which ends the run.
func (w *world) violate(r rule, format string, args ...any) {
	w.violations = append(w.violations, violation{r, fmt.Sprintf("at %v ", w.now) + shorten(fmt.Sprintf(format, args...))})
}

// A mark is something that has happened to a value, and that a promise makes an exception for.
type mark uint16

const (
	evicted       mark = 1 << iota // by force
	restored                       // the store granted it again after that
	resent                         // its release was sent again after a broken connection
	copied                         // the network delivered its release twice
	lateCandidate                  // a request named it after its locker had received that request's outcome
	wonBySetNX                     // it won by SET NX, which does not read the queue
	releaseSent                    // its locker has sent a release for it
	leftWithError                  // the store applied a participant's release, and then answered it with an error
	wonAtExpiry                    // it won by SET NX just after a parked key had expired, before any waiter had polled
)

func (w *world) mark(value string, m mark) { w.marks[wire.EntryID(value)] |= m }

func (w *world) marked(value string, m mark) bool {
	return len(w.marks) > 0 && w.marks[wire.EntryID(value)]&m != 0
}

// An observation is what the checker has seen of one waiter.
type observation struct {
	held      string    // the value that it holds under
	trusted   wire.Time // the end of its lease, when last looked at
	protected bool      // its lease was valid when its work ended
	unbacked  bool      // the store no longer had it by then
	revoked   locktable.Reason
}

// A lock is the checker's view of one key.
type lock struct {
	name    string
	waiters []*caller // in order of joining
	holders []*caller // from Admit to the end of their work
	views   map[*locker]*lockerView

	changed      time.Duration // when somebody last won, left or let go
	excusedUntil time.Duration
	minHolder    *caller // the last whose release was to start a minimum hold
	minHoldUntil time.Duration
	fences       [3]int64 // the highest of readers, writers and limited holders

	holds []*hold // those that have had a hold token, oldest first
	// unattendedUntil is when a hold with a hold token and no participant at work ends, or last ended.
	unattendedUntil time.Duration
	// ticketWithdrawnBy is when the store will know of the last waiter that left.
	ticketWithdrawnBy time.Duration
}

// A lockerView is what the checker knows of one locker on one lock.
type lockerView struct {
	ticket           string // the value that the store has queued
	enqueuedAt, ends time.Duration

	lastSentAt wire.Time // the latest among its requests that carried the queue and have reached the store

	polls     int // since pollsFrom, when the lock's callers last changed
	pollsFrom time.Duration

	cutOffs     int
	outOfTimeAt time.Duration // when a caller last ran out of time
}

func (w *world) lock(name string) *lock {
	k := w.locks[name]
	if k == nil {
		k = &lock{name: name, views: map[*locker]*lockerView{}}
		w.locks[name] = k
	}
	return k
}

func (k *lock) lockerView(l *locker) *lockerView {
	s := k.views[l]
	if s == nil {
		s = new(lockerView)
		k.views[l] = s
	}
	return s
}

// recoveryTime is how long a fault can show once it is over: a request times out, a
// value that nobody wants runs out its lease, and the tickets are enqueued again.
func (w *world) recoveryTime() time.Duration {
	return clientTimeout + w.maxTTL*102/100 + 2*w.config.TicketTTL
}

// fault records a fault that lasts for d.
func (w *world) fault(d time.Duration) {
	w.tally.faults++
	w.excusedUntil = max(w.excusedUntil, w.now+d+w.recoveryTime())
}

// excuseKey records that a lock may stand idle, or lose its order, for d and until the next poll.
func (w *world) excuseKey(k *lock, d time.Duration) {
	k.excusedUntil = max(k.excusedUntil, w.now+d+w.config.TicketTTL/2+w.handOff())
}

// calmSince is when the last excuse for the lock ended, which may be in the future.
func (w *world) calmSince(k *lock) time.Duration { return max(w.excusedUntil, k.excusedUntil) }

// remove takes a caller off the lock's lists of waiters and holders.
func (w *world) remove(c *caller) {
	k := c.k
	if c.resumed && c.stage != working { // it is on no list, but the store may have kept the key for it
		k.changed = w.now
	}
	for _, list := range [...]*[]*caller{&k.waiters, &k.holders} {
		if i := slices.Index(*list, c); i >= 0 {
			w.checkProgress(k)
			*list, k.changed = slices.Delete(*list, i, i+1), w.now
		}
	}
}

func (w *world) watchJoin(c *caller) {
	if c.resumed {
		return
	}
	c.k.waiters = append(c.k.waiters, c)
	c.k.lockerView(c.l).polls = 0
}

func (w *world) watchAdmit(c *caller) {
	c.held, c.trusted = c.waiter.Hold().Value, c.l.clock().Add(c.validity())
	w.tally.acquisitions++
	if _, passes, _ := wire.ParseRelay(c.held); passes > 0 {
		w.tally.relays++
	}
	if c.resumed {
		w.watchResume(c)
	} else {
		w.checkOrder(c)
		w.checkFence(c)
	}
	w.remove(c)
	c.k.holders = append(c.k.holders, c)
	w.checkStart(c)
	w.checkExclusion(c)
	w.checkBacking(c.k)
}

// watchStore follows a request through the store. before is what checkHolds returned just before it.
func (w *world) watchStore(p *packet, before wire.Entry, o *wire.Outcome, posts []memstore.Post) {
	r, k := p.request, w.lock(p.request.Key)
	if o.Held && (r.Verb == wire.Evict || r.Verb == wire.Takeover) {
		w.mark(r.Value, evicted)
		w.excuseKey(k, 0)
		// A takeover may evict a hold that its first holder has left, unless only the minimum hold remains.
		if _, _, lent := wire.ParseHold(before.Value); lent && !before.InMinHold {
			k.endMinHold()
		}
	}
	if c := k.minHolder; c != nil && !c.l.gaveUpCleanUp && r.Verb == wire.Release && o.Held && r.Value == c.held {
		k.minHoldUntil = c.acquired() + c.opts.MinHold*98/100 - ms
	}
	w.excuseOvertakenLeave(k, p)
	if p.delivered {
		w.markLateCandidates(r)
	}
	if r.TicketAction == wire.ReplaceTicket {
		k.lockerView(p.from).enqueue(o.Enqueued, w.now, r.TicketTTL)
	}
	for _, g := range o.Grants {
		w.watchGrant(k, p.from, g.Value)
		if r.LikelyFree && w.now < w.calmSince(k) {
			w.mark(g.Value, wonBySetNX)
		}
		if r.LikelyFree && k.unattendedUntil > 0 && w.now < k.unattendedUntil+w.handOff() {
			w.mark(g.Value, wonAtExpiry)
		}
	}
	for _, post := range posts {
		if post.Kind == wire.Granted {
			w.watchGrant(k, w.channels[post.Channel], post.Value)
		}
	}
	w.checkBacking(k)
	w.checkHolds(k)
}

func (w *world) markLateCandidates(r *wire.Request) {
	for _, t := range r.Candidates {
		w.mark(t.Value, lateCandidate)
	}
}

func (w *world) watchGrant(k *lock, to *locker, value string) {
	if s := k.lockerView(to); s.ticket == value {
		s.ticket = ""
	}
	if w.marked(value, evicted) {
		w.mark(value, restored)
	}
}

func (s *lockerView) enqueue(value string, now, ticketTTL time.Duration) {
	if value != s.ticket || now >= s.ends {
		s.ticket, s.enqueuedAt = value, now
	}
	s.ends = now + ticketTTL - ms
}
