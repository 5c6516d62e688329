package middleware

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// readAhead reads a short body into memory, and returns a request that replays
// it. Over HTTP/1.1 the server notices that a client has left only after the
// body's end has been read. streaming says that some of it is still to come.
func readAhead(r *http.Request, limit int64) (_ *http.Request, streaming bool, _ error) {
	if r.Body == nil || r.Body == http.NoBody {
		return r, false, nil
	}
	if r.ContentLength < 0 || r.ContentLength > limit {
		return r, true, nil
	}
	// The buffer grows with what arrives, not with what the client announces.
	// Earlier middleware may have put a longer body in place, by decompressing it.
	data, err := io.ReadAll(io.LimitReader(r.Body, r.ContentLength+1))
	if errors.Is(err, http.ErrBodyReadAfterClose) {
		return r, false, nil // earlier code has used it up
	}
	if err != nil {
		return r, false, err
	}
	var replay io.Reader = bytes.NewReader(data)
	if streaming = int64(len(data)) > r.ContentLength; streaming {
		replay = io.MultiReader(replay, r.Body)
	}
	ahead := *r
	ahead.Body = struct {
		io.Reader
		io.Closer
	}{replay, r.Body}
	return &ahead, streaming, nil
}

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
	// In this order, a loss is either seen here or finds the read to interrupt.
	b.reading.Store(true)
	defer b.reading.Store(false)
	if lost := b.hold.loss(); lost != nil {
		return 0, lost
	}
	return b.ReadCloser.Read(p)
}
