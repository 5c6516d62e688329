package combinations

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weblock/weblock/weblocker"
)

// A name identifies a feature.
type name string

// The features of a whole plan.
const (
	onLocal  name = "NewLocal"
	onRedis  name = "New"
	onQuorum name = "NewQuorum"

	replicaAcks  name = "WithReplicaAcks"
	foreignTurns name = "WithForeignTurns"
	maxWaiters   name = "WithMaxWaiters"
	keyFunc      name = "WithKeyFunc"
	metrics      name = "WithMetrics"

	slowObserver name = "slow observer"
	slowLog      name = "slow log handler"
	closing      name = "Close"
	delays       name = "delays"
	losses       name = "losses"
	repeats      name = "repeats"
	outages      name = "outage"
	serverDeath  name = "server death"
)

// The features of one call.
const (
	runWithLock  name = "RunWithLock"
	runWithLocks name = "RunWithLocks"
	acquire      name = "Acquire"
	resume       name = "Resume"
	runWithToken name = "RunWithToken"

	shared           name = "WithShared"
	limited          name = "WithLimit"
	sharedNamespaces name = "WithSharedNamespaces"
	fencing          name = "WithFencing"
	minHold          name = "WithMinHold"
	barging          name = "WithBarging"
	takeover         name = "WithTakeover"
	relay            name = "WithRelay"
	autoRenew        name = "WithAutoRenew"
	background       name = "WithBackgroundRelease"
	noWait           name = "WithNoWait"
	briefWait        name = "WithMaxWait(brief)"
	endlessWait      name = "WithMaxWait(Forever)"
	maxAttempts      name = "WithMaxAttempts"
	backoff          name = "WithBackoff"
	outageLimit      name = "WithOutageLimit"
	slowThreshold    name = "WithSlowThreshold"
	failOnDeadlock   name = "WithFailOnDeadlock"
	reentryJoin      name = "ReentryJoin"
	reentryExtend    name = "ReentryExtend"
	reentryFail      name = "ReentryFail"

	cancelled    name = "cancelled context"
	overrun      name = "work that outlasts the TTL"
	extend       name = "Extend"
	check        name = "Check"
	holdToken    name = "HoldToken"
	nesting      name = "nested call"
	forceRelease name = "ForceRelease"
	park         name = "Park"
	earlyRelease name = "early Release"
)

// A feature is anything that a plan or a call can have or lack.
type feature struct {
	name name
	// A plan or a call has at most one feature of a group.
	group string
	// odds is the share of plans that use the feature. In such a plan, the share of
	// calls that use a call's feature is drawn anew.
	odds float64
	// excludes lists the features beside which this one has no meaning.
	excludes []name

	// ofPlan marks a feature of the whole plan. The link, the callbacks and the world
	// ask the plan for those that are no option.
	ofPlan       bool
	lockerOption func(*plan) weblocker.Option

	// draw chooses the feature's numbers for one call.
	draw   func(dice, *call)
	option func(*call) weblocker.LockOption
	// invoke makes the call, and returns an error as RunWithLock does.
	invoke func(context.Context, *call, func(context.Context) error) error
	// act runs during the work, in the order of the table.
	act func(*world, context.Context, *call)
}

const (
	turnEvery, turnGap = 300 * ms, 40 * ms
	waiterCap          = 3
	parentNamespace    = "project"
)

// The groups of which a plan, or a call, has exactly one.
const (
	storeGroup = "store"
	callGroup  = "call"
)

