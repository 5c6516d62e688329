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

type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) chance(p float64) bool { return d.Float64() < p }

func (d dice) upTo(high time.Duration) time.Duration { return time.Duration(d.Int64N(int64(high) + 1)) }

// between gives each order of magnitude about the same weight. It keeps to
// integers, so that a seed means the same on every machine.
func (d dice) between(low, high time.Duration) time.Duration {
	low, doublings := max(low, 1), 0
	for low<<(doublings+1) < high {
		doublings++
	}
	from := low << d.IntN(doublings+1)
	return from + d.upTo(max(min(from, high-from), 0))
}

// odds is 0 in half of the runs, since a bug often hides behind another feature.
func (d dice) odds(most float64) float64 { return float64(d.IntN(2)) * d.Float64() * most }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// A plan is all that a seed decides.
type plan struct {
	dice
	*setting
	slots int
	keys  []string
	gap   time.Duration // between calls for one key, on average
	mix
}

// A mix holds the odds of each kind of call in one run.
type mix struct {
	shared, limited, fenced, minHold, barging, takeover, relay float64
	detached, pinned, renews, overruns, long, asks             float64
	noWait, impatient, attempts, outage, cancels, flinches     float64

	relayTTL, relaySlack time.Duration
}

// callsInAWave is how many calls a run has in its trouble. A quarter as many follow in the calm.
const callsInAWave = 80

// populate makes the world of a seed, ready to run.
func populate(seed uint64, s setting) *world {
	d := newDice(seed, 0)
	s.trip, s.maxTTL, s.drifting = d.between(40*us, 4*ms), 8*time.Second, d.chance(0.5)
	s.config = locktable.Config{
		CommandTimeout: oneOf(d, 200*ms, 2*time.Second), TicketTTL: oneOf(d, 600*ms, 3*time.Second),
		MaxWaiters: oneOf(d, 6, 1024, 1024, 1024), MaxTotalWaiters: oneOf(d, 12, 4096, 4096, 4096), RequireFullLease: d.chance(0.1), Seed: seed,
	}
	if d.chance(0.1) {
		s.turns = wire.ForeignTurns{Every: d.between(50*ms, time.Second), Gap: d.between(5*ms, 50*ms)}
	}
	w := newWorld(s)
	p := &plan{dice: d, setting: &w.setting, slots: oneOf(d, 1, 2, 2, 3, 3, 5), keys: []string{"a", "b", "c"}[:oneOf(d, 1, 1, 2, 3)]}
	p.gap, p.mix = d.between(s.trip/2, 200*ms), p.newMix()
	for range p.slots {
		var drift time.Duration
		if s.drifting {
			drift = oneOf(d, -9999, 9999, d.upTo(19998)-9999)
		}
		w.lockers = append(w.lockers, w.boot(drift))
	}
	w.logf("seed %d: %d lockers, %+v", seed, p.slots, s)
	span := p.wave(w, callsInAWave, ms)
	if p.trouble(newNetwork(w, seed), span) {
		p.wave(w, callsInAWave/4, span+3*longestFault+2*w.aftermath())
	}
	return w
}

const longestFault = 10 * time.Second

// trouble plans what goes wrong in the first wave, and reports whether that includes faults.
func (p *plan) trouble(n *network, span time.Duration) bool {
	strike := func(most int, from []mishap) {
		for range p.IntN(most + 1) {
			m, slot, key := oneOf(p.dice, from...), p.IntN(p.slots), oneOf(p.dice, p.keys...)
			d := p.between(p.trip, oneOf(p.dice, min(span, longestFault), longestFault))
			n.after(p.upTo(span), nil, func() { m(n, slot, key, d) })
		}
	}
	if p.chance(0.4) {
		strike(8, intrusions)
	}
	if p.chance(0.4) {
		return false
	}
	strike(oneOf(p.dice, 0, 2, 6), faults)
	n.stormEnds, n.requestOdds, n.messageOdds = span+p.upTo(longestFault/2), oneOf(p.dice, 0, 0.02, 0.1, 0.4), p.odds(0.8)
	n.longestDelay = oneOf(p.dice, 10*p.trip, 300*ms, longestFault)
	n.requestFaults = slices.DeleteFunc(slices.Clone(requestFaults), func(requestFault) bool { return p.chance(0.5) })
	n.requestFaults = append(n.requestFaults, oneOf(p.dice, requestFaults...))
	return true
}

func (p *plan) newMix() mix {
	m := mix{
		fenced: p.odds(1), detached: p.odds(0.6), pinned: p.odds(0.3), renews: p.odds(0.5), overruns: p.odds(0.1),
		long: p.odds(0.05), asks: p.odds(0.3), noWait: p.odds(0.3), impatient: p.odds(0.7), attempts: p.odds(0.1),
		outage: p.odds(0.5), cancels: p.odds(0.6), flinches: p.odds(0.5), relay: p.odds(1),
		relayTTL: p.between(200*ms, p.maxTTL).Truncate(ms), relaySlack: oneOf(p.dice, 0, 0, p.between(p.trip, 200*ms)),
	}
	if p.chance(0.25) { // runs are long only if nearly everybody relays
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
			at += p.between(p.trip/10, 10*p.trip)
		} else {
			at = from + p.upTo(span)
		}
		w.plan(at, p.job())
	}
	return span
}

