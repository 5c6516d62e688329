package deterministic

import (
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// This file plans and runs the calls that lend, park and resume. holdrules_test.go checks them.

// A tokenUse is what a job does with hold tokens. The zero value does nothing.
type tokenUse struct {
	// resumes is 1 to resume the key's latest hold that has a hold token, or 2 for the one
	// before. If there is no such hold, the call queues like any other.
	resumes      int
	lendsAfter   time.Duration // from the start of the work until it asks for the hold token, or 0
	parks        time.Duration // how long it parks the lock when its work ends, or 0
	keepsParking bool          // its release leaves the parkings that it found, as Park(0) does

	// borrower is a call that resumes the hold, borrowerDelay after this one has first lent or parked it.
	borrower      *job
	borrowerDelay time.Duration
}

// A tokenMix holds the odds of each use of hold tokens in one run.
type tokenMix struct{ resumes, lends, parks float64 }

// addHoldTokens makes the plan one with hold tokens. It favours exclusive locks, since only
// they have any, and the options that can end or prolong a hold.
func (p *plan) addHoldTokens() {
	p.tokens = &tokenMix{resumes: 0.1 + p.Float64()*0.3, lends: 0.2 + p.Float64()*0.6, parks: p.Float64() * 0.8}
	p.shared, p.limited, p.relay = p.shared/4, p.limited/4, p.relay/4
	p.takeover, p.minHold = p.odds(0.4), p.odds(0.5)
}

func (p *plan) chooseTokenUse(j *job) {
	o := j.opts
	if p.tokens == nil || o.Mode != wire.Exclusive || o.Relay {
		return
	}
	if j.usage != locktable.MultiKey && p.chance(p.tokens.resumes) {
		j.resumes = oneOf(p.random, 1, 1, 2)
		o.Takeover, o.Barging, o.MinHold = false, false, 0
	}
	if p.chance(p.tokens.lends) {
		j.lendsAfter = 1 + p.upTo(j.work)
	}
	p.chooseParking(j)
	if passesTokenOn := j.lendsAfter > 0 || j.parks > 0; passesTokenOn && p.chance(0.5) {
		j.borrower, j.borrowerDelay = p.borrowerOf(j), p.upTo(max(j.work/2, j.parks))
	}
}

func (p *plan) chooseParking(j *job) {
	if j.keepsParking = p.chance(0.4); !j.keepsParking && p.chance(p.tokens.parks) {
		j.parks = p.between(5*ms, min(5*ms+16*p.gap, p.maxTTL))
	}
}

// borrowerOf plans a call that is given the lender's hold token. Calls that arrive at random
// mostly find that the hold has ended, so they alone would seldom share one.
func (p *plan) borrowerOf(lender *job) *job {
	j := &job{lockerIndex: p.IntN(p.lockerCount), key: lender.key, opts: plainOptions(), usage: locktable.Manual}
	j.resumes, j.work = 1, p.between(p.roundTrip/20, 8*p.gap)
	p.chooseWait(j)
	p.chooseLease(j)
	p.chooseParking(j)
	return j
}

// chooseHold decides whether a call that has just arrived resumes a hold.
func (c *caller) chooseHold() {
	if n := len(c.k.holds); c.resumes > 0 && n > 0 {
		c.hold, c.resumed = c.k.holds[max(n-c.resumes, 0)], true
		c.hold.lockers = append(c.hold.lockers, c.l)
	}
}

// lend gives the hold a hold token unless it has one. Other callers may present it at once,
// which is sooner than weblocker would let them.
func (c *caller) lend(park time.Duration) {
	if c.hold == nil {
		c.hold = &hold{digest: fmt.Sprintf("%032x", len(c.k.holds)+1), value: c.held, fence: c.waiter.Hold().Fence, lockers: []*locker{c.l}}
		c.k.holds = append(c.k.holds, c.hold)
	}
	if c.borrower != nil {
		c.w.plan(c.borrowerDelay, c.borrower)
		c.borrower = nil
	}
	c.l.step(locktable.Lend{Waiter: c.waiter, Digest: c.hold.digest, Park: park})
}

// askForHoldToken is Lock.HoldToken: a request that only checks the lease carries the hold token to the store.
func (c *caller) askForHoldToken() {
	c.lend(0)
	c.pendingExtends++
	c.l.step(locktable.Extend{Waiter: c.waiter, ID: holdTokenExtendID})
}

// leaveHold runs just before the release, and makes it Release, Park(0) or Park.
func (c *caller) leaveHold() {
	if c.resumed && !c.keepsParking {
		c.hold.parkedUntil, c.hold.lastToEndParkings = 0, c
	}
	if c.parks > 0 && c.began > 0 {
		c.lend(c.parks)
		c.hold.parkedAtMost = max(c.hold.parkedAtMost, c.w.now+c.parks*102/100+c.w.handOff())
	}
}
