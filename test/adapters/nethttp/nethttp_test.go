// Package nethttp compares the lock with no lock on plain net/http.
package nethttp

import (
	"io"
	"net/http"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/weblock/weblock/internal/testkit/adaptertest"
	"github.com/weblock/weblock/test/adapters/differential"
)

func TestTimeoutHandlerBehavesAsWithNoLock(t *testing.T) {
	timeout := func(next http.Handler) http.Handler { return http.TimeoutHandler(next, differential.Patience, "") }
	differential.Compare(t, differential.Case{
		Positions: []differential.Position{differential.Outside},
		Outcomes:  []differential.Outcome{differential.Success, differential.Error, differential.Panic, differential.ClientLeaves},
		Run: func(trial *differential.Trial) {
			chain := differential.Chain(trial, func(lock adaptertest.Lock) adaptertest.Lock { return lock }, timeout)
			mux := http.NewServeMux()
			mux.Handle("POST /projects/{id}/edits", chi.Chain(chain...).HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if err := trial.Work(r.Context()); err != nil {
					http.Error(w, err.Error(), http.StatusConflict)
					return
				}
				_, _ = io.WriteString(w, "saved")
			}))
			trial.Send(trial.Serve(mux), differential.Request{})
		},
	})
}
