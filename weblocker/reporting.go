package weblocker

import (
	"context"
	"log/slog"
	"math/rand/v2"

	"github.com/weblock/weblock/internal/dispatch"
)

// maxEventWorkers is how many goroutines deliver the events of calls that are busy with their work.
const maxEventWorkers = 64

// reporting is where a locker's events go. Each call has a reporter that sends them there.
type reporting struct {
	options    *lockerOptions
	clock      clock
	metrics    *metrics // nil without WithMetrics
	dispatcher *dispatch.Dispatcher
}

func newReporting(s *lockerOptions, clk clock) (rep *reporting, err error) {
	rep = &reporting{options: s, clock: clk, dispatcher: dispatch.New(maxEventWorkers)}
	if s.registerer != nil {
		rep.metrics, err = registerMetrics(s.registerer)
	}
	return rep, err
}

// eviction counts and logs a holder that this process has removed by force.
func (rep *reporting) eviction(ctx context.Context, key Key, value string) {
	if rep.metrics != nil {
		rep.metrics.forNamespace(key.Namespace).evictions.Inc()
	}
	rep.options.log.write(ctx, slog.LevelWarn, "weblock: evicted a holder", append(keyAttrs(key), slog.String("holder", printable(value)))...)
}

// unlockedRun counts and logs work that goes ahead without its lock.
func (rep *reporting) unlockedRun(ctx context.Context, key Key, cause error) {
	if rep.metrics != nil {
		rep.metrics.forNamespace(key.Namespace).unlocked.Inc()
	}
	rep.options.log.write(ctx, slog.LevelWarn, "weblock: running without the lock", append(keyAttrs(key), slog.Any("error", cause))...)
}

// sampling picks calls by a function if there is one, and otherwise by a rate.
type sampling struct {
	rate float64
	keep func(context.Context, Key) bool
}

func (sm sampling) valid() bool { return sm.rate >= 0 && sm.rate <= 1 }

func (sm sampling) keeps(ctx context.Context, key Key) bool {
	if sm.keep != nil {
		return sm.keep(ctx, key)
	}
	return sm.rate == 1 || rand.Float64() < sm.rate
}
