package middleware

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/weblocker"
)

// One middleware logs each cause of a refusal once in logInterval, and at most
// logCauses causes in that time.
const (
	logInterval = 10 * time.Second
	logCauses   = 4
)

// logRefusal logs a problem that is the server's doing, and that the client's
// answer does not explain. The locker itself logs a lost lock.
func (m *lockMiddleware) logRefusal(r *http.Request, p Problem) {
	pastDeadline := p.Type == TypeCanceled && errors.Is(p.Err, context.DeadlineExceeded)
	switch {
	case p.Type == TypeMisconfigured:
		m.log(r, slog.LevelError, "weblock: the route cannot take its lock", "error", p.Err)
	case errors.Is(p.Err, errOverBudget):
		m.logThrottled(r, slog.LevelWarn, p, errOverBudget)
	case p.Type == TypeUnavailable:
		m.logThrottled(r, slog.LevelError, p, reason(p.Err))
	case p.Type == TypeClosed, pastDeadline:
		m.logThrottled(r, slog.LevelWarn, p, reason(p.Err))
	}
}

func (m *lockMiddleware) logThrottled(r *http.Request, level slog.Level, p Problem, cause error) {
	if skipped, ok := m.logs.Allow(cause.Error(), time.Now()); ok {
		m.log(r, level, "weblock: refused a request", "status", p.Status, "error", p.Err, "skipped", skipped)
	}
}

// reason returns err without the key and the timings of one call, so that refusals with one cause are throttled together.
func reason(err error) error {
	if refusal, ok := backport.AsType[*weblocker.AcquireError](err); ok {
		return refusal.Reason
	}
	return err
}

// logTimeout warns of the first request whose wait used up one of the server's timeouts.
func (m *lockMiddleware) logTimeout(r *http.Request, t *serverTimeouts) {
	timeout := t.spentWaiting()
	if timeout == "" {
		return
	}
	fix := "use middleware.WithServerTimeoutsPaused, or keep the timeout above the wait limit plus the handler's time"
	if t.paused {
		fix = "raise the timeout: it cannot be paused through a ResponseWriter without Unwrap, such as http.TimeoutHandler's"
	}
	m.warnedOfTimeout.Do(func() {
		m.log(r, slog.LevelWarn, "weblock: the server's timeout ran out after a wait for the lock", "timeout", timeout, "waited", t.waited, "mend", fix)
	})
}

func (m *lockMiddleware) log(r *http.Request, level slog.Level, message string, args ...any) {
	m.locker.Logger().Log(r.Context(), level, message, append([]any{"namespace", m.resources[0].Namespace, "route", r.Pattern}, args...)...)
}
