// Package timeout stands in for github.com/gin-contrib/timeout v1.2.6, whose
// go.mod asks for a newer Go than this module's. It has the traits that matter
// to an adapter:
//
//   - The handlers run on another goroutine, and write to a *timeout.Writer.
//   - At the timeout the middleware copies the gin.Context and answers on the
//     real writer. It then waits for the handlers.
//   - Only Write and WriteHeader are synchronized with that answer. Status, Size,
//     Written and WriteHeaderNow reach the real writer, and so race with it.
package timeout

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/gin-gonic/gin"
)

// A Writer collects the handlers' response.
type Writer struct {
	gin.ResponseWriter
	header http.Header

	mu     sync.Mutex // guards the rest
	status int
	body   []byte
}

// Header returns the handlers' own headers.
func (w *Writer) Header() http.Header { return w.header }

// WriteHeader records the status.
func (w *Writer) WriteHeader(status int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status = status
}

// Write adds to the body.
func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.body = append(w.body, p...)
	return len(p), nil
}

// WriteString adds to the body.
func (w *Writer) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

// WriteHeaderNow gives the headers to the real writer, even after the timeout.
func (w *Writer) WriteHeaderNow() { maps.Copy(w.ResponseWriter.Header(), w.header) }

// New returns middleware that answers 408 after limit.
func New(limit time.Duration) gin.HandlerFunc {
	return func(c *gin.Context) {
		client := c.Writer
		w := &Writer{ResponseWriter: client, header: http.Header{}}
		ctx, cancel := context.WithTimeout(c.Request.Context(), limit)
		defer cancel()
		c.Request, c.Writer = c.Request.WithContext(ctx), w
		defer func() { c.Writer = client }()

		recovered := make(chan any)
		go func() {
			defer func() { recovered <- recover() }()
			c.Next()
		}()
		select {
		case value := <-recovered:
			if value != nil {
				panic(value)
			}
			maps.Copy(client.Header(), w.header)
			client.WriteHeader(w.status)
			_, _ = client.Write(w.body)
		case <-time.After(limit):
			answer := c.Copy()
			answer.Writer = client
			answer.String(http.StatusRequestTimeout, "timed out")
			<-recovered
		}
	}
}
