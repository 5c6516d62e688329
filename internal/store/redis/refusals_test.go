package redisstore

import (
	"testing"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// Redis keeps the writes that a script made before it failed. These tests have it
// refuse a command in the middle of a step. test/topology does so by migrating a slot.

// fails sends the request, and checks that it failed and published nothing.
func (d draft) fails() {
	d.Helper()
	if outcomes, posts := d.store.apply(d.from, d.Request); outcomes[0].Err == nil || len(posts) > 0 {
		d.Fatalf("got %+v and the messages %v, want a fault and no message", outcomes[0], posts)
	}
}

// giveHoldToken gives the named holder's hold a hold token.
func (sc *scene) giveHoldToken(name string) {
	sc.Helper()
	sc.firstHolder(wire.Extend, name, wire.Participant{}).gives("10.001s left")
}

func TestATakeoverThatFailsEvictsNobody(t *testing.T) {
	queue := wire.QueueKey(prefix, sceneKey)
	for name, tc := range map[string]struct{ spoil, repair []any }{
		"wrong type": {[]any{"set", queue, "text"}, []any{"del", queue}},
		"no HGETALL": {[]any{"acl", "setuser", "locker", "-hgetall"}, []any{"acl", "setuser", "locker", "+hgetall"}},
		"no SET":     {[]any{"acl", "setuser", "locker", "-set"}, []any{"acl", "setuser", "locker", "+set"}},
	} {
		t.Run(name, func(t *testing.T) {
			store := newScriptStore(t)
			for _, hasHoldToken := range []bool{false, true} {
				sc := newScene(t, store)
				sc.acquire("ax/w").gives("ax wins 10s")
				if hasHoldToken {
					sc.giveHoldToken("ax")
				}
				before := store.dump(sceneKey)
				store.do(tc.spoil...)
				sc.takeOver("ax", "bx").fails()
				store.do(tc.repair...)
				if after := store.dump(sceneKey); after != before {
					t.Errorf("Redis had\n%s\nand now has\n%s", before, after)
				}
			}
		})
	}
}

func TestAMinimumHoldThatFailsKeepsTheKeyTaken(t *testing.T) {
	store := newScriptStore(t)
	sc := newScene(t, store)
	sc.acquire("ax/w").gives("ax wins 10s")
	store.do("acl", "setuser", "locker", "-set")
	sc.releaseWithMinHold("ax", time.Second).fails()
	sc.has("ax 10s;")
}

func TestAReleaseThatMayNotAdmitReadersLeavesThemAFreeLock(t *testing.T) {
	store := newScriptStore(t)
	sc := newScene(t, store)
	sc.acquire("ax/w").gives("ax wins 10s")
	sc.acquire("bs").gives("bs enqueued")
	store.do("acl", "setuser", "locker", "-@sortedset")
	sc.release("ax").fails()
	sc.has("; bs")
}

func TestAFullServerStillPassesALockOn(t *testing.T) {
	store := newScriptStore(t)
	whileFull := func(d draft, want string) {
		t.Helper()
		store.full = true
		defer func() { store.full = false }()
		d.gives(want)
	}
	sc := newScene(t, store)
	sc.acquire("ax/w").gives("ax wins 10s")
	sc.acquire("bx").gives("bx enqueued")
	whileFull(sc.release("ax", "as"), "held, as enqueued, grant bx 3s")
	whileFull(sc.release("bx"), "held, grant as 3s")
	whileFull(sc.release("as", "ax2"), "held, ax2 wins 3s")
	sc.acquire("bx2").gives("bx2 enqueued")
	whileFull(sc.release("ax2", "ax3"), "held, ax3 enqueued, grant bx2 3s")
	whileFull(sc.takeOver("bx2", "cx"), "held, cx wins 10s, evicted to b")
	sc.giveHoldToken("cx")
	whileFull(sc.request(wire.Evict, "cx"), "held, grant ax3 3s, evicted to c")
	whileFull(sc.releaseWithMinHold("ax3", time.Minute), "held")

	sc = newScene(t, store)
	sc.turns = wire.ForeignTurns{Every: time.Second, Gap: time.Millisecond}
	sc.acquire("ax/w").gives("ax wins 10s")
	whileFull(sc.release("ax"), "held")
	store.full = true
	sc.acquire("bx").fails()
}
