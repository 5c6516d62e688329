package topology

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

// linkedQuorum is three servers, each behind a link of its own.
func linkedQuorum(t *testing.T) (fleet, []*redistest.Server, []*faultlink.Link) {
	servers := startServers(t, 3)
	var links []*faultlink.Link
	byAddr := make(map[string]*faultlink.Link)
	for _, s := range servers {
		link := faultlink.New(faultlink.TCP(s.Addr))
		t.Cleanup(link.Close)
		links, byAddr[s.Addr] = append(links, link), link
	}
	linked := quorum(servers, func(o *redis.Options) { o.Dialer, o.ReadTimeout = byAddr[o.Addr].Dial, -1 })
	return newFleet(t, linked.with(weblocker.WithCommandTimeout(patience))), servers, links
}

// trapScripts applies a fault to the next script on each link.
func trapScripts(links []*faultlink.Link, fault faultlink.Fault) (traps []*faultlink.Trap) {
	for _, link := range links {
		traps = append(traps, link.Once(faultlink.Script(""), fault))
	}
	return traps
}

func TestQuorumAsksInParallelAndCountsTheTimeTaken(t *testing.T) {
	t.Parallel()
	f, _, links := linkedQuorum(t)
	l := f.locker()
	traps := trapScripts(links, faultlink.Fault{Reply: faultlink.Hold})
	go func() {
		for _, trap := range traps {
			<-trap.Answered // all are asked before any reply arrives
		}
		time.Sleep(brief)
		traps[0].Release()
		traps[1].Release()
	}()
	if left, most := acquire(t, l, "1").Validity(), never-never/100-brief; left <= 0 || left > most {
		t.Fatalf("the validity is %v, want at most %v", left, most)
	}
}

// The first votes land too late to start on, and the second attempt finds them.
// Its lease counts from that attempt, so theirs must too.
func TestQuorumNeverVouchesForMoreThanTheServersHave(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	f, servers, links := linkedQuorum(t)
	l := f.locker(weblocker.WithBackoff(ttl/4, ttl/4))
	trapScripts(links, faultlink.Fault{Request: faultlink.Hold, Wait: ttl})
	held := acquire(t, l, "1", weblocker.WithTTL(ttl))
	if held.Validity() == 0 {
		t.Fatal("the work began on a reply that came after the TTL")
	}
	covered := 0
	for _, s := range servers {
		left, err := s.Do("pttl", f.key("1")).Int64()
		must(t, err)
		if time.Duration(left)*time.Millisecond >= held.Validity() {
			covered++
		}
	}
	if covered < 2 {
		t.Fatalf("only %d servers keep the lock for as long as its holder believes", covered)
	}
}

func TestQuorumUndoesVotesThatLandAfterTheCallerHasLeft(t *testing.T) {
	t.Parallel()
	f, servers, links := linkedQuorum(t)
	traps := trapScripts(links, faultlink.Fault{Request: faultlink.Hold})
	l := f.locker()
	wantError(t, use(t, l, "1", weblocker.WithMaxWait(2*time.Second)), weblocker.ErrUnavailable)
	for _, trap := range traps {
		trap.Release()
		await(t, "the late vote", trap.Answered)
	}
	f.awaitClean(servers...)
}

// What a server missed would count against the next holder for a whole TTL.
func TestQuorumCleansAServerThatComesBack(t *testing.T) {
	t.Parallel()
	f, servers, links := linkedQuorum(t)
	l := f.locker()
	locks := []*weblocker.Lock{acquire(t, l, "released"), acquire(t, l, "evicted")}
	for _, held := range locks {
		awaitValue(t, f.key(held.Key().ID), held.Value(), servers...)
	}
	for _, s := range servers[1:] {
		must(t, s.Do("set", f.key("refused"), "competitor").Err())
	}
	vote := trapScripts(links[:1], faultlink.Fault{Reply: faultlink.Drop})[0]
	wantLocked(t, l, "refused")
	await(t, "the vote", vote.Answered)

	links[0].Cut()
	release(t, locks[0])
	_, err := l.ForceRelease(t.Context(), ns, "evicted")
	must(t, err)
	time.Sleep(2 * time.Second) // go-redis has given up on every first try
	links[0].Heal()
	f.awaitClean(servers[0])
}

// The competitors' votes are undone in silence, so only a quick retry finds the lock.
func TestQuorumRetriesSoonAfterASplitVote(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	for name, competitors := range map[string][]string{"with a vote of its own": {"a", "b"}, "with none": {"a", "b", "c"}} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, quorum(servers))
			attempts, results := watchAttempts()
			for i, competitor := range competitors {
				must(t, servers[i].Do("set", f.key("1"), competitor).Err())
			}
			done := start(t, f.locker(attempts, longTickets), "1", weblocker.WithBackoff(never, never))
			for range 6 { // more than new subscriptions can account for
				wantError(t, await(t, "another attempt", results), weblocker.ErrLocked)
			}
			must(t, servers[0].Do("del", f.key("1")).Err())
			must(t, servers[1].Do("del", f.key("1")).Err())
			must(t, <-done)
		})
	}
}

func TestQuorumTellsTheHolderFromAStrayVote(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	f := newFleet(t, quorum(servers))
	must(t, servers[2].Do("set", f.key("1"), "stray").Err())
	held, l := acquire(t, f.locker(), "1"), f.locker()
	for range 50 {
		// A slow server can leave the stray vote in doubt, but never hide the holder.
		info, err := l.Inspect(t.Context(), ns, "1")
		must(t, err)
		found := false
		for _, h := range info.Holders {
			found = found || h.Value == held.Value()
		}
		if !found || len(info.Waiters) > 0 {
			t.Fatalf("got %+v", info)
		}
	}

	pause(t, servers[0]) // now either value may have the majority
	_, err := l.ForceRelease(t.Context(), ns, "1")
	must(t, err)
	wantLost(t, held)
	must(t, use(t, l, "1"))
}
