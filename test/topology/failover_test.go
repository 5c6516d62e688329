package topology

import (
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

// A replicated setup can lose the primary of a key and go on.
type replicated struct {
	connect  func() redis.UniversalClient
	primary  func(key string) (*redistest.Server, error) // waits for one that is running
	replicas func(primary *redistest.Server) []*redistest.Server
	orderly  func(key string) (*redistest.Server, error) // a failover with the primary up
	heal     func() error
	// With shards, the subscription may be on another primary and notice nothing.
	sharded bool
}

func (r replicated) site(opts ...weblocker.Option) (*weblocker.WebLocker, error) {
	return weblocker.New(r.connect(), opts...)
}

// shard returns the primary of key and its only replica.
func (r replicated) shard(t *testing.T, key string) (primary, replica *redistest.Server) {
	t.Helper()
	primary, err := r.primary(key)
	must(t, err)
	var replicas []*redistest.Server
	// An earlier test may only just have let it connect again.
	eventually(t, "one replica of "+primary.Addr, func() bool {
		replicas = r.replicas(primary)
		return len(replicas) == 1
	})
	return primary, replicas[0]
}

// stopReplication keeps a replica from receiving its primary's writes. Unlike a pause it
// leaves nothing in a socket's buffer, to be applied later.
func stopReplication(t *testing.T, primary, replica *redistest.Server) (resume func()) {
	t.Helper()
	must(t, replica.WaitInSync(primary))
	must(t, replica.Do("config", "set", "masterauth", "wrong").Err())
	must(t, primary.Do("client", "kill", "type", "replica").Err())
	resume = func() { must(t, replica.Do("config", "set", "masterauth", "").Err()) }
	t.Cleanup(resume)
	return resume
}

// usualTimeout is for lockers that must notice a dead subscription.
var usualTimeout = weblocker.WithCommandTimeout(2 * time.Second)

// The ids share a hash tag, and so a primary.
const keptID, droppedID = "{a}kept", "{a}dropped"

func (r replicated) crash(t *testing.T) { r.lose(t, (*redistest.Server).Kill) }

// hang leaves every connection open, so only timeouts can show that it is gone.
func (r replicated) hang(t *testing.T) { r.lose(t, func(s *redistest.Server) { pause(t, s) }) }

// lose stops the primary under two holders, of whom the replica knows only one.
func (r replicated) lose(t *testing.T, stop func(*redistest.Server)) {
	f := newFleet(t, r.site)
	primary, replica := r.shard(t, f.key(keptID))
	holder, waiter := f.locker(usualTimeout), f.locker(usualTimeout, longTickets)
	kept := acquire(t, holder, keptID)
	waiting := queueUp(t, waiter, keptID)
	resume := stopReplication(t, primary, replica)
	dropped := acquire(t, holder, droppedID)

	stop(primary)
	newcomer := start(t, f.locker(), "{a}new")
	must(t, <-newcomer)
	if r.sharded {
		eventually(t, "a renewal", func() bool { return errors.Is(dropped.Extend(t.Context(), never), weblocker.ErrLockLost) })
	}
	wantLost(t, dropped)
	goOn(t, kept, waiting)
	wantWakeUps(t, holder, waiter)

	resume()
	must(t, primary.Restart())
	must(t, r.heal())
}

// handOver demotes a primary that stays up, with its connections open.
func (r replicated) handOver(t *testing.T) {
	f := newFleet(t, r.site)
	primary, replica := r.shard(t, f.key(keptID))
	holder, waiter := f.locker(usualTimeout), f.locker(usualTimeout, longTickets)
	wantWakeUps(t, holder, waiter)
	kept := acquire(t, holder, keptID)
	waiting := queueUp(t, waiter, keptID)
	must(t, replica.WaitInSync(primary))

	_, err := r.orderly(f.key(keptID))
	must(t, err)
	eventually(t, "the holder to find the new primary", func() bool {
		_ = kept.Extend(t.Context(), 3*never)
		left, _ := replica.Do("pttl", f.key(keptID)).Int64()
		return left > 2*never.Milliseconds()
	})
	goOn(t, kept, waiting)
	wantWakeUps(t, holder, waiter)
	must(t, r.heal())
}

// goOn checks that a holder still has its lock, and passes it to its waiter.
func goOn(t *testing.T, held *weblocker.Lock, waiting <-chan error) {
	t.Helper()
	eventually(t, "a renewal", func() bool { return held.Extend(t.Context(), never) == nil || held.Validity() == 0 })
	if len(waiting) > 0 {
		t.Fatalf("the waiter stopped waiting: %v", <-waiting)
	}
	release(t, held)
	must(t, <-waiting)
}