var features = []*feature{
	{name: onLocal, ofPlan: true, group: storeGroup, odds: 0.5, excludes: []name{delays, losses, repeats, outages, serverDeath}},
	{name: onRedis, ofPlan: true, group: storeGroup, odds: 0.35, excludes: []name{serverDeath}},
	{name: onQuorum, ofPlan: true, group: storeGroup, odds: 0.15},

	{name: replicaAcks, ofPlan: true, odds: 0.12, lockerOption: func(*plan) weblocker.Option { return weblocker.WithReplicaAcks(1, 100*ms) }},
	{name: foreignTurns, ofPlan: true, odds: 0.15, lockerOption: func(*plan) weblocker.Option { return weblocker.WithForeignTurns(turnEvery, turnGap) }},
	{name: maxWaiters, ofPlan: true, odds: 0.15, lockerOption: func(*plan) weblocker.Option { return weblocker.WithMaxWaiters(waiterCap) }},
	{name: keyFunc, ofPlan: true, odds: 0.2, lockerOption: func(*plan) weblocker.Option {
		return weblocker.WithKeyFunc(func(namespace, id string) string { return "other:" + namespace + ":" + id })
	}},
	{name: metrics, ofPlan: true, odds: 0.2, lockerOption: func(*plan) weblocker.Option { return weblocker.WithMetrics(prometheus.NewRegistry()) }},

	{name: slowObserver, ofPlan: true, odds: 0.2},
	{name: slowLog, ofPlan: true, odds: 0.15},
	{name: closing, ofPlan: true, odds: 0.2},
	{name: delays, ofPlan: true, odds: 0.5},
	{name: losses, ofPlan: true, odds: 0.25},
	{name: repeats, ofPlan: true, odds: 0.2},
	{name: outages, ofPlan: true, odds: 0.2},
	{name: serverDeath, ofPlan: true, odds: 0.5},

	{name: runWithLock, group: callGroup, invoke: invokeRunWithLock},
	{name: runWithLocks, group: callGroup, odds: 0.4, invoke: invokeRunWithLocks},
	{name: acquire, group: callGroup, odds: 0.5, invoke: invokeAcquire},
	// Each call that has HoldToken or Park is followed by calls that resume its hold.
	{name: resume, group: callGroup, invoke: invokeResume, excludes: []name{reentryJoin, reentryExtend, reentryFail}},
	{name: runWithToken, group: callGroup, invoke: invokeRunWithToken, excludes: []name{reentryJoin, reentryExtend, reentryFail},
		draw: func(d dice, c *call) { c.succeeds = d.chance(0.4) }},

	{name: shared, odds: 0.3, option: always(weblocker.WithShared())},
	{name: limited, odds: 0.25,
		draw:   func(d dice, c *call) { c.limit = 2 + d.IntN(2) },
		option: func(c *call) weblocker.LockOption { return weblocker.WithLimit(c.limit) }},
	{name: sharedNamespaces, odds: 0.2, option: always(weblocker.WithSharedNamespaces(parentNamespace))},
	{name: fencing, odds: 0.35, option: always(weblocker.WithFencing())},
	{name: minHold, odds: 0.4,
		draw:   func(d dice, c *call) { c.minHold = d.between(5*ms, 2*time.Second) },
		option: func(c *call) weblocker.LockOption { return weblocker.WithMinHold(c.minHold) }},
	{name: barging, odds: 0.2, option: always(weblocker.WithBarging())},
	{name: takeover, odds: 0.5, option: always(weblocker.WithTakeover())},
	{name: relay, odds: 0.7,
		draw:   func(d dice, c *call) { c.relaySlack = oneOf(d, 0, 10*ms, time.Second) },
		option: func(c *call) weblocker.LockOption { return weblocker.WithRelay(c.relaySlack) }},
	{name: autoRenew, odds: 0.6,
		draw: func(d dice, c *call) {
			if c.maxHold = oneOf(d, weblocker.Forever, d.between(c.ttl/2, 3*c.ttl)); d.chance(0.1) {
				c.work = d.between(c.ttl/2, 2*c.ttl)
			}
		},
		option: func(c *call) weblocker.LockOption { return weblocker.WithAutoRenew(c.maxHold) }},
	{name: background, odds: 0.35, option: always(weblocker.WithBackgroundRelease())},
	{name: noWait, group: "wait", odds: 0.25, draw: func(_ dice, c *call) { c.wait = 0 }},
	{name: briefWait, group: "wait", odds: 0.25, draw: func(d dice, c *call) { c.wait = d.between(time.Microsecond, 20*ms) }},
	{name: endlessWait, group: "wait", odds: 0.25, draw: func(_ dice, c *call) { c.wait, c.cancelAfter = weblocker.Forever, 15*time.Second }},
	{name: maxAttempts, odds: 0.2,
		draw:   func(d dice, c *call) { c.attempts = 1 + d.IntN(4) },
		option: func(c *call) weblocker.LockOption { return weblocker.WithMaxAttempts(c.attempts) }},
	{name: backoff, odds: 0.2, option: always(weblocker.WithBackoff(10*ms, 300*ms))},
	{name: outageLimit, odds: 0.25, option: always(weblocker.WithOutageLimit(250 * ms))},
	{name: slowThreshold, odds: 0.25, option: always(weblocker.WithSlowThreshold(10 * ms))},
	{name: failOnDeadlock, odds: 0.25, option: always(weblocker.WithFailOnDeadlock())},
	{name: reentryJoin, group: "re-entry", odds: 0.5, option: always(weblocker.WithReentry(weblocker.ReentryJoin))},
	{name: reentryExtend, group: "re-entry", odds: 0.4, option: always(weblocker.WithReentry(weblocker.ReentryExtend))},
	{name: reentryFail, group: "re-entry", odds: 0.2, option: always(weblocker.WithReentry(weblocker.ReentryFail))},

	{name: cancelled, odds: 0.3, draw: func(d dice, c *call) { c.cancelAfter = d.between(100*time.Microsecond, 2*time.Second) }},
	{name: overrun, odds: 0.35, draw: func(d dice, c *call) { c.work = d.between(c.ttl*9/10, 2*c.ttl) }},
	{name: extend, odds: 0.35, act: (*world).extend, draw: func(d dice, c *call) { c.extension = d.between(10*ms, longestLease) }},
	{name: check, odds: 0.2, act: (*world).check},
	{name: holdToken, odds: 0.25, act: (*world).lend},
	{name: nesting, odds: 0.4, act: (*world).nest},
	{name: forceRelease, odds: 0.15, act: (*world).forceRelease},
	{name: park, group: "letting go", odds: 0.3, act: (*world).park,
		draw: func(d dice, c *call) {
			c.parkFor = oneOf(d, 0, d.between(5*ms, 200*ms), d.between(5*ms, 2*time.Second))
		}},
	{name: earlyRelease, group: "letting go", odds: 0.25, act: (*world).releaseEarly},
}

