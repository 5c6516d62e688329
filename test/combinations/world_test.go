package combinations

import (
	"context"
	cryptorand "crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/weblocker"
)

// A world runs one plan, and records its history.
type world struct {
	redis   *realRedis
	bug     bug
	start   time.Time
	auditor *process // reads the store, with no delay and no fault
	clients []*redis.Client

	mu sync.Mutex // guards the rest, and the records of calls and processes
	history
	running       []*call // whose work has begun and not finished
	subscriptions map[channel]*subscription
	tasks         int // calls, audits, stalls and late copies that have yet to end
}

func newWorld(server *realRedis, p *plan, planted bug) *world {
	return &world{redis: server, bug: planted, history: history{plan: p}, subscriptions: make(map[channel]*subscription)}
}

// run returns the history of a plan, which can be run only once.
func run(t *testing.T, server *realRedis, p *plan, planted bug) *history {
	w := newWorld(server, p, planted)
	// A locker draws its id, and from that its jitter, from crypto/rand.
	original := cryptorand.Reader
	defer func() { cryptorand.Reader = original }()
	cryptorand.Reader = newSeededReader(p.seed)

	synctest.Test(t, func(*testing.T) {
		// The clock starts in 2000, when a time in microseconds had one digit less than tickets need.
		time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)))
		w.start = time.Now()
		if err := w.startLockers(); err != nil {
			w.failures = append(w.failures, err)
		} else {
			w.makeCalls()
		}
		w.shutDown()
	})
	return &w.history
}

type seededReader struct {
	mu     sync.Mutex
	source *rand.ChaCha8
}

func newSeededReader(seed uint64) *seededReader {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	return &seededReader{source: rand.NewChaCha8(key)}
}

func (r *seededReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.source.Read(p)
}

func (w *world) now() time.Duration { return time.Since(w.start) }

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// tracef adds a line to the trace. The caller holds w.mu.
func (w *world) tracef(format string, args ...any) {
	w.trace = append(w.trace, traceLine{w.now(), format, args})
}

// after starts a task that the run waits for.
func (w *world) after(delay time.Duration, task func()) {
	w.locked(func() { w.tasks++ })
	time.AfterFunc(delay, func() {
		task()
		w.locked(func() { w.tasks-- })
	})
}

func (w *world) awaitTasks() {
	const limit = time.Hour // longer than all of a plan's waits, work and stalls, end to end
	for busy := true; busy; {
		time.Sleep(time.Second)
		if w.locked(func() { busy = w.tasks > 0 }); w.now() > limit {
			panic(fmt.Sprintf("%v\nA call has not returned after %v.", w.plan, limit))
		}
	}
}

func (w *world) databases() int {
	switch {
	case w.has(onQuorum):
		return quorumSize
	case w.has(onRedis):
		return 1
	}
	return 0
}

func (w *world) startLockers() error {
	if w.databases() > 0 {
		if err := w.redis.flush(); err != nil {
			return err
		}
	}
	w.auditor = w.processes[0] // nothing else can see the locks of NewLocal
	if w.databases() > 0 {
		w.auditor = &process{name: "auditor", closeAt: never}
	}
	for i, p := range w.processes {
		if err := w.startLocker(p, i, w.roundTrip); err != nil {
			return err
		}
	}
	if w.auditor.locker == nil {
		return w.startLocker(w.auditor, len(w.processes), 0)
	}
	return nil
}

func (w *world) startLocker(p *process, index int, roundTrip time.Duration) (err error) {
	options := []weblocker.Option{
		weblocker.WithIdentity(p.name), weblocker.WithCommandTimeout(w.commandTimeout), weblocker.WithTicketTTL(w.ticketTTL),
		weblocker.WithObserver(w.observe), weblocker.WithLogger(slog.New(logHandler{w})),
	}
	for _, f := range w.featureSet {
		if f.lockerOption != nil {
			options = append(options, f.lockerOption(w.plan))
		}
	}
	var clients []redis.UniversalClient
	for database := range w.databases() {
		d := newDice(w.seed, 1+index*quorumSize+database)
		client := (&link{w: w, process: p, database: database, latency: roundTrip/2 - d.upTo(roundTrip/4), dice: d}).newClient()
		clients, w.clients = append(clients, client), append(w.clients, client)
	}
	switch len(clients) {
	case 0:
		p.locker, err = weblocker.NewLocal(options...)
	case 1:
		p.locker, err = weblocker.New(clients[0], options...)
	default:
		p.locker, err = weblocker.NewQuorum(clients, options...)
	}
	return err
}

