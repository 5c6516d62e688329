package differential

import (
	"cmp"
	"context"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// A Request is an HTTP request for [Trial.Send].
type Request struct {
	Method string // by default POST
	Path   string // by default /projects/7/edits
	Header http.Header
	Body   string

	// Varying names the response headers whose values differ from run to run,
	// such as a random request id. Only their number is compared.
	Varying []string
}

// Send makes a request to the server at url with [Trial.Call], and notes the
// status, headers, body and trailers of the response. It returns the response's
// headers, or nil if there was no response.
func (t *Trial) Send(url string, r Request) (header http.Header) {
	t.Call(func(ctx context.Context) {
		target := url + cmp.Or(r.Path, "/projects/7/edits")
		request, err := http.NewRequestWithContext(ctx, cmp.Or(r.Method, http.MethodPost), target, strings.NewReader(r.Body))
		if err != nil {
			t.Error(err)
			return
		}
		maps.Copy(request.Header, r.Header)
		transport := &http.Transport{DisableCompression: true} // so that the body is compared as it was sent
		defer transport.CloseIdleConnections()
		response, err := transport.RoundTrip(request)
		if err != nil {
			t.Note("response status", "none")
			return
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		header = response.Header

		stable := header.Clone()
		for _, name := range append([]string{"Date"}, r.Varying...) {
			t.Note("number of response headers "+name, len(stable.Values(name)))
			stable.Del(name)
		}
		t.Note("response status", response.StatusCode)
		t.Note("response headers", stable, response.TransferEncoding)
		t.Note("response body", len(body), string(body))
		t.Note("response body is complete", err == nil)
		t.Note("response trailers", response.Trailer)
	})
	return header
}

// Serve serves h on loopback until the test ends, and returns the server's URL.
func Serve(t testing.TB, h http.Handler) string {
	server := httptest.NewUnstartedServer(h)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // handlers panic on purpose
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// Serve is [Serve] for a trial. It calls [Trial.Finished] after each request.
func (t *Trial) Serve(h http.Handler) string {
	return Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer t.Finished()
		h.ServeHTTP(w, r)
	}))
}
