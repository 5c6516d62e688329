package weblockgin

import (
	"bufio"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
)

// unwritten is gin's size for a response whose status has not been written.
const unwritten = -1

// A writer is c.Writer for the handlers under a lock. It behaves as gin's own,
// but sends the response through the lock's writer, which holds it back so that
// it can become a 500 if the lock is lost.
type writer struct {
	gin.ResponseWriter // the outer writer, for Header, CloseNotify and Pusher

	locked       http.ResponseWriter
	status       int
	statusChosen bool // by the handlers, and not inherited from the outer writer
	size         int
}

func (w *writer) Status() int                 { return w.status }
func (w *writer) Size() int                   { return w.size }
func (w *writer) Written() bool               { return w.size != unwritten }
func (w *writer) Unwrap() http.ResponseWriter { return w.locked }

func (w *writer) WriteHeader(status int) {
	if status > 0 && !w.Written() {
		w.status, w.statusChosen = status, true
	}
}

func (w *writer) WriteHeaderNow() {
	if !w.Written() {
		w.size = 0
		w.locked.WriteHeader(w.status)
	}
}

func (w *writer) Write(p []byte) (int, error) {
	w.WriteHeaderNow()
	n, err := w.locked.Write(p)
	w.size += n
	return n, err
}

func (w *writer) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func (w *writer) Flush() {
	w.WriteHeaderNow()
	_ = http.NewResponseController(w.locked).Flush() // a lost lock fails the next write too
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if w.Written() {
		w.Flush() // gin's own writer would keep a 101 to itself
	}
	w.size = max(w.size, 0)
	return http.NewResponseController(w.locked).Hijack()
}
