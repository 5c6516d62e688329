package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/lmittmann/tint"
	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/weblocker"
)

func newLogger(debug bool) *slog.Logger {
	level := slog.LevelInfo
	if debug {
		level = slog.LevelDebug
	}
	info, err := os.Stderr.Stat()
	terminal := err == nil && info.Mode()&os.ModeCharDevice != 0
	return slog.New(tint.NewHandler(os.Stderr, &tint.Options{
		Level:      level,
		TimeFormat: time.TimeOnly + ".000",
		NoColor:    !terminal || os.Getenv("NO_COLOR") != "",
	}))
}

// findRedis returns the URL given, or $REDIS_URL, or else that of a server which it starts in this process.
func findRedis(given string) (url string, stop func(), err error) {
	if url = cmp.Or(given, os.Getenv("REDIS_URL")); url != "" {
		return url, func() {}, nil
	}
	server, err := miniredis.Run()
	if err != nil {
		return "", nil, fmt.Errorf("start the embedded Redis: %w", err)
	}
	server.ClockTTL(true) // or leases would never expire
	slog.Info("using an embedded Redis; give several instances one with -redis")
	return "redis://" + server.Addr(), server.Close, nil
}

// openDatabase stands for whatever keeps a service's own data. Here that is the locks' Redis.
func openDatabase(url string) (*redis.Client, error) {
	opts, err := redis.ParseURL(url)
	if err != nil { // its text may quote the URL, password and all
		return nil, errors.New("this example keeps its projects in one server, so write redis://[user:password@]host:port[/db]")
	}
	return redis.NewClient(opts), nil
}

// ready answers 503 while no lock could be taken, as when Redis is down or full.
func ready(locker *weblocker.WebLocker) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := locker.Ping(r.Context()); err != nil {
			slog.Warn("not ready", "error", err)
			http.Error(w, "no lock can be taken", http.StatusServiceUnavailable)
		}
	}
}

// serveUntil returns when ctx ends, with the server still running, or when the server fails.
func serveUntil(ctx context.Context, server *http.Server) error {
	listener, err := net.Listen("tcp", server.Addr)
	if err != nil {
		return err
	}
	slog.Info("listening", "url", "http://"+listener.Addr().String())
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }() // until the caller's Shutdown
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}
