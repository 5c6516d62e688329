package deterministic

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

const forever = time.Duration(math.MaxInt64)

type random struct{ *rand.Rand }

func newRandom(seed, stream uint64) random { return random{rand.New(rand.NewPCG(seed, stream))} }

func (d random) chance(p float64) bool { return d.Float64() < p }

func (d random) upTo(high time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(high) + 1))
}

// between gives each order of magnitude about the same weight. It keeps to
// integers, so that a seed means the same on every machine.
func (d random) between(low, high time.Duration) time.Duration {
	low, doublings := max(low, 1), 0
	for low<<(doublings+1) < high {
		doublings++
	}
	from := low << d.IntN(doublings+1)
	return from + d.upTo(max(min(from, high-from), 0))
}

// odds is 0 in half of the runs, since a bug often hides behind another feature.
func (d random) odds(most float64) float64 { return float64(d.IntN(2)) * d.Float64() * most }

func oneOf[T any](d random, choices ...T) T { return choices[d.IntN(len(choices))] }

// A plan is all that a seed decides.
type plan struct {
	random
	*setting
	lockerCount int
	keys        []string
	gap         time.Duration // between calls for one key, on average
	mix
	tokens *tokenMix // nil if no call uses a hold token
}

// A mix holds the odds of each kind of call in one run.
type mix struct {
	shared, limited, fenced, minHold, barging, takeover, relay     float64
	detached, multiKey, renews, overruns, long, extends            float64
	noWait, shortWait, attempts, outage, cancels, cancelsInHandOff float64

	relayTTL, relaySlack time.Duration
}

// callsInAWave is how many calls a run has while things go wrong. If that included
// faults, a quarter as many follow once they are over.
const callsInAWave = 80

// One seed in holdTokenSeeds has calls that use hold tokens.
const holdTokenSeeds = 7

// populate makes the world of a seed, ready to run.
func populate(seed uint64, s setting) *world {
	d := newRandom(seed, 0)
	s.roundTrip, s.maxTTL, s.drifting = d.between(40*us, 4*ms), 8*time.Second, d.chance(0.5)
	s.config = locktable.Config{
		CommandTimeout: oneOf(d, 200*ms, 2*time.Second), TicketTTL: oneOf(d, 600*ms, 3*time.Second),
		MaxWaiters: oneOf(d, 6, 1024, 1024, 1024), MaxTotalWaiters: oneOf(d, 12, 4096, 4096, 4096), RequireFullLease: d.chance(0.1), Seed: seed,
	}
	if d.chance(0.1) {
		s.foreignTurns = wire.ForeignTurns{Every: d.between(50*ms, time.Second), Gap: d.between(5*ms, 50*ms)}
	}
	w := newWorld(s)
	p := &plan{random: d, setting: &w.setting, lockerCount: oneOf(d, 1, 2, 2, 3, 3, 5), keys: []string{"a", "b", "c"}[:oneOf(d, 1, 1, 2, 3)]}
	p.gap, p.mix = d.between(s.roundTrip/2, 200*ms), p.newMix()
	calls := callsInAWave
	if seed%holdTokenSeeds == 0 {
		p.addHoldTokens()
		calls = calls * 5 / 8 // borrowers add to them
	}
	for range p.lockerCount {
		var drift time.Duration
		if s.drifting {
			drift = oneOf(d, -9999, 9999, d.upTo(19998)-9999)
		}
		w.lockers = append(w.lockers, w.boot(drift))
	}
	w.logf("seed %d: %d lockers, %+v", seed, p.lockerCount, s)
	span := p.wave(w, calls, ms)
	if p.planIncidents(newNetwork(w, seed), span) {
		p.wave(w, calls/4, span+3*longestFault+2*w.recoveryTime())
	}
	return w
}

const longestFault = 10 * time.Second

