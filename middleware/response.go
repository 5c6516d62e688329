package middleware

import (
	"bufio"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
)

// maxHeldBack bounds the memory that one running handler's response takes.
const maxHeldBack = 64 << 10

// A response holds back what the handler writes, so that it can still become a
// 500: a key that vanished from Redis shows only at the release. It begins
// sooner if the handler flushes, hijacks or writes a lot, provided that the
// lease is valid by the clock at that moment.
//
// Like any ResponseWriter, it is for one goroutine at a time.
type response struct {
	dst    http.ResponseWriter
	hold   *hold
	before http.Header // as the handler found it; nil once discarded
	// An HTTP/1 upload may be under way, so discarding the response must close the connection.
	http1Upload bool

	begun  bool        // from now on everything goes straight to dst
	status int         // 0 until the handler has chosen one
	header http.Header // as it was when the status was chosen
	body   []byte
}

func newResponse(dst http.ResponseWriter, h *hold, http1Upload bool) *response {
	return &response{dst: dst, hold: h, before: dst.Header().Clone(), http1Upload: http1Upload}
}

// writer returns w as a handler should see it: a Hijacker only if dst is one.
func (w *response) writer() http.ResponseWriter {
	if _, ok := unwrapTo[http.Hijacker](w.dst); ok {
		return hijackableResponse{w}
	}
	return w
}

// unwrapTo finds a T in w or the writers that it wraps, as [http.ResponseController] does.
func unwrapTo[T any](w http.ResponseWriter) (found T, ok bool) {
	for {
		if found, ok = w.(T); ok {
			return found, true
		}
		wrapper, wraps := w.(interface{ Unwrap() http.ResponseWriter })
		if !wraps {
			return found, false
		}
		w = wrapper.Unwrap()
	}
}

func (w *response) Header() http.Header { return w.dst.Header() }

// Unwrap lets http.ResponseController set deadlines and full duplex.
func (w *response) Unwrap() http.ResponseWriter { return w.dst }

func (w *response) WriteHeader(status int) {
	switch {
	case w.begun:
		w.dst.WriteHeader(status)
	case w.status != 0: // the first status stands
	case informational(status):
		if w.hold.unlessCommitted(w.hold.check()) == nil {
			w.dst.WriteHeader(status)
		}
	default:
		w.status, w.header = status, w.dst.Header().Clone()
	}
}

// informational says whether a final status can still follow this one.
func informational(status int) bool {
	return status < http.StatusOK && status != http.StatusSwitchingProtocols
}

func (w *response) Write(p []byte) (int, error) {
	if w.begun {
		return w.dst.Write(p)
	}
	if err := w.hold.unlessCommitted(w.hold.check()); err != nil {
		return 0, err
	}
	w.WriteHeader(http.StatusOK)
	bodyForbidden := w.status == http.StatusNoContent || w.status == http.StatusNotModified
	if bodyForbidden && len(p) > 0 {
		return 0, http.ErrBodyNotAllowed
	}
	if len(w.body)+len(p) <= maxHeldBack {
		w.body = append(w.body, p...)
		return len(p), nil
	}
	if err := w.begin(); err != nil {
		return 0, err
	}
	return w.dst.Write(p)
}

// ReadFrom hands all but the start of a long body to dst, which can use sendfile.
func (w *response) ReadFrom(src io.Reader) (int64, error) {
	var start int64
	if !w.begun {
		var err error
		// One byte more than there is room for, which begins the response.
		start, err = io.CopyN(struct{ io.Writer }{w}, src, int64(maxHeldBack-len(w.body))+1)
		if err == io.EOF { //nolint:errorlint // CopyN's own EOF; a wrapped one is the source's failure
			return start, nil
		}
		if err != nil {
			return start, err
		}
	}
	rest, err := io.Copy(w.dst, src)
	return start + rest, err
}

func (w *response) Flush() { _ = w.FlushError() }

func (w *response) FlushError() error {
	if err := w.begin(); err != nil {
		return err
	}
	return http.NewResponseController(w.dst).Flush()
}

type hijackableResponse struct{ *response }

func (w hijackableResponse) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if err := w.begin(); err != nil {
		return nil, nil, err
	}
	return http.NewResponseController(w.dst).Hijack()
}

// begin starts the response while the handler runs, unless the lock is lost.
func (w *response) begin() error {
	if w.begun {
		return nil
	}
	if err := w.hold.unlessCommitted(w.hold.check()); err != nil {
		return err
	}
	// A loss interrupts a blocked read of the body. The connection must then be
	// closed, or the server would take the rest of the upload for the next request.
	// Once the headers are sent it is too late to ask for that. So turn the
	// interruption off first, and then check that it has not already happened.
	w.hold.onLoss(nil)
	if err := w.hold.unlessCommitted(w.hold.loss()); err != nil {
		return err
	}
	w.send()
	return nil
}

// send passes on what was held back.
func (w *response) send() {
	if w.begun {
		return
	}
	w.begun = true
	if w.status == 0 {
		return
	}
	// As in net/http, changes made after the status count only for trailers.
	h := w.dst.Header()
	trailers := trailersIn(h, w.header["Trailer"])
	replaceHeader(h, w.header)
	w.dst.WriteHeader(w.status)
	if len(w.body) > 0 {
		_, _ = w.dst.Write(w.body) // a broken connection fails the next write too
	}
	maps.Copy(h, trailers)
	w.header, w.body = nil, nil
}

// discard takes back the headers of a response that never began, because the
// lock was lost or the handler panicked. A cookie, an ETag or a Content-Length
// meant for a success must not go out with the 500.
func (w *response) discard() {
	if w == nil || w.begun || w.before == nil {
		return
	}
	replaceHeader(w.dst.Header(), w.before)
	w.before = nil
	if w.http1Upload { // so that the server neither waits for the rest of the upload nor parses it
		w.dst.Header().Set("Connection", "close")
	}
}

func replaceHeader(dst, src http.Header) {
	clear(dst)
	maps.Copy(dst, src)
}

// trailersIn picks from h the declared trailers, and those marked by their prefix.
func trailersIn(h http.Header, declared []string) http.Header {
	trailers := http.Header{}
	for name, values := range h {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			trailers[name] = values
		}
	}
	for name := range strings.SplitSeq(strings.Join(declared, ","), ",") {
		name = http.CanonicalHeaderKey(strings.TrimSpace(name))
		if values, ok := h[name]; ok {
			trailers[name] = values
		}
	}
	return trailers
}
