package topology

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

// A resharding is a cluster whose slots the tests move.
type resharding struct {
	*redistest.Cluster
	site site
}

func TestSlotMigration(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 0, "--cluster-node-timeout", "600000")
	r := resharding{c, onCluster(c).site}
	t.Run("exclusive locks go on", r.exclusiveGoesOn)
	t.Run("a queue drains", r.queueDrains)
	t.Run("readers wait", r.readersWait)
	t.Run("participants wait", r.participantsWait)
	t.Run("a run finishes afterwards", r.runFinishesAfterwards)
	t.Run("a minimum hold is kept", r.minimumHoldIsKept)
	t.Run("a takeover wins", r.takeoverWins)
	t.Run("a takeover spares a hold that has a token", r.takeoverSparesToken)
	t.Run("a group passes the lock on", r.groupPassesOn)
	t.Run("under load", r.underLoad)
}

func (r resharding) begin(t *testing.T, key string) *redistest.Migration {
	t.Helper()
	m, err := r.BeginMigration(key)
	must(t, err)
	return m
}

func (r resharding) exclusiveGoesOn(t *testing.T) {
	f := newFleet(t, r.site)
	l, other := f.locker(), f.locker()
	stays, moves, outlasts := acquire(t, l, "{x}stays"), acquire(t, l, "{x}moves"), acquire(t, l, "{x}outlasts")
	m := r.begin(t, f.key("{x}"))
	must(t, m.MoveKeys(f.key("{x}moves")))

	for _, held := range []*weblocker.Lock{stays, moves, acquire(t, l, "{x}new", weblocker.WithFencing())} {
		id := held.Key().ID
		must(t, held.Extend(t.Context(), never))
		wantLocked(t, other, id)
		if info, err := other.Inspect(t.Context(), ns, id); err != nil || !info.Held() {
			t.Fatalf("%s: got %+v, %v", id, info, err)
		}
		release(t, held)
		must(t, use(t, other, id, weblocker.WithNoWait()))
	}
	contend(t, "{x}busy", func(holds int64) bool { return holds >= 20 }, l, other)

	must(t, m.Finish())
	must(t, outlasts.Extend(t.Context(), never))
	release(t, outlasts)
}

// Tickets cannot be refreshed, so a queue lapses and its waiters go on by polling.
func (r resharding) queueDrains(t *testing.T) {
	f := newFleet(t, r.site)
	held := acquire(t, f.locker(), "{q}")
	waiting := queueUp(t, f.locker(), "{q}")
	m := r.begin(t, f.key("{q}"))
	must(t, held.Extend(t.Context(), never))
	wantError(t, held.Release(t.Context()), weblocker.ErrReleaseFailed)
	must(t, <-waiting)
	must(t, m.Finish())
}

func (r resharding) readersWait(t *testing.T) {
	f := newFleet(t, r.site)
	attempts, results := watchAttempts()
	reader := acquire(t, f.locker(), "{r}", weblocker.WithShared())
	m := r.begin(t, f.key("{r}"))

	second := start(t, f.locker(attempts), "{r}", weblocker.WithShared())
	awaitFault(t, results, "TRYAGAIN")
	writer := f.locker()
	for range 2 { // before its keys move, and after
		must(t, reader.Extend(t.Context(), never))
		wantLocked(t, writer, "{r}")
		must(t, m.MoveKeys())
	}
	wantError(t, reader.Release(t.Context()), weblocker.ErrReleaseFailed)

	must(t, m.Finish())
	must(t, <-second)
	must(t, use(t, writer, "{r}"))
}

func (r resharding) minimumHoldIsKept(t *testing.T) {
	f := newFleet(t, r.site)
	held := acquire(t, f.locker(), "{h}", weblocker.WithMinHold(never))
	m := r.begin(t, f.key("{h}"))
	defer func() { must(t, m.Finish()) }()
	err := held.Release(t.Context())
	wantLocked(t, f.locker(), "{h}")
	must(t, err)
}

func (r resharding) takeoverWins(t *testing.T) {
	f := newFleet(t, r.site)
	victim := acquire(t, f.locker(), "{v}")
	m := r.begin(t, f.key("{v}"))
	defer func() { must(t, m.Finish()) }()
	taker := acquire(t, f.locker(), "{v}", weblocker.WithTakeover(), weblocker.WithMaxWait(2*time.Second))
	wantLost(t, victim)
	release(t, taker)
}

