package echo

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/weblock/weblock/contrib/weblockecho"
	"github.com/weblock/weblock/internal/testkit/adaptertest"
	weblock "github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/test/adapters/differential"
)

const warning = "echo's middleware.Timeout"

// timeout is echo's deprecated Timeout, which returns while the handler still runs.
func timeout(limit time.Duration) echo.MiddlewareFunc {
	return middleware.TimeoutWithConfig(middleware.TimeoutConfig{Timeout: limit}) //nolint:staticcheck // services still use it
}

// Under load, Timeout has data races with no lock at all. So this test does what
// echo's pool does, at the worst moment: it gives the context to another request
// after the timeout's answer, and before the adapter goes on.
func TestContextThatEchoReusedAfterATimeoutIsLeftAlone(t *testing.T) {
	for _, where := range []string{"in the queue", "in the handler"} {
		t.Run(where, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reused := make(chan struct{})
				s := differential.NewService(t, weblock.WithErrorHandler(func(w http.ResponseWriter, r *http.Request, p weblock.Problem) {
					<-reused
					p.ServeHTTP(w, r)
				}))
				if where == "in the queue" {
					s.Locker.Hold(adaptertest.Namespace, "7")
				}
				handler := timeout(time.Second)(middleware.Gzip()(weblockecho.Wrap(s.Lock)(func(c echo.Context) error {
					err := c.String(http.StatusOK, "for the first user")
					<-reused
					return err
				})))
				e, first := newEcho(), httptest.NewRecorder()
				e.POST(pattern, handler)
				c := e.NewContext(httptest.NewRequest(http.MethodPost, "/projects/7/edits", nil), first)
				e.Router().Find(http.MethodPost, "/projects/7/edits", c)
				if err := handler(c); err != nil || first.Code != http.StatusServiceUnavailable {
					t.Errorf("the first request got %d, %v", first.Code, err)
				}

				synctest.Wait()
				request, second := httptest.NewRequest(http.MethodPost, "/open", nil), httptest.NewRecorder()
				c.Reset(request, second)
				response := c.Response()
				close(reused)
				synctest.Wait()

				if c.Request() != request || c.Response() != response || response.Writer != second {
					t.Errorf("the second request's context now has the request for %s, and the writer %T", c.Request().URL, c.Response().Writer)
				}
				if response.Committed || second.Body.Len() > 0 || len(second.Header()) > 0 {
					t.Errorf("the second request was answered with %d %v %q", second.Code, second.Header(), second.Body)
				}
			})
		})
	}
}

func TestTimeoutOnEitherSideIsWarnedOfOnceAndChangesNoAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		outside, inside []echo.MiddlewareFunc
		warnings        int
	}{
		"Timeout outside":        {outside: []echo.MiddlewareFunc{timeout(differential.Patience), middleware.Recover()}, warnings: 1},
		"Timeout inside":         {inside: []echo.MiddlewareFunc{timeout(differential.Patience)}, warnings: 1},
		"ContextTimeout outside": {outside: []echo.MiddlewareFunc{middleware.ContextTimeout(differential.Patience)}},
		"ContextTimeout inside":  {inside: []echo.MiddlewareFunc{middleware.ContextTimeout(differential.Patience)}},
	} {
		t.Run(name, func(t *testing.T) {
			s, e := differential.NewService(t), newEcho()
			e.Use(c.outside...)
			e.Use(weblockecho.Wrap(s.Lock))
			e.Use(c.inside...)
			e.POST(pattern, func(c echo.Context) error {
				if c.Param("id") == "error" {
					return echo.ErrConflict
				}
				return c.NoContent(http.StatusCreated)
			})
			// http.TimeoutHandler is safe around echo, and must not be mistaken for Timeout.
			server := http.TimeoutHandler(e, differential.Patience, "")
			adaptertest.WantStatus(t, server, "7", http.StatusCreated)
			adaptertest.WantStatus(t, server, "error", http.StatusConflict)
			if n := s.Logged(warning); n != c.warnings {
				t.Errorf("logged %d warnings, want %d", n, c.warnings)
			}
		})
	}
}
