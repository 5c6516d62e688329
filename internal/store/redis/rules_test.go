package redisstore

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/wire"
)

// Each store is held to the rules by itself, since the differential test cannot see a rule that both have lost.

func TestRulesOfTheScripts(t *testing.T) { testRules(t, newScriptStore(t)) }
func TestRulesOfTheModel(t *testing.T)   { testRules(t, new(modelStore)) }

func testRules(t *testing.T, store testStore) {
	for _, name := range slices.Sorted(maps.Keys(rules)) {
		t.Run(name, func(t *testing.T) { rules[name](newScene(t, store)) })
	}
}

// rules are those of docs/protocol.md.
var rules = map[string]func(*scene){
	"members expire one by one": func(sc *scene) {
		sc.acquire("as").gives("as wins 3s")
		sc.acquire("bs/w").gives("bs wins 10s")
		sc.lives("lock 10000, group 10000")
		sc.wait(3 * time.Second)
		sc.release("as").gives("")
		sc.wait(7 * time.Second)
		sc.acquire("cx").gives("cx wins 3s")
	},
	"a group needs its marker": func(sc *scene) {
		sc.acquire("as/w").gives("as wins 10s")
		sc.store.del(sceneKey)
		sc.extend(wire.Extend, "as", time.Minute).gives("")
		sc.acquire("bs").gives("bs wins 3s")
		sc.has("bs 3s;")
	},
	"a marker alone is foreign": func(sc *scene) {
		sc.store.setNX(sceneKey, wire.SharedMarker, time.Minute)
		sc.acquire("as").gives("as enqueued")
	},
	"dead tickets": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bx").gives("bx enqueued")
		sc.wait(time.Second)
		sc.acquire("cx").gives("cx enqueued")
		sc.wait(2 * time.Second)
		sc.has("ax 7s; cx")
		sc.release("ax").gives("held, grant cx 3s")
		sc.lives("lock 1000")
	},

	"release frees only its own": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.release("bx").gives("")
		sc.release("ax").gives("held")
		sc.acquire("as", "as2").gives("as wins 3s, as2 wins 3s")
		sc.release("bs").gives("")
		sc.release("as").gives("held")
		sc.has("as2 3s;")
		sc.release("as2").gives("held")
		sc.lives("")
	},
	"release withdraws its ticket": func(sc *scene) {
		withdraw := func(r *wire.Request) { r.TicketAction = wire.WithdrawTicket }
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bx").gives("bx enqueued")
		sc.release("bx2").with(withdraw).gives("")
		sc.has("ax 10s; bx")
		sc.release("bx").with(withdraw).gives("")
		sc.has("ax 10s;")
	},
	"a minimum hold keeps the key": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.releaseWithMinHold("ax", time.Second).gives("held")
		sc.release("ax").gives("")
		sc.extend(wire.Extend, "ax", time.Minute).gives("")
		sc.has("ax:rest 1s;")
	},
	"a minimum hold passes to the oldest": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bx").gives("bx enqueued")
		sc.releaseWithMinHold("ax", time.Second).gives("held, changed to b")
		sc.lives("lock 3000, queue 3000")
		sc.wait(500 * time.Millisecond)
		sc.equal(sc.acquire("cx").gives("cx enqueued").RetryAfter, "501ms")
		sc.lives("lock 3000, queue 3000")
		sc.wait(500 * time.Millisecond)
		sc.acquire("cx").gives("cx enqueued, grant bx 3s")
	},
	"eviction tells the owner": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bx").gives("bx enqueued")
		sc.request(wire.Evict, "ax").gives("held, evicted to a, grant bx 3s")
	},
	"takeover": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bx").gives("bx enqueued")
		sc.acquire("cx").gives("cx enqueued")
		sc.takeOver("dx", "cx").gives("")
		sc.takeOver("ax", "cx").gives("held, cx wins 10s, evicted to a")
		sc.has("cx 10s; bx")
	},
	"takeover spares groups and minimum holds": func(sc *scene) {
		sc.acquire("as/w").gives("as wins 10s")
		sc.takeOver("as", "bx").gives("")
		sc.release("as", "ax").gives("held, ax wins 3s")
		sc.releaseWithMinHold("ax", time.Second).gives("held")
		inMinHold := sc.store.inspect(sceneKey).Holders[0].Value
		sc.takeOver("ax", "bx").with(func(r *wire.Request) { r.Value = inMinHold }).gives("")
	},
	"takeover spares a minimum hold that outlasts its parking": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.firstHolder(wire.Release, "ax", wire.Participant{Parking: "first/1", Park: time.Second}).
			with(func(r *wire.Request) { r.MinHold = time.Minute }).gives("held")
		sc.equal(sc.store.inspect(sceneKey).Holders[0].Parked, "true")
		sc.wait(time.Second)
		holder := sc.store.inspect(sceneKey).Holders[0]
		sc.equal([]bool{holder.Parked, holder.InMinHold}, "[false true]")
		sc.takeOver("ax", "bx").gives("")
		sc.takeOver("ax", "bx").with(func(r *wire.Request) { r.Value = holder.Value }).gives("")
		sc.request(wire.Evict, "ax").gives("held, evicted to a")
	},
	"any value of a relay chain releases it": func(sc *scene) {
		sc.acquire("ax:run=0a.1.0/w").gives("ax:run=0a.1.0 wins 10s")
		sc.release("ax2:run=0a.2.0").gives("")
		sc.release("ax2:run=0a.1.5").gives("held")
	},

	"a holder is reported again": func(sc *scene) {
		sc.acquire("ax").gives("ax wins 3s")
		sc.wait(time.Second)
		sc.acquire("ax").gives("ax wins 2s")
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.has("ax 10s;")
	},
	"the oldest goes first": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		first := sc.acquire("cx")
		sc.acquire("bx").gives("bx enqueued")
		first.gives("cx enqueued")
		sc.release("ax", "ax2").gives("held, ax2 enqueued, grant cx 3s")
		sc.release("cx").with(func(r *wire.Request) { r.TicketAction = wire.WithdrawTicket }).gives("held, grant bx 3s")
		sc.acquire("cx2").gives("cx2 enqueued")
		sc.acquire("dx").gives("dx enqueued")
		sc.store.del(sceneKey)
		sc.acquire("cx2").gives("cx2 enqueued, grant ax2 3s")
	},
	"a slow poll keeps its position": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bx").gives("bx enqueued")
		sc.acquire("cx").gives("cx enqueued")
		sc.wait(time.Second)
		sc.acquire("bx").with(func(r *wire.Request) { r.Candidates[0].Since = r.SentAt }).gives("bx enqueued")
		sc.has("ax 9s; bx cx")
	},
	"readers admit only readers": func(sc *scene) {
		sc.acquire("as").gives("as wins 3s")
		sc.acquire("bs").gives("bs wins 3s")
		sc.acquire("c3/u").gives("")
		sc.acquire("cx").gives("cx enqueued")
		sc.acquire("ds").gives("ds enqueued")
	},
	"a limit counts the holders": func(sc *scene) {
		sc.acquire("a2", "a22", "a23").gives("a2 wins 3s, a22 wins 3s, a23 enqueued")
		sc.release("a23").with(func(r *wire.Request) { r.TicketAction = wire.WithdrawTicket }).gives("")
		sc.acquire("bs/u").gives("")
		sc.acquire("b3").gives("b3 wins 3s")
	},
	"a grant ends with its ticket": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		poll := sc.acquire("bx/f")
		poll.gives("bx enqueued")
		sc.wait(2 * time.Second)
		release := sc.release("ax")
		_, posts := sc.store.apply(release.from, release.Request)
		sc.has("bx 1s;")
		sc.equal([]any{posts[0].SentAt == poll.SentAt, posts[0].Lease, posts[0].Fence - int64(sc.now)}, "[true 3s 0]")
	},
	"fencing tokens rise": func(sc *scene) {
		o := sc.acquire("as/f", "as2/f", "as3").gives("as wins 3s, as2 wins 3s, as3 wins 3s")
		sc.equal([]int64{o.Grants[0].Fence - int64(sc.now), o.Grants[1].Fence - int64(sc.now), o.Grants[2].Fence}, "[0 1 0]")
		sc.equal(sc.acquire("as/f").gives("as wins 3s").Grants[0].Fence-o.Grants[1].Fence, "1")
	},
	"a placeholder keeps later tickets back": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bs", "bx").gives("bs enqueued")
		sc.acquire("cs").gives("cs enqueued")
		sc.release("ax").gives("held, grant bs 3s")
		sc.acquire("cs").gives("cs enqueued")
		sc.release("bs").gives("held, grant cs 3s") // but not from a free lock
	},
	"behind a reader is the next that it excludes": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bs", "bs2").gives("bs enqueued")
		sc.acquire("cs").gives("cs enqueued")
		sc.acquire("bs", "bs2", "bx").gives("bs enqueued")
		sc.release("ax").gives("held, grant bs 3s, grant cs 3s")
	},
	"slack moves a placeholder back": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("b3", "b32").with(func(r *wire.Request) { r.PlaceholderSlack = time.Millisecond }).gives("b3 enqueued")
		sc.acquire("c3").gives("c3 enqueued")
		sc.release("ax").gives("held, grant b3 3s, grant c3 3s")
	},
	"the candidates replace the ticket": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bx").gives("bx enqueued")
		sc.acquire("bx2").gives("bx2 enqueued")
		sc.has("ax 10s; bx2")
		sc.release("bx3").with(func(r *wire.Request) { r.TicketAction = wire.ReplaceTicket }).gives("")
		sc.has("ax 10s;")
	},
	"an older request is ignored": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		late := sc.acquire("bx")
		sc.acquire("bx2").with(func(r *wire.Request) { r.SentAt = late.SentAt + 1 }).gives("bx2 enqueued")
		late.gives("")
		sc.store.del(sceneKey)
		late.gives("grant bx2 3s")
	},
	"the queue outlives every ticket": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bx").gives("bx enqueued")
		sc.acquire("cx").with(func(r *wire.Request) { r.TicketTTL = time.Second }).gives("cx enqueued")
		sc.lives("lock 10000, queue 3000")
	},

	"flag u": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bx/u").gives("")
		sc.acquire("cx").gives("cx enqueued")
		sc.acquire("cx/u").gives("")
		sc.has("ax 10s; cx")
	},
	"flag b": func(sc *scene) {
		sc.acquire("as/w").gives("as wins 10s")
		sc.acquire("bx").gives("bx enqueued")
		sc.acquire("cs/b").gives("")
		sc.store.del(sceneKey)
		sc.acquire("cx/b").gives("cx wins 3s")
	},
	"flag p": func(sc *scene) {
		sc.acquire("a3", "a2/p").gives("a3 wins 3s")
		sc.acquire("b3").gives("b3 enqueued")
	},
	"when to poll": func(sc *scene) {
		sc.acquire("as/w").gives("as wins 10s")
		sc.equal(sc.acquire("bx").gives("bx enqueued").RetryAfter, "10.001s")
		sc.wait(time.Second)
		sc.equal(sc.acquire("cs").gives("cs enqueued").RetryAfter, "2.001s")
	},

	"a renewal only extends": func(sc *scene) {
		for _, name := range []string{"ax", "as"} {
			sc.acquire(name + "/w").gives(name + " wins 10s")
			sc.extend(wire.Extend, name, time.Second).gives("10.001s left")
			sc.extend(wire.Extend, "b"+name[1:], time.Hour).gives("")
			sc.extend(wire.Extend, name, time.Minute).gives("1m0s left")
			sc.has(name + " 1m0s;")
			sc.release(name).gives("held")
			sc.extend(wire.Extend, name, time.Minute).gives("")
			sc.lives("")
		}
	},
	"a relay update only goes forward": func(sc *scene) {
		sc.acquire("ax:run=0a.1.0/w").gives("ax:run=0a.1.0 wins 10s")
		sc.acquire("ax3").gives("ax3 enqueued")
		sc.acquire("bx").gives("bx enqueued")
		sc.wait(time.Second)
		sc.equal(sc.extend(wire.RelayUpdate, "ax2:run=0a.1.10", time.Second).gives("9s left").OldestOtherWait, "1s")
		sc.extend(wire.RelayUpdate, "ax1:run=0a.1.9", time.Minute).gives("1m0s left")
		sc.extend(wire.RelayUpdate, "ax4:run=0a.4.11", time.Hour).gives("")
		sc.has("ax2:run=0a.1.10 1m0s; ax3 bx")
	},
	"merged releases": func(sc *scene) {
		other := func(r *wire.Request) { r.Key += "0" }
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bx").gives("bx enqueued")
		sc.acquire("cx/w").with(other).gives("cx wins 10s")
		outcomes, _ := sc.store.apply(sc.lockerOf("ax"), sc.release("ax").Request, sc.release("ax2").with(other).Request)
		sc.equal([]bool{outcomes[0].Held, outcomes[1].Held}, "[true false]")
		sc.has("bx 3s;")
	},
	"merged releases of a group": func(sc *scene) {
		sc.acquire("as", "as2").gives("as wins 3s, as2 wins 3s")
		sc.acquire("bx").gives("bx enqueued")
		outcomes, _ := sc.store.apply(sc.lockerOf("as"), sc.release("as").Request, sc.release("as2").Request, sc.release("as3").Request)
		sc.equal([]bool{outcomes[0].Held, outcomes[1].Held, outcomes[2].Held}, "[true true false]")
		sc.has("bx 3s;")
	},
	"foreign turns": func(sc *scene) {
		sc.turns = wire.ForeignTurns{Every: time.Second, Gap: 100 * time.Millisecond}
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.release("ax", "ax2").gives("held, ax2 wins 3s")
		sc.acquire("bx").gives("bx enqueued")
		sc.wait(time.Second)
		sc.release("ax2").gives("held, changed to b")
		sc.acquire("cx/w").with(func(r *wire.Request) { r.LikelyFree = true }).gives("cx enqueued")
		sc.acquire("dx/b").gives("")
		sc.equal(sc.acquire("bx").gives("bx enqueued").RetryAfter, "101ms")
		sc.wait(100 * time.Millisecond)
		sc.acquire("bx").gives("bx wins 3s")
	},
	"a takeover starts no gap": func(sc *scene) {
		sc.turns = wire.ForeignTurns{Every: time.Second, Gap: 100 * time.Millisecond}
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bx").gives("bx enqueued")
		sc.wait(time.Second)
		sc.takeOver("ax", "cx").gives("held, cx wins 10s, evicted to a")
		sc.release("cx").gives("held, changed to b")
		sc.takeOver("ax", "dx").gives("")
	},
	"a gap is announced to every waiter": func(sc *scene) { // the oldest may give up before it ends
		sc.turns = wire.ForeignTurns{Every: time.Second, Gap: 100 * time.Millisecond}
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.acquire("bx").gives("bx enqueued")
		sc.wait(time.Second)
		sc.acquire("cx").gives("cx enqueued")
		sc.release("ax").gives("held, changed to b, changed to c")
	},
	"flag n": func(sc *scene) {
		sc.turns = wire.ForeignTurns{Every: time.Second, Gap: 100 * time.Millisecond}
		sc.acquire("as/w").gives("as wins 10s")
		sc.wait(time.Second)
		sc.acquire("bs").gives("bs enqueued")
		sc.acquire("as2", "as3/n").gives("as3 wins 3s, as2 enqueued")
		sc.acquire("bs", "bx").gives("bs enqueued")
		sc.wait(time.Millisecond)
		sc.acquire("bs", "bx").gives("bs enqueued")
		sc.acquire("as4/n").gives("as4 enqueued") // behind the writer that is behind bs
		sc.acquire("bx").gives("bx enqueued")
		sc.acquire("as4/n").gives("as4 enqueued")
		sc.acquire("bx2").gives("bx2 enqueued") // which came later
		sc.acquire("as4/n").gives("as4 wins 3s")
	},
}

