package weblocker_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	wl "github.com/weblock/weblock/weblocker"
)

func TestUncontendedLockIsTwoRequestsInOverleafsLayout(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithIdentity("web-1"))
		w.ok(p.try()) // loads the script
		requests := p.link.Count(anyRequest)
		got, err := wl.Run(w.Context(), p.WebLocker, ns, id, func(ctx context.Context) (string, error) {
			lock, _ := p.Held(ctx, ns, id)
			_, hasDeadline := ctx.Deadline()
			w.true(lock.Key() == wl.Key{Namespace: ns, ID: id} && lock.Value() == w.value() && !hasDeadline, "lock %v %q", lock.Key(), lock.Value())
			w.true(w.ttl() > 20*time.Second && w.ttl() <= 30*time.Second, "TTL %v", w.ttl())
			w.true(lock.Validity() < 29699*time.Millisecond, "validity %v has no allowance for drift", lock.Validity())
			return lock.Value(), nil
		})
		w.ok(err)
		layout := fmt.Sprintf(`^locked:host=web-1:pid=%d:random=[0-9a-f]{24}:time=\d{12,13}:count=2$`, os.Getpid())
		w.true(regexp.MustCompile(layout).MatchString(got), "value %q", got)
		w.true(requests() == 2 || !w.exact, "%d requests", requests())
		w.true(len(w.keys()) == 0 && len(p.Snapshot()) == 0, "left %v and %v", w.keys(), p.Snapshot())
	})
}

func TestNoUpdateIsLostEvenWithOneConnection(t *testing.T) {
	redistest.Each(t, func(t *testing.T, addr string) {
		w := newWorld(t, faultlink.TCP(addr), false)
		counter := 0
		var mu sync.Mutex // only to satisfy the race detector, which cannot see through Redis
		var wg sync.WaitGroup
		for range 3 {
			p := w.processWith(func(o *redis.Options) { o.PoolSize, o.PipelinePoolSize = 1, -1 })
			for range 30 {
				wg.Go(func() {
					err := p.RunWithLock(w.Context(), ns, id, func(context.Context) error {
						mu.Lock()
						read := counter
						mu.Unlock()
						w.value() // a round trip, for another to cut in
						mu.Lock()
						counter = read + 1
						mu.Unlock()
						return nil
					})
					if err != nil {
						w.Error(err)
					}
				})
			}
		}
		wg.Wait()
		w.true(counter == 90, "counted %d", counter)
		w.emptied()
	})
}

func TestForeignClientsExcludeAndAreExcluded(t *testing.T) {
	each(t, func(w *world) {
		p := w.process()
		w.foreign()
		e := w.refused(p.try(wl.WithNoWait()), wl.ErrLocked)
		w.true(e.Holder.Value == "theirs" && e.Attempts == 1, "%+v", e)
		j := p.queue()
		w.redis.Del(w.Context(), lockKey) // with no word to anyone
		j.enters()
		w.true(!w.redis.SetNX(w.Context(), lockKey, "theirs", time.Hour).Val(), "SET NX got in")
	})
}

func TestWorkThatRanNeverMatchesNotAcquired(t *testing.T) {
	each(t, func(w *world) {
		p := w.process()
		own := &fs.PathError{Op: "open", Err: fs.ErrNotExist}
		err := p.RunWithLock(w.Context(), ns, id, func(context.Context) error { return own })
		w.true(err == error(own), "got %v, want the very error", err) //nolint:errorlint // identity is the point

		for _, lose := range []bool{false, true} {
			err = p.RunWithLock(w.Context(), ns, id, func(context.Context) error {
				inner := p.try(wl.WithNoWait())
				if lose {
					w.redis.Del(w.Context(), lockKey)
				}
				return errors.Join(own, fmt.Errorf("inner: %w", inner))
			})
			_, isOwn := backport.AsType[*fs.PathError](err)
			w.true(!errors.Is(err, wl.ErrNotAcquired) && errors.Is(err, wl.ErrLocked) && isOwn, "got %v", err)
			w.true(errors.Is(err, wl.ErrLockLost) == lose, "lost %v, got %v", lose, err)
		}
	})
}

func TestPanicAndGoexitReleaseAndGoOn(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		p := w.process()
		for _, escape := range []func(){func() { panic("boom") }, runtime.Goexit} {
			returned, done := false, make(chan struct{})
			go func() {
				defer close(done)
				defer func() {
					if r := recover(); r != nil && r != "boom" {
						w.Errorf("the panic became %v", r)
					}
				}()
				_ = p.RunWithLock(w.Context(), ns, id, func(context.Context) error { escape(); return nil })
				returned = true
			}()
			<-done
			w.true(!returned && w.value() == "", "returned %v, key %q", returned, w.value())
		}
	})
}

func TestCancelledCallerKeepsTheLockUntilItsWorkReturns(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		p := w.process()
		j := p.hold()
		j.cancel()
		w.is(j.ctx.Err(), context.Canceled)
		w.refused(w.process().try(wl.WithNoWait()), wl.ErrLocked)
		w.ok(j.finish())
		w.true(w.value() == "", "the release went with the cancelled context")
	})
}

