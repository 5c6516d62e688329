package combinations

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weblock/weblock/weblocker"
)

const (
	ms = time.Millisecond
	// never is later than any time of a run, and can be added to without overflow.
	never = time.Duration(math.MaxInt64 / 8)
	// longestLease bounds every TTL and extension in a plan.
	longestLease = 20 * time.Second
	// firstCall leaves the lockers time to subscribe.
	firstCall    = 100 * ms
	callsInAPlan = 50
)

// allKeys have different ids, so that an id alone names a key in a trace or a message.
var allKeys = []weblocker.Key{{Namespace: parentNamespace, ID: "k0"}, {Namespace: "doc", ID: "k1"}, {Namespace: "doc", ID: "k2"}, {Namespace: "doc", ID: "k3"}}

// dice are a stream of random choices. Times are drawn to the nanosecond, so that two
// things seldom happen at one instant, where Go's scheduler would choose their order.
type dice struct{ *rand.Rand }

func newDice(seed uint64, stream int) dice { return dice{rand.New(rand.NewPCG(seed, uint64(stream)))} }

func (d dice) chance(odds float64) bool { return d.Float64() < odds }

func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(limit) + 1))
}

// between makes each order of magnitude equally likely.
func (d dice) between(low, high time.Duration) time.Duration {
	return time.Duration(float64(low) * math.Pow(float64(high)/float64(low), d.Float64()))
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// A plan is all that a seed decides before the run.
type plan struct {
	featureSet
	seed      uint64
	required  []name
	keys      []weblocker.Key
	processes []*process
	calls     []*call // by id, with the nested and resuming ones

	roundTrip, commandTimeout, ticketTTL time.Duration
	usualTTL, usualWork                  time.Duration

	// Until faultsEnd, each kind of fault that the plan has hits this share of the traffic.
	faultOdds    float64
	faultsEnd    time.Duration
	longestDelay time.Duration
	death        death

	callOdds map[*feature]float64 // the share of calls that have each feature
}

// A death is the end of one server of a quorum.
type death struct {
	database int
	at       time.Duration
	silent   bool // it does not even refuse connections
}

// An outage is a time in which a process reaches no server.
type outage struct {
	interval
	silent bool // its traffic is held back, and not refused
}

// A request is the planned part of a call.
type request struct {
	featureSet // its own, and those of the plan
	id         int
	process    *process
	keys       []weblocker.Key
	// delay is from the start of the run, or for a call that resumes, from when it gets its token.
	delay time.Duration

	ttl, wait, work, cancelAfter         time.Duration
	minHold, maxHold, extension, parkFor time.Duration
	relaySlack                           time.Duration
	limit, attempts                      int

	outer, inner *call // the inner call is made by the outer one's work, with its context
	concurrent   bool  // an inner call that has its own goroutine, and may outlast the outer
	lender       *call
	resumers     []*call
	succeeds     bool // its work returns nil to RunWithToken
}

// newPlan draws a plan that has the given features, and others at random.
func newPlan(seed uint64, required ...name) *plan {
	d := newDice(seed, 0)
	p := &plan{seed: seed, required: required, callOdds: make(map[*feature]float64), death: death{at: never}}
	var wanted featureSet
	for _, n := range required {
		wanted = append(wanted, featureNamed(n))
	}
	wanted = wanted.withOneOf(d, storeGroup, func(f *feature) float64 { return f.odds })
	p.featureSet = slices.DeleteFunc(slices.Clone(wanted), func(f *feature) bool { return !f.ofPlan })
	// Some options switch others off, so half of the plans have few of them.
	variety := oneOf(d, 0.4, 1)
	for _, f := range features {
		switch {
		case !d.chance(f.odds), !wanted.admits(f), f.option != nil && !d.chance(variety):
		case !f.ofPlan:
			p.callOdds[f] = oneOf(d, 0.1, 0.4, 0.9)
		case p.admits(f):
			p.featureSet = append(p.featureSet, f)
		}
	}
	// These end most waits, or make them long. Too many would leave few holds to check.
	for _, n := range []name{overrun, noWait, briefWait, cancelled, forceRelease, nesting, holdToken, park} {
		p.callOdds[featureNamed(n)] /= 3
	}
	for _, f := range wanted {
		if f.name == resume || f.name == runWithToken {
			f = featureNamed(park)
		}
		if !f.ofPlan {
			p.callOdds[f] = 0.7
		}
	}
	p.callOdds[featureNamed(runWithLock)] = 0.4
	p.sort()

	p.keys = allKeys[:oneOf(d, 1, 1, 2, 2, 3, len(allKeys))]
	p.commandTimeout, p.ticketTTL = oneOf(d, 300*ms, 2*time.Second), oneOf(d, 600*ms, 3*time.Second)
	p.usualTTL, p.usualWork = drawTTL(d), d.between(ms, 100*ms)
	processes := 1
	if !p.has(onLocal) {
		processes, p.roundTrip = 1+d.IntN(3), d.between(200*time.Microsecond, 4*ms)
	}
	for i := range processes {
		p.processes = append(p.processes, &process{name: fmt.Sprint("p", i), closeAt: never})
	}
	for range callsInAPlan {
		p.drawCall(d, &call{request: request{process: oneOf(d, p.processes...)}}, 0)
	}
	p.drawFaults(d, p.drawArrivals(d))
	return p
}

func drawTTL(d dice) time.Duration {
	return oneOf(d, 200*ms, 500*ms, time.Second, 3*time.Second, 6*time.Second)
}

// withOneOf adds one feature of the group by weight, unless the set has one.
func (s featureSet) withOneOf(d dice, group string, weight func(*feature) float64) featureSet {
	var chosen *feature
	var total float64
	for _, f := range features {
		if f.group == group && weight(f) > 0 && s.admits(f) {
			if total += weight(f); d.chance(weight(f) / total) {
				chosen = f
			}
		}
	}
	if chosen == nil {
		return s
	}
	return append(s, chosen)
}

// drawCall completes c, and adds it to the plan with the calls that it leads to.
func (p *plan) drawCall(d dice, c *call, depth int) {
	c.featureSet = append(slices.Clone(p.featureSet), c.featureSet...)
	c.featureSet = c.withOneOf(d, callGroup, func(f *feature) float64 { return p.callOdds[f] })
	// Features that exclude each other get the first turn equally often.
	for _, i := range d.Perm(len(features)) {
		if f := features[i]; d.chance(p.callOdds[f]) && c.admits(f) {
			c.featureSet = append(c.featureSet, f)
		}
	}
	p.add(d, c)
	const deepest = 3
	if depth == deepest {
		return
	}
	if c.has(nesting) {
		c.inner = &call{request: request{process: c.process, outer: c, concurrent: d.chance(0.3)}}
		if d.chance(0.6) {
			c.inner.keys = []weblocker.Key{oneOf(d, c.keys...)}
		}
		p.drawCall(d, c.inner, depth+1)
	}
	if c.has(holdToken) || c.has(park) {
		for range d.IntN(4) {
			resumer := &call{request: request{
				featureSet: featureSet{featureNamed(oneOf(d, resume, runWithToken))}, process: oneOf(d, p.processes...), lender: c,
				keys: c.keys[:1], delay: d.between(100*time.Microsecond, max(2*c.parkFor, c.work)),
			}}
			c.resumers = append(c.resumers, resumer)
			p.drawCall(d, resumer, depth+1)
		}
	}
}

// add draws the keys and the numbers of a call that has its features.
func (p *plan) add(d dice, c *call) {
	c.sort()
	c.id, p.calls = len(p.calls), append(p.calls, c)
	if c.keys == nil {
		c.keys = []weblocker.Key{oneOf(d, p.keys...)}
	}
	if c.has(runWithLocks) {
		c.keys = append(c.keys, oneOf(d, p.keys...), oneOf(d, p.keys...))
	}
	if c.ttl = p.usualTTL; d.chance(0.2) {
		c.ttl = drawTTL(d)
	}
	c.wait, c.work, c.cancelAfter = d.between(2*p.usualWork, 6*time.Second), d.between(p.usualWork/8, 4*p.usualWork), never
	for _, f := range c.featureSet {
		if f.draw != nil {
			f.draw(d, c)
		}
	}
	c.record = record{arrived: never, began: never, finished: never, returned: never, dice: newDice(p.seed, 100+c.id)}
}

// drawArrivals spreads the calls so that the keys are between half idle and
// overloaded. Some come in bursts. It returns when the last one comes.
func (p *plan) drawArrivals(d dice) time.Duration {
	var demand time.Duration
	for _, c := range p.calls {
		demand += (max(c.work, c.minHold) + c.parkFor + 2*p.roundTrip) * time.Duration(len(c.distinctKeys()))
	}
	length, burstOdds := d.between(demand/2, 2*demand)/time.Duration(len(p.keys)), oneOf(d, 0.3, 0.6, 0.85)
	var previous time.Duration
	for _, c := range p.calls {
		if c.outer != nil || c.lender != nil {
			continue
		}
		if c.delay = firstCall + d.upTo(length); previous > 0 && d.chance(burstOdds) {
			c.delay = previous + d.between(time.Microsecond, 5*ms)
		}
		previous = c.delay
	}
	return firstCall + length
}

func (p *plan) drawFaults(d dice, lastCall time.Duration) {
	sometime := func() time.Duration { return firstCall + d.upTo(lastCall-firstCall) }
	p.faultOdds, p.faultsEnd = oneOf(d, 0.01, 0.05, 0.2), oneOf(d, sometime(), lastCall+time.Second)
	p.longestDelay = oneOf(d, 10*p.roundTrip, 30*ms, longestDelay)
	if p.has(serverDeath) {
		p.death = death{d.IntN(quorumSize), sometime(), d.chance(0.3)}
	}
	if p.has(outages) {
		from, victim := sometime(), oneOf(d, p.processes...)
		victim.outage = outage{interval{from, from + d.between(100*ms, longestDelay)}, d.chance(0.5)}
		victim.faults = append(victim.faults, interval{from, victim.outage.to + recovery})
	}
	if p.has(closing) {
		victim := oneOf(d, p.processes...)
		victim.closeAt, victim.closeLimit = max(sometime(), sometime()), d.between(ms, 3*time.Second)
	}
}

func (p *plan) String() string {
	return fmt.Sprintf("seed %d: %q, %d processes, %d keys, round trip %v, command timeout %v, ticket TTL %v, death %+v",
		p.seed, p.names(), len(p.processes), len(p.keys), p.roundTrip, p.commandTimeout, p.ticketTTL, p.death)
}

// slack is the time that a few requests in a row take when nothing goes wrong. A
// quorum also waits a moment for a silent server.
func (p *plan) slack() time.Duration {
	if p.has(onQuorum) {
		return 10*p.roundTrip + 40*ms
	}
	return 6*p.roundTrip + 3*ms
}

func (r *request) distinctKeys() (keys []weblocker.Key) {
	for _, key := range r.keys {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// A mode is how many may hold a key together: exclusive, unlimited for readers, or a limit.
type mode int

const (
	unlimited mode = 0
	exclusive mode = 1
)

func (m mode) mixesWith(other mode) bool {
	if m == unlimited {
		return other == unlimited
	}
	return m > exclusive && other > exclusive
}

func (r *request) modeOn(key weblocker.Key) mode {
	switch {
	case r.has(shared), r.has(sharedNamespaces) && key.Namespace == parentNamespace:
		return unlimited
	case r.has(limited):
		return mode(r.limit)
	}
	return exclusive
}

// minHoldOn is 0 for a call that resumes, since the minimum hold is the first holder's.
func (r *request) minHoldOn(key weblocker.Key) time.Duration {
	if r.usesToken() || r.modeOn(key) != exclusive {
		return 0
	}
	return r.minHold
}

func (r *request) usesToken() bool { return r.has(resume) || r.has(runWithToken) }

func (r *request) joins() bool { return r.has(reentryJoin) || r.has(reentryExtend) }

// deadlineAfter is when the wait limit ends for a call that arrives at the given time.
func (r *request) deadlineAfter(arrived time.Duration) time.Duration {
	return arrived + min(r.wait, never)
}

func (r *request) describe() string {
	own := slices.DeleteFunc(slices.Clone(r.featureSet), func(f *feature) bool { return f.ofPlan })
	return fmt.Sprintf("%v %q ttl=%v wait=%v work=%v minHold=%v maxHold=%v outer=%v lender=%v",
		r.keys, own.names(), r.ttl, r.wait, r.work, r.minHold, r.maxHold, r.outer, r.lender)
}
