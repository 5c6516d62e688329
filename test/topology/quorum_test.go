package topology

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

func startServers(t *testing.T, n int) []*redistest.Server {
	servers := make([]*redistest.Server, n)
	for i := range servers {
		servers[i] = redistest.Start(t)
	}
	return servers
}

func quorum(servers []*redistest.Server, edits ...func(*redis.Options)) site {
	return func(opts ...weblocker.Option) (*weblocker.WebLocker, error) {
		var clients []redis.UniversalClient
		for _, s := range servers {
			clients = append(clients, s.Client(edits...))
		}
		return weblocker.NewQuorum(clients, opts...)
	}
}

// patientQuorum never times out, so whatever waits for a hung server fails its test.
func patientQuorum(servers []*redistest.Server) site {
	return quorum(servers, func(o *redis.Options) { o.ReadTimeout = -1 }).with(weblocker.WithCommandTimeout(never))
}

// awaitValue waits until each of the servers has value at key.
func awaitValue(t *testing.T, key, value string, servers ...*redistest.Server) {
	t.Helper()
	for _, s := range servers {
		eventually(t, s.Addr+" to have "+value, func() bool { return valueOn(t, s, key) == value })
	}
}

func TestQuorumFeatures(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 5)
	try(t, "healthy", quorum(servers[:3]), onQuorum)
	pause(t, servers[0])
	try(t, "one of three hung", patientQuorum(servers[:3]), onQuorum)
	servers[1].Kill()
	try(t, "one of five hung and one dead", patientQuorum(servers), onQuorum)
}

func TestQuorumOfSentinelSets(t *testing.T) {
	t.Parallel()
	set, servers := redistest.StartSentinel(t, 1), startServers(t, 2)
	f := newFleet(t, func(opts ...weblocker.Option) (*weblocker.WebLocker, error) {
		return weblocker.NewQuorum([]redis.UniversalClient{set.Client(), servers[0].Client(), servers[1].Client()}, opts...)
	})
	holder, waiter := f.locker(), f.locker(longTickets)
	held := acquire(t, holder, "1")
	awaitValue(t, f.key("1"), held.Value(), slices.Concat(set.Nodes, servers)...)
	waiting := queueUp(t, waiter, "1")

	// From here on there is no majority without the set's new primary.
	servers[0].Kill()
	_, err := set.KillPrimary()
	must(t, err)
	goOn(t, held, waiting)
	wantWakeUps(t, holder, waiter)
	try(t, "features", f.site, operator)
}

func TestQuorumRefusals(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	a, b, c := servers[0].Client(), servers[1].Client(), servers[2].Client()
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	for reason, clients := range map[string][]redis.UniversalClient{
		"at least 3":  {a, b},
		"0 and 2":     {a, b, a},
		"same server": {a, b, servers[1].Client(func(o *redis.Options) { o.DB = 1 })},
		"nil":         {a, b, nil},
		"Ring":        {a, b, ring},
	} {
		_, err := weblocker.NewQuorum(clients)
		if !errors.Is(err, weblocker.ErrInvalidOption) || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want a refusal that says %q", err, reason)
		}
	}
	_, err := weblocker.NewQuorum([]redis.UniversalClient{a, b, c}, oneAck)
	wantError(t, err, errors.ErrUnsupported)

	l := newFleet(t, quorum(servers)).locker()
	for _, opt := range []weblocker.LockOption{weblocker.WithShared(), weblocker.WithLimit(2), weblocker.WithFencing(), weblocker.WithTakeover()} {
		wantError(t, use(t, l, "1", opt), weblocker.ErrNotAcquired, errors.ErrUnsupported)
		wantError(t, l.Validate(ns, opt), errors.ErrUnsupported)
	}
}

func TestQuorumUndoesAFailedAttempt(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 4)
	f := newFleet(t, quorum(servers))
	for _, s := range servers[:2] { // half is no majority for anyone
		must(t, s.Do("set", f.key("1"), "competitor").Err())
	}
	wantLocked(t, f.locker(), "1")
	f.awaitClean(servers[2:]...)
	awaitValue(t, f.key("1"), "competitor", servers[:2]...)
}

func TestQuorumWithoutAMajority(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	f := newFleet(t, quorum(servers))
	attempts, results := watchAttempts()
	held := acquire(t, f.locker(), "held", weblocker.WithTTL(2*time.Second), weblocker.WithAutoRenew(weblocker.Forever))
	servers[0].Kill()
	servers[1].Kill()

	waiting, l := start(t, f.locker(attempts), "1"), f.locker()
	awaitFault(t, results, "of 3 servers answered")
	wantError(t, use(t, l, "2", weblocker.WithNoWait()), weblocker.ErrNotAcquired, weblocker.ErrUnavailable)
	_, err := l.Inspect(t.Context(), ns, "1")
	wantError(t, err, weblocker.ErrUnavailable)
	_, err = l.ForceReleaseHost(t.Context(), "any")
	wantError(t, err, weblocker.ErrUnavailable)
	wantLost(t, held)

	must(t, servers[0].Restart())
	must(t, <-waiting)
	f.awaitClean(servers[0], servers[2])
}

func TestQuorumFailsAtOnceOnAWrongPassword(t *testing.T) {
	t.Parallel()
	wrong := quorum(startServers(t, 3), func(o *redis.Options) { o.Username, o.Password = "nobody", "wrong" })
	wantLasting(t, use(t, newFleet(t, wrong).locker(), "1"), "WRONGPASS")
}

func TestQuorumRefillsOnlyWhileItHoldsAMajority(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	f := newFleet(t, quorum(servers))
	held := acquire(t, f.locker(), "1")
	awaitValue(t, f.key("1"), held.Value(), servers...)
	for _, s := range servers { // a rolling restart, after which no server has its first copy
		must(t, s.Restart())
		eventually(t, "a refill", func() bool {
			must(t, held.Extend(t.Context(), never))
			return valueOn(t, s, f.key("1")) == held.Value()
		})
	}
	wantLocked(t, f.locker(), "1")

	// If a vote was slow, a refill that a majority had confirmed may still be on its way when the keys
	// are deleted. That is rare, while a refill after the loss would happen for every id.
	for _, id := range []string{"2", "3", "4"} {
		lost := acquire(t, f.locker(), id)
		awaitValue(t, f.key(id), lost.Value(), servers...)
		for _, s := range servers[:2] {
			must(t, s.Do("del", f.key(id)).Err())
		}
		isLost := errors.Is(lost.Extend(t.Context(), never), weblocker.ErrLockLost)
		if isLost && use(t, f.locker(), id, weblocker.WithMaxWait(10*time.Second)) == nil {
			return
		}
	}
	t.Error("a lock that had lost its majority was stored again")
}
