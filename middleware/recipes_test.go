package middleware_test

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weblock/weblock/middleware"
)

// The recipes of docs/http.md.

func TestSessionMiddlewareBelongsInsideTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stored atomic.Int64
		type sessionKey struct{}
		sessions := func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				count := stored.Load()
				time.Sleep(time.Millisecond)
				next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), sessionKey{}, &count)))
				stored.Store(count)
			})
		}
		increment := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { *r.Context().Value(sessionKey{}).(*int64)++ })
		twenty := func(h http.Handler) int64 {
			var wg sync.WaitGroup
			for range 20 {
				wg.Go(func() { post(h) })
			}
			wg.Wait()
			return stored.Swap(0)
		}

		lock := middleware.Lock(newFixture(t).WebLocker, namespace, fixed(id))
		if inside, outside := twenty(lock(sessions(increment))), twenty(sessions(lock(increment))); inside != 20 || outside != 1 {
			t.Errorf("20 increments left %d with the session inside the lock, and %d with it outside", inside, outside)
		}
	})
}