// Without the hold's record, a takeover cannot tell whether only a minimum hold keeps the key.
func (r resharding) takeoverSparesToken(t *testing.T) {
	f := newFleet(t, r.site)
	_, err := acquire(t, f.locker(), "{k}", weblocker.WithMinHold(never)).Park(t.Context(), 5*time.Millisecond)
	must(t, err)
	m := r.begin(t, f.key("{k}"))
	defer func() { must(t, m.Finish()) }()
	wantError(t, use(t, f.locker(), "{k}", weblocker.WithTakeover(), weblocker.WithMaxWait(brief)), weblocker.ErrNotAcquired)
	wantLocked(t, f.locker(), "{k}")
}

// While a group has a waiter, all three of the lock's keys exist, so Redis lets the
// whole script run. Passing the lock on then empties the queue, and perhaps the group.
func (r resharding) groupPassesOn(t *testing.T) {
	shared, limited := weblocker.WithShared(), weblocker.WithLimit(2)
	for name, tc := range map[string]struct {
		holders []weblocker.LockOption // the first one releases
		waiter  weblocker.LockOption
	}{
		"to a writer":       {[]weblocker.LockOption{shared}, nil},
		"to a fenced one":   {[]weblocker.LockOption{shared}, weblocker.WithFencing()},
		"to another group":  {[]weblocker.LockOption{shared}, limited},
		"within a full one": {[]weblocker.LockOption{limited, limited}, limited},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, r.site)
			var held []*weblocker.Lock
			for _, mode := range tc.holders {
				held = append(held, acquire(t, f.locker(), "{g}", mode))
			}
			waiting := queueUp(t, f.locker(weblocker.WithTicketTTL(never)), "{g}", tc.waiter)
			m := r.begin(t, f.key("{g}"))
			err := held[0].Release(t.Context())
			must(t, m.Finish())
			must(t, err)
			must(t, <-waiting)
		})
	}
}

// underLoad moves a slot to and fro under callers in every mode, whose requests
// share their batches with those for other slots.
func (r resharding) underLoad(t *testing.T) {
	f := newFleet(t, r.site)
	a, b := f.locker(), f.locker()
	var moved atomic.Bool
	var holds atomic.Int64
	var wg sync.WaitGroup
	defer wg.Wait()
	defer moved.Store(true)

	enough := func(int64) bool { holds.Add(1); return moved.Load() }
	wg.Go(func() { contend(t, "{m}", enough, a, b.With(weblocker.WithFencing())) })
	wg.Go(func() { readAndWrite(t, "{m}mixed", &moved, a, b) })
	for i := range 6 {
		wg.Go(func() {
			for !moved.Load() {
				held, err := a.Acquire(t.Context(), ns, strconv.Itoa(i), weblocker.WithNoWait())
				if err == nil {
					err = held.Release(t.Context())
				}
				if err != nil {
					t.Errorf("a key in another slot: %v", err)
					return
				}
			}
		})
	}
	for range 6 {
		before := holds.Load()
		eventually(t, "progress", func() bool { return holds.Load() > before+5 || t.Failed() })
		m := r.begin(t, f.key("{m}"))
		must(t, m.MoveKeys(f.key("{m}"), f.key("{m}mixed")))
		must(t, m.Finish())
	}
}

// readAndWrite has each locker read and write one key until done.
func readAndWrite(t *testing.T, id string, done *atomic.Bool, lockers ...*weblocker.WebLocker) {
	var guard sync.RWMutex
	var wg sync.WaitGroup
	repeat := func(l *weblocker.WebLocker, enter func() bool, leave func()) {
		for !done.Load() {
			err := l.RunWithLock(t.Context(), ns, id, func(ctx context.Context) error {
				if !enter() {
					t.Error("a writer did not hold alone")
					return nil
				}
				defer leave()
				_, _ = l.Inspect(ctx, ns, id) // work that takes a round trip
				return nil
			})
			if err != nil {
				t.Error(err)
				return
			}
		}
	}
	for _, l := range lockers {
		wg.Go(func() { repeat(l, guard.TryLock, guard.Unlock) })
		wg.Go(func() { repeat(l.With(weblocker.WithShared()), guard.TryRLock, guard.RUnlock) })
	}
	wg.Wait()
}
