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
func (g *gate) logRefusal(r *http.Request, p Problem) {
	switch {
	case p.Type == TypeMisconfigured:
		g.log(r, slog.LevelError, "weblock: the route cannot take its lock", "error", p.Err)
	case errors.Is(p.Err, errOverBudget):
		g.logThrottled(r, slog.LevelWarn, p, errOverBudget)
	case p.Type == TypeUnavailable:
		g.logThrottled(r, slog.LevelError, p, reason(p.Err))
	case p.Type == TypeClosed, p.Type == TypeCanceled && errors.Is(p.Err, context.DeadlineExceeded):
		g.logThrottled(r, slog.LevelWarn, p, reason(p.Err))
	}
}

func (g *gate) logThrottled(r *http.Request, level slog.Level, p Problem, cause error) {
	if skipped, ok := g.logs.Allow(cause.Error(), time.Now()); ok {
		g.log(r, level, "weblock: refused a request", "status", p.Status, "error", p.Err, "skipped", skipped)
	}
}

// reason is err without the key and the figures of one call.
func reason(err error) error {
	if refusal, ok := backport.AsType[*weblocker.AcquireError](err); ok {
		return refusal.Reason
	}
	return err
}

// logTimeout warns of the first request whose wait used up one of the server's timeouts.
func (g *gate) logTimeout(r *http.Request, t *serverTimeouts) {
	timeout := t.spentWaiting()
	if timeout == "" {
		return
	}
	mend := "use middleware.WithServerTimeoutsPaused, or keep the timeout above the wait limit plus the handler's time"
	if t.paused {
		mend = "raise the timeout: it cannot be paused through a ResponseWriter without Unwrap, such as http.TimeoutHandler's"
	}
	g.warnedOfTimeout.Do(func() {
		g.log(r, slog.LevelWarn, "weblock: the server's timeout ran out after a wait for the lock", "timeout", timeout, "waited", t.waited, "mend", mend)
	})
}

func (g *gate) log(r *http.Request, level slog.Level, message string, args ...any) {
	g.locker.Logger().Log(r.Context(), level, message, append([]any{"namespace", g.resources[0].Namespace, "route", r.Pattern}, args...)...)
}