// The rules below need a real server, and have no part in the model.

func TestAPollReadsOneTicket(t *testing.T) {
	store := newScriptStore(t)
	for _, holder := range []string{"ax", "as"} {
		sc := newScene(t, store)
		store.do("acl", "setuser", "locker", "+hgetall")
		sc.acquire(holder + "/w").gives(holder + " wins 10s")
		store.do("acl", "setuser", "locker", "-hgetall")
		for _, waiter := range []string{"bx", "cx", "bx"} {
			poll := sc.acquire(waiter)
			if outcomes, _ := store.apply(poll.from, poll.Request); outcomes[0].Enqueued == "" {
				t.Errorf("behind %s, %s was not enqueued without HGETALL", holder, waiter)
			}
		}
	}
}

func TestAReplicaGivesNoAnswer(t *testing.T) {
	primary := redistest.Start(t)
	redistest.Must(t, primary.Do("set", pinnedKey, ourValue).Err())
	replica := redistest.StartReplica(t, primary, "")
	redistest.Must(t, replica.WaitInSync(primary))
	p := newPeer(t, replica.Addr, nil)
	for _, r := range []*wire.Request{
		{Verb: wire.Release, Value: theirValue},
		{Verb: wire.Extend, Value: ourValue, Mode: wire.Exclusive},
		{Verb: wire.Extend, Value: theirValue, Mode: wire.Shared},
		{Verb: wire.RelayUpdate, Value: wire.RelayValue(ourValue, "0a.1", 1)},
	} {
		r.Key = pinnedKey
		p.ours.Send(r)
		if o := <-p.outcomes; !redis.IsReadOnlyError(o.Err) {
			t.Errorf("%v: got %+v", r.Verb, o)
		}
	}
}

func TestAWholeLeaseWaitsForReplicas(t *testing.T) {
	p := newPeer(t, redistest.Start(t).Addr, func(c *wire.StoreConfig) { c.Acks, c.AckTimeout = 1, time.Millisecond })
	p.ours.Send(ourAcquireRequest(wire.Exclusive, wire.FullLease))
	if o := <-p.outcomes; !errors.Is(o.Err, wire.ErrNotReplicated) || len(o.Grants) != 1 || o.Grants[0].FullLease {
		t.Errorf("with no replica: got %+v", o)
	}
}
