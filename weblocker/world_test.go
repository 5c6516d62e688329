package weblocker_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/leaks"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/testkit/transcript"
	wl "github.com/weblock/weblock/weblocker"
)

// Most tests lock the one key.
const (
	ns      = "doc"
	id      = "1"
	lockKey = "lock:web:doc:1"

	patience = 20 * time.Second // before a test calls something stuck
)

func TestMain(m *testing.M) {
	logging.Disable()
	leaks.VerifyTestMain(m)
}

// A world is one Redis and the processes that use it.
type world struct {
	*testing.T
	dial  faultlink.Dialer
	redis *redis.Client // past every link
	exact bool          // the clock is synctest's, so upper bounds can be tight
	only  *process      // in a world with no Redis, the only process
}

// each runs a test on miniredis with a fake clock, and on a real server.
func each(t *testing.T, test func(*world)) {
	t.Parallel()
	t.Run("miniredis", func(t *testing.T) { simulated(t, test) })
	t.Run("redis", func(t *testing.T) { onRedis(t, test) })
}

func simulated(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		test(newWorld(t, faultlink.Via(redistest.Miniredis(t).Dial), true))
	})
}

func onRedis(t *testing.T, test func(*world)) {
	test(newWorld(t, faultlink.TCP(redistest.Start(t).Addr), false))
}

// alsoLocal runs a test on NewLocal with a fake clock, and then as run does. There
// every process is the same one, with the options of the first, and has no link.
func alsoLocal(t *testing.T, run func(*testing.T, func(*world)), test func(*world)) {
	t.Run("local", func(t *testing.T) { onLocal(t, test) })
	run(t, test)
}

func onLocal(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) { test(&world{T: t, exact: true}) })
}

func newWorld(t *testing.T, dial faultlink.Dialer, exact bool) *world {
	w := &world{T: t, dial: dial, exact: exact}
	w.redis, _ = w.client(nil)
	return w
}

func (w *world) client(edit func(*redis.Options)) (*redis.Client, *faultlink.Link) {
	link := faultlink.New(w.dial)
	w.Cleanup(link.Close)
	// Nobody may wait for the pool on a fake clock: go-redis shares those timers between tests.
	options := &redis.Options{Addr: "127.0.0.1:0", Dialer: link.Dial, ReadTimeout: time.Minute, DialerRetries: 1, PoolSize: 256, PipelinePoolSize: 256}
	if w.exact { // that handshake holds a mutex while it waits, which would stop the clock
		options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	}
	if edit != nil {
		edit(options)
	}
	client := redis.NewClient(options)
	w.Cleanup(func() { _ = client.Close() })
	return client, link
}

// A process is a locker with a link, a registry and a log of its own.
type process struct {
	*wl.WebLocker
	w        *world
	link     *faultlink.Link
	registry *prometheus.Registry
	log      transcript.Buffer

	mu     sync.Mutex // guards events
	events []wl.Event
}

// process returns once the locker has subscribed.
func (w *world) process(opts ...wl.Option) *process {
	if w.dial != nil {
		return w.processWith(nil, opts...)
	}
	if w.only == nil {
		w.only = w.open("local:", opts...)
	}
	return w.only
}

func (w *world) processWith(edit func(*redis.Options), opts ...wl.Option) *process {
	client, link := w.client(edit)
	echoed := make(chan struct{})
	echo := sync.OnceFunc(func() { close(echoed) })
	link.OnMessage(func(m faultlink.Message) []faultlink.Message {
		echo()
		return []faultlink.Message{m}
	})
	p := w.processOn(client, link, opts...)
	await(w, echoed, "the subscription")
	link.OnMessage(nil)
	if w.exact {
		synctest.Wait()
	}
	return p
}

func (w *world) processOn(client *redis.Client, link *faultlink.Link, opts ...wl.Option) *process {
	p := w.newProcess(func(opts ...wl.Option) (*wl.WebLocker, error) { return wl.New(client, opts...) }, opts)
	p.link = link
	w.Cleanup(func() {
		link.Resume()
		_ = p.Close(w.Context())
		_ = client.Close()
		_ = p.Close(context.Background())
	})
	return p
}

// open returns a process with no link, which may have yet to reach its server.
func (w *world) open(url string, opts ...wl.Option) *process {
	w.Helper()
	p := w.newProcess(func(opts ...wl.Option) (*wl.WebLocker, error) { return wl.Open(url, opts...) }, opts)
	w.Cleanup(func() { _ = p.Close(w.Context()) })
	return p
}

func (w *world) newProcess(build func(...wl.Option) (*wl.WebLocker, error), opts []wl.Option) *process {
	w.Helper()
	p := &process{w: w, registry: prometheus.NewRegistry()}
	locker, err := build(append([]wl.Option{
		wl.WithMetrics(p.registry), wl.WithObserver(p.observe), wl.WithMaxWait(patience),
		wl.WithLogger(slog.New(slog.NewTextHandler(&p.log, &slog.HandlerOptions{Level: slog.LevelDebug}))),
	}, opts...)...)
	w.ok(err)
	p.WebLocker = locker
	return p
}

