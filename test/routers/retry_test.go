package routers

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblocker/weblockertest"
)

// forRetryingClients is the recipe in docs/http.md.
func forRetryingClients(w http.ResponseWriter, r *http.Request, p middleware.Problem) {
	switch p.Type {
	case middleware.TypeBusy:
		p.Status = http.StatusTooManyRequests // safe to repeat
	case middleware.TypeLockLost:
		p.Status = http.StatusConflict // not safe to repeat
	}
	p.ServeHTTP(w, r)
}

func TestRecipeForClientsThatRetry(t *testing.T) {
	for _, tt := range []struct {
		name       string
		opts       []middleware.Option
		busy, lost string // the last status, and the number of attempts
	}{
		{"default", nil, "423 after 1", "500 after 5"},
		{"recipe", []middleware.Option{middleware.WithErrorHandler(forRetryingClients)}, "429 after 5", "409 after 1"},
	} {
		locker := weblockertest.New(t)
		loseTheLock := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			if n, err := locker.ForceRelease(t.Context(), "project", "7"); n != 1 || err != nil {
				t.Errorf("forced out %d holders, %v; want 1", n, err)
			}
		})
		lock := middleware.Lock(locker.With(weblocker.WithNoWait()), "project", middleware.PathValue("id"), tt.opts...)
		server := httptest.NewServer(serveMux(pattern)(lock(loseTheLock)))
		t.Cleanup(server.Close)

		attempts := 0
		client := retryablehttp.NewClient()
		client.HTTPClient, client.Logger, client.ErrorHandler = server.Client(), nil, retryablehttp.PassthroughErrorHandler
		client.Backoff = func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 0 }
		client.RequestLogHook = func(_ retryablehttp.Logger, _ *http.Request, retry int) { attempts = retry + 1 }
		try := func() string {
			response, err := client.Post(server.URL+"/projects/7/edits", "", nil)
			redistest.Must(t, err)
			defer response.Body.Close()
			return fmt.Sprint(response.StatusCode, " after ", attempts)
		}

		lost := try()
		locker.Hold("project", "7")
		if busy := try(); busy != tt.busy || lost != tt.lost {
			t.Errorf("%s: a busy lock gave %s and a lost one %s, want %s and %s", tt.name, busy, lost, tt.busy, tt.lost)
		}
	}
}
