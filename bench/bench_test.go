package main

import (
	"context"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

var must = redistest.Must

// TestMain adds the broken locks, and lets the test binary be its own worker.
func TestMain(m *testing.M) {
	contenders = append(contenders,
		contender{name: "none", open: func(*redis.Client) (lockFunc, error) {
			return func(ctx context.Context, _ string, hold func(context.Context) error) error { return hold(ctx) }, nil
		}},
		contender{name: "local", open: openLocalOnly},
		contender{name: "starving", open: openStarving},
		contender{name: "failing", open: openFailing},
	)
	if os.Getenv(workerEnv) != "" {
		main()
		return
	}
	m.Run()
}

// openLocalOnly excludes the callers of its own process, and nobody else.
func openLocalOnly(*redis.Client) (lockFunc, error) {
	var mu sync.Mutex
	return func(ctx context.Context, _ string, hold func(context.Context) error) error {
		mu.Lock()
		defer mu.Unlock()
		return hold(ctx)
	}, nil
}

// openStarving never grants key1.
func openStarving(*redis.Client) (lockFunc, error) {
	return func(ctx context.Context, key string, hold func(context.Context) error) error {
		if key == "key1" {
			<-ctx.Done()
			return ctx.Err()
		}
		return hold(ctx)
	}, nil
}

// openFailing refuses key1.
func openFailing(*redis.Client) (lockFunc, error) {
	return func(ctx context.Context, key string, hold func(context.Context) error) error {
		if key == "key1" {
			return errors.New("this failure is planted")
		}
		return hold(ctx)
	}, nil
}

const brief = 300 * time.Millisecond

func briefRace(t *testing.T, contender string, l load) (figures, error) {
	server := redistest.Start(t)
	l.Work = time.Millisecond
	return race(t.Context(), server, job{Load: l, Contender: contender, Addr: server.Addr, Duration: brief})
}

func TestOverlapAcrossProcessesIsCaught(t *testing.T) {
	_, err := briefRace(t, "local", load{Processes: 1, Callers: 4})
	must(t, err)
	if _, err := briefRace(t, "local", load{Processes: 2, Callers: 4}); !errors.Is(err, errOverlap) {
		t.Fatalf("a lock that does not lock passed: %v", err)
	}
}

func TestTheWebLoadIsServedAndCatchesAnOverlap(t *testing.T) {
	l := load{Processes: 2, Callers: 1, Arrivals: 1000}
	f, err := briefRace(t, "weblock", l)
	must(t, err)
	if f.rate < 800 || f.rate > 1200 || f.p50 < time.Millisecond {
		t.Errorf("1,000 requests a second with 1 ms of work gave %+v", f)
	}
	if _, err := briefRace(t, "none", l); !errors.Is(err, errOverlap) {
		t.Fatalf("a lock that does not lock passed: %v", err)
	}
}

func TestWaitCutOffByTheEndCounts(t *testing.T) {
	f, err := briefRace(t, "starving", load{Processes: 1, Callers: 2, OwnKeys: true})
	must(t, err)
	if f.worst != brief {
		t.Fatalf("the worst wait is %v, want the whole %v", f.worst, brief)
	}
}

func TestLockThatGivesUpFailsTheRace(t *testing.T) {
	if _, err := briefRace(t, "failing", load{Processes: 1, Callers: 2, OwnKeys: true}); err == nil {
		t.Fatal("the race has a result")
	}
}

func TestWholeRun(t *testing.T) {
	if _, err := redistest.Binary(); err != nil {
		redistest.Missing(t, err)
	}
	const names = "weblock,weblock-relay,redsync,redislock,rueidislock,polling,setnx"
	file := func(name string) string { return filepath.Join(t.TempDir(), name) }
	markdown, chart, profile := file("r.md"), file("r.svg"), file("cpu.prof")
	var out strings.Builder
	must(t, run(t.Context(), []string{
		"-scenarios", "fleet-1ms", "-contenders", names, "-rounds", "1", "-duration", brief.String(),
		"-markdown", markdown, "-svg", chart, "-cpuprofile", profile,
	}, &out, io.Discard))

	read := func(path string) string {
		data, err := os.ReadFile(path)
		must(t, err)
		return string(data)
	}
	if read(markdown) != out.String() || read(profile) == "" || !strings.Contains(out.String(), "### Against the best library") {
		t.Errorf("a file or the ratios are missing:\n%s", &out)
	}
	var drawn struct {
		Text []string `xml:"text"`
	}
	must(t, xml.Unmarshal([]byte(read(chart)), &drawn))
	for name := range strings.SplitSeq(names, ",") {
		if !strings.Contains(out.String(), "| "+name) || !slices.Contains(drawn.Text, name) {
			t.Errorf("%s is not in both the table and the chart", name)
		}
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{"-scenarios hot,nope": `"nope"`, "-rounds 0": "-rounds", "fleet": `"fleet"`} {
		if _, err := parseFlags(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}

func TestRatiosUseTheBestLibraryForEachFigure(t *testing.T) {
	entry := func(name string, k kind, rate float64, worst time.Duration) row {
		return row{contender{name: name, kind: k}, figures{rate: rate, worst: worst}}
	}
	got := table{rows: []row{
		entry("weblock", ours, 100, 10),
		entry("fast", library, 80, 900),
		entry("fair", library, 10, 80),
		entry("baseline", baseline, 999, 1),
	}}.comparisons()
	if want := []comparison{{name: "weblock", fastest: "fast", rate: 1.25, fairest: "fair", wait: 8}}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestFigures(t *testing.T) {
	seen := tally{Locks: 200, Crossed: 50, Held: 400}
	for wait := time.Duration(200); wait > 0; wait-- {
		seen.Waits = append(seen.Waits, wait)
	}
	got, err := summarize(seen, 2*time.Second, 1000)
	must(t, err)
	if want := (figures{rate: 100, p50: 100, p99: 198, worst: 200, redisCPU: 5, hold: 2, crossed: 0.25}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if m := medians([]figures{{rate: 1, worst: 900}, {rate: 1000}, got}); m.rate != 100 || m.worst != 200 {
		t.Errorf("the medians are %+v", m)
	}
}

func TestTimeAddedIsComparedWithTheBestLibrary(t *testing.T) {
	got := table{scenario: freeNear, rows: []row{
		{contender{name: "weblock", kind: ours}, figures{p50: time.Millisecond}},
		{contender{name: "slow", kind: library}, figures{p50: 4 * time.Millisecond}},
		{contender{name: "quick", kind: library}, figures{p50: 2 * time.Millisecond}},
		{contender{name: "baseline", kind: baseline}, figures{p50: 1}},
	}}.grid()
	if ratio := got[1][3]; ratio != "0.50×" {
		t.Errorf("the ratio is %s in %v", ratio, got)
	}
}

func TestEachRequestForAFreeKeyHasItsOwn(t *testing.T) {
	// Requests that shared a key would overlap, since this contender does not lock.
	_, err := briefRace(t, "none", freeNear.load)
	must(t, err)
}
