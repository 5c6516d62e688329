package main

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

// errBroken ends a run at a violation that would only repeat.
var errBroken = errors.New("a check has failed")

// A result is the outcome on one topology.
type result struct {
	name         string
	acquisitions int
	faults       []fault
	slowest      time.Duration // from the end of a fault until all work had resumed
	err          error         // why it did not finish
	verdict
}

// A run is the suite at work on one topology.
type run struct {
	ctx      context.Context
	plan     plan
	topology topology
	log      *slog.Logger
	servers  *servers
	fleet    *fleet
	journal  *journal

	owners     [lanes]*redistest.Server // each lane's primary,
	ownersSeen instant                  // at this time
	result
}

func runTopology(ctx context.Context, p plan, t topology, log *slog.Logger) result {
	r := &run{ctx: ctx, plan: p, topology: t, log: log, journal: newJournal(), result: result{name: t.name}}
	if err := r.execute(); !errors.Is(err, errBroken) {
		r.err = err
	}
	history := &r.journal.history // its writers have all stopped
	r.acquisitions, r.faults = len(history.holds), history.faults
	r.judge(history)
	return r.result
}

func (r *run) execute() (err error) {
	if err := context.Cause(r.ctx); err != nil {
		return err
	}
	if r.servers, err = r.topology.launch(); err != nil {
		return err
	}
	defer r.servers.close()
	config := workerConfig{Shape: r.topology.shape, Acks: r.topology.acks, Turns: r.topology.turns, Seed: r.plan.seed, Sabotage: r.plan.sabotage}
	config.Nodes, config.Sentinels = r.servers.addrs()
	r.fleet = &fleet{config: config, journal: r.journal}
	defer r.fleet.killAll()

	for _, step := range []func() error{r.warmUp, r.strikeAll, r.fleet.stopAll, r.checkExpiries, r.checkEmpty} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) warmUp() (err error) {
	r.ownersSeen = now()
	if r.owners, err = r.servers.primaries(); err != nil {
		return err
	}
	if err := r.fleet.startAll(r.plan.workers); err != nil {
		return err
	}
	_, err = r.awaitProgress("the start")
	return err
}

// strikeAll deals faults from a shuffled deck, so every kind comes up before any
// comes twice, and spreads the acquisitions evenly between them.
func (r *run) strikeAll() error {
	name := fnv.New64()
	name.Write([]byte(r.topology.name))
	rng := rand.New(rand.NewPCG(r.plan.seed, name.Sum64()))
	deck := r.plan.kindsFor(r.topology)
	rounds := r.plan.faults
	if rounds == 0 {
		rounds = len(deck)
	}
	for i := range rounds {
		if i%len(deck) == 0 {
			rng.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		if err := r.round(r.deal(i+1, deck[i%len(deck)], deck, rng)); err != nil {
			return err
		}
		if err := r.awaitAcquisitions(r.plan.acquisitions * (i + 1) / rounds); err != nil {
			return err
		}
	}
	return nil
}

// deal sometimes adds a fault in a worker to one in the servers.
func (r *run) deal(round int, kind faultKind, deck []faultKind, rng *rand.Rand) []*strike {
	strikes := []*strike{r.newStrike(round, kind, rng)}
	if second := deck[rng.IntN(len(deck))]; kind.onServers() && !second.onServers() {
		strikes = append(strikes, r.newStrike(round, second, rng))
	}
	return strikes
}

// round lets faults strike side by side, and then sees the work resume.
func (r *run) round(strikes []*strike) error {
	done := make(chan error)
	var names []string
	for _, s := range strikes {
		names = append(names, s.kind.name)
		go func() { done <- s.land() }()
	}
	var err error
	for range strikes {
		err = errors.Join(err, <-done)
	}
	if err != nil {
		return err
	}
	took, err := r.awaitProgress(strings.Join(names, " with "))
	if err != nil {
		return err
	}
	r.slowest = max(r.slowest, took)
	r.log.Info("recovered", "after", names, "in", took.Round(time.Millisecond), "acquisitions", r.journal.acquisitions())
	r.fleet.tellAll(order{Do: endVigil})
	if err := r.recordOwners(strikes[0]); err != nil {
		return err
	}
	return r.checkExpiries()
}

// recordOwners records a failover that nobody asked for. A machine that is starved
// of CPU can cause one, and it is as able to lose a lock as any other.
func (r *run) recordOwners(s *strike) error {
	before, since := r.owners, r.ownersSeen
	r.ownersSeen = now()
	err := r.servers.waitHealthy()
	if err == nil {
		r.owners, err = r.servers.primaries()
	}
	f := fault{name: "unplanned-failover", from: since, to: now(), loses: r.topology.loses(primaryHang)}
	for l, owner := range r.owners {
		if owner != before[l] && (!s.kind.moves || !slices.Contains(s.lanes, lane(l))) {
			f.lanes = append(f.lanes, lane(l))
		}
	}
	if err == nil && len(f.lanes) > 0 {
		r.journal.addFault(f)
	}
	return err
}

// awaitProgress waits until every worker has won a lock, and every key has been won.
func (r *run) awaitProgress(after string) (time.Duration, error) {
	since, used := now(), lanesOf(r.topology.shape)
	for logged := time.Duration(0); ; {
		idle, waited := r.journal.idle(r.plan.workers, used, since), time.Duration(now()-since)
		if err := r.fleet.crashed(); err != nil || len(idle) == 0 {
			return waited, err
		}
		if waited > logged+2*time.Second {
			logged = waited
			r.log.Info("still waiting", "after", after, "for", idle)
		}
		if waited > r.plan.patience {
			return waited, r.broken(progressCheck, fmt.Sprintf("no acquisition for %s in the %v after %s", strings.Join(idle, ", "), r.plan.patience, after))
		}
		if err := sleep(r.ctx, 10*time.Millisecond); err != nil {
			return waited, err
		}
	}
}

func (r *run) awaitAcquisitions(n int) error {
	for r.journal.acquisitions() < n {
		if _, err := r.awaitProgress("a calm spell"); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) broken(check, detail string) error {
	r.fail(check, detail)
	return errBroken
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// between returns a random duration from least up to most.
func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least)+1))
}