// plainSpec is a call with no options.
func plainSpec() *locktable.Options {
	return &locktable.Options{
		Mode: wire.Exclusive, TTL: 30 * time.Second, MaxWait: 10 * time.Second,
		FirstBackoff: 50 * ms, MaxBackoff: time.Second, Jitter: 0.25, Slow: 5 * time.Second,
	}
}

func (p *plan) job() *job {
	j := &job{slot: min(p.IntN(p.slots), p.IntN(p.slots)), key: oneOf(p.dice, p.keys...), spec: plainSpec()}
	j.startUp, j.work = oneOf(p.dice, 0, 0, p.upTo(p.trip)), p.between(p.trip/20, 8*p.gap)
	if p.chance(p.long) {
		j.work = p.between(p.config.TicketTTL/2, 2*p.config.TicketTTL)
	}
	switch {
	case p.chance(p.detached):
		j.use = locktable.Detached
	case p.chance(p.pinned):
		j.use, j.pinned, j.work = locktable.MultiKey, p.between(p.trip, 8*p.gap), oneOf(p.dice, 0, j.work, j.work)
	}
	p.chooseWait(j)
	p.chooseLease(j)
	p.chooseMode(j)
	return j
}

func (p *plan) chooseWait(j *job) {
	s := j.spec
	s.MaxWait = oneOf(p.dice, s.MaxWait, forever)
	switch {
	case p.chance(p.noWait):
		s.MaxWait = 0
	case p.chance(p.impatient):
		s.MaxWait = p.between(p.trip/2, 50*p.gap)
	case p.chance(p.attempts):
		s.MaxAttempts = 1 + p.IntN(4)
	}
	if p.chance(p.outage) {
		s.OutageLimit = p.between(4*p.trip, 2*time.Second)
	}
	if p.chance(p.flinches) {
		j.flinch = 1 + p.upTo(oneOf(p.dice, 0, 2*p.trip))
	}
	if p.chance(p.cancels) {
		j.patience, j.vanishes, j.heeds = 1+oneOf(p.dice, p.upTo(3*p.trip), p.upTo(20*p.gap), 10*p.gap), p.chance(0.5), p.chance(0.7)
	}
}

func (p *plan) chooseLease(j *job) {
	s := j.spec
	s.TTL, s.Slow = p.between(j.work*11/10+100*ms, p.maxTTL), oneOf(p.dice, 0, p.gap)
	switch {
	case p.chance(p.renews):
		s.TTL = p.between(max(j.work/6, 60*ms), max(j.work, 100*ms))
		if s.MaxHold = oneOf(p.dice, 0, forever, forever, 2*s.TTL); s.MaxHold == 0 {
			j.renewUntil = j.work
		}
	case p.chance(p.overruns):
		s.TTL = p.between(2*p.trip+5*ms, 500*ms)
		j.work = p.between(s.TTL*9/10, 3*s.TTL)
	}
	s.TTL = min(s.TTL, p.maxTTL).Truncate(ms)
	if j.asks = p.chance(p.asks); j.asks {
		j.extend = oneOf(p.dice, 0, p.between(10*ms, p.maxTTL).Truncate(ms))
	}
}

// chooseMode makes only the combinations that weblocker lets through.
func (p *plan) chooseMode(j *job) {
	s := j.spec
	s.Fenced = p.chance(p.fenced)
	switch {
	case p.chance(p.shared):
		s.Mode = wire.Shared
	case p.chance(p.limited):
		s.Mode = oneOf[wire.Mode](p.dice, 2, 2, 2, 3, 12)
	case p.chance(p.relay) && !p.config.RequireFullLease && p.turns == wire.ForeignTurns{}:
		s.Relay, s.RelaySlack, s.Fenced, s.TTL = true, p.relaySlack, false, p.relayTTL
		if s.MaxHold > 0 {
			s.MaxHold = max(s.MaxHold, s.TTL)
		}
	default:
		if s.Takeover = p.chance(p.takeover); s.Takeover {
			s.MaxWait = p.between(2*p.trip, p.config.TicketTTL)
		}
		s.Barging = p.chance(p.barging)
		if p.chance(p.minHold) {
			s.MinHold = p.between(j.work/2+ms, min(4*j.work+2*ms, p.maxTTL))
		}
	}
}

func (t tally) String() string {
	s := words{fmt.Sprintf("%d acquisitions (%d by relay), %d faults, %d requests, %d steps; refusals:", t.acquisitions, t.relays, t.faults, t.allRequests(), t.steps)}
	for reason, n := range t.refusals {
		s.add(n > 0, locktable.Reason(reason), "=", n)
	}
	s.add(true, "; verdicts:")
	for reason, n := range t.verdicts {
		s.add(n > 0, locktable.Reason(reason), "=", n)
	}
	return s.String()
}
