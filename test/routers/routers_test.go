// Package routers tests the middleware with routers that need no adapter, and with a
// client that retries. It is a module of its own, so that users do not get these libraries.
package routers

import (
	"net/http"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/gorilla/mux"

	"github.com/weblock/weblock/internal/testkit/adaptertest"
)

const pattern = "/projects/{id}/edits"

func TestServeMux(t *testing.T) {
	adaptertest.RunRouter(t, "POST "+pattern, func(handler http.HandlerFunc, locks ...adaptertest.Lock) http.Handler {
		r := http.NewServeMux()
		r.Handle("POST "+pattern, chi.Chain(locks...).Handler(handler))
		return r
	})
}

func TestChi(t *testing.T) {
	adaptertest.RunRouter(t, pattern, func(handler http.HandlerFunc, locks ...adaptertest.Lock) http.Handler {
		r := chi.NewRouter()
		r.With(locks...).Post(pattern, handler)
		return r
	})
}

func TestChiSubrouter(t *testing.T) {
	adaptertest.RunRouter(t, "/projects/{id}/*", func(handler http.HandlerFunc, locks ...adaptertest.Lock) http.Handler {
		r := chi.NewRouter()
		r.Route("/projects/{id}", func(r chi.Router) {
			r.Use(locks...)
			r.Post("/edits", handler)
		})
		return r
	})
}

// pathValues is the recipe for gorilla/mux in docs/http.md.
func pathValues(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range mux.Vars(r) {
			r.SetPathValue(name, value)
		}
		r.Pattern, _ = mux.CurrentRoute(r).GetPathTemplate()
		next.ServeHTTP(w, r)
	})
}

func TestGorilla(t *testing.T) {
	for _, encoded := range []bool{false, true} {
		adaptertest.RunRouter(t, pattern, func(handler http.HandlerFunc, locks ...adaptertest.Lock) http.Handler {
			r := mux.NewRouter()
			if encoded {
				r.UseEncodedPath()
			}
			r.Use(pathValues)
			r.Handle(pattern, chi.Chain(locks...).Handler(handler)).Methods(http.MethodPost)
			return r
		})
	}
}
