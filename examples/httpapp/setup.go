package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/lmittmann/tint"
	"github.com/redis/go-redis/v9"
)

func newLogger(debug bool) *slog.Logger {
	level := slog.LevelInfo
	if debug {
		level = slog.LevelDebug
	}
	info, err := os.Stderr.Stat()
	terminal := err == nil && info.Mode()&os.ModeCharDevice != 0
	return slog.New(tint.NewTextHandler(os.Stderr, &tint.Options{
		Level:      level,
		TimeFormat: time.TimeOnly + ".000",
		NoColor:    !terminal || os.Getenv("NO_COLOR") != "",
	}))
}

// openRedis connects to the server at rawURL or $REDIS_URL, or else starts one in this process.
func openRedis(rawURL string) (client *redis.Client, closeRedis func(), err error) {
	if rawURL = cmp.Or(rawURL, os.Getenv("REDIS_URL")); rawURL == "" {
		return embeddedRedis()
	}
	opts, err := redis.ParseURL(rawURL)
	if _, ok := errors.AsType[*url.Error](err); ok { // its text quotes the URL, password and all
		err = errors.New("want redis://[user:password@]host:port[/db]")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("bad Redis URL: %w", err)
	}
	slog.Info("using Redis", "addr", opts.Addr)
	client = redis.NewClient(opts)
	return client, func() { client.Close() }, nil
}

func embeddedRedis() (client *redis.Client, closeRedis func(), err error) {
	server, err := miniredis.Run()
	if err != nil {
		return nil, nil, fmt.Errorf("start the embedded Redis: %w", err)
	}
	server.ClockTTL(true) // or leases would never expire
	slog.Info("using an embedded Redis; give several instances one with -redis")
	client = redis.NewClient(&redis.Options{Addr: server.Addr()})
	return client, func() {
		client.Close()
		server.Close()
	}, nil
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
