package middleware

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/weblocker"
)

// The values of [Problem.Type]. They never change, so clients can rely on
// them. The handler has not run, except with TypeLockLost.
const (
	// TypeBusy (423): others held the lock for the whole wait, or it was ended to break a deadlock.
	TypeBusy = "urn:weblock:problem:busy"
	// TypeQueueFull (429): too many requests, or too many bytes of their bodies, were waiting already.
	TypeQueueFull = "urn:weblock:problem:queue-full"
	// TypeUnavailable (503): Redis was failing.
	TypeUnavailable = "urn:weblock:problem:unavailable"
	// TypeClosed (503): the locker is closed.
	TypeClosed = "urn:weblock:problem:closed"
	// TypeCanceled (503): the request's context ended during the wait.
	TypeCanceled = "urn:weblock:problem:canceled"
	// TypeHoldEnded (409): the request's hold token is not that of the lock's present hold.
	TypeHoldEnded = "urn:weblock:problem:hold-ended"
	// TypeBadID (400): the id is missing, malformed or too long.
	TypeBadID = "urn:weblock:problem:bad-id"
	// TypeBadBody (400): the request's body broke off.
	TypeBadBody = "urn:weblock:problem:bad-body"
	// TypeBodyTimeout (408): the body did not arrive within the server's read timeout.
	TypeBodyTimeout = "urn:weblock:problem:body-timeout"
	// TypeBodyTooLarge (413): the body is over the limit of an [http.MaxBytesReader],
	// or too long for [JSONField].
	TypeBodyTooLarge = "urn:weblock:problem:body-too-large"
	// TypeMisconfigured (500): the route cannot take its lock. The log says why.
	TypeMisconfigured = "urn:weblock:problem:misconfigured"
	// TypeLockLost (500): the handler ran, but lost its lock. Any part of its
	// work may have been done, so the request is not safe to repeat blindly.
	TypeLockLost = "urn:weblock:problem:lock-lost"
)

// A Problem is the middleware's own answer to a request. As JSON it is an
// RFC 9457 problem, made of fixed text that names no host, key or Redis error.
type Problem struct {
	Type   string `json:"type"` // one of the Type constants
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`

	// RetryAfter is how long the client should wait before it sends the request
	// again, or 0 if it should not.
	RetryAfter time.Duration `json:"-"`
	// Err is the cause, for the server's own logs. It can name hosts and keys.
	Err error `json:"-"`
}

// ServeHTTP writes p as application/problem+json.
func (p Problem) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	h := w.Header()
	h.Del("Content-Length")
	h.Set("Content-Type", "application/problem+json")
	h.Set("Cache-Control", "no-store")
	p.setRetryAfter(h)
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // fails only if the client has gone
}

func (p Problem) setRetryAfter(h http.Header) {
	if p.RetryAfter > 0 {
		seconds := (p.RetryAfter-1)/time.Second + 1
		h.Set("Retry-After", strconv.FormatInt(int64(seconds), 10))
	}
}

func (p Problem) because(err error) Problem {
	p.Err = err
	return p
}

// final makes a problem that repeating the request will not cure.
func final(typ string, status int, title string) Problem {
	return Problem{Type: typ, Status: status, Title: title, Detail: "The request was not carried out."}
}

// transient makes a problem after which the client should send the request again.
func transient(typ string, status int, title string) Problem {
	p := final(typ, status, title)
	p.Detail += " It is safe to send it again."
	p.RetryAfter = defaultRetryAfter
	return p
}

var (
	busy          = transient(TypeBusy, http.StatusLocked, "The resource is busy")
	queueFull     = transient(TypeQueueFull, http.StatusTooManyRequests, "Too many requests are waiting")
	unavailable   = transient(TypeUnavailable, http.StatusServiceUnavailable, "Locking is unavailable")
	closed        = transient(TypeClosed, http.StatusServiceUnavailable, "The server is shutting down")
	canceled      = transient(TypeCanceled, http.StatusServiceUnavailable, "The request ended while it was waiting")
	holdEnded     = final(TypeHoldEnded, http.StatusConflict, "The hold on the resource has ended")
	badID         = final(TypeBadID, http.StatusBadRequest, "The resource id is missing or not valid")
	badBody       = final(TypeBadBody, http.StatusBadRequest, "The request body could not be read")
	bodyTimeout   = final(TypeBodyTimeout, http.StatusRequestTimeout, "The request body did not arrive in time")
	bodyTooLarge  = final(TypeBodyTooLarge, http.StatusRequestEntityTooLarge, "The request body is too large")
	misconfigured = final(TypeMisconfigured, http.StatusInternalServerError, "The route cannot take its lock")
	lockLost      = Problem{
		Type:   TypeLockLost,
		Status: http.StatusInternalServerError,
		Title:  "The lock was lost while the request ran",
		Detail: "The request may have been carried out, in whole or in part. Check the resource before sending it again.",
	}
)

func keyProblem(err error) Problem {
	if errors.Is(err, ErrMisconfigured) {
		return misconfigured.because(err)
	}
	if _, ok := backport.AsType[bodyError](err); ok {
		return bodyProblem(err)
	}
	return badID.because(err)
}

func bodyProblem(err error) Problem {
	if _, ok := backport.AsType[*http.MaxBytesError](err); ok {
		return bodyTooLarge.because(err)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return bodyTimeout.because(err)
	}
	return badBody.because(err)
}

func acquireProblem(err error) Problem {
	switch {
	case errors.Is(err, weblocker.ErrUnavailable): // first, since it wraps a cause that may be a timeout
		return unavailable.because(err)
	case errors.Is(err, weblocker.ErrQueueFull):
		return queueFull.because(err)
	case errors.Is(err, weblocker.ErrTimeout), errors.Is(err, weblocker.ErrLocked), errors.Is(err, weblocker.ErrDeadlock):
		return busy.because(err)
	case errors.Is(err, weblocker.ErrClosed):
		return closed.because(err)
	case errors.Is(err, weblocker.ErrHoldEnded):
		return holdEnded.because(err)
	case errors.Is(err, weblocker.ErrInvalidKey):
		return badID.because(err)
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		// The client may still be listening, and silence would reach it as a 200.
		return canceled.because(err)
	default:
		return misconfigured.because(err)
	}
}

// A problemWriter notes whether a user's error handler answered.
type problemWriter struct {
	http.ResponseWriter
	answered bool
}

func (w *problemWriter) WriteHeader(status int) {
	w.answered = w.answered || !informational(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *problemWriter) Write(p []byte) (int, error) {
	w.answered = true
	return w.ResponseWriter.Write(p)
}

func (w *problemWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
