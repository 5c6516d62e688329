package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

// The exit codes.
const (
	passed = iota
	violated
	unfinished
)

// A plan is what the flags ask for. Its counts are for each topology.
type plan struct {
	topologies   []topology
	only         []string // names of faults; all of them if empty
	seed         uint64
	faults       int
	acquisitions int
	workers      int
	parallel     int
	patience     time.Duration
	limit        time.Duration
	sabotage     sabotage
	verbose      bool
}

func main() {
	logging.Disable() // go-redis would report every broken connection
	if config, ok := os.LookupEnv(workerEnv); ok {
		os.Exit(workerMain(config))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := command(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func command(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	p, err := parsePlan(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return passed
	}
	if err = errors.Join(err, errPlatform); err != nil {
		fmt.Fprintln(stderr, "faultsuite:", err)
		return unfinished
	}
	log := slog.New(slog.DiscardHandler)
	if p.verbose {
		log = slog.New(slog.NewTextHandler(stderr, nil))
	}
	began := time.Now()
	results := runAll(ctx, p, log)
	return report(stdout, p, results, time.Since(began))
}

func runAll(ctx context.Context, p plan, log *slog.Logger) []result {
	ctx, cancel := context.WithTimeoutCause(ctx, p.limit, fmt.Errorf("the time limit of %v has passed", p.limit))
	defer cancel()
	results := make([]result, len(p.topologies))
	slots := make(chan struct{}, p.parallel)
	var wg sync.WaitGroup
	for i, t := range p.topologies {
		slots <- struct{}{}
		wg.Go(func() {
			results[i] = runTopology(ctx, p, t, log.With("topology", t.name))
			<-slots
		})
	}
	wg.Wait()
	return results
}

func parsePlan(args []string, usage io.Writer) (plan, error) {
	p := plan{topologies: topologies}
	flags := flag.NewFlagSet("faultsuite", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.Func("topology", "`names` with commas between, from "+strings.Join(topologyNames(), ", ")+" (default all)", p.setTopologies)
	flags.Func("only", "`names` of the faults to use, from "+strings.Join(faultNames(), ", ")+" (default all)", p.setOnly)
	flags.Func("break", "break the lock on purpose, to see this `check` fail: "+strings.Join(sabotages, ", "), p.setSabotage)
	flags.Uint64Var(&p.seed, "seed", 1, "seed of the faults and the work")
	flags.IntVar(&p.faults, "faults", 0, "least number of faults for each topology (default one of each kind)")
	flags.IntVar(&p.acquisitions, "acquisitions", 1000, "least number of acquisitions for each topology")
	flags.IntVar(&p.workers, "workers", 3, "worker processes for each topology")
	flags.IntVar(&p.parallel, "parallel", 4, "topologies to run at once")
	flags.DurationVar(&p.patience, "patience", 30*time.Second, "how soon after a fault the work must resume")
	flags.DurationVar(&p.limit, "limit", 15*time.Minute, "give up after this long")
	flags.BoolVar(&p.verbose, "v", false, "log each fault")
	if err := flags.Parse(args); err != nil {
		return p, err
	}
	return p, p.check(flags.Args())
}

func (p *plan) check(rest []string) error {
	switch {
	case len(rest) > 0:
		return fmt.Errorf("unexpected argument %q", rest[0])
	case p.workers < 2 || p.workers > maxWorkers:
		return fmt.Errorf("-workers must be from 2 to %d", maxWorkers)
	case p.faults < 0 || p.acquisitions < 0:
		return errors.New("-faults and -acquisitions must not be negative")
	case p.parallel < 1 || p.patience <= 0 || p.limit <= 0:
		return errors.New("-parallel, -patience and -limit must be positive")
	}
	for _, t := range p.topologies {
		if len(p.kindsFor(t)) == 0 {
			return fmt.Errorf("no fault in -only applies to %s", t.name)
		}
	}
	return nil
}

func (p *plan) setTopologies(list string) error {
	names, err := choose(list, topologyNames())
	p.topologies = slices.DeleteFunc(slices.Clone(topologies), func(t topology) bool { return !slices.Contains(names, t.name) })
	return err
}

func (p *plan) setOnly(list string) (err error) {
	p.only, err = choose(list, faultNames())
	return err
}

func (p *plan) setSabotage(name string) error {
	if !slices.Contains(sabotages, name) {
		return fmt.Errorf("%q is not one of %s", name, strings.Join(sabotages, ", "))
	}
	p.sabotage = sabotage(name)
	return nil
}

func choose(list string, known []string) ([]string, error) {
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	return names, nil
}

func (p *plan) kindsFor(t topology) []faultKind {
	return slices.DeleteFunc(slices.Clone(faultKinds), func(k faultKind) bool {
		return !k.appliesTo(t) || len(p.only) > 0 && !slices.Contains(p.only, k.name)
	})
}