func (w *world) makeCalls() {
	for _, c := range w.calls {
		if c.outer == nil && c.lender == nil {
			w.after(c.delay, func() { w.perform(context.Background(), c) })
		}
	}
	for _, p := range w.processes {
		if p.closeAt != never {
			w.after(p.closeAt, func() {
				w.locked(func() { w.tracef("%v closes, within %v", p, p.closeLimit) })
				_ = p.close(p.closeLimit) // its calls show how that went
			})
		}
	}
	w.awaitTasks()
	for _, p := range w.processes {
		var quiet time.Duration
		w.locked(func() { quiet = p.recoveredAfter(w.now()) })
		time.Sleep(quiet - w.now() + w.slack())
	}
	for _, key := range w.keys {
		w.audit(key)
	}
}

func (p *process) close(limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return p.locker.Close(ctx)
}

// shutDown closes the lockers, and records whatever they leave behind.
func (w *world) shutDown() {
	var leftovers []string
	for _, p := range append(slices.Clone(w.processes), w.auditor) {
		if p == nil || p.locker == nil {
			continue
		}
		if queues := p.locker.Snapshot(); len(queues) > 0 {
			leftovers = append(leftovers, fmt.Sprintf("%v still has %+v", p, queues))
		}
		if err := p.close(time.Minute); err != nil {
			leftovers = append(leftovers, fmt.Sprintf("%v is still busy: %v", p, err))
		}
	}
	if w.death.silent || w.has(losses) { // a read ends only at the client's own timeout, and its clean-up may follow
		time.Sleep(5 * readTimeout)
	}
	time.Sleep(w.slack())
	synctest.Wait()
	leftovers = append(leftovers, libraryGoroutines()...)
	for _, client := range w.clients {
		_ = client.Close()
	}
	time.Sleep(time.Minute) // for messages that are still on their way
	w.mu.Lock()
	defer w.mu.Unlock()
	for database := range w.databases() {
		keys, err := w.redis.keysAt(database, w.now())
		if len(keys) > 0 || err != nil {
			leftovers = append(leftovers, fmt.Sprintf("a minute after Close, server %d has %q (%v)", database, keys, err))
		}
	}
	w.leftovers = leftovers
}

var libraryFrame = regexp.MustCompile(`weblock/(weblocker|internal)[./]`)

// libraryGoroutines returns the stack of each goroutine of the run that the library started or is running on.
func libraryGoroutines() []string {
	buffer := make([]byte, 1<<16)
	stacks := strings.Split(string(buffer[:runtime.Stack(buffer, true)]), "\n\n")
	return slices.DeleteFunc(stacks[1:], func(stack string) bool {
		return !strings.Contains(stack, "synctest bubble") || !libraryFrame.MatchString(stack)
	})
}

// audit samples a key, with what the store has and the state of each context.
func (w *world) audit(key weblocker.Key) {
	info, err := w.auditor.locker.Inspect(context.Background(), key.Namespace, key.ID)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.failures = append(w.failures, errors.Join(errors.New("the audit failed"), err))
		return
	}
	s := w.sample(key)
	s.audited, s.stored = true, info.Holders
	for _, c := range w.running {
		state := contextState{call: c, cause: context.Cause(c.workContext)}
		for around := c; around != nil; around = around.outer {
			for _, held := range around.holds {
				if held.letGo != never {
					state.released = true
				} else if held.lock.Validity() == 0 {
					state.lost = held
				}
			}
		}
		s.contexts = append(s.contexts, state)
	}
}

// auditAfter plans an audit of one of the call's keys.
func (w *world) auditAfter(c *call, low, high time.Duration) {
	var delay time.Duration
	var key weblocker.Key
	w.locked(func() { delay, key = c.dice.between(low, max(low, high)), oneOf(c.dice, c.keys...) })
	w.after(delay, func() { w.audit(key) })
}

// sample records the leases on a key. The caller holds w.mu.
func (w *world) sample(key weblocker.Key) *sample {
	s := &sample{at: w.now(), key: key}
	for _, c := range w.running {
		for _, held := range c.holds {
			if held.key == key && held.letGo == never {
				s.leases = append(s.leases, lease{held, held.lock.Validity()})
			}
		}
	}
	w.samples = append(w.samples, s)
	return s
}