// A refusal is a pair of features that the library refuses with err.
type refusal struct {
	one    name
	others []name
	err    error
}

// refusedPairs are left out of the plans. TestRefusedPairsAreRefused tries each.
var refusedPairs = []refusal{
	{shared, []name{limited, minHold, barging, takeover}, weblocker.ErrInvalidOption},
	{limited, []name{minHold, barging, takeover}, weblocker.ErrInvalidOption},
	{takeover, []name{runWithLocks, noWait, endlessWait}, weblocker.ErrInvalidOption},
	{onQuorum, []name{shared, limited, sharedNamespaces, fencing, takeover, replicaAcks, foreignTurns}, errors.ErrUnsupported},
	{holdToken, []name{onQuorum, shared, limited, relay}, errors.ErrUnsupported},
	{park, []name{onQuorum, shared, limited, relay}, errors.ErrUnsupported},
	{resume, []name{onQuorum, shared, limited, relay}, errors.ErrUnsupported},
	{runWithToken, []name{onQuorum, shared, limited, relay}, errors.ErrUnsupported},
}

func always(option weblocker.LockOption) func(*call) weblocker.LockOption {
	return func(*call) weblocker.LockOption { return option }
}

func featureNamed(n name) *feature {
	return features[slices.IndexFunc(features, func(f *feature) bool { return f.name == n })]
}

// goesWith reports whether one call can have both features.
func (f *feature) goesWith(other *feature) bool {
	if f.group != "" && f.group == other.group || slices.Contains(f.excludes, other.name) || slices.Contains(other.excludes, f.name) {
		return false
	}
	return !slices.ContainsFunc(refusedPairs, func(r refusal) bool {
		return r.one == f.name && slices.Contains(r.others, other.name) || r.one == other.name && slices.Contains(r.others, f.name)
	})
}

// A featureSet is the features of a plan or a call.
type featureSet []*feature

func (s featureSet) has(n name) bool {
	return slices.ContainsFunc(s, func(f *feature) bool { return f.name == n })
}

// admits reports whether f can be added.
func (s featureSet) admits(f *feature) bool {
	return !slices.ContainsFunc(s, func(other *feature) bool { return other == f || !f.goesWith(other) })
}

// sort puts the features in the order of the table, so the store comes first.
func (s featureSet) sort() {
	slices.SortFunc(s, func(a, b *feature) int { return slices.Index(features, a) - slices.Index(features, b) })
}

func (s featureSet) names() (names []name) {
	for _, f := range s {
		names = append(names, f.name)
	}
	return names
}