func (p *process) logged() string { return p.log.String() }

func (p *process) observe(_ context.Context, e wl.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.events = append(p.events, e)
}

// seen returns the events of the given kinds, or all.
func (p *process) seen(kinds ...wl.EventKind) []wl.Event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.events), func(e wl.Event) bool { return kinds != nil && !slices.Contains(kinds, e.Kind) })
}

func (p *process) awaitEvents(kind wl.EventKind, n int) {
	p.w.Helper()
	p.w.eventually(fmt.Sprintf("%d %v events", n, kind), func() bool { return len(p.seen(kind)) >= n })
}

// metric sums the series of a name that have all the given label values. A
// histogram gives its count.
func (p *process) metric(name string, values ...string) (sum float64) {
	families, err := p.registry.Gather()
	p.w.ok(err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			matched := 0
			for _, label := range m.GetLabel() {
				if slices.Contains(values, label.GetValue()) {
					matched++
				}
			}
			if family.GetName() == "weblock_"+name && matched == len(values) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
		}
	}
	return sum
}

func (p *process) wantMetric(want float64, name string, values ...string) {
	p.w.Helper()
	p.w.eventually(fmt.Sprintf("%s%v to be %v", name, values, want), func() bool { return p.metric(name, values...) == want })
}

func (p *process) try(opts ...wl.LockOption) error {
	return p.RunWithLock(p.w.Context(), ns, id, nothing, opts...)
}

func (p *process) acquire(opts ...wl.LockOption) *wl.Lock {
	p.w.Helper()
	lock, err := p.Acquire(p.w.Context(), ns, id, opts...)
	p.w.ok(err)
	return lock
}

// dropMessages loses every message to the process.
func (p *process) dropMessages() {
	p.link.OnMessage(func(faultlink.Message) []faultlink.Message { return nil })
}

// A job is a call on another goroutine, whose work lasts until finish.
type job struct {
	w       *world
	cancel  context.CancelFunc
	entered chan struct{}
	ctx     context.Context // the work's, once it has entered
	lock    *wl.Lock
	stop    func()
	done    chan struct{}
	err     error
}

// start returns once the call is in its process's queue, or over.
func (p *process) start(opts ...wl.LockOption) *job {
	p.w.Helper()
	return p.startWith(func(ctx context.Context, fn func(context.Context) error) error {
		return p.RunWithLock(ctx, ns, id, fn, opts...)
	})
}

func (p *process) startWith(call func(context.Context, func(context.Context) error) error) *job {
	p.w.Helper()
	ctx, cancel := context.WithCancel(p.w.Context())
	stop := make(chan struct{})
	j := &job{w: p.w, cancel: cancel, entered: make(chan struct{}), done: make(chan struct{}), stop: sync.OnceFunc(func() { close(stop) })}
	queued := len(p.seen(wl.EventQueued))
	go func() {
		defer close(j.done)
		j.err = call(ctx, func(ctx context.Context) error {
			j.ctx = ctx
			j.lock, _ = wl.FromContext(ctx)
			close(j.entered)
			<-stop
			return nil
		})
	}()
	p.w.Cleanup(func() { j.stop(); <-j.done })
	p.w.eventually("the call to queue", func() bool { return len(p.seen(wl.EventQueued)) > queued || isClosed(j.done) })
	time.Sleep(2 * time.Millisecond) // arrivals need distinct times, even on a fake clock
	return j
}

// hold starts a job and waits for its work to begin.
func (p *process) hold(opts ...wl.LockOption) *job {
	p.w.Helper()
	return p.start(opts...).enters()
}

// queue starts a job and waits until Redis has a ticket for the process.
func (p *process) queue(opts ...wl.LockOption) *job {
	p.w.Helper()
	attempts := len(p.seen(wl.EventAttempt))
	j := p.start(opts...)
	if p != p.w.only { // where a caller behind a holder asks nobody
		p.awaitEvents(wl.EventAttempt, attempts+1)
	}
	j.waits()
	return j
}

func (j *job) enters() *job {
	j.w.Helper()
	select {
	case <-j.entered:
	case <-j.done:
		j.w.Fatalf("the work never ran: %v", j.err)
	}
	return j
}

func (j *job) waits() {
	j.w.Helper()
	if j.w.exact {
		synctest.Wait()
	}
	if isClosed(j.entered) || isClosed(j.done) {
		j.w.Fatal("the call should still be waiting")
	}
}

func (j *job) finish() error {
	j.stop()
	<-j.done
	return j.err
}

// passes has the job take its turn and finish well.
func (j *job) passes() {
	j.w.Helper()
	j.w.ok(j.enters().finish())
}

