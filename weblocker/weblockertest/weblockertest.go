// Package weblockertest gives a test a working locker on an embedded Redis. It
// opens no socket, and also works inside [testing/synctest].
package weblockertest

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/peek"
	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/weblocker"
)

// timeout bounds the waits of this package, so that a wrong test fails and does not hang.
const timeout = 10 * time.Second

// A Locker is a real locker, with controls for the test that owns it. Hand
// WebLocker to the code under test. The controls fail the test when they cannot
// do their job, so call them from the test's own goroutine.
type Locker struct {
	*weblocker.WebLocker

	t     testing.TB
	other *weblocker.WebLocker // stands for another process, which no outage reaches
	link  *faultlink.Link
	down  atomic.Bool
}

// New returns a locker on a fresh miniredis whose TTLs run. Everything is
// closed when the test ends.
func New(t testing.TB, opts ...weblocker.Option) *Locker {
	t.Helper()
	server := miniredis.NewMiniRedis()
	server.ClockTTL(true)
	t.Cleanup(server.Close)

	l := &Locker{t: t}
	l.other, _ = connect(t, server, append(slices.Clone(opts),
		weblocker.WithIdentity("weblockertest"), weblocker.WithMetrics(nil), weblocker.WithEventSampleRate(0),
		weblocker.WithLogger(slog.New(slog.DiscardHandler))))
	l.WebLocker, l.link = connect(t, server, opts)
	l.link.OnRequest(l.outage)
	return l
}

func connect(t testing.TB, server *miniredis.Miniredis, opts []weblocker.Option) (*weblocker.WebLocker, *faultlink.Link) {
	t.Helper()
	link := faultlink.New(faultlink.Via(server.Dial))
	t.Cleanup(link.Close)
	// Under synctest go-redis must not look up a name, wait for its pool (it shares those
	// timers between tests) or pause to redial after the end. The address is never dialled.
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", Dialer: link.Dial, PoolSize: 256, PipelinePoolSize: 256, DialerRetries: 1})
	t.Cleanup(func() { _ = client.Close() })
	locker, err := weblocker.New(client, opts...)
	if err != nil {
		t.Fatalf("weblockertest: %v", err)
	}
	t.Cleanup(func() {
		_ = locker.Close(t.Context())          // it has ended, so holders are cancelled at once
		_ = locker.Close(context.Background()) // waits for what is still being cleaned up
	})
	return locker, link
}

// Hold takes a lock as another process would, and keeps it until release is
// called or the test ends. It fails the test if the lock is taken.
func (l *Locker) Hold(namespace, id string, opts ...weblocker.LockOption) (release func()) {
	l.t.Helper()
	defaults := l.other.With(weblocker.WithNoWait(), weblocker.WithTTL(time.Hour), weblocker.WithAutoRenew(0))
	lock, err := defaults.Acquire(context.Background(), namespace, id, opts...)
	if err != nil {
		l.t.Fatalf("weblockertest: Hold: %v", err)
	}
	return func() { _ = lock.Release(context.Background()) } // Expire may have ended it
}

// WaitForWaiters returns once at least n callers of the locker are queued for
// the lock. It fails the test if that takes 10 seconds.
func (l *Locker) WaitForWaiters(namespace, id string, n int) {
	l.t.Helper()
	key := weblocker.Key{Namespace: namespace, ID: id}
	tick := time.NewTicker(time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(timeout); ; <-tick.C {
		queued := 0
		for _, q := range l.Snapshot() {
			if q.Key == key {
				queued = len(q.Waiters)
			}
		}
		if queued >= n {
			return
		}
		if time.Now().After(deadline) {
			l.t.Fatalf("weblockertest: %d callers are queued for %v after %v, want %d", queued, key, timeout, n)
		}
	}
}

// Expire ends the leases on a lock, and the next waiter is served. A holder on
// this locker has been cancelled with [weblocker.ErrLockLost] by the time it
// returns. It fails the test if nobody holds the lock.
//
// A parking outlasts the leases, so a retry can resume the hold. On a lock that is
// only parked, it is the parking that expires.
func (l *Locker) Expire(namespace, id string) {
	l.t.Helper()
	info, err := l.other.Inspect(context.Background(), namespace, id)
	if err != nil || !info.Held() {
		l.t.Fatalf("weblockertest: Expire: no holder of %v (error: %v)", info.Key, err)
	}
	if err := peek.Expire(context.Background(), l.WebLocker, info); err != nil {
		l.t.Fatalf("weblockertest: Expire: %v", err)
	}
}

// StopRedis makes the locker's requests fail until StartRedis. Calls then end
// with [weblocker.ErrUnavailable] at their wait limit. Locks keep expiring, and
// Hold and Expire keep working.
func (l *Locker) StopRedis() {
	l.down.Store(true)
	l.link.Cut() // for the subscription, which sends nothing
	l.link.Heal()
}

// StartRedis undoes StopRedis.
func (l *Locker) StartRedis() { l.down.Store(false) }

// outage breaks connections and does not refuse them, because go-redis would go
// on failing for a second after the last refused dial.
func (l *Locker) outage(args []string) faultlink.Fault {
	handshake := args[0] == "hello" || args[0] == "client"
	const verb = 8 // after the command, script, key count, four keys and the value
	expiry := len(args) > verb && args[verb] == "evict"
	if l.down.Load() && !handshake && !expiry {
		return faultlink.Fault{Request: faultlink.Disconnect}
	}
	return faultlink.Fault{}
}
