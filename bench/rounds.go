package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/bench/internal/grid"
	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
)

// raceAll runs all that cfg asks for, and tells progress of each race.
func raceAll(ctx context.Context, cfg config, progress io.Writer) (report, error) {
	server, err := redistest.Launch()
	if err != nil {
		return report{}, err
	}
	defer server.Close()
	rep := report{config: cfg}
	if rep.server, err = version(server); err != nil {
		return report{}, err
	}
	for _, s := range cfg.scenarios {
		if s.name == webName {
			if rep.web, err = raceWeb(ctx, cfg, server, progress); err != nil {
				return report{}, fmt.Errorf("%s: %w", s.name, err)
			}
			continue
		}
		table, err := raceScenario(ctx, cfg, server, s, progress)
		if err != nil {
			return report{}, fmt.Errorf("%s: %w", s.name, err)
		}
		if s.measuresAddedTime() {
			rep.addedTime = append(rep.addedTime, table)
		} else {
			rep.tables = append(rep.tables, table)
		}
	}
	return rep, nil
}

func version(server *redistest.Server) (string, error) {
	info, err := server.Info("server")
	if v := info["valkey_version"]; v != "" {
		return "Valkey " + v, err
	}
	return "Redis " + info["redis_version"], err
}

func raceScenario(ctx context.Context, cfg config, server *redistest.Server, s scenario, progress io.Writer) (table, error) {
	way, err := openRoute(ctx, server.Addr, s.roundTrip)
	if err != nil {
		return table{}, err
	}
	defer way.close()
	rounds := make([][]figures, len(cfg.contenders))
	for round := range cfg.rounds {
		for turn := range cfg.contenders {
			i := (round + turn) % len(cfg.contenders) // each round, another goes first
			j := job{Load: s.load, Contender: cfg.contenders[i].name, Addr: way.addr, Duration: cfg.duration}
			if i == 0 {
				j.CPUProfile = cfg.cpuProfile
			}
			f, err := race(ctx, server, j)
			if err != nil {
				return table{}, fmt.Errorf("%s: %w", j.Contender, err)
			}
			fmt.Fprintf(progress, "%-9s round %d  %-18s %8s locks/s, median wait %s, worst %s\n",
				s.name, round+1, j.Contender, grid.Count(f.rate), grid.Time(f.p50), grid.Time(f.worst))
			rounds[i] = append(rounds[i], f)
		}
	}
	t := table{scenario: s, measuredTrip: way.roundTrip}
	for i, c := range cfg.contenders {
		t.rows = append(t.rows, row{contender: c, figures: medians(rounds[i])})
	}
	return t, nil
}

// route is the way from the workers to Redis.
type route struct {
	addr      string
	roundTrip time.Duration // measured, when idle
	close     func()
}

// openRoute returns the server's own address or, if a round trip is wanted, a
// link whose delay is adjusted until a PING takes that long.
func openRoute(ctx context.Context, addr string, want time.Duration) (route, error) {
	if want == 0 {
		trip, err := pingTime(ctx, addr)
		return route{addr: addr, roundTrip: trip, close: func() {}}, err
	}
	link, err := faultlink.Proxy(addr)
	if err != nil {
		return route{}, err
	}
	link.PassBytes()
	r := route{addr: link.Addr(), close: link.Close}
	var delay time.Duration
	for range 4 {
		delay = max(0, delay+(want-r.roundTrip)/2)
		link.SetDelay(delay)
		if r.roundTrip, err = pingTime(ctx, r.addr); err != nil {
			link.Close()
			return route{}, err
		}
	}
	return r, nil
}

// pingTime returns the median time of a PING.
func pingTime(ctx context.Context, addr string) (time.Duration, error) {
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer client.Close()
	trips := make([]time.Duration, 201)
	for i := range trips {
		sent := time.Now()
		if err := client.Ping(ctx).Err(); err != nil {
			return 0, err
		}
		trips[i] = time.Since(sent)
	}
	slices.Sort(trips)
	return percentile(trips, 50), nil
}
