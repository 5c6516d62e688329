package topology

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/wire"
	"github.com/weblock/weblock/weblocker"
)

var oneAck = weblocker.WithReplicaAcks(1, time.Second)

// byHand is a primary and a replica, which is promoted once the primary has died.
func byHand(t *testing.T) replicated {
	primary := redistest.Start(t)
	replica := redistest.StartReplica(t, primary, "")
	current := primary
	return replicated{
		connect: func() redis.UniversalClient { return current.Client() },
		primary: func(string) (*redistest.Server, error) {
			if primary.Running() {
				return primary, nil
			}
			current = replica
			return replica, replica.Do("replicaof", "no", "one").Err()
		},
		replicas: func(*redistest.Server) []*redistest.Server { return []*redistest.Server{replica} },
	}
}

func TestReplicaAcks(t *testing.T) {
	t.Parallel()
	t.Run("primary", func(t *testing.T) {
		t.Parallel()
		byHand(t).acks(t)
	})
	t.Run("sentinel", func(t *testing.T) {
		t.Parallel()
		onSentinel(redistest.StartSentinel(t, 1)).acks(t)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		c := redistest.StartCluster(t, 1)
		r := onCluster(c)
		t.Run("migration", resharding{c, site(r.site).with(oneAck)}.exclusiveGoesOn)
		r.acks(t)
	})
}

func (r replicated) acks(t *testing.T) {
	try(t, "features", site(r.site).with(oneAck), []feature{exclusion, wakeUp, renewal, severalKeys, minHold, fencing, takeover, holdTokens, runs, shared, limited})
	t.Run("nothing counts without the replica", r.withoutReplica)
	t.Run("no token counts without the replica", r.tokensWithoutReplica)
	t.Run("failover", r.doubleHolder)
}

func (r replicated) withoutReplica(t *testing.T) {
	f := newFleet(t, site(r.site).with(weblocker.WithReplicaAcks(1, 100*time.Millisecond)))
	primary, replica := r.shard(t, f.key("{a}"))
	remoteAttempts, remoteResults := watchAttempts()
	localAttempts, localResults := watchAttempts()
	l := f.locker(localAttempts)
	toRemote, toLocal := acquire(t, l, "{a}remote"), acquire(t, l, "{a}local")
	reader := acquire(t, l, "{a}read", weblocker.WithShared())
	remote, local := queueUp(t, f.locker(remoteAttempts), "{a}remote"), start(t, l, "{a}local")
	eventually(t, "the local waiter", func() bool { return len(l.Snapshot()[0].Waiters) == 1 })
	resume := stopReplication(t, primary, replica)

	other := f.locker(weblocker.WithNoWait())
	for _, mode := range []weblocker.LockOption{nil, weblocker.WithShared(), weblocker.WithLimit(2), weblocker.WithFencing()} {
		wantError(t, use(t, other, "{a}new", mode), weblocker.ErrNotAcquired, weblocker.ErrUnavailable, wire.ErrNotReplicated)
		eventually(t, "the attempt to be undone", func() bool { return valueOn(t, primary, f.key("{a}new")) == "" })
	}
	for _, held := range []*weblocker.Lock{toRemote, reader} {
		wantError(t, held.Extend(t.Context(), 2*never), wire.ErrNotReplicated)
		if left := held.Validity(); left == 0 || left > never {
			t.Fatalf("a renewal that no replica has left the lease at %v", left)
		}
	}
	release(t, toRemote)
	release(t, toLocal)
	for _, results := range []<-chan error{remoteResults, localResults} {
		awaitFault(t, results, wire.ErrNotReplicated.Error())
	}
	if len(remote)+len(local) > 0 {
		t.Fatal("a waiter started on a hand-off that no replica has")
	}

	resume()
	must(t, <-remote)
	must(t, <-local)
	must(t, reader.Extend(t.Context(), 2*never))
}

// doubleHolder fails over while the replica lags, and the holders cannot be told.
func (r replicated) doubleHolder(t *testing.T) {
	f := newFleet(t, r.site)
	primary, replica := r.shard(t, f.key("{a}"))
	client := r.connect()
	parted := f.on(func(opts ...weblocker.Option) (*weblocker.WebLocker, error) { return weblocker.New(client, opts...) })
	plain, careful := parted.locker(), parted.locker(oneAck)

	early := acquire(t, careful, "{a}early")
	stopReplication(t, primary, replica)
	first := acquire(t, plain, "{a}late")
	wantError(t, use(t, careful, "{a}careful", weblocker.WithNoWait()), weblocker.ErrNotAcquired, wire.ErrNotReplicated)
	must(t, client.Close())
	primary.Kill()
	_, err := r.primary(f.key("{a}"))
	must(t, err)

	competitor := f.locker()
	second := acquire(t, competitor, "{a}late")
	if first.Validity() == 0 || second.Validity() == 0 {
		t.Error("without acks the failover should have made two holders")
	}
	wantLocked(t, competitor, "{a}early")
	if early.Validity() == 0 {
		t.Error("with acks the holder should have kept its lock")
	}
	// The new primary has no replica yet, so it can promise nothing.
	wantError(t, use(t, f.locker(oneAck), "{a}next", weblocker.WithNoWait()), wire.ErrNotReplicated)
}

func TestReplicaAcksCountEveryReplica(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	redistest.StartReplica(t, primary, "")
	lagging := redistest.StartReplica(t, primary, "")
	f := newFleet(t, single(primary.Client, func(o *redis.Options) { o.PoolSize = 1 }))
	both := f.locker(weblocker.WithReplicaAcks(2, time.Second))

	held := acquire(t, both, "1")
	if got := valueOn(t, lagging, f.key("1")); got != held.Value() {
		t.Fatalf("the work began while a replica had %q", got)
	}
	pause(t, lagging)
	must(t, use(t, f.locker(oneAck), "2"))
	wantError(t, use(t, both, "3", weblocker.WithNoWait()), wire.ErrNotReplicated)
	release(t, held)
}
