package routers

import (
	"bufio"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
)

// Gin turns the result of middleware.Lock into middleware for a gin route or
// group. Handlers find the lock in c.Request.Context().
func Gin(lock func(http.Handler) http.Handler) gin.HandlerFunc {
	return func(c *gin.Context) {
		request, writer := c.Request, c.Writer
		for _, param := range c.Params {
			request.SetPathValue(param.Key, param.Value)
		}
		request.Pattern = pattern(c.FullPath())

		ran := false
		defer func() {
			c.Request, c.Writer = request, writer
			if !ran {
				c.Abort() // or gin would go on to the handler, with no lock
			}
		}()
		lock(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ran = true
			inner := &ginWriter{ResponseWriter: writer, locked: w, status: writer.Status(), size: -1}
			c.Request, c.Writer = r, inner
			c.Next()
			inner.WriteHeaderNow()
		})).ServeHTTP(writer, request)
	}
}

// A ginWriter sends a gin handler's response through the lock's writer, which
// is what turns it into a 500 if the lock is lost.
type ginWriter struct {
	gin.ResponseWriter
	locked http.ResponseWriter
	status int
	size   int // -1 until the status has been written, as in gin
}

func (w *ginWriter) Status() int                 { return w.status }
func (w *ginWriter) Size() int                   { return w.size }
func (w *ginWriter) Written() bool               { return w.size >= 0 }
func (w *ginWriter) Unwrap() http.ResponseWriter { return w.locked }

func (w *ginWriter) WriteHeader(status int) {
	if status > 0 && !w.Written() {
		w.status = status
	}
}

func (w *ginWriter) WriteHeaderNow() {
	if !w.Written() {
		w.size = 0
		w.locked.WriteHeader(w.status)
	}
}

func (w *ginWriter) Write(p []byte) (int, error) {
	w.WriteHeaderNow()
	n, err := w.locked.Write(p)
	w.size += n
	return n, err
}

func (w *ginWriter) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func (w *ginWriter) Flush() {
	w.WriteHeaderNow()
	_ = http.NewResponseController(w.locked).Flush() // a lost lock fails the next write too
}

func (w *ginWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if w.Written() {
		w.Flush() // gin's own writer would keep a 101 to itself
	}
	w.size = max(w.size, 0)
	return http.NewResponseController(w.locked).Hijack()
}
