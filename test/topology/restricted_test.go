package topology

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

// wantLasting checks that a call failed on its first attempt, and names the cause.
func wantLasting(t *testing.T, err error, cause string) {
	t.Helper()
	wantError(t, err, weblocker.ErrUnavailable)
	if e, ok := backport.AsType[*weblocker.AcquireError](err); !ok || e.Attempts != 1 || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want %q after one attempt", err, cause)
	}
}

// eachRequest has every kind of request, reply and message.
var eachRequest = slices.Concat(operator, []feature{exclusion, wakeUp, reentry, fencing, limited})

func TestTLS(t *testing.T) {
	t.Parallel()
	server := redistest.StartTLS(t)
	try(t, "trusted", single(server.Client), eachRequest)
	untrusted := single(server.Client, func(o *redis.Options) { o.TLSConfig = &tls.Config{RootCAs: x509.NewCertPool()} })
	wantLasting(t, use(t, newFleet(t, untrusted).locker(), "1"), "certificate")
}

func TestProtocols(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	try(t, "RESP2", single(server.Client, func(o *redis.Options) { o.Protocol = 2 }), eachRequest)
	try(t, "RESP3", single(server.Client, func(o *redis.Options) { o.Protocol = 3 }), eachRequest)
}

func TestAnotherDatabase(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	database := func(n int) site { return single(server.Client, func(o *redis.Options) { o.DB = n }) }
	try(t, "features", database(5), eachRequest)
	if n, err := server.Do("dbsize").Int(); n != 0 || err != nil {
		t.Errorf("database 0 has %d keys (%v)", n, err)
	}

	f := newFleet(t, database(5))
	acquire(t, f.locker(), "1")
	must(t, use(t, f.on(database(6)).locker(), "1", weblocker.WithNoWait()))
	wantLasting(t, use(t, f.on(database(99)).locker(), "1"), "out of range")
}

// fill leaves the servers out of memory and without their scripts.
func fill(t *testing.T, servers ...*redistest.Server) (empty func()) {
	limit := func(bytes string) {
		for _, s := range servers {
			must(t, s.Do("config", "set", "maxmemory", bytes).Err())
			must(t, s.Do("script", "flush").Err())
		}
	}
	limit("1")
	return func() { limit("0") }
}

func TestOutOfMemory(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]weblocker.LockOption{
		"exclusive": nil, "fenced": weblocker.WithFencing(), "shared": weblocker.WithShared(),
		"limited": weblocker.WithLimit(2), "minimum hold": weblocker.WithMinHold(brief),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			outOfMemory(t, newFleet(t, single(server.Client)), mode, server)
		})
	}
	t.Run("quorum", func(t *testing.T) {
		t.Parallel()
		servers := startServers(t, 3)
		outOfMemory(t, newFleet(t, quorum(servers)), nil, servers...)
	})
}

func outOfMemory(t *testing.T, f fleet, mode weblocker.LockOption, servers ...*redistest.Server) {
	attempts, results := watchAttempts()
	l := f.locker()
	locks := []*weblocker.Lock{acquire(t, l, "alone", mode), acquire(t, l, "local", mode), acquire(t, l, "remote", mode)}
	acquire(t, l, "evicted", mode)
	waiting := []<-chan error{start(t, l, "local"), queueUp(t, f.locker(), "remote")}
	empty := fill(t, servers...)

	waiting = append(waiting, start(t, f.locker(attempts), "new", mode))
	awaitFault(t, results, "OOM")
	for _, held := range locks {
		must(t, held.Extend(t.Context(), 2*never))
		release(t, held)
	}
	if n, err := l.ForceRelease(t.Context(), ns, "evicted"); n != 1 || err != nil {
		t.Errorf("ForceRelease: got %d, %v", n, err)
	}

	empty()
	for _, done := range waiting {
		must(t, <-done)
	}
	must(t, use(t, l, "alone"))
}

func TestEvictionLosesLocks(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--maxmemory-policy", "volatile-lru")
	f := newFleet(t, single(server.Client))
	l := f.locker()
	renewed, released := acquire(t, l, "1"), acquire(t, l, "2")
	fill(t, server)
	f.awaitClean(server)
	wantError(t, renewed.Extend(t.Context(), never), weblocker.ErrLockLost)
	wantError(t, released.Release(t.Context()), weblocker.ErrLockLost)
}
