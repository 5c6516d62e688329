package middleware_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"testing"

	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker/weblockertest"
)

func TestAHolderIsPlacedInTheUsersCode(t *testing.T) {
	locker := weblockertest.New(t)
	var places []string
	_, file, line, _ := runtime.Caller(0)
	lock := middleware.Lock(locker.WebLocker, "a", middleware.Query("id"))
	lock(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_ = locker.RunWithLock(r.Context(), "b", "1", func(context.Context) error {
			for _, q := range locker.Snapshot() {
				places = append(places, q.Holders[0].Place)
			}
			return nil
		})
	})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/?id=1", nil))
	if want := []string{fmt.Sprint(file, ":", line+1), fmt.Sprint(file, ":", line+3)}; !slices.Equal(places, want) {
		t.Errorf("got %q, want %q", places, want)
	}
}
