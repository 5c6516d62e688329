package weblocker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/weblocker"
)

// newLocker stands in for a service's own set-up, on an embedded Redis.
func newLocker(opts ...weblocker.Option) (locker *weblocker.WebLocker, stop func()) {
	server, err := miniredis.Run()
	check(err)
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	locker, err = weblocker.New(client, append(opts, weblocker.WithLogger(slog.New(slog.DiscardHandler)))...)
	check(err)
	return locker, func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		check(locker.Close(ctx)) // before the client
		check(client.Close())
		server.Close()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleWebLocker_RunWithLock() {
	locker, stop := newLocker()
	defer stop()

	err := locker.RunWithLock(context.Background(), "project", "42", func(context.Context) error {
		fmt.Println("editing, alone in the fleet")
		return nil
	})
	switch {
	case errors.Is(err, weblocker.ErrNotAcquired):
		fmt.Println("nothing ran, so it is safe to try again")
	case errors.Is(err, weblocker.ErrLockLost):
		fmt.Println("it ran, but another may have overlapped it")
	case err != nil:
		fmt.Println("the work itself failed")
	}
	// Output: editing, alone in the fleet
}

func ExampleRun() {
	locker, stop := newLocker()
	defer stop()

	balance := 100
	left, err := weblocker.Run(context.Background(), locker, "account", "7", func(context.Context) (int, error) {
		balance -= 30
		return balance, nil
	})
	fmt.Println(left, err)
	// Output: 70 <nil>
}

func ExampleWebLocker_Acquire() {
	locker, stop := newLocker()
	defer stop()
	ctx := context.Background()

	lock, err := locker.Acquire(ctx, "import", "catalogue", weblocker.WithAutoRenew(time.Hour))
	check(err)
	fmt.Println(lock.Key(), lock.Validity() > 0) // work under lock.Context()
	fmt.Println(lock.Release(ctx))
	fmt.Println(context.Cause(lock.Context()))
	// Output:
	// import:catalogue true
	// <nil>
	// weblock: lock released
}

func ExampleWithShared() {
	locker, stop := newLocker()
	defer stop()
	ctx := context.Background()

	for range 2 {
		reader, err := locker.Acquire(ctx, "document", "1", weblocker.WithShared())
		check(err)
		defer reader.Release(ctx) //nolint:errcheck // nothing was written
		fmt.Println("reading")
	}
	_, err := locker.Acquire(ctx, "document", "1", weblocker.WithNoWait())
	fmt.Println("writer kept out:", errors.Is(err, weblocker.ErrLocked))
	// Output:
	// reading
	// reading
	// writer kept out: true
}

func ExampleWithLimit() {
	locker, stop := newLocker()
	defer stop()
	ctx := context.Background()

	exports := locker.With(weblocker.WithLimit(3), weblocker.WithNoWait())
	for i := 1; i <= 4; i++ {
		slot, err := exports.Acquire(ctx, "export", "tenant-9")
		fmt.Println("export", i, "starts:", err == nil)
		if err == nil {
			defer slot.Release(ctx) //nolint:errcheck // an example
		}
	}
	// Output:
	// export 1 starts: true
	// export 2 starts: true
	// export 3 starts: true
	// export 4 starts: false
}

func ExampleWithReentry() {
	locker, stop := newLocker(weblocker.WithReentry(weblocker.ReentryJoin))
	defer stop()

	rename := func(ctx context.Context) error { // also called on its own
		return locker.RunWithLock(ctx, "project", "42", func(context.Context) error {
			fmt.Println("renamed, inside the caller's lock")
			return nil
		})
	}
	check(locker.RunWithLock(context.Background(), "project", "42", rename))
	// Output: renamed, inside the caller's lock
}

func ExampleWebLocker_RunWithLocks() {
	locker, stop := newLocker()
	defer stop()

	balances := map[string]int{"a": 50, "b": 0}
	accounts := []weblocker.Key{{Namespace: "account", ID: "a"}, {Namespace: "account", ID: "b"}}
	check(locker.RunWithLocks(context.Background(), accounts, func(context.Context) error {
		balances["a"] -= 20
		balances["b"] += 20
		return nil
	}))
	fmt.Println(balances)
	// Output: map[a:30 b:20]
}

func ExampleWithFencing() {
	locker, stop := newLocker()
	defer stop()

	// The resource does what "UPDATE ... SET fence = $1 WHERE ... AND fence <= $1" does.
	var highest int64
	write := func(fence int64) bool {
		highest = max(highest, fence)
		return fence == highest
	}
	fence := func(ctx context.Context) (int64, error) {
		lock, held := weblocker.FromContext(ctx)
		if !held {
			return 0, weblocker.ErrLockLost
		}
		token, _ := lock.Fence()
		return token, nil
	}
	stale, err := weblocker.Run(context.Background(), locker, "account", "7", fence, weblocker.WithFencing())
	check(err)
	fresh, err := weblocker.Run(context.Background(), locker, "account", "7", fence, weblocker.WithFencing())
	check(err)
	fmt.Println("the new holder writes:", write(fresh))
	fmt.Println("the old one, waking late, writes:", write(stale))
	// Output:
	// the new holder writes: true
	// the old one, waking late, writes: false
}

func ExampleWithMinHold() {
	locker, stop := newLocker()
	defer stop()

	for instance := range 3 { // each one's clock ticks at about the same time
		err := locker.RunWithLock(context.Background(), "cron", "digest", func(context.Context) error {
			fmt.Println("instance", instance, "sends the digest")
			return nil
		}, weblocker.WithNoWait(), weblocker.WithMinHold(50*time.Second))
		if !errors.Is(err, weblocker.ErrLocked) {
			check(err)
		}
	}
	// Output: instance 0 sends the digest
}

func ExampleWithBarging() {
	locker, stop := newLocker()
	defer stop()

	// Housekeeping that should never hold up a user's request in the queue.
	check(locker.RunWithLock(context.Background(), "project", "42", func(context.Context) error {
		fmt.Println("compacting in a quiet moment")
		return nil
	}, weblocker.WithBarging(), weblocker.WithMaxWait(time.Minute)))
	// Output: compacting in a quiet moment
}

func ExampleWithTakeover() {
	locker, stop := newLocker()
	defer stop()
	ctx := context.Background()

	stuck, err := locker.Acquire(ctx, "compile", "42")
	check(err)
	check(locker.RunWithLock(ctx, "compile", "42", func(context.Context) error {
		fmt.Println("the stuck compile was told:", context.Cause(stuck.Context()))
		return nil
	}, weblocker.WithTakeover(), weblocker.WithMaxWait(50*time.Millisecond), weblocker.WithFencing()))
	// Output: the stuck compile was told: weblock: lock lost
}

func ExampleWithMeta() {
	locker, stop := newLocker(weblocker.WithIdentity("web-1"))
	defer stop()
	ctx := context.Background()

	check(locker.RunWithLock(ctx, "project", "42", func(context.Context) error {
		_, err := locker.Acquire(ctx, "project", "42", weblocker.WithMaxWait(10*time.Millisecond))
		var refusal *weblocker.AcquireError
		if errors.As(err, &refusal) {
			fmt.Println("held by", refusal.Holder.Host, "for", refusal.Holder.Meta["job"])
		}
		return nil
	}, weblocker.WithMeta(map[string]string{"job": "import"})))
	// Output: held by web-1 for import
}

func ExampleWithObserver() {
	locker, stop := newLocker(weblocker.WithObserver(func(_ context.Context, e weblocker.Event) {
		fmt.Println(e.Key, e.Kind)
	}))
	defer stop()

	check(locker.RunWithLock(context.Background(), "project", "42", func(context.Context) error { return nil }))
	// Output:
	// project:42 queued
	// project:42 attempt
	// project:42 acquired
	// project:42 released
}

func ExampleWebLocker_List() {
	locker, stop := newLocker(weblocker.WithIdentity("web-1"))
	defer stop()
	ctx := context.Background()

	_, err := locker.Acquire(ctx, "project", "42")
	check(err)
	for info, err := range locker.List(ctx, "project") {
		check(err)
		holder := info.Holders[0]
		freed, err := locker.ForceReleaseValue(ctx, info.Key.Namespace, info.Key.ID, holder.Value)
		fmt.Println(info.Key, info.Mode, holder.Host, freed, err)
	}
	// Output: project:42 exclusive web-1 true <nil>
}
