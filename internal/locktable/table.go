package locktable

import (
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// A Table is the state of one locker. It is not safe for concurrent use.
type Table struct {
	cfg    Config
	jitter *rand.Rand
	closed bool

	keys    map[string]*key            // only those in use
	entries map[string]*entry          // those that the store may have, by wire.EntryID
	pending map[uint64]*pendingRequest // requests that are neither answered nor overdue
	shards  map[string]*shard          // servers that a caller with an outage limit has used lately
	timers  timers
	armed   Time // when the driver's timer is due, or Never

	waiting     int // in all queues
	waitingKeys int // keys that have a waiter
	resuming    int // waiters that have asked to join a hold
	holding     int
	cleanups    int // claims that are being released or swept

	lastID     uint64
	lastSentAt Time
	recovered  Time                     // when failed sweeps were last brought forward
	rechecks   rechecks                 // holders that are to ask whether they still hold
	holdTimes  map[string]time.Duration // lately, by namespace
	spareKeys  []*key
	broken     error // the first illegal move, for Verify

	// These are set for the length of a step.
	now    Time
	out    *Effects
	marked []*key
}

// New returns an empty table.
func New(cfg Config) *Table {
	return &Table{
		cfg:       cfg,
		jitter:    rand.New(rand.NewPCG(cfg.Seed, 0)),
		keys:      make(map[string]*key),
		entries:   make(map[string]*entry),
		pending:   make(map[uint64]*pendingRequest),
		shards:    make(map[string]*shard),
		holdTimes: make(map[string]time.Duration),
		armed:     Never,
	}
}

// Step applies what has come due by now and then in, and appends the effects to
// out. Time must not go back from one step to the next.
func (t *Table) Step(now Time, in Input, out *Effects) {
	t.now, t.out = now, out
	t.fireTimers()
	switch in := in.(type) {
	case Join:
		t.join(in.Waiter)
	case Resume:
		t.resume(in)
	case Lend:
		t.lend(in.Waiter, in.Digest, in.Park)
	case Cancel:
		t.cancel(in.Waiter)
	case Begin:
		t.begin(in.Waiter)
	case Release:
		t.prepareDeparture(in.Waiter, in.KeepParking)
		t.release(in.Waiter, in.CutOff)
	case Extend:
		t.extend(in.Waiter, in.TTL, in.ID)
	case RenewUntil:
		t.renewUntil(in.Waiter, in.Until)
	case Outcome:
		t.outcome(&in.Outcome)
	case Message:
		t.message(&in.Message)
	case Subscribed:
		t.catchUp()
	case Deadlocked:
		t.deadlocked(in.Waiter)
	case Tick:
		t.armed = Never
	case Close:
		t.close()
	case Abort:
		t.abort()
	}
	t.settleMarked()
	t.armTimer()
	t.out = nil
}

func (t *Table) emit(e Effect) { *t.out = append(*t.out, e) }

// InUse reports whether anybody waits or holds.
func (t *Table) InUse() bool { return t.waiting+t.resuming+t.holding > 0 }

// Busy reports whether the table is in use, or has a value to remove from the store.
func (t *Table) Busy() bool { return t.InUse() || t.cleanups > 0 }

// Room returns why a newcomer for the key would find no room to wait, or OK, and
// how many wait for the key.
func (t *Table) Room(name string) (Reason, int) {
	queued := 0
	if k := t.keys[name]; k != nil {
		queued = k.waiting()
	}
	switch {
	case queued >= t.cfg.MaxWaiters:
		return KeyFull, queued
	case t.waiting >= t.cfg.MaxTotalWaiters:
		return TableFull, queued
	}
	return OK, queued
}

// Waiters yields everybody who holds or waits. Keys come in no order, but each
// key's waiters come in the order of service.
func (t *Table) Waiters() iter.Seq[*Waiter] {
	return func(yield func(*Waiter) bool) {
		for _, k := range t.keys {
			if !k.callers(yield) {
				return
			}
		}
	}
}

// inOrder returns a map's values by key, so that no effect depends on Go's random map order.
func inOrder[V *key | *entry](m map[string]V) []V {
	values := make([]V, 0, len(m))
	for _, name := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[name])
	}
	return values
}

func (t *Table) close() {
	t.closed = true
	for _, k := range inOrder(t.keys) {
		for _, l := range [...]*list{&k.skipped, &k.queue} {
			for w := range l.all() {
				t.refuse(w, Closed, nil)
			}
		}
	}
	t.closeResumes()
	t.retryCleanupsNow()
}

func (t *Table) abort() {
	for _, k := range inOrder(t.keys) {
		for w := range k.holders.all() {
			t.lose(w, Closed)
		}
	}
}