// fails waits for the call to end with reason, without its work having run.
func (j *job) fails(reason error) wl.AcquireError {
	j.w.Helper()
	select {
	case <-j.entered:
		j.w.Fatalf("the work ran, want %v", reason)
	case <-j.done:
	}
	return j.w.refused(j.err, reason)
}

// loses waits for the work to be told that its lock is gone.
func (j *job) loses() {
	j.w.Helper()
	j.w.lost(j.ctx)
	j.w.is(j.finish(), wl.ErrLockLost)
}

func (w *world) lost(ctx context.Context) {
	w.Helper()
	await(w, ctx.Done(), "the holder to be cancelled")
	w.is(context.Cause(ctx), wl.ErrLockLost)
}

func nothing(context.Context) error { return nil }

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

func await(w *world, ch <-chan struct{}, what string) {
	w.Helper()
	select {
	case <-ch:
	case <-time.After(patience):
		w.Fatalf("gave up waiting for %s", what)
	}
}

func (w *world) eventually(what string, cond func() bool) {
	w.Helper()
	tick := time.NewTicker(time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(patience); !cond(); <-tick.C {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) is(err, target error) {
	w.Helper()
	if !errors.Is(err, target) {
		w.Fatalf("got %v, want %v", err, target)
	}
}

func (w *world) true(ok bool, format string, args ...any) {
	w.Helper()
	if !ok {
		w.Fatalf(format, args...)
	}
}

var reasons = []error{
	wl.ErrTimeout, wl.ErrLocked, wl.ErrQueueFull, wl.ErrUnavailable, wl.ErrClosed, wl.ErrReentrant, wl.ErrInvalidKey,
	wl.ErrDeadlock, wl.ErrHoldEnded, wl.ErrInvalidOption, wl.ErrLockLost, errors.ErrUnsupported, context.Canceled, context.DeadlineExceeded,
}

// refused checks that err matches ErrNotAcquired and exactly one reason.
func (w *world) refused(err, reason error) wl.AcquireError {
	w.Helper()
	w.is(err, wl.ErrNotAcquired)
	for _, r := range reasons {
		w.true(errors.Is(err, r) == errors.Is(reason, r), "got %v, want only %v", err, reason)
	}
	e, ok := backport.AsType[*wl.AcquireError](err)
	w.true(ok, "%v is no AcquireError", err)
	return *e
}

// took checks the time since start. On a real clock only the lower bound is sound.
func (w *world) took(start time.Time, least, most time.Duration) {
	w.Helper()
	d := time.Since(start)
	w.true(d >= least && (d <= most || !w.exact), "took %v, want %v to %v", d, least, most)
}

func (w *world) value() string {
	if w.only != nil {
		return w.localHolder().Value
	}
	return w.redis.Get(w.Context(), lockKey).Val()
}

func (w *world) ttl() time.Duration {
	if w.only != nil {
		return w.localHolder().TTL
	}
	return w.redis.PTTL(w.Context(), lockKey).Val()
}

func (w *world) keys() (keys []string) {
	if w.only == nil {
		return w.redis.Keys(context.Background(), "*").Val()
	}
	for info, err := range w.only.List(w.Context(), "") {
		w.ok(err)
		keys = append(keys, info.Key.String())
	}
	return keys
}

// localHolder is the holder with the longest lease, or none.
func (w *world) localHolder() (longest wl.Holder) {
	info, err := w.only.Inspect(w.Context(), ns, id)
	w.ok(err)
	for _, h := range info.Holders {
		if h.TTL >= longest.TTL {
			longest = h
		}
	}
	return longest
}

func (w *world) foreign() {
	w.ok(w.redis.Set(w.Context(), lockKey, "theirs", time.Hour).Err())
}

func (w *world) emptied() {
	w.Helper()
	w.eventually("Redis to be empty", func() bool { return len(w.keys()) == 0 })
}

// The requests, as a link sees them.
var (
	anyRequest = faultlink.Command("set", "evalsha", "eval")
	setRequest = faultlink.Command("set")
)

func stepRequest(verb string) faultlink.Match {
	return func(args []string) bool {
		if !strings.HasPrefix(args[0], "eval") || args[2] != "3" && args[2] != "4" {
			return false
		}
		if args[2] == "4" { // with the record of participants
			return len(args) > 8 && args[8] == verb
		}
		return len(args) == 7 && verb == "release" || len(args) > 7 && args[7] == verb
	}
}

func extendRequest(args []string) bool {
	return strings.HasPrefix(args[0], "eval") && len(args) == 6 && args[2] == "1" && args[5] != "0"
}

// neverPoll leaves messages as the only way to learn of a grant.
var neverPoll = []wl.Option{wl.WithBackoff(time.Hour, time.Hour), wl.WithTicketTTL(time.Hour), wl.WithTTL(time.Hour)}
