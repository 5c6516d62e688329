package differential

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
)

// A Stock is a middleware that users commonly mount. M is the framework's type of middleware.
type Stock[M any] struct {
	Name    string
	New     func(*Trial) M
	Request Request

	// Positions is where it is compared, by default on both sides of the lock.
	Positions []Position

	// AddsToResponse says that it has put something in the response by the time
	// that a handler's panic reaches the lock. The lock takes that back on
	// purpose, so the panic is compared only with the middleware outside.
	AddsToResponse bool
}

// CompareStock runs [Compare] for each stock middleware. It compares every
// outcome with the reply named "default", and a success with each other reply.
// H is the framework's type of handler. serve mounts the middleware and a
// handler that calls reply after its work, and returns the server's URL.
func CompareStock[M, H any](t *testing.T, stocks []Stock[M], replies map[string]H, serve func(trial *Trial, stock M, reply H) string) {
	for _, stock := range stocks {
		for name, reply := range replies {
			t.Run(stock.Name+"/"+name, func(t *testing.T) {
				c := Case{Positions: stock.Positions, Outcomes: []Outcome{Success}, Run: func(trial *Trial) {
					trial.Send(serve(trial, stock.New(trial), reply), stock.Request)
				}}
				if name != "default" {
					Compare(t, c)
					return
				}
				c.Outcomes = []Outcome{Success, Error, ClientLeaves}
				Compare(t, c)
				c.Outcomes = []Outcome{Panic}
				if stock.AddsToResponse {
					c.Positions = []Position{Outside}
				}
				Compare(t, c)
			})
		}
	}
}

// Replies returns the framework's own replies, together with those that any
// net/http handler can give. wrap makes a handler of the framework's type.
func Replies[H any](t *testing.T, wrap func(http.Handler) H, own map[string]H) map[string]H {
	upstream, err := url.Parse(Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		w.WriteHeader(http.StatusAccepted)
		_, _ = io.WriteString(w, "from upstream")
	})))
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(upstream)

	replies := maps.Clone(own)
	for name, reply := range map[string]http.HandlerFunc{
		"nothing":     func(http.ResponseWriter, *http.Request) {},
		"status only": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) },
		"long": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/plain")
			_, _ = io.WriteString(w, strings.Repeat("more than the lock holds back ", 2500))
		},
		"stream": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("Trailer", "X-Events")
			for i := range 2 {
				fmt.Fprintf(w, "data: %d\n\n", i)
				_ = http.NewResponseController(w).Flush() // not every middleware's writer can
			}
			w.Header().Set("X-Events", "2")
		},
		"proxy": func(w http.ResponseWriter, r *http.Request) {
			r = r.Clone(r.Context())
			r.Body, r.ContentLength = nil, 0 // the handler has read it
			proxy.ServeHTTP(w, r)
		},
	} {
		replies[name] = wrap(reply)
	}
	return replies
}

// Post sends an empty POST and returns the response with its body. The status is 0 if there was no response.
func Post(t testing.TB, url string) (status int, header http.Header, body string) {
	t.Helper()
	response, err := (&http.Client{Timeout: Patience}).Post(url, "", nil)
	if err != nil {
		t.Error(err)
		return 0, nil, ""
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Error(err)
	}
	return response.StatusCode, response.Header, string(text)
}
