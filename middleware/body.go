package middleware

import (
	"errors"
	"io"
	"math"
	"net/http"
	"sync/atomic"
	"time"
)

// A body is a request body whose start can be read ahead into memory, and is
// then replayed. Over HTTP/1.1 the server notices that a client has left only
// after the body's end has been read.
type body struct {
	io.ReadCloser       // what has not been read ahead
	limit         int64 // set by WithBodyBuffer
	data          []byte
	replayed      int   // how much of data has been read again
	end           error // what a read returns after data; nil until data is the whole body
}

// bufferBody wraps r.Body in a *body, unless it is one, and returns that. It reads
// nothing, and returns nil if r has no body.
func bufferBody(r *http.Request, limit int64) *body {
	if r.Body == nil || r.Body == http.NoBody {
		return nil
	}
	b, ok := r.Body.(*body)
	if !ok {
		b = &body{ReadCloser: r.Body, limit: limit}
		r.Body = b
	}
	return b
}

// streaming reports whether some of the body has yet to be read from the client.
func (b *body) streaming() bool { return b != nil && b.end == nil }

// readAhead reads from src, which is the rest of the body, until it ends or
// proves longer than size. The buffer grows with what arrives, not with what
// the client announces.
func (b *body) readAhead(src io.Reader, size int64) error {
	if b.end != nil {
		return nil
	}
	// One byte more than size shows that the body is longer. min keeps the sum from overflowing.
	rest := &io.LimitedReader{R: src, N: min(size-int64(len(b.data)), math.MaxInt64-1) + 1}
	data, err := io.ReadAll(rest)
	if b.data == nil {
		b.data = data
	} else {
		b.data = append(b.data, data...)
	}
	switch {
	case errors.Is(err, http.ErrBodyReadAfterClose): // earlier code has used it up
		b.end = err
	case err != nil:
		return bodyError{err}
	case rest.N > 0:
		b.end = io.EOF
	}
	return nil
}

func (b *body) Read(p []byte) (int, error) {
	switch {
	case b.replayed < len(b.data):
		n := copy(p, b.data[b.replayed:])
		b.replayed += n
		return n, nil
	case b.end != nil:
		return 0, b.end
	}
	return b.ReadCloser.Read(p)
}

// A bodyError is a failure to read the body, as opposed to a bad id in it.
type bodyError struct{ error }

func (err bodyError) Unwrap() error { return err.error }

// removeUploads deletes the temporary files of a form that the handler parsed.
// The server does that only for its own request, of which inner is a copy.
func removeUploads(outer, inner *http.Request) {
	if form := inner.MultipartForm; form != nil && form != outer.MultipartForm {
		_ = form.RemoveAll() // as net/http does: there is nobody to tell
	}
}

// A guardedBody is a request body whose reads fail once the lock is lost, so
// that a handler does not go on storing an upload unprotected.
type guardedBody struct {
	io.ReadCloser
	hold    *hold
	reading atomic.Bool
}

func guardBody(w http.ResponseWriter, body io.ReadCloser, h *hold) *guardedBody {
	b := &guardedBody{ReadCloser: body, hold: h}
	h.onLoss(func() {
		// Wake a read that is waiting for a stalled client. At any other time a
		// past deadline would only spoil the connection for its next request.
		if b.reading.Load() {
			// Where deadlines are not supported, the read fails when it returns.
			_ = http.NewResponseController(w).SetReadDeadline(time.Unix(1, 0))
		}
	})
	return b
}

func (b *guardedBody) Read(p []byte) (int, error) {
	if lost := b.hold.check(); lost != nil {
		return 0, lost
	}
	n, err := b.read(p)
	if lost := b.hold.check(); lost != nil {
		return 0, lost
	}
	return n, err
}

func (b *guardedBody) read(p []byte) (int, error) {
	// The flag is set before the check. So an earlier loss is seen by the check, and
	// a later one sees the flag and interrupts the read.
	b.reading.Store(true)
	defer b.reading.Store(false)
	if lost := b.hold.loss(); lost != nil {
		return 0, lost
	}
	return b.ReadCloser.Read(p)
}
