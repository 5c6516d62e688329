// Package echo5 tests the echo v5 adapter beside echo's stock middleware.
package echo5

import (
	"log/slog"
	"net/http"
	"testing"

	"github.com/labstack/echo/v5"
	"github.com/labstack/echo/v5/middleware"

	"github.com/weblock/weblock/contrib/weblockecho5"
	"github.com/weblock/weblock/internal/testkit/adaptertest"
	"github.com/weblock/weblock/test/adapters/differential"
)

const pattern = "/projects/:id/edits"

func newEcho() *echo.Echo {
	e := echo.New()
	e.Logger = slog.New(slog.DiscardHandler)
	return e
}

func responseOf(c *echo.Context) *echo.Response {
	response, err := echo.UnwrapResponse(c.Response())
	if err != nil {
		panic(err)
	}
	return response
}

func fixed(m echo.MiddlewareFunc) func(*differential.Trial) echo.MiddlewareFunc {
	return func(*differential.Trial) echo.MiddlewareFunc { return m }
}

// session sets its cookie in a hook, as session middleware for echo does.
func session(trial *differential.Trial) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			response, wrote := responseOf(c), false
			response.Before(func() {
				trial.Note("the Before hook ran", response.Status)
				response.Header().Add("Set-Cookie", "session=1")
			})
			response.After(func() {
				if !wrote { // the lock may join several writes into one
					trial.Note("the After hook ran", response.Status)
				}
				wrote = true
			})
			return next(c)
		}
	}
}

// recovery leaves the stack out of its error, where it would differ from run to run.
var recovery = middleware.RecoverWithConfig(middleware.RecoverConfig{DisablePrintStack: true})

var stocks = []differential.Stock[echo.MiddlewareFunc]{
	{Name: "ContextTimeout", New: fixed(middleware.ContextTimeout(differential.Patience))},
	{Name: "Recover", New: fixed(recovery)},
	{Name: "RequestLogger", New: func(trial *differential.Trial) echo.MiddlewareFunc {
		return middleware.RequestLoggerWithConfig(middleware.RequestLoggerConfig{
			LogStatus: true, LogResponseSize: true, HandleError: true,
			LogValuesFunc: func(_ *echo.Context, v middleware.RequestLoggerValues) error {
				trial.Note("logged", v.Status, v.ResponseSize, v.Error)
				return nil
			},
		})
	}},
	{Name: "Gzip", New: fixed(middleware.Gzip()), Request: differential.AcceptsGzip, AddsToResponse: true},
	{Name: "Gzip of long bodies", New: fixed(middleware.GzipWithConfig(middleware.GzipConfig{MinLength: 1024})), Request: differential.AcceptsGzip, AddsToResponse: true},
	{Name: "BodyLimit", New: fixed(middleware.BodyLimit(16)), Request: differential.WithBody},
	{Name: "BodyDump", Request: differential.WithBody, New: func(trial *differential.Trial) echo.MiddlewareFunc {
		return middleware.BodyDump(func(_ *echo.Context, request, response []byte, _ error) {
			trial.Note("dumped", string(request), string(response))
		})
	}},
	{Name: "CORS", New: fixed(middleware.CORS("*")), Request: differential.CrossOrigin, AddsToResponse: true},
	{Name: "RequestID", New: fixed(middleware.RequestID()), Request: differential.WithID, AddsToResponse: true},
	{Name: "session", New: session, AddsToResponse: true},
}

func TestStockMiddlewareBehavesAsWithNoLock(t *testing.T) {
	replies := differential.Replies(t, echo.WrapHandler, map[string]echo.HandlerFunc{
		"default":  func(c *echo.Context) error { return c.JSON(http.StatusCreated, map[string]bool{"saved": true}) },
		"redirect": func(c *echo.Context) error { return c.Redirect(http.StatusSeeOther, "/projects") },
		"bad JSON": func(c *echo.Context) error { return c.JSON(http.StatusCreated, make(chan int)) },
		"error after a body": func(c *echo.Context) error {
			_ = c.String(http.StatusOK, "half")
			return differential.ErrWork
		},
	})
	differential.CompareStock(t, stocks, replies, func(trial *differential.Trial, stock echo.MiddlewareFunc, reply echo.HandlerFunc) string {
		e := newEcho()
		e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c *echo.Context) error {
				err := next(c)
				trial.NoteRequest(c.Request())
				trial.Note("outer middleware: the response", responseOf(c).Status, responseOf(c).Committed)
				trial.Note("outer middleware: the context", err, c.Get("user"))
				return err
			}
		}, recovery)
		e.POST(pattern, func(c *echo.Context) error {
			c.SetRequest(trial.Handle(c.Request()))
			c.Set("user", "alice")
			if err := trial.Work(c.Request().Context()); err != nil {
				return echo.NewHTTPError(http.StatusConflict, err.Error())
			}
			return reply(c)
		}, differential.Chain(trial, weblockecho5.Wrap, stock)...)
		return trial.Serve(e)
	})
}

func TestContextTimeoutUnderLoad(t *testing.T) {
	differential.LoadWithTimeouts(t, []int{http.StatusServiceUnavailable}, func(lock adaptertest.Lock, locked, open http.HandlerFunc) http.Handler {
		e := newEcho()
		e.POST(pattern, echo.WrapHandler(locked), middleware.ContextTimeout(differential.ShortTimeout), weblockecho5.Wrap(lock))
		e.POST("/open", echo.WrapHandler(open))
		return e
	})
}

func TestTimeoutHandlerAroundEchoUnderLoad(t *testing.T) {
	differential.LoadWithTimeouts(t, []int{http.StatusServiceUnavailable}, func(lock adaptertest.Lock, locked, open http.HandlerFunc) http.Handler {
		e := newEcho()
		e.POST(pattern, echo.WrapHandler(locked), weblockecho5.Wrap(lock))
		e.POST("/open", echo.WrapHandler(open))
		return differential.TimeoutAround(e)
	})
}

func TestHandlersHooksDoNotRunOnTheAnswerForALostLock(t *testing.T) {
	s := differential.NewService(t)
	e := newEcho()
	e.POST(pattern, func(c *echo.Context) error {
		response := responseOf(c)
		response.Before(func() { response.Header().Set("Set-Cookie", "saved=1") })
		_, err := s.Locker.ForceRelease(t.Context(), adaptertest.Namespace, "7")
		return err
	}, middleware.GzipWithConfig(middleware.GzipConfig{MinLength: 1024}), weblockecho5.Wrap(s.Lock))
	status, header, _ := differential.Post(t, differential.Serve(t, e)+"/projects/7/edits")
	if status != http.StatusInternalServerError || header.Get("Set-Cookie") != "" {
		t.Errorf("got %d with the headers %v", status, header)
	}
}
