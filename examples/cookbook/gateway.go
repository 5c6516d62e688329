package cookbook

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
)

// Gateway forwards the requests for one project one at a time. The upstream must finish each within limit.
func Gateway(locker *weblocker.WebLocker, upstream *url.URL, limit time.Duration) http.Handler {
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(upstream) }}
	lock := middleware.Lock(locker, "project", middleware.PathValue("id"))
	lease := limit + 5*time.Second

	return lock(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Forward only a whole body: if it broke off, the proxy would hang up on the upstream.
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 10<<20))
		if err != nil {
			http.Error(w, "the body is incomplete or over 10 MiB", http.StatusBadRequest)
			return
		}
		// From here the lease outlasts the upstream's work, even if this process dies.
		if held, ok := weblocker.FromContext(r.Context()); !ok || held.Extend(r.Context(), lease) != nil {
			http.Error(w, "the request was not forwarded", http.StatusServiceUnavailable)
			return
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), limit)
		defer cancel()
		r = r.WithContext(ctx)
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(ignoreWriteErrors{w}, r)
	}))
}

// ignoreWriteErrors makes the proxy read the upstream's response to its end after the client has left.
type ignoreWriteErrors struct{ http.ResponseWriter }

func (w ignoreWriteErrors) Write(p []byte) (int, error) {
	_, _ = w.ResponseWriter.Write(p)
	return len(p), nil
}

func (w ignoreWriteErrors) Unwrap() http.ResponseWriter { return w.ResponseWriter }
