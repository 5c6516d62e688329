package middleware_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"unicode"

	"github.com/weblock/weblock/middleware"
)

func fixed(id string) middleware.KeyFunc {
	return func(*http.Request) (string, error) { return id, nil }
}

func serveMux(pattern string) func(http.Handler) http.Handler {
	return func(h http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle(pattern, h)
		return mux
	}
}

// routedID returns what key makes of a request for target.
func routedID(mount func(http.Handler) http.Handler, key middleware.KeyFunc, target string) (id string, err error) {
	err = errors.New("not routed")
	mount(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		id, err = key(r)
	})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil))
	return id, err
}

func TestPathValueAfterThePathIsRewritten(t *testing.T) {
	mount := func(h http.Handler) http.Handler { return serveMux("/api/{id}/{file}")(http.StripPrefix("/api", h)) }
	// The file now lies where the pattern has the id, and looks like the id's encoding.
	if got, err := routedID(mount, middleware.PathValue("id"), "/api/a%2520b/a%20b"); got != "a%20b" || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, "a%20b")
	}
}

func TestHeaderAndQuery(t *testing.T) {
	for _, tt := range []struct {
		values []string
		want   string // "" for an error
	}{
		{[]string{"a b"}, "a b"},
		{[]string{"7", "7"}, "7"},
		{[]string{"7", "8"}, ""},
		{[]string{"", "8"}, ""},
		{[]string{""}, ""},
		{nil, ""},
	} {
		r := httptest.NewRequest(http.MethodGet, "/?"+url.Values{"id": tt.values}.Encode(), nil)
		r.Header["X-Id"] = tt.values
		for name, key := range map[string]middleware.KeyFunc{"Header": middleware.Header("x-id"), "Query": middleware.Query("id")} {
			if got, err := key(r); got != tt.want || (err != nil) != (tt.want == "") {
				t.Errorf("%s of %q gave %q, %v; want %q", name, tt.values, got, err, tt.want)
			}
		}
	}
}

func TestJoinGivesDifferentPartsDifferentIDs(t *testing.T) {
	parts := []string{"a", "b", "a/b", "a/", "/b", "/", "%", "%2F", "a%2Fb", "%25"}
	seen := map[string][]string{}
	for _, first := range parts {
		for _, second := range parts {
			id, err := middleware.Join(fixed(first), fixed(second))(nil)
			if err != nil || id != middleware.JoinID(first, second) {
				t.Fatalf("Join(%q, %q) gave %q, %v; want what JoinID gives", first, second, id, err)
			}
			if other, ok := seen[id]; ok {
				t.Errorf("%q and %q are both %q", other, []string{first, second}, id)
			}
			seen[id] = []string{first, second}
		}
	}
	if id, err := middleware.Join(fixed("a"), fixed(""))(nil); err == nil {
		t.Errorf("an empty part gave %q, want an error", id)
	}
}

func TestNormalizers(t *testing.T) {
	const uuid = "6ba7b810-9dad-11d1-80b4-00c04fd430c8"
	for _, tt := range []struct {
		normalize func(middleware.KeyFunc) middleware.KeyFunc
		want      string // "" for an error
		spellings []string
	}{
		{middleware.Int, "7", []string{"7", "007", "+7", "+07"}},
		{middleware.Int, "-70", []string{"-70", "-070"}},
		{middleware.Int, "0", []string{"0", "-0", "+000"}},
		{middleware.Int, "18446744073709551616", []string{"018446744073709551616"}},
		{middleware.Int, "", []string{"", "-", "+", "-+7", "--7", " 7", "7 ", "7.0", "1e3", "0x7", "1_0", "７"}},
		{middleware.UUID, uuid, []string{uuid, strings.ToUpper(uuid), "{" + uuid + "}", "URN:UUID:" + uuid, strings.ReplaceAll(uuid, "-", "")}},
		{middleware.UUID, "", []string{"", "{", "{}", uuid[1:], uuid + "0", "{" + uuid, strings.Replace(uuid, "d", "g", 1)}},
		{middleware.FoldCase, "ann@example.com", []string{"Ann@Example.COM"}},
	} {
		for _, spelling := range tt.spellings {
			if got, err := tt.normalize(fixed(spelling))(nil); got != tt.want || (err != nil) != (tt.want == "") {
				t.Errorf("%q gave %q, %v; want %q", spelling, got, err, tt.want)
			}
		}
	}
}

func TestFoldCaseAgreesWithEqualFold(t *testing.T) {
	fold := func(r rune) string {
		id, _ := middleware.FoldCase(fixed(string(r)))(nil)
		return id
	}
	for r := range rune(unicode.MaxRune) {
		if other := unicode.SimpleFold(r); other != r && fold(r) != fold(other) {
			t.Errorf("%U gives %q, but %U gives %q", r, fold(r), other, fold(other))
		}
	}
}

func TestWrappedKeysKeepTheirErrors(t *testing.T) {
	missing := middleware.PathValue("id")
	keys := []middleware.KeyFunc{middleware.Int(missing), middleware.UUID(missing), middleware.FoldCase(missing), middleware.Join(fixed("a"), missing)}
	for i, key := range keys {
		if _, err := key(httptest.NewRequest(http.MethodGet, "/", nil)); !errors.Is(err, middleware.ErrMisconfigured) {
			t.Errorf("key %d: %v, want ErrMisconfigured", i, err)
		}
	}
}
