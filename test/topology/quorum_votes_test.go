package topology

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/weblocker"
)

// These tests are about votes that a server has and should not, or lacks and should have.

// The second caller polls when the first one's lease ends. That poll is still on
// its way when the first caller releases, which makes the locker poll again.
func TestQuorumLeavesNoVoteWhenTwoPollsOfOneWaiterOverlap(t *testing.T) {
	t.Parallel()
	f, servers, links := linkedQuorum(t)
	l := f.locker()
	must(t, use(t, l, "loads the scripts"))
	first := acquire(t, l, "1", weblocker.WithTTL(4*time.Second))
	awaitValue(t, f.key("1"), first.Value(), servers...)

	polls := trapScripts(links, faultlink.Fault{Request: faultlink.Hold, Wait: time.Second})
	done := make(chan error, 1)
	go func() {
		done <- l.RunWithLock(t.Context(), ns, "1", func(context.Context) error {
			for _, link := range links {
				isRelease := func(args []string) bool { return slices.Contains(args, "release") }
				link.Once(isRelease, faultlink.Fault{Reply: faultlink.Hold, Wait: 2 * time.Second})
			}
			return nil
		})
	}()
	for _, poll := range polls {
		await(t, "the second caller's poll", poll.Caught)
	}
	wantError(t, first.Release(t.Context()), weblocker.ErrLockLost)
	must(t, await(t, "the second caller", done))
	for _, poll := range polls {
		await(t, "the late poll", poll.Answered)
	}
	f.awaitClean(servers...)
}

func TestQuorumWaiterIsNotBlockedByItsOwnLateWin(t *testing.T) {
	t.Parallel()
	const ttl = 4 * time.Second
	f, _, links := linkedQuorum(t)
	votes := trapScripts(links, faultlink.Fault{Request: faultlink.Hold, Wait: ttl})
	held := acquire(t, f.locker(), "1", weblocker.WithTTL(ttl))
	if !slices.Contains(votes[0].Args(), held.Value()) {
		t.Fatalf("the waiter won as %s, so it waited for its first votes to expire", held.Value())
	}
}

func TestQuorumKeepsLocksThatWereWonWithABareMajority(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	f := newFleet(t, quorum(servers))
	l := f.locker()
	var locks []*weblocker.Lock
	for i := range 100 {
		id := strconv.Itoa(i)
		must(t, servers[2].Do("set", f.key(id), "competitor").Err())
		locks = append(locks, acquire(t, l, id, weblocker.WithAutoRenew(weblocker.Forever)))
	}
	for _, held := range locks { // the competitor takes back its vote
		must(t, servers[2].Do("del", f.key(held.Key().ID)).Err())
	}
	for _, held := range locks { // the first renewal is minutes away
		awaitValue(t, f.key(held.Key().ID), held.Value(), servers[2])
	}
	servers[0].Kill()
	for _, held := range locks {
		must(t, held.Extend(t.Context(), never))
	}
}

func TestQuorumRenewalThatOnlyAMinorityConfirmsFails(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	f := newFleet(t, quorum(servers))
	held := acquire(t, f.locker(), "1", weblocker.WithTTL(time.Minute))
	awaitValue(t, f.key("1"), held.Value(), servers...)
	servers[0].Kill()
	must(t, servers[1].Do("del", f.key("1")).Err())

	wantError(t, held.Extend(t.Context(), never), weblocker.ErrUnavailable)
	if left := held.Validity(); left > time.Minute {
		t.Errorf("one server of three extended the lease to %v", left)
	}
	if value := valueOn(t, servers[1], f.key("1")); value != "" {
		t.Errorf("the lock was put back without a majority, as %s", value)
	}
}

func TestQuorumExtendsAVoteThatMissedAnExtension(t *testing.T) {
	t.Parallel()
	f, servers, links := linkedQuorum(t)
	held := acquire(t, f.locker(), "1", weblocker.WithTTL(time.Minute))
	awaitValue(t, f.key("1"), held.Value(), servers...)
	trapScripts(links[:1], faultlink.Fault{Error: "LOADING Redis is loading the dataset in memory"})
	must(t, held.Extend(t.Context(), never))
	eventually(t, "the vote to be extended", func() bool {
		left, err := servers[0].Do("pttl", f.key("1")).Int64()
		return err == nil && left > time.Minute.Milliseconds()
	})
}

func TestQuorumEndsAMinimumHoldOnAServerThatMissedTheRelease(t *testing.T) {
	t.Parallel()
	f, servers, links := linkedQuorum(t)
	held := acquire(t, f.locker(), "1", weblocker.WithMinHold(5*time.Second))
	awaitValue(t, f.key("1"), held.Value(), servers...)
	isRelease := func(args []string) bool { return slices.Contains(args, "release") }
	links[0].Once(isRelease, faultlink.Fault{Error: "LOADING Redis is loading the dataset in memory"})
	release(t, held)
	eventually(t, "the vote to become a minimum hold, or to end", func() bool {
		value := valueOn(t, servers[0], f.key("1"))
		return value == "" || strings.Contains(value, ":rest=")
	})
	f.awaitClean(servers...)
}
