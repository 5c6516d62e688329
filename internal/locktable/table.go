package locktable

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// A Table is the state of one locker. It is not safe for concurrent use.
type Table struct {
	cfg    Config
	jitter *rand.Rand
	closed bool

	keys    map[string]*key            // only those in use
	entries map[string]*entry          // by wire.EntryID
	pending map[uint64]*pendingRequest // by request id
	shards  map[string]*shard          // the servers that callers with an outage limit have used lately
	timers  timers
	armed   Time // when the driver's timer is due, or Never

	queued      int // waiters in all queues
	waitingKeys int // keys that have a waiter
	resuming    int // waiters that have asked to join a hold
	holding     int
	removing    int // entries that are releasing or orphaned

	lastRequestID uint64
	lastSentAt    Time
	lastAnswered  Time // the latest send time of a request that the store has served
	recoveredAt   Time // when failed clean-ups were last retried early
	rechecks      rechecks
	holdTimes     holdTimes
	spareKeys     []*key
	broken        error // the first illegal transition, for Verify

	// These are set for the length of a step.
	now         Time
	out         *Effects
	changedKeys []*key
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
		holdTimes: make(holdTimes),
		armed:     Never,
	}
}

// Step fires the timers that are due by now, applies the input, and appends the
// effects to out. Time must not go back from one step to the next.
func (t *Table) Step(now Time, in Input, out *Effects) {
	t.now, t.out = now, out
	t.fireTimers()
	switch in := in.(type) {
	case Join:
		t.join(in.Waiter)
	case JoinAll:
		t.joinAll(in.Waiters)
	case Lend:
		t.lend(in.Waiter, in.Digest, in.Park)
	case Cancel:
		t.cancel(in.Waiter)
	case Begin:
		t.begin(in.Waiter)
	case Release:
		t.prepareToLeaveHold(in.Waiter, in.KeepParking)
		t.release(in)
	case Extend:
		t.extend(in.Waiter, in.TTL, in.ID)
	case RenewUntil:
		t.renewUntil(in.Waiter, in.Until)
	case Outcome:
		t.receiveOutcome(&in.Outcome)
	case Message:
		t.receiveMessage(&in.Message)
	case Subscribed:
		t.resubscribed()
	case Deadlocked:
		if in.Waiter.state.Waiting() {
			t.refuse(in.Waiter, Deadlock, nil)
		}
	case Tick:
		t.armed = Never
	case Close:
		t.close()
	case Abort:
		t.abort()
	}
	t.updateChangedKeys()
	t.armTimer()
	t.out = nil
}

func (t *Table) emit(effect Effect) { *t.out = append(*t.out, effect) }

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
		for _, l := range [...]*list{&k.queue.skipped, &k.queue.list} {
			for w := range l.all() {
				t.refuse(w, Closed, nil)
			}
		}
	}
	for _, e := range inOrder(t.entries) {
		if e.waiter != nil && e.waiter.state == Resuming {
			t.refuse(e.waiter, Closed, nil)
		}
	}
	t.retryCleanupsNow()
}

func (t *Table) abort() {
	for _, k := range inOrder(t.keys) {
		for w := range k.holders.all() {
			t.lose(w, Closed)
		}
	}
}
