package weblocker_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	wl "github.com/weblock/weblock/weblocker"
)

func TestEventsTellOneCallsStory(t *testing.T) {
	simulated(t, func(w *world) {
		var strangers atomic.Int32
		p := w.process(wl.WithObserver(func(context.Context, wl.Event) { panic("a broken observer") }),
			wl.WithObserver(func(ctx context.Context, _ wl.Event) {
				if ctx.Value(testKey{}) == nil {
					strangers.Add(1)
				}
			}))
		w.ok(w.redis.Set(w.Context(), lockKey, "theirs", 9*time.Millisecond).Err())
		w.ok(p.RunWithLock(context.WithValue(w.Context(), testKey{}, 1), ns, id, func(ctx context.Context) error {
			time.Sleep(6 * time.Second)
			w.refused(p.RunWithLock(ctx, ns, id, nothing, wl.WithNoWait()), wl.ErrLocked)
			return p.RunWithLock(ctx, ns, id, nothing, wl.WithReentry(wl.ReentryJoin))
		}))
		var story []string
		for _, e := range p.seen() {
			story = append(story, fmt.Sprintf("%d %v %v %v", e.Serial, e.Kind, e.Waited, e.Held))
		}
		const want = "1 queued 0s 0s, 1 attempt 0s 0s, 1 attempt 10ms 0s, 1 acquired 10ms 0s, 1 extended 10ms 20ms, " +
			"1 slow 10ms 5s, 2 gave up 0s 0s, 3 reentered 0s 0s, 1 released 10ms 6s"
		w.true(strings.Join(story, ", ") == want, "events:\n%s", strings.Join(story, "\n"))
		w.true(strangers.Load() == 0, "%d events had another context", strangers.Load())
		for _, line := range []string{"weblock: attempt", "weblock: acquired", "weblock: released", "an observer panicked"} {
			w.true(strings.Contains(p.logged(), line), "no %q in the log", line)
		}
	})
}

func TestSamplingKeepsOrDropsWholeCalls(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		p := w.process(wl.WithEventSampleRate(0.5), wl.WithLogSampler(func(_ context.Context, key wl.Key) bool { return key.ID == "logged" }))
		for range 100 {
			w.ok(p.try())
		}
		perCall := make(map[uint64]int)
		for _, e := range p.seen() {
			perCall[e.Serial]++
		}
		for serial, n := range perCall {
			w.true(n == 4, "call %d has %d events", serial, n)
		}
		w.true(len(perCall) > 10 && len(perCall) < 90 && p.logged() == "", "%d calls observed; log:\n%s", len(perCall), p.logged())
		w.ok(p.RunWithLock(w.Context(), ns, "logged", nothing))
		w.true(strings.Count(p.logged(), "level=DEBUG") == 4, "log:\n%s", p.logged())
		p.wantMetric(101, "acquisitions_total", "acquired")
	})
}

func TestInsistentCallsAndWarningsEscapeSampling(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		p := w.process(wl.WithLogSampleRate(0), wl.WithEventSampler(func(context.Context, wl.Key) bool { return false }))
		w.lost(p.acquire(wl.WithTTL(6 * time.Second)).Context())
		w.eventually("two warnings", func() bool { return strings.Count(p.logged(), "level=WARN") == 2 })
		w.true(len(p.seen()) == 0 && !strings.Contains(p.logged(), "DEBUG"), "a dropped call was reported")
		w.ok(p.RunWithLock(w.Context(), ns, "2", nothing, wl.WithSampled()))
		w.true(len(p.seen()) == 4 && strings.Count(p.logged(), "DEBUG") == 4, "events %v", p.seen())
	})
}

func TestMetricsCountAndLintAndShareARegistry(t *testing.T) {
	each(t, func(w *world) {
		a := w.process()
		b := w.process(wl.WithMetrics(a.registry))
		holder := a.hold()
		w.refused(b.try(wl.WithNoWait()), wl.ErrLocked)
		w.refused(a.try(wl.WithMaxWait(time.Millisecond)), wl.ErrTimeout)
		b.ReportUnlocked(w.Context(), ns, id, wl.ErrUnavailable)
		a.wantMetric(1, "holders", ns)
		w.ok(holder.finish())
		for _, m := range []struct {
			want   float64
			name   string
			labels []string
		}{
			{3, "acquisitions_total", nil}, {1, "acquisitions_total", []string{"acquired"}},
			{1, "acquisitions_total", []string{"locked"}}, {1, "acquisitions_total", []string{"timeout"}},
			{1, "attempts_total", []string{"acquired"}}, {1, "attempts_total", []string{"busy"}},
			{1, "acquisition_attempts", nil}, {3, "wait_duration_seconds", nil}, {1, "hold_duration_seconds", nil},
			{1, "unlocked_runs_total", nil}, {0, "holders", nil}, {0, "waiters", nil},
		} {
			a.wantMetric(m.want, m.name, append(m.labels, ns)...)
		}
		families, err := a.registry.Gather()
		w.ok(err)
		problems, err := promlint.NewWithMetricFamilies(families).Lint()
		w.true(err == nil && len(problems) == 0, "lint: %v %v", problems, err)
	})
}

func TestLabelsAreBounded(t *testing.T) {
	alsoLocal(t, simulated, func(w *world) {
		p := w.process()
		ended, cancel := context.WithCancel(w.Context())
		cancel()
		for i := range 1005 {
			w.refused(p.RunWithLock(ended, fmt.Sprint("n", i), id, nothing), context.Canceled)
		}
		w.refused(p.RunWithLock(w.Context(), "\xff", id, nothing), wl.ErrInvalidKey)
		w.true(p.metric("acquisitions_total", "(other)") == 5 && p.metric("acquisitions_total", "(invalid)") == 1, "the wrong stand-in labels")
		families, err := p.registry.Gather()
		labels := make(map[string]int)
		for _, family := range families {
			labels[family.GetName()] = len(family.GetMetric())
		}
		w.true(labels["weblock_waiters"] == 1002 && err == nil, "labels: %v, %v", labels, err)
	})
}