// planIncidents plans what goes wrong in the first wave, and reports whether that includes faults.
func (p *plan) planIncidents(n *network, span time.Duration) bool {
	schedule := func(most int, from []incident) {
		for range p.IntN(most + 1) {
			m, lockerIndex, key := oneOf(p.random, from...), p.IntN(p.lockerCount), oneOf(p.random, p.keys...)
			d := p.between(p.roundTrip, oneOf(p.random, min(span, longestFault), longestFault))
			n.after(p.upTo(span), nil, func() { m(n, lockerIndex, key, d) })
		}
	}
	if p.chance(0.4) {
		schedule(8, routineIncidents)
	}
	if p.chance(0.4) {
		return false
	}
	schedule(oneOf(p.random, 0, 2, 6), faults)
	n.faultsEnd, n.requestOdds, n.messageOdds = span+p.upTo(longestFault/2), oneOf(p.random, 0, 0.02, 0.1, 0.4), p.odds(0.8)
	n.longestDelay = oneOf(p.random, 10*p.roundTrip, 300*ms, longestFault)
	n.requestFaults = slices.DeleteFunc(slices.Clone(requestFaults), func(requestFault) bool { return p.chance(0.5) })
	n.requestFaults = append(n.requestFaults, oneOf(p.random, requestFaults...))
	return true
}

func (p *plan) newMix() mix {
	m := mix{
		fenced: p.odds(1), detached: p.odds(0.6), multiKey: p.odds(0.3), renews: p.odds(0.5), overruns: p.odds(0.1),
		long: p.odds(0.05), extends: p.odds(0.3), noWait: p.odds(0.3), shortWait: p.odds(0.7), attempts: p.odds(0.1),
		outage: p.odds(0.5), cancels: p.odds(0.6), cancelsInHandOff: p.odds(0.5), relay: p.odds(1),
		relayTTL: p.between(200*ms, p.maxTTL).Truncate(ms), relaySlack: oneOf(p.random, 0, 0, p.between(p.roundTrip, 200*ms)),
	}
	if p.chance(0.25) { // relay chains are long only if nearly everybody relays
		m.relay, m.fenced = 0.95, 0
		return m
	}
	m.shared, m.limited, m.minHold, m.barging, m.takeover = p.odds(0.9), p.odds(0.9), p.odds(0.2), p.odds(0.2), p.odds(0.2)
	return m
}

// wave plans n calls in bursts, most of them in the first lockers, and returns how long it is.
func (p *plan) wave(w *world, n int, from time.Duration) time.Duration {
	span, at := p.gap*time.Duration(n/len(p.keys)), from
	for range n {
		if p.chance(0.5) {
			at += p.between(p.roundTrip/10, 10*p.roundTrip)
		} else {
			at = from + p.upTo(span)
		}
		w.plan(at, p.job())
	}
	return span
}

// plainOptions is a call with no options.
func plainOptions() *locktable.Options {
	return &locktable.Options{
		Mode: wire.Exclusive, TTL: 30 * time.Second, MaxWait: 10 * time.Second,
		FirstBackoff: 50 * ms, MaxBackoff: time.Second, Jitter: 0.25, Slow: 5 * time.Second,
	}
}

func (p *plan) job() *job {
	j := &job{lockerIndex: min(p.IntN(p.lockerCount), p.IntN(p.lockerCount)), key: oneOf(p.random, p.keys...), opts: plainOptions()}
	j.startUp, j.work = oneOf(p.random, 0, 0, p.upTo(p.roundTrip)), p.between(p.roundTrip/20, 8*p.gap)
	if p.chance(p.long) {
		j.work = p.between(p.config.TicketTTL/2, 2*p.config.TicketTTL)
	}
	switch {
	case p.chance(p.detached):
		j.usage = locktable.Manual
	case p.chance(p.multiKey):
		j.usage, j.otherKeysWait, j.work = locktable.MultiKey, p.between(p.roundTrip, 8*p.gap), oneOf(p.random, 0, j.work, j.work)
	}
	p.chooseWait(j)
	p.chooseLease(j)
	p.chooseMode(j)
	j.releasesInBackground = j.work%2 == 1 // this draws no number, so known seeds keep their plans
	p.chooseTokenUse(j)
	return j
}

