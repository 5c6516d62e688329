package quorum

import (
	"testing"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

const (
	longTTL = time.Hour
	ms      = time.Millisecond
)

func wantGrant(t *testing.T, o wire.Outcome, value string) {
	t.Helper()
	if len(o.Grants) != 1 || o.Grants[0].Value != value {
		t.Fatalf("got %+v, want a grant for %s", o, value)
	}
}

func rivalVote() fakeServer { return fakeServer{value: "rival", expires: wire.Never} }

// slowOn gives one kind of call to one server a fate of its own.
func slowOn(server int, op operation, f fate) func(*call) fate {
	return func(c *call) fate {
		if c.server == server && c.op == op {
			return f
		}
		return prompt
	}
}

func TestOverlappingRequestsShareOneWin(t *testing.T) {
	w := newWorld(t, 3, 1)
	l := w.newLocker()
	first, second := l.start(acquiring("x", longTTL)), l.start(acquiring("x", longTTL))
	w.runFor(10 * ms)
	wantGrant(t, *first, "x:try=1")
	wantGrant(t, *second, "x:try=1")
}

func TestRequestBehindALostAttemptGetsItsOwn(t *testing.T) {
	w := newWorld(t, 3, 1)
	l := w.newLocker()
	w.servers = []fakeServer{rivalVote(), rivalVote(), rivalVote()}
	first := l.start(acquiring("x", longTTL))
	w.runFor(prompt.there)
	clear(w.servers)
	wantGrant(t, l.do(acquiring("x", longTTL)), "x:try=2")
	if first.Holder != "rival" {
		t.Errorf("the first request got %+v", first)
	}
}

func TestRequestThatItsReleaseOvertookWinsNothing(t *testing.T) {
	w := newWorld(t, 3, 1)
	l := w.newLocker()
	l.do(acquiring("x", longTTL))
	l.send(releasing("x:try=1"), func(wire.Outcome) { l.start(acquiring("x", longTTL)) })
	w.runFor(time.Second)
	w.wantStored("- - -")
}

func TestWinThatLostItsMajorityIsGivenUp(t *testing.T) {
	w := newWorld(t, 3, 1)
	l := w.newLocker()
	l.do(acquiring("x", longTTL))
	clear(w.servers[:2])
	if o := l.do(acquiring("x", longTTL)); len(o.Grants) > 0 || o.RetryAfter == 0 {
		t.Fatalf("got %+v, want to be told to ask again", o)
	}
	w.runFor(10 * ms)
	w.wantStored("- - -")
	wantGrant(t, l.do(acquiring("x", longTTL)), "x:try=2")
}

func TestMissingVoteIsFilledWithinHalfASecond(t *testing.T) {
	for _, rivalStays := range []time.Duration{2 * ms, 400 * ms, time.Minute} {
		w := newWorld(t, 3, 1)
		w.servers[2] = rivalVote()
		l := w.newLocker()
		l.do(acquiring("x", longTTL))
		w.runFor(rivalStays)
		w.servers[2] = fakeServer{}
		w.runFor(500 * ms)
		w.wantStored("x:try=1 x:try=1 x:try=1")
		if over := w.servers[2].expires.Sub(w.servers[0].expires); over < 0 || over > 10*ms {
			t.Errorf("the new vote ends %v after the others", over)
		}
	}
}

func TestLostLockIsNotFilledBackToAMajority(t *testing.T) {
	w := newWorld(t, 3, 1)
	w.servers[2] = rivalVote()
	l := w.newLocker()
	l.do(acquiring("x", longTTL))
	w.servers[0], w.servers[2] = fakeServer{}, fakeServer{}
	w.runFor(time.Minute)
	w.wantStored("- x:try=1 -")
}

func TestRenewalThatOnlyAMinorityConfirmsFails(t *testing.T) {
	w := newWorld(t, 3, 1)
	l := w.newLocker()
	l.do(acquiring("x", longTTL))
	w.servers[0], w.servers[1] = fakeServer{down: true}, fakeServer{}
	if o := l.do(extending("x:try=1", longTTL)); o.Held || o.Fault != wire.Transient {
		t.Fatalf("got %+v, want a transient fault", o)
	}
	w.runFor(time.Minute)
	w.wantStored("- - x:try=1")
}

func TestVoteThatLandsAfterTheReleaseIsUndone(t *testing.T) {
	for name, late := range map[string]fate{
		"answered": {there: 50 * ms, back: ms},
		"cut off":  {there: 50 * ms, back: ms, cutOff: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 3, 1)
			w.fateOf = slowOn(2, opVote, late)
			l := w.newLocker()
			l.do(acquiring("x", longTTL))
			l.do(releasing("x:try=1"))
			w.runFor(time.Second)
			w.wantStored("- - -")
		})
	}
}

