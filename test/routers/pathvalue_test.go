package routers

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"

	"github.com/weblock/weblock/middleware"
)

// A routing mounts a handler so that it serves paths of the form /t/{tenant}/p/{id}.
type routing struct {
	name, parameter string
	mount           func(http.Handler) http.Handler
}

func serveMux(pattern string) func(http.Handler) http.Handler {
	return func(h http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle(pattern, h)
		return mux
	}
}

func chiRouter(pattern string, use ...func(http.Handler) http.Handler) func(http.Handler) http.Handler {
	return func(h http.Handler) http.Handler {
		router := chi.NewRouter()
		router.Use(use...)
		router.Handle(pattern, h)
		return router
	}
}

var routings = []routing{
	{"ServeMux", "id", serveMux("GET /t/{tenant}/p/{id}")},
	{"ServeMux with a host", "id", serveMux("GET example.com/t/{tenant}/p/{id}")},
	{"ServeMux tail", "id", serveMux("/t/{tenant}/p/{id...}")},
	{"ServeMux under StripPrefix", "id", func(h http.Handler) http.Handler {
		return http.StripPrefix("/t", serveMux("/{tenant}/p/{id}")(h))
	}},
	{"ServeMux under chi", "id", func(h http.Handler) http.Handler {
		return chiRouter("/t/*")(serveMux("/t/{tenant}/p/{id}")(h))
	}},
	{"chi", "id", chiRouter("/t/{tenant}/p/{id}")},
	{"chi regexp", "id", chiRouter("/t/{tenant}/p/{id:.+}")},
	{"chi tail", "*", chiRouter("/t/{tenant}/p/*")},
	{"chi with CleanPath", "id", chiRouter("/t/{tenant}/p/{id}", chimiddleware.CleanPath)},
	{"chi subrouter", "id", func(h http.Handler) http.Handler {
		router := chi.NewRouter()
		router.Mount("/t/{tenant}", chiRouter("/p/{id}")(h))
		return router
	}},
	{"colons", "id", func(h http.Handler) http.Handler { // as the adapters give a route
		return chiRouter("/t/{tenant}/p/{id}")(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Pattern = "/t/:tenant/p/:id<minLen(1)>"
			h.ServeHTTP(w, r)
		}))
	}},
	{"chi under ServeMux", "id", func(h http.Handler) http.Handler {
		return serveMux("/t/")(chiRouter("/t/{tenant}/p/{id}")(h))
	}},
}

// routedID returns what key makes of a request for target.
func routedID(mount func(http.Handler) http.Handler, key middleware.KeyFunc, target string) (id string, err error) {
	err = errors.New("not routed")
	mount(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		id, err = key(r)
	})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil))
	return id, err
}

// spell percent-encodes the bytes of s that need it, and some that do not.
func spell(rng *rand.Rand, s string) string {
	var spelled strings.Builder
	for i := range len(s) {
		if rng.IntN(4) == 0 {
			fmt.Fprintf(&spelled, []string{"%%%02x", "%%%02X"}[rng.IntN(2)], s[i])
		} else {
			spelled.WriteString(url.PathEscape(s[i : i+1]))
		}
	}
	return spelled.String()
}

func TestPathValueIsTheSameHoweverTheURLSpellsIt(t *testing.T) {
	// Many of these look like each other's encodings, to mislead a decoder that guesses.
	ids := []string{"A", "%41", "%2541", "%", "%25", "%2525", "a/b", "a%2Fb", "a b", "a+b", "é", "100%", "%zz", "\xff"}
	for _, routing := range routings {
		t.Run(routing.name, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, 2))
			for range 500 {
				tenant, id := ids[rng.IntN(len(ids))], ids[rng.IntN(len(ids))]
				target := "/t/" + spell(rng, tenant) + "/p/" + spell(rng, id)
				if got, err := routedID(routing.mount, middleware.PathValue(routing.parameter), target); got != id || err != nil {
					t.Fatalf("%s gave %q, %v; want %q", target, got, err, id)
				}
			}
		})
	}
}

func TestPathValueInPartOfASegment(t *testing.T) {
	mount, key := chiRouter("/{tenant}/{id}.json"), middleware.PathValue("id")
	for target, want := range map[string]string{"/t/A.json": "A", "/t/%41.json": "A", "/t/%2541.json": "%41", "/%74/%2541.json": "%41"} {
		if got, err := routedID(mount, key, target); got != want || err != nil {
			t.Errorf("%s gave %q, %v; want %q", target, got, err, want)
		}
	}
	// "%41" is in both forms of this path, and a wrong guess would be a second lock.
	if got, err := routedID(mount, key, "/%2541/%41.json"); err == nil {
		t.Errorf("an ambiguous path gave %q, want an error", got)
	}
}

func TestPathValueTellsAnEmptyParameterFromAMissingOne(t *testing.T) {
	for _, tt := range []struct {
		mount         func(http.Handler) http.Handler
		name, target  string
		misconfigured bool
	}{
		{serveMux("/p/{id...}"), "id", "/p/", false},
		{chiRouter("/p/{id}/edits"), "id", "/p//edits", false},
		{chiRouter("/p/*"), "*", "/p/", false},
		{serveMux("/p/{identity}"), "id", "/p/7", true},
		{chiRouter("/p/{project}"), "id", "/p/7", true},
	} {
		_, err := routedID(tt.mount, middleware.PathValue(tt.name), tt.target)
		if err == nil || !strings.Contains(err.Error(), "path parameter") || errors.Is(err, middleware.ErrMisconfigured) != tt.misconfigured {
			t.Errorf("%s: %v; want an error with misconfigured = %v", tt.target, err, tt.misconfigured)
		}
	}
}
