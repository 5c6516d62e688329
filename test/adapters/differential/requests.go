package differential

import (
	"context"
	"io"
	"net/http"
)

// Requests that make a stock middleware do its job.
var (
	AcceptsGzip = Request{Header: http.Header{"Accept-Encoding": {"gzip"}}}
	CrossOrigin = Request{Header: http.Header{"Origin": {"https://app.example"}}}
	WithID      = Request{Header: http.Header{"X-Request-Id": {"request-1"}}}
	WithBody    = Request{Body: "sixteen letters!"}
)

type userKey struct{}

// Handle is the start of a handler on net/http. It notes the request's body,
// and parses its form. It returns r with a value added to its context, which the
// handler gives to its framework for outer middleware to read.
func (t *Trial) Handle(r *http.Request) *http.Request {
	body, err := io.ReadAll(r.Body)
	t.Note("request body", string(body), err)
	r = r.WithContext(context.WithValue(r.Context(), userKey{}, "alice"))
	t.Note("form", r.ParseForm())
	return r
}

// NoteRequest notes what outer middleware finds in the framework's request once the handler has returned.
func (t *Trial) NoteRequest(r *http.Request) {
	t.Note("outer middleware: the handler's context value", r.Context().Value(userKey{}))
	t.Note("outer middleware: the context's error", r.Context().Err(), context.Cause(r.Context()))
	t.Note("outer middleware: the form is parsed", r.Form != nil)
}