func TestServerThatMissedAReleaseKeepsTheMinimumHold(t *testing.T) {
	w := newWorld(t, 3, 1)
	w.fateOf = slowOn(2, opRelease, fate{back: ms, dropped: true})
	l := w.newLocker()
	l.do(acquiring("x", longTTL))
	l.do(wire.Request{Verb: wire.Release, Value: "x:try=1", MinHold: 2 * time.Second})
	w.runFor(time.Second)
	w.wantStored("x:try=1:rest x:try=1:rest x:try=1:rest")
	w.runFor(1100 * ms)
	w.wantStored("- - -")
}

func TestServerThatIsDownGetsFewUndos(t *testing.T) {
	w := newWorld(t, 3, 1)
	l := w.newLocker()
	wantGrant(t, l.do(acquiring("x", longTTL)), "x:try=1")
	w.servers[2].down = true
	l.do(releasing("x:try=1"))
	for range 500 {
		l.do(releasing(l.do(acquiring("y", longTTL)).Holder))
	}
	calls := 0
	w.fateOf = func(*call) fate {
		calls++
		return prompt
	}
	const outage = 5 * time.Minute
	if w.runFor(outage); calls > int(outage/strayRetryPause) {
		t.Errorf("%d calls in %v", calls, outage)
	}
	w.servers[2].down = false
	w.runFor(500 * ms)
	w.wantStored("- - -")
}

func TestWinThatIsNeverReleasedIsForgotten(t *testing.T) {
	w := newWorld(t, 3, 1)
	w.servers[2].down = true
	l := w.newLocker()
	l.do(acquiring("x", time.Minute))
	w.runFor(time.Minute + time.Second)
	if left := l.leftovers(); left != "" {
		t.Errorf("the locker still has %s", left)
	}
}

// Each server works out the end of a minimum hold by its own clock, so their values differ.
var oneMinimumHold = []string{"rival:try=1:rest=1000", "rival:try=1:rest=1001", "rival:try=1:rest=1002"}

func TestMinimumHoldIsNoSplitVote(t *testing.T) {
	w := newWorld(t, 3, 1)
	for i, value := range oneMinimumHold {
		w.servers[i] = fakeServer{value: value, expires: wire.Never}
	}
	// The fake servers give no time to retry, so any is the random pause of a split vote.
	if o := w.newLocker().do(acquiring("x", longTTL)); o.RetryAfter != 0 || o.Holder == "" {
		t.Errorf("got %+v, want a holder and no pause of the quorum's own", o)
	}
}

func TestInspectShowsAMinimumHoldOnce(t *testing.T) {
	for _, answered := range []int{2, 3} {
		votes := &tally{replies: make([]*reply, len(oneMinimumHold)), yes: answered}
		for i, value := range oneMinimumHold[:answered] {
			votes.replies[i] = new(reply)
			votes.replies[i].state.Holders = []wire.Entry{{Value: value}}
		}
		if holders := mergeStates(votes, 2).Holders; len(holders) != 1 {
			t.Errorf("with %d answers the holders are %+v", answered, holders)
		}
	}
}

func TestServerThatWasSlowAndThenDiedHoldsUpNoSplitVote(t *testing.T) {
	w := newWorld(t, 3, 1)
	l := w.newLocker()
	third := fate{back: commandTimeout * 9 / 10}
	w.fateOf = func(c *call) fate {
		if c.server == 2 {
			return third
		}
		return prompt
	}
	l.do(acquiring("a", 100*ms))
	w.runFor(2 * commandTimeout)

	w.servers[1], third = rivalVote(), fate{dropped: true, back: time.Hour}
	l.do(acquiring("b", time.Minute))
	start := w.now
	l.do(acquiring("b", time.Minute))
	if took := w.now.Sub(start); took > commandTimeout/4 {
		t.Errorf("the attempt waited %v for a server that has been silent for a command timeout", took)
	}
}

func TestSlowAnswerGivesAHungServerNoMoreTime(t *testing.T) {
	w := newWorld(t, 3, 1)
	l := w.newLocker()
	w.servers[1] = rivalVote()
	second := prompt
	w.fateOf = func(c *call) fate {
		return [...]fate{prompt, second, {dropped: true, back: time.Hour}}[c.server]
	}
	l.do(acquiring("a", time.Minute)) // this shows that the third server hangs

	const delay = commandTimeout / 5
	second = fate{there: delay}
	start := w.now
	l.do(acquiring("a", time.Minute))
	if took := w.now.Sub(start); took > delay+10*ms {
		t.Errorf("the attempt took %v, though the last answer that it could expect came after %v", took, delay)
	}
}