func TestEndedContextSendsNothing(t *testing.T) {
	each(t, func(w *world) {
		p := w.process()
		requests := p.link.Count(anyRequest)
		ctx, cancel := context.WithCancel(w.Context())
		cancel()
		w.refused(p.RunWithLock(ctx, ns, id, nothing), context.Canceled)
		w.true(requests() == 0, "%d requests", requests())
	})
}

func TestEarlyReleaseIsNoLoss(t *testing.T) {
	alsoLocal(t, each, func(w *world) {
		p := w.process()
		j := p.hold()
		next := p.start()
		w.ok(j.lock.Release(j.ctx))
		next.enters()
		w.is(context.Cause(j.ctx), wl.ErrReleased)
		w.is(j.lock.Extend(w.Context(), time.Minute), wl.ErrReleased)
		_, held := wl.FromContext(j.ctx)
		w.true(!held && j.lock.Validity() == 0, "a released lock still counts")
		w.ok(j.lock.Release(j.ctx))
		w.ok(j.finish())
		w.true(w.value() == next.lock.Value(), "a second release hit the next holder")
	})
}

type testKey struct{}

func TestAcquiredLockOutlivesItsContextButNotAnEnclosingLock(t *testing.T) {
	each(t, func(w *world) {
		p := w.process()
		outer := p.acquire()
		ctx, cancel := context.WithTimeout(context.WithValue(outer.Context(), testKey{}, 7), time.Hour)
		inner, err := p.Acquire(ctx, ns, "2")
		w.ok(err)
		cancel()
		_, hasDeadline := inner.Context().Deadline()
		w.true(inner.Context().Err() == nil && !hasDeadline && inner.Context().Value(testKey{}) == 7, "the wrong context")
		innermost, _ := wl.FromContext(inner.Context())
		found, _ := p.Held(inner.Context(), ns, id)
		_, elsewhere := w.process().Held(inner.Context(), ns, id)
		w.true(innermost == inner && found == outer && !elsewhere, "the wrong locks")

		background := wl.Detach(inner.Context())
		_, held := wl.FromContext(background)
		_, err = p.ForceRelease(w.Context(), ns, id)
		w.ok(err)
		w.lost(inner.Context())
		w.true(!held && background.Err() == nil && background.Value(testKey{}) == 7, "Detach kept the wrong things")
		w.ok(inner.Release(ctx))
	})
}

func TestAnyBytesMakeAnID(t *testing.T) {
	each(t, func(w *world) {
		a, b := w.process(neverPoll...), w.process(neverPoll...)
		for _, id := range []string{"a b\r\n", "\xff\x00", "{}", "}{x}", "%s%d", "*", "']) --", strings.Repeat("é", 512)} {
			lock, err := a.Acquire(w.Context(), ns, id)
			w.ok(err)
			attempts := len(b.seen(wl.EventAttempt))
			j := b.startWith(func(ctx context.Context, fn func(context.Context) error) error { return b.RunWithLock(ctx, ns, id, fn) })
			b.awaitEvents(wl.EventAttempt, attempts+1)
			w.ok(lock.Release(w.Context()))
			j.passes()
		}
		w.emptied()
		w.true(!strings.Contains(b.logged(), "\r") && !strings.Contains(b.logged(), "\x00"), "raw bytes in the log")
	})
}

func TestIDIsCopiedFromItsBuffer(t *testing.T) {
	each(t, func(w *world) {
		for _, p := range []*process{w.process(), w.process(wl.WithKeyFunc(func(_, id string) string { return id }))} {
			buffer := []byte("doc42")
			lock, err := p.Acquire(w.Context(), unsafe.String(&buffer[0], 3), unsafe.String(&buffer[3], 2))
			w.ok(err)
			copy(buffer, "XXXXX")
			w.true(lock.Key() == wl.Key{Namespace: "doc", ID: "42"}, "key %v", lock.Key())
			w.ok(lock.Release(w.Context()))
			p.wantMetric(1, "acquisitions_total", "doc", "acquired")
		}
		w.emptied()
	})
}

func TestKeyFuncDecidesWhatIsOneLock(t *testing.T) {
	each(t, func(w *world) {
		p := w.process(wl.WithKeyPrefix("app:"), wl.WithKeyFunc(func(_, id string) string { return strings.ToLower(id) }))
		lock, err := p.Acquire(w.Context(), "a", "Row")
		w.ok(err)
		w.true(w.redis.Get(w.Context(), "row").Val() == lock.Value(), "keys %q", w.keys())
		e := w.refused(p.RunWithLock(w.Context(), "b", "ROW", nothing, wl.WithNoWait()), wl.ErrLocked)
		w.true(e.Attempts == 0, "the queue did not go by the key")
		w.refused(p.RunWithLock(w.Context(), "a", "app:~q", nothing), wl.ErrInvalidKey)
	})
}
