package topology

import (
	"context"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

// The first key's primary is stopped. The other primaries can have their keys by then only
// if all were asked at once.
func TestSeveralKeysGoToEveryPrimaryAtOnce(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 0, "--cluster-node-timeout", "600000")
	patient := single(c.Client, func(o *redis.ClusterOptions) { o.ReadTimeout = -1 })
	f := newFleet(t, patient.with(weblocker.WithCommandTimeout(never)))
	l, observer := f.locker(), c.Client()
	var keys []weblocker.Key
	for i := range 30 {
		keys = append(keys, weblocker.Key{Namespace: ns, ID: strconv.Itoa(10 + i)})
	}
	must(t, l.RunWithLocks(t.Context(), keys, nothing))

	stopped, err := c.Primary(f.key(keys[0].ID))
	must(t, err)
	var elsewhere []string
	for _, key := range keys {
		if primary, err := c.Primary(f.key(key.ID)); err == nil && primary != stopped {
			elsewhere = append(elsewhere, f.key(key.ID))
			must(t, observer.Exists(t.Context(), f.key(key.ID)).Err()) // learns the layout while every node answers
		}
	}
	must(t, stopped.Pause())
	done := make(chan error)
	go func() { done <- l.RunWithLocks(context.Background(), keys, nothing) }()
	for _, key := range elsewhere {
		eventually(t, key+" to be taken", func() bool { return observer.Exists(t.Context(), key).Val() == 1 })
	}
	must(t, stopped.Resume())
	must(t, <-done)
}
