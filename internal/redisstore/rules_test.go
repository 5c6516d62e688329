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

// rules are those of docs/scripts.md, in its order.
var rules = map[string]func(*scene){
	"members expire one by one": func(s *scene) {
		s.acquire("as").gives("as wins 3s")
		s.acquire("bs/w").gives("bs wins 10s")
		s.lives("lock 10000, group 10000")
		s.wait(3 * time.Second)
		s.release("as").gives("")
		s.wait(7 * time.Second)
		s.acquire("cx").gives("cx wins 3s")
	},
	"a group needs its marker": func(s *scene) {
		s.acquire("as/w").gives("as wins 10s")
		s.store.del(sceneKey)
		s.extend(wire.Extend, "as", time.Minute).gives("")
		s.acquire("bs").gives("bs wins 3s")
		s.has("bs 3s;")
	},
	"a marker alone is foreign": func(s *scene) {
		s.store.setNX(sceneKey, wire.SharedMarker, time.Minute)
		s.acquire("as").gives("as filed")
	},
	"dead tickets": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("bx").gives("bx filed")
		s.wait(time.Second)
		s.acquire("cx").gives("cx filed")
		s.wait(2 * time.Second)
		s.has("ax 7s; cx")
		s.release("ax").gives("held, grant cx 3s")
		s.lives("lock 1000")
	},

	"release frees only its own": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.release("bx").gives("")
		s.release("ax").gives("held")
		s.acquire("as", "as2").gives("as wins 3s, as2 wins 3s")
		s.release("bs").gives("")
		s.release("as").gives("held")
		s.has("as2 3s;")
		s.release("as2").gives("held")
		s.lives("")
	},
	"release withdraws its ticket": func(s *scene) {
		withdraw := func(r *wire.Request) { r.Filing = wire.Withdraw }
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("bx").gives("bx filed")
		s.release("bx2").with(withdraw).gives("")
		s.has("ax 10s; bx")
		s.release("bx").with(withdraw).gives("")
		s.has("ax 10s;")
	},
	"a rest keeps the key": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.releaseWithMinHold("ax", time.Second).gives("held")
		s.release("ax").gives("")
		s.extend(wire.Extend, "ax", time.Minute).gives("")
		s.has("ax:rest 1s;")
	},
	"a rest passes to the oldest": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("bx").gives("bx filed")
		s.releaseWithMinHold("ax", time.Second).gives("held, changed to b")
		s.lives("lock 3000, queue 3000")
		s.wait(500 * time.Millisecond)
		s.equal(s.acquire("cx").gives("cx filed").Retry, "501ms")
		s.lives("lock 3000, queue 3000")
		s.wait(500 * time.Millisecond)
		s.acquire("cx").gives("cx filed, grant bx 3s")
	},
	"eviction tells the owner": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("bx").gives("bx filed")
		s.request(wire.Evict, "ax").gives("held, evicted to a, grant bx 3s")
	},
	"takeover": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("bx").gives("bx filed")
		s.acquire("cx").gives("cx filed")
		s.takeOver("dx", "cx").gives("")
		s.takeOver("ax", "cx").gives("held, cx wins 10s, evicted to a")
		s.has("cx 10s; bx")
	},
	"takeover spares groups and rests": func(s *scene) {
		s.acquire("as/w").gives("as wins 10s")
		s.takeOver("as", "bx").gives("")
		s.release("as", "ax").gives("held, ax wins 3s")
		s.releaseWithMinHold("ax", time.Second).gives("held")
		resting := s.store.inspect(sceneKey).Holders[0].Value
		s.takeOver("ax", "bx").with(func(r *wire.Request) { r.Value = resting }).gives("")
	},
	"takeover spares a minimum hold that outlasts its parking": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.firstHolder(wire.Release, "ax", wire.Party{Parking: "first/1", Park: time.Second}).
			with(func(r *wire.Request) { r.Rest = time.Minute }).gives("held")
		s.equal(s.store.inspect(sceneKey).Holders[0].Parked, "true")
		s.wait(time.Second)
		holder := s.store.inspect(sceneKey).Holders[0]
		s.equal([]bool{holder.Parked, holder.Resting}, "[false true]")
		s.takeOver("ax", "bx").gives("")
		s.takeOver("ax", "bx").with(func(r *wire.Request) { r.Value = holder.Value }).gives("")
		s.request(wire.Evict, "ax").gives("held, evicted to a")
	},
	"any value of a run releases it": func(s *scene) {
		s.acquire("ax:run=0a.1.0/w").gives("ax:run=0a.1.0 wins 10s")
		s.release("ax2:run=0a.2.0").gives("")
		s.release("ax2:run=0a.1.5").gives("held")
	},

	"a holder is reported again": func(s *scene) {
		s.acquire("ax").gives("ax wins 3s")
		s.wait(time.Second)
		s.acquire("ax").gives("ax wins 2s")
		s.acquire("ax/w").gives("ax wins 10s")
		s.has("ax 10s;")
	},
	"the oldest goes first": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		first := s.acquire("cx")
		s.acquire("bx").gives("bx filed")
		first.gives("cx filed")
		s.release("ax", "ax2").gives("held, ax2 filed, grant cx 3s")
		s.release("cx").with(func(r *wire.Request) { r.Filing = wire.Withdraw }).gives("held, grant bx 3s")
		s.acquire("cx2").gives("cx2 filed")
		s.acquire("dx").gives("dx filed")
		s.store.del(sceneKey)
		s.acquire("cx2").gives("cx2 filed, grant ax2 3s")
	},
	"a slow poll keeps its place": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("bx").gives("bx filed")
		s.acquire("cx").gives("cx filed")
		s.wait(time.Second)
		s.acquire("bx").with(func(r *wire.Request) { r.Line[0].Since = r.Stamp }).gives("bx filed")
		s.has("ax 9s; bx cx")
	},
	"readers admit only readers": func(s *scene) {
		s.acquire("as").gives("as wins 3s")
		s.acquire("bs").gives("bs wins 3s")
		s.acquire("c3/u").gives("")
		s.acquire("cx").gives("cx filed")
		s.acquire("ds").gives("ds filed")
	},
	"a limit counts the holders": func(s *scene) {
		s.acquire("a2", "a22", "a23").gives("a2 wins 3s, a22 wins 3s, a23 filed")
		s.release("a23").with(func(r *wire.Request) { r.Filing = wire.Withdraw }).gives("")
		s.acquire("bs/u").gives("")
		s.acquire("b3").gives("b3 wins 3s")
	},
	"a grant ends with its ticket": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		filing := s.acquire("bx/f")
		filing.gives("bx filed")
		s.wait(2 * time.Second)
		release := s.release("ax")
		_, posts := s.store.apply(release.from, release.Request)
		s.has("bx 1s;")
		s.equal([]any{posts[0].Stamp == filing.Stamp, posts[0].Lease, posts[0].Fence - int64(s.now)}, "[true 3s 0]")
	},
	"tokens rise": func(s *scene) {
		o := s.acquire("as/f", "as2/f", "as3").gives("as wins 3s, as2 wins 3s, as3 wins 3s")
		s.equal([]int64{o.Grants[0].Fence - int64(s.now), o.Grants[1].Fence - int64(s.now), o.Grants[2].Fence}, "[0 1 0]")
		s.equal(s.acquire("as/f").gives("as wins 3s").Grants[0].Fence-o.Grants[1].Fence, "1")
	},
	"a placeholder keeps later tickets back": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("bs", "bx").gives("bs filed")
		s.acquire("cs").gives("cs filed")
		s.release("ax").gives("held, grant bs 3s")
		s.acquire("cs").gives("cs filed")
		s.release("bs").gives("held, grant cs 3s") // but not from a free lock
	},
	"behind a reader is the next that it excludes": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("bs", "bs2").gives("bs filed")
		s.acquire("cs").gives("cs filed")
		s.acquire("bs", "bs2", "bx").gives("bs filed")
		s.release("ax").gives("held, grant bs 3s, grant cs 3s")
	},
	"slack moves a placeholder back": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("b3", "b32").with(func(r *wire.Request) { r.Slack = time.Millisecond }).gives("b3 filed")
		s.acquire("c3").gives("c3 filed")
		s.release("ax").gives("held, grant b3 3s, grant c3 3s")
	},
	"a line replaces the ticket": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("bx").gives("bx filed")
		s.acquire("bx2").gives("bx2 filed")
		s.has("ax 10s; bx2")
		s.release("bx3").with(func(r *wire.Request) { r.Filing = wire.Replace }).gives("")
		s.has("ax 10s;")
	},
	"an older stamp is ignored": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		late := s.acquire("bx")
		s.acquire("bx2").with(func(r *wire.Request) { r.Stamp = late.Stamp + 1 }).gives("bx2 filed")
		late.gives("")
		s.store.del(sceneKey)
		late.gives("grant bx2 3s")
	},
	"the queue outlives every ticket": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("bx").gives("bx filed")
		s.acquire("cx").with(func(r *wire.Request) { r.Life = time.Second }).gives("cx filed")
		s.lives("lock 10000, queue 3000")
	},

	"flag u": func(s *scene) {
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("bx/u").gives("")
		s.acquire("cx").gives("cx filed")
		s.acquire("cx/u").gives("")
		s.has("ax 10s; cx")
	},
	"flag b": func(s *scene) {
		s.acquire("as/w").gives("as wins 10s")
		s.acquire("bx").gives("bx filed")
		s.acquire("cs/b").gives("")
		s.store.del(sceneKey)
		s.acquire("cx/b").gives("cx wins 3s")
	},
	"flag p": func(s *scene) {
		s.acquire("a3", "a2/p").gives("a3 wins 3s")
		s.acquire("b3").gives("b3 filed")
	},
	"when to poll": func(s *scene) {
		s.acquire("as/w").gives("as wins 10s")
		s.equal(s.acquire("bx").gives("bx filed").Retry, "10.001s")
		s.wait(time.Second)
		s.equal(s.acquire("cs").gives("cs filed").Retry, "2.001s")
	},

	"a renewal only raises": func(s *scene) {
		for _, name := range []string{"ax", "as"} {
			s.acquire(name + "/w").gives(name + " wins 10s")
			s.extend(wire.Extend, name, time.Second).gives("10.001s left")
			s.extend(wire.Extend, "b"+name[1:], time.Hour).gives("")
			s.extend(wire.Extend, name, time.Minute).gives("1m0s left")
			s.has(name + " 1m0s;")
			s.release(name).gives("held")
			s.extend(wire.Extend, name, time.Minute).gives("")
			s.lives("")
		}
	},
	"a swap only goes forward": func(s *scene) {
		s.acquire("ax:run=0a.1.0/w").gives("ax:run=0a.1.0 wins 10s")
		s.acquire("ax3").gives("ax3 filed")
		s.acquire("bx").gives("bx filed")
		s.wait(time.Second)
		s.equal(s.extend(wire.Swap, "ax2:run=0a.1.10", time.Second).gives("9s left").Rival, "1s")
		s.extend(wire.Swap, "ax1:run=0a.1.9", time.Minute).gives("1m0s left")
		s.extend(wire.Swap, "ax4:run=0a.4.11", time.Hour).gives("")
		s.has("ax2:run=0a.1.10 1m0s; ax3 bx")
	},
	"merged releases": func(s *scene) {
		other := func(r *wire.Request) { r.Key += "0" }
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("bx").gives("bx filed")
		s.acquire("cx/w").with(other).gives("cx wins 10s")
		outcomes, _ := s.store.apply(s.lockerOf("ax"), s.release("ax").Request, s.release("ax2").with(other).Request)
		s.equal([]bool{outcomes[0].Held, outcomes[1].Held}, "[true false]")
		s.has("bx 3s;")
	},
	"merged releases of a group": func(s *scene) {
		s.acquire("as", "as2").gives("as wins 3s, as2 wins 3s")
		s.acquire("bx").gives("bx filed")
		outcomes, _ := s.store.apply(s.lockerOf("as"), s.release("as").Request, s.release("as2").Request, s.release("as3").Request)
		s.equal([]bool{outcomes[0].Held, outcomes[1].Held, outcomes[2].Held}, "[true true false]")
		s.has("bx 3s;")
	},
	"foreign turns": func(s *scene) {
		s.turns = wire.Turns{Every: time.Second, Gap: 100 * time.Millisecond}
		s.acquire("ax/w").gives("ax wins 10s")
		s.release("ax", "ax2").gives("held, ax2 wins 3s")
		s.acquire("bx").gives("bx filed")
		s.wait(time.Second)
		s.release("ax2").gives("held, changed to b")
		s.acquire("cx/w").with(func(r *wire.Request) { r.LikelyFree = true }).gives("cx filed")
		s.acquire("dx/b").gives("")
		s.equal(s.acquire("bx").gives("bx filed").Retry, "101ms")
		s.wait(100 * time.Millisecond)
		s.acquire("bx").gives("bx wins 3s")
	},
	"a takeover starts no gap": func(s *scene) {
		s.turns = wire.Turns{Every: time.Second, Gap: 100 * time.Millisecond}
		s.acquire("ax/w").gives("ax wins 10s")
		s.acquire("bx").gives("bx filed")
		s.wait(time.Second)
		s.takeOver("ax", "cx").gives("held, cx wins 10s, evicted to a")
		s.release("cx").gives("held, changed to b")
		s.takeOver("ax", "dx").gives("")
	},
	"flag n": func(s *scene) {
		s.turns = wire.Turns{Every: time.Second, Gap: 100 * time.Millisecond}
		s.acquire("as/w").gives("as wins 10s")
		s.wait(time.Second)
		s.acquire("bs").gives("bs filed")
		s.acquire("as2", "as3/n").gives("as3 wins 3s, as2 filed")
		s.acquire("bs", "bx").gives("bs filed")
		s.wait(time.Millisecond)
		s.acquire("bs", "bx").gives("bs filed")
		s.acquire("as4/n").gives("as4 filed") // behind the writer that is behind bs
		s.acquire("bx").gives("bx filed")
		s.acquire("as4/n").gives("as4 filed")
		s.acquire("bx2").gives("bx2 filed") // which came later
		s.acquire("as4/n").gives("as4 wins 3s")
	},
}

// The rules below need a real server, and have no part in the model.

func TestAPollReadsOneTicket(t *testing.T) {
	store := newScriptStore(t)
	for _, holder := range []string{"ax", "as"} {
		s := newScene(t, store)
		store.do("acl", "setuser", "locker", "+hgetall")
		s.acquire(holder + "/w").gives(holder + " wins 10s")
		store.do("acl", "setuser", "locker", "-hgetall")
		for _, waiter := range []string{"bx", "cx", "bx"} {
			poll := s.acquire(waiter)
			if outcomes, _ := store.apply(poll.from, poll.Request); outcomes[0].Filed == "" {
				t.Errorf("behind %s, %s was not filed without HGETALL", holder, waiter)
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
		{Verb: wire.Swap, Value: wire.RunValue(ourValue, "0a.1", 1)},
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
	p.ours.Send(ourAcquireRequest(wire.Exclusive, wire.Whole))
	if o := <-p.outcomes; !errors.Is(o.Err, wire.ErrNotReplicated) || len(o.Grants) != 1 || o.Grants[0].Whole {
		t.Errorf("with no replica: got %+v", o)
	}
}