func (p *plan) chooseWait(j *job) {
	s := j.opts
	s.MaxWait = oneOf(p.random, s.MaxWait, forever)
	switch {
	case p.chance(p.noWait):
		s.MaxWait = 0
	case p.chance(p.shortWait):
		s.MaxWait = p.between(p.roundTrip/2, 50*p.gap)
	case p.chance(p.attempts):
		s.MaxAttempts = 1 + p.IntN(4)
	}
	if p.chance(p.outage) {
		s.OutageLimit = p.between(4*p.roundTrip, 2*time.Second)
	}
	if p.chance(p.cancelsInHandOff) {
		j.cancelDelay = 1 + p.upTo(oneOf(p.random, 0, 2*p.roundTrip))
	}
	if p.chance(p.cancels) {
		j.contextLasts, j.cancelsContext, j.stopsWork = 1+oneOf(p.random, p.upTo(3*p.roundTrip), p.upTo(20*p.gap), 10*p.gap), p.chance(0.5), p.chance(0.7)
	}
}

func (p *plan) chooseLease(j *job) {
	s := j.opts
	s.TTL, s.Slow = p.between(j.work*11/10+100*ms, p.maxTTL), oneOf(p.random, 0, p.gap)
	switch {
	case p.chance(p.renews):
		s.TTL = p.between(max(j.work/6, 60*ms), max(j.work, 100*ms))
		if s.MaxHold = oneOf(p.random, 0, forever, forever, 2*s.TTL); s.MaxHold == 0 {
			j.renewUntil = j.work
		}
	case p.chance(p.overruns):
		s.TTL = p.between(2*p.roundTrip+5*ms, 500*ms)
		j.work = p.between(s.TTL*9/10, 3*s.TTL)
	}
	s.TTL = min(s.TTL, p.maxTTL).Truncate(ms)
	if j.extends = p.chance(p.extends); j.extends {
		j.extendTTL = oneOf(p.random, 0, p.between(10*ms, p.maxTTL).Truncate(ms))
	}
}

// chooseMode makes only the combinations that weblocker lets through.
func (p *plan) chooseMode(j *job) {
	s := j.opts
	s.Fenced = p.chance(p.fenced)
	switch {
	case p.chance(p.shared):
		s.Mode = wire.Shared
	case p.chance(p.limited):
		s.Mode = oneOf[wire.Mode](p.random, 2, 2, 2, 3, 12)
	case p.chance(p.relay) && !p.config.RequireFullLease && p.foreignTurns == wire.ForeignTurns{}:
		s.Relay, s.RelaySlack, s.Fenced, s.TTL = true, p.relaySlack, false, p.relayTTL
		if s.MaxHold > 0 {
			s.MaxHold = max(s.MaxHold, s.TTL)
		}
	default:
		if s.Takeover = p.chance(p.takeover); s.Takeover {
			s.MaxWait = p.between(2*p.roundTrip, p.config.TicketTTL)
		}
		s.Barging = p.chance(p.barging)
		if p.chance(p.minHold) {
			s.MinHold = p.between(j.work/2+ms, min(4*j.work+2*ms, p.maxTTL))
		}
	}
}

func (t tally) String() string {
	s := words{fmt.Sprintf("%d acquisitions (%d by relay, %d by resuming), %d parkings, %d faults, %d requests, %d steps; refusals:",
		t.acquisitions, t.relays, t.resumes, t.parkings, t.faults, t.allRequests(), t.steps)}
	for reason, n := range t.refusals {
		s.add(n > 0, locktable.Reason(reason), "=", n)
	}
	s.add(true, "; release results:")
	for reason, n := range t.releaseResults {
		s.add(n > 0, locktable.Reason(reason), "=", n)
	}
	return s.String()
}
