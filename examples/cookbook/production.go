package cookbook

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weblock/weblock/weblocker"
)

// NewLocker takes its URL from the service's configuration, and fails if that is empty.
func NewLocker(url string, registry prometheus.Registerer) (*weblocker.WebLocker, error) {
	return weblocker.Open(url,
		weblocker.WithMetrics(registry),
		weblocker.WithTTL(10*time.Second),        // how long a crashed holder blocks the others
		weblocker.WithAutoRenew(5*time.Minute),   // how long a hung one does
		weblocker.WithMaxWait(5*time.Second),     // below the clients' own timeout
		weblocker.WithOutageLimit(2*time.Second), // above a failover's length, to ride one out
	)
}

// Ready is the readiness check. It is no liveness check: a restart does not fix Redis.
func Ready(locker *weblocker.WebLocker) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := locker.Ping(r.Context()); err != nil {
			slog.Warn("not ready", "error", err)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
}
