package memstore

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// Micros is the store's time, in microseconds since 1970, as Redis's TIME gives it.
type Micros int64

func (m Micros) millis() int64 { return int64(m) / 1000 }

// A Sender is the locker that a request came from.
type Sender struct {
	Prefix  string // of its channels
	Channel string
	Turns   wire.ForeignTurns
	// Sent is the sender's clock as the request left. A candidate has waited from its Since until then.
	Sent wire.Time
}

// A Post is a message to publish.
type Post struct {
	Channel string
	wire.Message
}

// A Store holds locks. The zero value is empty. It is not safe for concurrent use.
type Store struct {
	locks map[string]*lock
	// purgeAt is the number of locks at which to look for those that have expired since they were last opened.
	purgeAt int
}

// A lock is the four Redis keys of one lock: its own, the group, the queue and the hold's
// record. Times are in milliseconds, and as
// in Redis a key lasts through the millisecond in which it expires.
type lock struct {
	taken   bool
	holder  string
	expires int64

	group        group
	groupExpires int64

	queue        queue
	queueExpires int64

	record record
}

func (l *lock) expire(now int64) {
	if l.taken && l.expires < now {
		l.taken, l.holder = false, ""
	}
	if l.groupExpires < now {
		l.group = group{}
	}
	if l.queueExpires < now || !l.queue.exists() {
		l.queue, l.queueExpires = queue{}, 0
	}
	if l.record.expires < now {
		l.record = record{}
	}
}

func (l *lock) empty() bool {
	return !l.taken && len(l.group.members) == 0 && !l.queue.exists() && l.record.digest == ""
}

// open returns the named lock as it is at now. The caller must close it.
func (store *Store) open(name string, now Micros) *lock {
	l := store.locks[name]
	if l != nil {
		l.expire(now.millis())
		return l
	}
	if store.locks == nil {
		store.locks = make(map[string]*lock)
	}
	if len(store.locks) >= store.purgeAt {
		store.purge(now)
	}
	l = new(lock)
	store.locks[name] = l
	return l
}

func (store *Store) close(name string, l *lock) {
	if l.empty() {
		delete(store.locks, name)
	}
}

func (store *Store) purge(now Micros) {
	maps.DeleteFunc(store.locks, func(_ string, l *lock) bool {
		l.expire(now.millis())
		return l.empty()
	})
	store.purgeAt = 2*len(store.locks) + 64
}

// Apply runs a request, and returns its outcome and the messages that it publishes.
func (store *Store) Apply(now Micros, from Sender, r *wire.Request) (wire.Outcome, []Post) {
	l := store.open(r.Key, now)
	defer store.close(r.Key, l)
	st := step{lock: l, from: from, request: r, nowUS: int64(now), now: now.millis(), outcome: wire.Outcome{Request: r}}
	setNXWins := r.LikelyFree && !l.taken && from.Turns == wire.ForeignTurns{}
	switch {
	case r.Verb == wire.Probe: // memory is always writable
	case r.Participant != nil && r.Verb != wire.Release:
		st.joinHold()
	case r.Participant != nil || r.Verb == wire.Evict || r.Verb == wire.Takeover:
		st.leaveAndStep()
	case r.Verb == wire.Extend:
		st.extend()
	case r.Verb == wire.RelayUpdate:
		st.updateRelay()
	case setNXWins:
		t := r.Candidates[0]
		st.setHolder(t.Value, t.TTL.Milliseconds())
		st.outcome.Holder, st.outcome.Grants = t.Value, []wire.Grant{{Value: t.Value, SentAt: r.SentAt, Lease: t.TTL, FullLease: true}}
	default:
		st.apply()
	}
	return st.outcome, st.posts
}

// SetNX takes a lock as a client that is not weblock would, and reports whether it was free.
func (store *Store) SetNX(now Micros, name, value string, ttl time.Duration) bool {
	l := store.open(name, now)
	if l.taken {
		return false
	}
	l.taken, l.holder, l.expires = true, value, now.millis()+ttl.Milliseconds()
	return true
}

// Delete removes a lock's own key, as DEL would, and leaves its helpers.
func (store *Store) Delete(now Micros, name string) {
	l := store.open(name, now)
	l.taken, l.holder = false, ""
	store.close(name, l)
}

// Taken returns the names of the locks that are taken and start with prefix, in order.
func (store *Store) Taken(now Micros, prefix string) []string {
	store.purge(now)
	var names []string
	for name, l := range store.locks {
		if l.taken && strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Empty reports whether nothing is left of any lock, helpers included.
func (store *Store) Empty(now Micros) bool {
	store.purge(now)
	return len(store.locks) == 0
}

// Inspect reads a lock without changing it.
func (store *Store) Inspect(now Micros, name string) wire.State {
	l := store.open(name, now)
	defer store.close(name, l)
	var state wire.State
	held := func(value string, until int64) {
		state.Holders = append(state.Holders, wire.Entry{Value: value, Time: wire.Milliseconds(until - now.millis())})
	}
	switch minHoldEndsAt := minHoldEnd(l.holder); {
	case l.hasMarker() && len(l.group.members) > 0:
		for _, m := range l.group.members {
			if m.expires > now.millis() {
				held(m.value, m.expires)
			}
		}
	case minHoldEndsAt > now.millis():
		held(l.holder, minHoldEndsAt)
	case l.taken && minHoldEndsAt == 0:
		held(l.holder, l.expires)
		if described := l.describeHold(now.millis()); described != nil {
			state.Holders[0].HoldState = *described
		}
	}
	for _, t := range slices.SortedFunc(maps.Values(l.queue.tickets), compareTickets) {
		if t.expiresAt > now.millis() && !t.flags.Has(wire.Placeholder) {
			state.Waiters = append(state.Waiters, wire.Entry{Value: t.value, Time: time.Duration(int64(now)-t.position) * time.Microsecond})
		}
	}
	return state
}
