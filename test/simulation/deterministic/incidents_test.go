package deterministic

import (
	"slices"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// An incident happens to a locker or a key, and lasts for about d.
type incident func(n *network, lockerIndex int, key string, d time.Duration)

var (
	// Faults excuse order and speed everywhere, for a while.
	faults = []incident{(*network).pause, (*network).freezeLink, (*network).unsubscribe, (*network).kill, (*network).freezeStore, (*network).deleteKey}
	// Routine incidents are part of a healthy fleet's life.
	routineIncidents = []incident{(*network).evict, (*network).evict, (*network).takeWithSetNX, (*network).shutDown}
)

func (n *network) pause(lockerIndex int, _ string, d time.Duration) {
	l := n.lockers[lockerIndex]
	n.logf("%v is paused for %v", l, d)
	n.fault(d)
	l.pausedUntil = max(l.pausedUntil, n.now+d)
}

func (n *network) freezeLink(lockerIndex int, _ string, d time.Duration) {
	l := n.lockers[lockerIndex]
	n.logf("the link of %v is frozen for %v", l, d)
	n.fault(d)
	l.frozenUntil = max(l.frozenUntil, n.now+d)
}

func (n *network) unsubscribe(lockerIndex int, _ string, d time.Duration) {
	l := n.lockers[lockerIndex]
	n.logf("%v gets no messages for %v", l, d)
	n.fault(d)
	l.unsubscribedUntil = max(l.unsubscribedUntil, n.now+d)
	n.after(d, l, func() { l.step(locktable.Subscribed{}) })
}

// kill replaces a process. Its requests still land.
func (n *network) kill(lockerIndex int, _ string, _ time.Duration) {
	n.logf("%v is killed", n.lockers[lockerIndex])
	n.fault(0)
	n.replace(lockerIndex).die()
}

func (n *network) replace(lockerIndex int) *locker {
	old := n.lockers[lockerIndex]
	n.lockers[lockerIndex] = n.boot(-old.drift)
	return old
}

func (l *locker) die() {
	l.dead = true
	l.w.open -= l.calls
	for _, k := range l.w.locks {
		k.waiters = slices.DeleteFunc(k.waiters, func(c *caller) bool { return c.l == l })
		k.holders = slices.DeleteFunc(k.holders, func(c *caller) bool { return c.l == l })
	}
}

// freezeStore stops the key's server, which then runs what was buffered for it.
func (n *network) freezeStore(_ int, key string, d time.Duration) {
	n.logf("the server of %s is frozen for %v", key, d)
	n.fault(d)
	n.frozen[key[0]] = max(n.frozen[key[0]], n.now+d)
}

// deleteKey deletes a lock with no message to its holders, as DEL or a failover does.
func (n *network) deleteKey(_ int, key string, _ time.Duration) {
	n.logf("%s is deleted", key)
	n.fault(0)
	for _, h := range n.store.Inspect(n.micros(), key).Holders {
		n.mark(h.Value, evicted)
	}
	n.store.Delete(n.micros(), key)
	n.lock(key).endMinHold()
}

// endMinHold ends a minimum hold, which an operator may do.
func (k *lock) endMinHold() { k.minHoldUntil = 0 }

// evict is ForceRelease, which names the holder that it saw a round trip ago.
func (n *network) evict(_ int, key string, _ time.Duration) {
	holders := n.store.Inspect(n.micros(), key).Holders
	if len(holders) > 0 {
		victim := oneOf(n.random, holders...).Value
		n.after(2*n.hop(), nil, func() { n.forceRelease(key, victim) })
	}
}

func (w *world) forceRelease(key, victim string) {
	operator := &locker{name: "the operator", channel: wire.Channel(prefix, "0")}
	if w.apply(&packet{from: operator, request: &wire.Request{Verb: wire.Evict, Key: key, Value: victim}}).Held {
		w.lock(key).endMinHold()
	}
}

// takeWithSetNX is a client that is not weblock, and polls with SET NX for a while.
func (n *network) takeWithSetNX(lockerIndex int, key string, d time.Duration) {
	ttl := min(d, 100*ms) + ms
	switch {
	case n.store.SetNX(n.micros(), key, "foreign", ttl):
		n.logf("another client takes %s for %v", key, ttl)
		n.excuseKey(n.lock(key), ttl)
	case d > 0:
		n.after(d/8+ms, nil, func() { n.takeWithSetNX(lockerIndex, key, d*7/8-ms) })
	}
}

// shutDown closes a locker, aborts what still runs after d, and starts another to replace it.
func (n *network) shutDown(lockerIndex int, _ string, d time.Duration) {
	l := n.lockers[lockerIndex]
	n.after(0, l, func() {
		l.closed = true
		l.step(locktable.Close{})
		n.after(d, l, func() { l.step(locktable.Abort{}) })
	})
	n.after(d/2, nil, func() {
		if n.lockers[lockerIndex] == l {
			n.lockers = append(n.lockers, n.replace(lockerIndex)) // it gets no new calls, but must still end empty
		}
	})
}
