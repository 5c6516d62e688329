package routers

import (
	"net/http"

	"github.com/gorilla/mux"
)

// GorillaPathValues makes gorilla/mux's variables visible to
// middleware.PathValue. Give it to the router's Use.
func GorillaPathValues(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range mux.Vars(r) {
			r.SetPathValue(name, value)
		}
		r.Pattern, _ = mux.CurrentRoute(r).GetPathTemplate() // "" for a route with no path
		next.ServeHTTP(w, r)
	})
}
