// Package nethttp tests the lock beside the stock middleware of net/http, chi and gorilla.
package nethttp

import (
	"io"
	"log"
	"net/http"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/gorilla/handlers"
	"github.com/gorilla/mux"

	"github.com/weblock/weblock/internal/testkit/adaptertest"
	"github.com/weblock/weblock/test/adapters/differential"
)

const pattern = "/projects/{id}/edits"

type (
	middlewareFunc = func(http.Handler) http.Handler
	stock          = differential.Stock[middlewareFunc]
)

func fixed(m middlewareFunc) func(*differential.Trial) middlewareFunc {
	return func(*differential.Trial) middlewareFunc { return m }
}

func timeoutHandler(limit time.Duration) middlewareFunc {
	return func(next http.Handler) http.Handler { return http.TimeoutHandler(next, limit, "") }
}

// compare mounts each stock middleware and the lock on a route of the router that route returns.
func compare(t *testing.T, stocks []stock, route func(http.Handler) http.Handler) {
	replies := differential.Replies(t, func(h http.Handler) http.Handler { return h }, map[string]http.Handler{
		"default": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusCreated)
			_, _ = io.WriteString(w, `{"saved":true}`)
		}),
	})
	differential.CompareStock(t, stocks, replies, func(trial *differential.Trial, stock middlewareFunc, reply http.Handler) string {
		chain := differential.Chain(trial, func(lock adaptertest.Lock) middlewareFunc { return lock }, stock)
		return trial.Serve(route(chi.Chain(chain...).HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := trial.Work(trial.Handle(r).Context()); err != nil {
				http.Error(w, err.Error(), http.StatusConflict)
				return
			}
			reply.ServeHTTP(w, r)
		})))
	})
}

func TestStandardMiddlewareBehavesAsWithNoLock(t *testing.T) {
	compare(t, []stock{
		{Name: "TimeoutHandler", New: fixed(timeoutHandler(differential.Patience)), Positions: []differential.Position{differential.Outside}},
		{Name: "MaxBytesHandler", Request: differential.WithBody, New: fixed(func(next http.Handler) http.Handler {
			return http.MaxBytesHandler(next, 16)
		})},
	}, func(h http.Handler) http.Handler {
		router := http.NewServeMux()
		router.Handle("POST "+pattern, h)
		return router
	})
}

// chiLog is a log entry of chi that notes what it is given.
type chiLog struct{ trial *differential.Trial }

func (l chiLog) NewLogEntry(*http.Request) chimiddleware.LogEntry { return l }
func (l chiLog) Panic(value any, _ []byte)                        { l.trial.Note("logged panic", value) }
func (l chiLog) Write(status, size int, header http.Header, _ time.Duration, _ any) {
	l.trial.Note("logged", status, size, header.Get("Content-Type"))
}

func TestChiMiddlewareBehavesAsWithNoLock(t *testing.T) {
	compare(t, []stock{
		{Name: "Timeout", New: fixed(chimiddleware.Timeout(differential.Patience))},
		{Name: "Logger and Recoverer", New: func(trial *differential.Trial) middlewareFunc {
			return chi.Chain(chimiddleware.RequestLogger(chiLog{trial}), chimiddleware.Recoverer).Handler
		}},
		{Name: "Compress", New: fixed(chimiddleware.Compress(1)), Request: differential.AcceptsGzip},
		{Name: "RequestSize", New: fixed(chimiddleware.RequestSize(16)), Request: differential.WithBody},
		{Name: "RequestID", New: fixed(chimiddleware.RequestID), Request: differential.WithID},
		{Name: "NoCache", New: fixed(chimiddleware.NoCache)},
		{Name: "Throttle", New: fixed(chimiddleware.Throttle(1))},
	}, func(h http.Handler) http.Handler {
		router := chi.NewRouter()
		router.Method(http.MethodPost, pattern, h)
		return router
	})
}

func TestGorillaMiddlewareBehavesAsWithNoLock(t *testing.T) {
	compare(t, []stock{
		{Name: "Recovery", New: fixed(handlers.RecoveryHandler(handlers.RecoveryLogger(log.New(io.Discard, "", 0))))},
		{Name: "Logging", New: func(trial *differential.Trial) middlewareFunc {
			return func(next http.Handler) http.Handler {
				return handlers.CustomLoggingHandler(io.Discard, next, func(_ io.Writer, p handlers.LogFormatterParams) {
					trial.Note("logged", p.StatusCode, p.Size)
				})
			}
		}},
		{Name: "Compress", New: fixed(handlers.CompressHandler), Request: differential.AcceptsGzip, AddsToResponse: true},
		{Name: "CORS", New: fixed(handlers.CORS()), Request: differential.CrossOrigin},
	}, func(h http.Handler) http.Handler {
		router := mux.NewRouter()
		router.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			r.SetPathValue("id", mux.Vars(r)["id"])
			h.ServeHTTP(w, r)
		})
		return router
	})
}

func TestTimeoutHandlerUnderLoad(t *testing.T) {
	differential.LoadWithTimeouts(t, []int{http.StatusServiceUnavailable}, func(lock adaptertest.Lock, locked, open http.HandlerFunc) http.Handler {
		router := http.NewServeMux()
		router.Handle("POST "+pattern, timeoutHandler(differential.ShortTimeout)(lock(locked)))
		router.Handle("POST /open", open)
		return router
	})
}

func TestChiTimeoutUnderLoad(t *testing.T) {
	statuses := []int{http.StatusGatewayTimeout, http.StatusServiceUnavailable}
	differential.LoadWithTimeouts(t, statuses, func(lock adaptertest.Lock, locked, open http.HandlerFunc) http.Handler {
		router := chi.NewRouter()
		router.With(chimiddleware.Timeout(differential.ShortTimeout), lock).Post(pattern, locked)
		router.Post("/open", open)
		return router
	})
}

func TestTimeoutHandlerAroundChiUnderLoad(t *testing.T) {
	differential.LoadWithTimeouts(t, []int{http.StatusServiceUnavailable}, func(lock adaptertest.Lock, locked, open http.HandlerFunc) http.Handler {
		router := chi.NewRouter()
		router.With(lock).Post(pattern, locked)
		router.Post("/open", open)
		return differential.TimeoutAround(router)
	})
}
