package weblockertest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weblock/weblock/internal/testkit/leaks"
	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblocker/weblockertest"
)

func TestMain(m *testing.M) { leaks.VerifyTestMain(m) }

func nothing(context.Context) error { return nil }

func bothClocks(t *testing.T, test func(*testing.T)) {
	t.Run("real", test)
	t.Run("synctest", func(t *testing.T) { synctest.Test(t, test) })
}

func TestHoldKeepsCallersQueuedUntilReleased(t *testing.T) {
	bothClocks(t, func(t *testing.T) {
		l := weblockertest.New(t, weblocker.WithKeyPrefix("other:"))
		release := l.Hold("doc", "1")
		order := make(chan int, 3)
		for i := range 3 {
			go func() {
				_ = l.RunWithLock(t.Context(), "doc", "1", func(context.Context) error { order <- i; return nil })
			}()
			l.WaitForWaiters("doc", "1", i+1)
		}
		if len(order) != 0 {
			t.Fatal("a caller ran under Hold")
		}
		release()
		for want := range 3 {
			if got := <-order; got != want {
				t.Fatalf("caller %d ran in turn %d", got, want)
			}
		}
	})
}

func TestExpireCancelsBeforeItReturns(t *testing.T) {
	bothClocks(t, func(t *testing.T) {
		l := weblockertest.New(t)
		for _, outage := range []bool{false, true} {
			err := l.RunWithLock(t.Context(), "doc", "1", func(ctx context.Context) error {
				if outage {
					l.StopRedis()
				}
				l.Expire("doc", "1")
				if cause := context.Cause(ctx); !errors.Is(cause, weblocker.ErrLockLost) {
					t.Errorf("outage %v: the cause is %v", outage, cause)
				}
				return nil
			})
			if !errors.Is(err, weblocker.ErrLockLost) {
				t.Errorf("outage %v: got %v", outage, err)
			}
		}
	})
}

func TestStopAndStartRedis(t *testing.T) {
	bothClocks(t, func(t *testing.T) {
		l := weblockertest.New(t)
		l.StopRedis()
		if err := l.RunWithLock(t.Context(), "doc", "1", nothing, weblocker.WithNoWait()); !errors.Is(err, weblocker.ErrUnavailable) {
			t.Fatalf("while down: %v", err)
		}
		l.StartRedis()
		if err := l.RunWithLock(t.Context(), "doc", "1", nothing, weblocker.WithNoWait()); err != nil {
			t.Fatalf("once up: %v", err)
		}
	})
}

func TestTTLsRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := weblockertest.New(t)
		l.Hold("doc", "1", weblocker.WithTTL(time.Second))
		start := time.Now()
		if err := l.RunWithLock(t.Context(), "doc", "1", nothing); err != nil || time.Since(start) < time.Second {
			t.Fatalf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestExpireLeavesAParking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, ctx := weblockertest.New(t), t.Context()
		lock, err := l.Acquire(ctx, "doc", "1")
		if err != nil {
			t.Fatal(err)
		}
		token, err := lock.Park(ctx, time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			err := l.RunWithToken(ctx, "doc", "1", token, func(ctx context.Context) error {
				if l.Expire("doc", "1"); ctx.Err() == nil {
					t.Error("the run was not cancelled")
				}
				return nil
			}, weblocker.WithNoWait())
			if !errors.Is(err, weblocker.ErrLockLost) {
				t.Fatalf("got %v, want a run that loses its lease", err)
			}
		}
		l.Expire("doc", "1") // now only the parking is left to expire
		if _, err := l.Resume(ctx, "doc", "1", token); !errors.Is(err, weblocker.ErrHoldEnded) {
			t.Errorf("got %v, want ErrHoldEnded", err)
		}
	})
}
