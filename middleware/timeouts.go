package middleware

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// serverTimeouts follows the server's ReadTimeout and WriteTimeout for one
// request. Their deadlines run on while it is queued, unless they are paused.
type serverTimeouts struct {
	controller  *http.ResponseController
	read, write time.Duration // 0 if there is none
	http1       bool
	arrived     time.Time
	waited      time.Duration

	// The read deadline is touched only during an upload. After one, an HTTP/1
	// server reads on to see the client leave, and a timeout there would end the
	// request's context.
	uploading    bool
	paused       bool
	pauseErr     error       // why the deadlines could not be paused
	readTimedOut atomic.Bool // the body can be read on another goroutine
}

func timeoutsOf(w http.ResponseWriter, r *http.Request) serverTimeouts {
	var read, write time.Duration
	if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok {
		read, write = max(server.ReadTimeout, 0), max(server.WriteTimeout, 0)
	}
	return serverTimeouts{controller: http.NewResponseController(w), read: read, write: write, http1: r.ProtoMajor == 1, arrived: time.Now()}
}

// pause lifts the deadlines. Moving them after the wait would be too late: over
// HTTP/2 and TLS, one that has passed ends the stream for good.
func (t *serverTimeouts) pause() {
	t.pauseErr = t.setDeadlines(func(time.Duration) time.Time { return time.Time{} })
	t.paused = true
}

// resume records the wait, and gives paused deadlines the time that they had left.
func (t *serverTimeouts) resume(waited time.Duration) {
	t.waited = waited
	if t.paused {
		_ = t.setDeadlines(t.arrived.Add(waited).Add) // fails as pause did, or because the client has gone
	}
}

func (t *serverTimeouts) setDeadlines(deadline func(timeout time.Duration) time.Time) error {
	var readErr, writeErr error
	if t.uploading {
		readErr = t.controller.SetReadDeadline(deadline(t.read))
	}
	if t.write > 0 {
		writeErr = t.controller.SetWriteDeadline(deadline(t.write))
	}
	return errors.Join(readErr, writeErr)
}

// spentWaiting returns the name of a timeout that has run out after the wait
// took more than a tenth of it, or "" if there is none.
func (t *serverTimeouts) spentWaiting() string {
	pauseWorked := t.paused && !errors.Is(t.pauseErr, http.ErrNotSupported)
	// The server's clock started a little before the request arrived here, so 95% counts as all.
	writeTimedOut := t.write > 0 && time.Since(t.arrived) > t.write-t.write/20
	switch {
	case pauseWorked:
		return ""
	case t.readTimedOut.Load() && t.waited > t.read/10:
		return "ReadTimeout"
	case writeTimedOut && t.waited > t.write/10:
		return "WriteTimeout"
	}
	return ""
}

// watchUpload wraps a body that has yet to be read from the client, to learn whether its reads time out.
func (t *serverTimeouts) watchUpload(body io.ReadCloser) io.ReadCloser {
	if t.read == 0 {
		return body
	}
	t.uploading = true
	return timedBody{body, t}
}

// A timedBody is a request body that is read under the server's ReadTimeout.
type timedBody struct {
	io.ReadCloser
	timeouts *serverTimeouts
}

func (b timedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	switch t := b.timeouts; {
	case errors.Is(err, os.ErrDeadlineExceeded):
		t.readTimedOut.Store(true)
	case errors.Is(err, io.EOF) && t.paused && t.http1:
		// The server lifts the deadline at the body's end. But if middleware further
		// out had already buffered the body, that was before resume set it again.
		_ = t.controller.SetReadDeadline(time.Time{})
	}
	return n, err
}
