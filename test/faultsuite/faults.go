package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// The faults that are named outside the list.
const (
	linkEcho        = "link-echo"
	serverRestart   = "server-restart"
	primaryCrash    = "primary-crash"
	primaryHang     = "primary-hang"
	orderedFailover = "ordered-failover"
)

// A faultKind is one row of the table in docs/guarantees.md.
type faultKind struct {
	name string
	// inject returns once the fault has struck and been fixed.
	inject func(*strike) error
	shapes []shape // whose servers it can strike; none for a fault in a worker
	moves  bool    // it may give keys another primary
}

var (
	everyShape = []shape{single, sentinel, cluster, quorum}
	replicated = []shape{sentinel, cluster}
)

var faultKinds = []faultKind{
	{name: "worker-kill", inject: (*strike).killWorker},
	{name: "worker-pause", inject: (*strike).pauseWorker},
	{name: "worker-stop", inject: (*strike).stopWorker},
	{name: "link-cut", inject: spoilLinks(cutLinks)},
	{name: "link-hang", inject: spoilLinks(hangLinks)},
	{name: "link-delay", inject: spoilLinks(delayLinks)},
	{name: "link-loss", inject: spoilLinks(loseTraffic)},
	{name: linkEcho, inject: spoilLinks(repeatTraffic)},
	{name: "script-flush", inject: (*strike).flushScripts, shapes: everyShape},
	{name: "server-pause", inject: (*strike).pauseServers, shapes: everyShape},
	{name: serverRestart, inject: (*strike).restartServers, shapes: everyShape, moves: true},
	{name: "server-outage", inject: (*strike).outlastLeases, shapes: []shape{single, quorum}},
	{name: "replica-restart", inject: (*strike).restartReplica, shapes: replicated},
	{name: primaryCrash, inject: (*strike).crashPrimary, shapes: replicated, moves: true},
	{name: primaryHang, inject: (*strike).hangPrimary, shapes: replicated, moves: true},
	{name: orderedFailover, inject: (*strike).orderFailover, shapes: replicated, moves: true},
	{name: "slot-migration", inject: (*strike).migrateSlot, shapes: []shape{cluster}, moves: true},
}

func faultNames() (names []string) {
	for _, k := range faultKinds {
		names = append(names, k.name)
	}
	return names
}

func (k faultKind) onServers() bool { return len(k.shapes) > 0 }

func (k faultKind) appliesTo(t topology) bool {
	return !k.onServers() || slices.Contains(k.shapes, t.shape)
}

// A strike is one fault in the making.
type strike struct {
	*run
	kind   faultKind
	number int // of its round
	rng    *rand.Rand
	worker int
	lane   lane   // whose primary is the target
	lanes  []lane // all that it can affect
}

func (r *run) newStrike(round int, kind faultKind, rng *rand.Rand) *strike {
	s := &strike{
		run: r, kind: kind, number: round, rng: rand.New(rand.NewPCG(rng.Uint64(), 0)),
		worker: rng.IntN(r.plan.workers), lane: lane(rng.IntN(int(lanes))),
	}
	for l, owner := range r.owners {
		if !kind.onServers() || owner == r.owners[s.lane] {
			s.lanes = append(s.lanes, lane(l))
		}
	}
	return s
}

func (s *strike) land() error {
	f := fault{name: s.kind.name, from: now(), lanes: s.lanes, loses: s.topology.loses(s.kind.name)}
	err := s.kind.inject(s)
	if err == nil && s.kind.onServers() {
		err = s.servers.waitHealthy()
	}
	f.to = now()
	s.journal.addFault(f)
	s.log.Info("struck", "fault", f, "worker", s.worker, "lane", s.lane)
	if err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	return nil
}

// linger lets a fault last for a random time up to most.
func (s *strike) linger(most time.Duration) error {
	return sleep(s.ctx, between(s.rng, most/8, most))
}

func (s *strike) killWorker() error {
	s.fleet.worker(s.worker).kill()
	return s.fleet.start(s.worker)
}

func (s *strike) stopWorker() error {
	if err := s.fleet.worker(s.worker).stop(); err != nil {
		return err
	}
	return s.fleet.start(s.worker)
}

func (s *strike) pauseWorker() error {
	p := s.fleet.worker(s.worker).cmd.Process
	if err := freeze(p); err != nil {
		return err
	}
	return errors.Join(s.linger(2*usualLease), thaw(p))
}

// spoilLinks strikes one worker's links or everyone's, to all servers or to some.
func spoilLinks(how action) func(*strike) error {
	return func(s *strike) error {
		tell := s.fleet.worker(s.worker).tell
		if s.rng.IntN(3) == 0 {
			tell = s.fleet.tellAll
		}
		o := order{Do: how, Seed: s.rng.Uint64(), Links: ^uint64(0)}
		if s.topology.shape != single && s.rng.IntN(2) == 0 {
			o.Links = s.rng.Uint64() | 1<<s.rng.IntN(len(s.servers.nodes))
		}
		tell(o)
		defer tell(order{Do: fixLinks})
		return s.linger(2 * usualLease)
	}
}
