package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/weblock/weblock/middleware"
)

// BenchmarkMiddleware sends requests in turn to a bare handler, to one that calls
// RunWithLock, and to one behind the middleware, and reports the median times.
func BenchmarkMiddleware(b *testing.B) {
	r := newRig(b)
	answer := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }
	mux := http.NewServeMux()
	mux.HandleFunc("/bare/{id}", answer)
	mux.HandleFunc("/direct/{id}", func(w http.ResponseWriter, req *http.Request) {
		err := r.locker.RunWithLock(req.Context(), namespace, req.PathValue("id"), func(context.Context) error {
			answer(w, req)
			return nil
		})
		if err != nil {
			b.Error(err)
		}
	})
	mux.Handle("/middleware/{id}", middleware.Lock(r.locker, namespace, middleware.PathValue("id"))(http.HandlerFunc(answer)))
	server := httptest.NewServer(mux)
	defer server.Close()

	times := map[string][]time.Duration{}
	for b.Loop() {
		for _, route := range []string{"bare", "direct", "middleware"} {
			times[route] = append(times[route], timePost(b, server, "/"+route+"/7"))
		}
	}
	middle := func(route string) float64 {
		slices.Sort(times[route])
		return float64(percentile(times[route], 50))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(middle("bare"), "bare-ns")
	b.ReportMetric(middle("middleware")-middle("bare"), "added-ns")
	b.ReportMetric(middle("middleware")-middle("direct"), "beyond-RunWithLock-ns")
}

func timePost(b *testing.B, server *httptest.Server, path string) time.Duration {
	start := time.Now()
	resp, err := server.Client().Post(server.URL+path, "", nil)
	must(b, err)
	resp.Body.Close()
	if resp.StatusCode != http.StatusNoContent {
		b.Fatalf("POST %s: %s", path, resp.Status)
	}
	return time.Since(start)
}
