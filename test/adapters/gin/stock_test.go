// Package gin tests the gin adapter beside gin's stock middleware.
package gin

import (
	"context"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/gin-contrib/cors"
	"github.com/gin-contrib/gzip"
	"github.com/gin-contrib/requestid"
	"github.com/gin-contrib/sessions"
	"github.com/gin-contrib/sessions/cookie"
	"github.com/gin-gonic/gin"

	"github.com/weblock/weblock/contrib/weblockgin"
	"github.com/weblock/weblock/test/adapters/differential"
	"github.com/weblock/weblock/test/adapters/gin/timeout"
)

const pattern = "/projects/:id/edits"

func init() { gin.SetMode(gin.ReleaseMode) }

func fixed(m gin.HandlerFunc) func(*differential.Trial) gin.HandlerFunc {
	return func(*differential.Trial) gin.HandlerFunc { return m }
}

// deadline is the timeout that docs/http.md recommends.
func deadline(limit time.Duration) gin.HandlerFunc {
	return func(c *gin.Context) {
		ctx, cancel := context.WithTimeout(c.Request.Context(), limit)
		defer cancel()
		c.Request = c.Request.WithContext(ctx)
		c.Next()
	}
}

func bodyLimit(limit int64) gin.HandlerFunc {
	return func(c *gin.Context) { c.Request.Body = http.MaxBytesReader(c.Writer, c.Request.Body, limit) }
}

// A recorder keeps a copy of the body, as the writer of a cache does.
type recorder struct {
	gin.ResponseWriter
	body []byte
}

func (r *recorder) Write(p []byte) (int, error) {
	r.body = append(r.body, p...)
	return r.ResponseWriter.Write(p)
}

func (r *recorder) WriteString(s string) (int, error) { return r.Write([]byte(s)) }

var stocks = []differential.Stock[gin.HandlerFunc]{
	{Name: "deadline", New: fixed(deadline(differential.Patience))},
	{Name: "timeout", New: fixed(timeout.New(differential.Patience))},
	{Name: "recovery", New: fixed(gin.RecoveryWithWriter(io.Discard))},
	{Name: "logger", New: func(trial *differential.Trial) gin.HandlerFunc {
		return gin.LoggerWithConfig(gin.LoggerConfig{Output: io.Discard, Formatter: func(p gin.LogFormatterParams) string {
			trial.Note("logged", p.StatusCode, p.BodySize, p.ErrorMessage)
			return ""
		}})
	}},
	{Name: "gzip", New: fixed(gzip.Gzip(gzip.BestSpeed)), Request: differential.AcceptsGzip, AddsToResponse: true},
	{Name: "gzip of long bodies", New: fixed(gzip.Gzip(gzip.BestSpeed, gzip.WithMinLength(1024))), Request: differential.AcceptsGzip, AddsToResponse: true},
	{Name: "body limit", New: fixed(bodyLimit(16)), Request: differential.WithBody},
	{Name: "cors", New: fixed(cors.Default()), Request: differential.CrossOrigin, AddsToResponse: true},
	{Name: "request id", New: fixed(requestid.New()), Request: differential.WithID, AddsToResponse: true},
	{Name: "sessions", New: fixed(sessions.Sessions("session", cookie.NewStore([]byte("a key for tests")))), Request: differential.Request{Varying: []string{"Set-Cookie"}}},
	{Name: "cache", New: func(trial *differential.Trial) gin.HandlerFunc {
		return func(c *gin.Context) {
			w := &recorder{ResponseWriter: c.Writer}
			c.Writer = w
			c.Next()
			trial.Note("cached", w.Status(), string(w.body))
		}
	}},
	{Name: "preset status", New: fixed(func(c *gin.Context) { c.Status(http.StatusAccepted) })},
}

func TestStockMiddlewareBehavesAsWithNoLock(t *testing.T) {
	replies := differential.Replies(t, gin.WrapH, map[string]gin.HandlerFunc{
		"default":  func(c *gin.Context) { c.JSON(http.StatusCreated, gin.H{"saved": true}) },
		"abort":    func(c *gin.Context) { c.AbortWithStatus(http.StatusForbidden) },
		"redirect": func(c *gin.Context) { c.Redirect(http.StatusSeeOther, "/projects") },
		"events": func(c *gin.Context) {
			c.Stream(func(io.Writer) bool {
				c.SSEvent("edit", "saved")
				return false
			})
		},
	})
	differential.CompareStock(t, stocks, replies, func(trial *differential.Trial, stock, reply gin.HandlerFunc) string {
		router := gin.New()
		router.Use(func(c *gin.Context) {
			c.Next()
			if len(c.Errors) > 0 && !c.Writer.Written() {
				c.String(http.StatusConflict, c.Errors.String())
			}
			trial.NoteRequest(c.Request)
			status := c.Writer.Status()
			if status == -1 { // gzip's writer reports gin's "keep the status" of c.SSEvent as if it were one
				status = http.StatusOK
			}
			trial.Note("outer middleware: the writer", status, c.Writer.Size(), c.Writer.Written())
			trial.Note("outer middleware: the context", c.IsAborted(), c.Errors, c.GetString("user"))
		}, gin.RecoveryWithWriter(io.Discard))
		router.Use(differential.Chain(trial, weblockgin.Wrap, stock)...)
		router.POST(pattern, func(c *gin.Context) {
			c.Request = trial.Handle(c.Request)
			c.Set("user", "alice")
			if err := trial.Work(c.Request.Context()); err != nil {
				_ = c.Error(err)
				return
			}
			if _, ok := c.Get(sessions.DefaultKey); ok {
				sessions.Default(c).Set("user", "alice")
				trial.Note("session saved", sessions.Default(c).Save())
			}
			reply(c)
		})
		return trial.Serve(router)
	})
}
