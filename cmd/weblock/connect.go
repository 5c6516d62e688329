package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/peek"
	"github.com/weblock/weblock/internal/store/redis/redisurl"
	"github.com/weblock/weblock/weblocker"
)

// A backend is a locker on the Redis that the URLs name.
type backend struct {
	*weblocker.WebLocker
	timeout time.Duration
}

func (o *options) quorum() bool { return len(o.urls) > 1 }

// connect returns a backend, which the caller closes. It waits for no server.
func (a *app) connect(more ...weblocker.Option) (*backend, error) {
	switch {
	case len(a.urls) == 0: // a default could let each host of a fleet lock against itself
		return nil, usageError("name the server with --redis URL or REDIS_URL")
	case slices.ContainsFunc(a.urls, redisurl.IsLocal):
		return nil, usageError("local: locks live inside one process, where this command cannot reach them; name a Redis server")
	case slices.ContainsFunc(a.urls, func(url string) bool { return len(strings.Fields(url)) != 1 }):
		return nil, usageError("bad Redis URL: it must be one word, and its scheme must be redis, rediss, valkey, valkeys or unix; percent-encode any space in a password")
	case a.timeout <= 0:
		return nil, usageError("--timeout must be positive")
	}
	locker, err := weblocker.Open(strings.Join(a.urls, " "), append([]weblocker.Option{
		peek.WithTLS(a.configureTLS).(weblocker.Option),
		weblocker.WithKeyPrefix(a.prefix),
		weblocker.WithCommandTimeout(a.timeout),
		weblocker.WithLogger(a.libraryLog()),
		weblocker.WithSlowThreshold(0),
		weblocker.WithReplicaAcks(a.replicaAcks, a.timeout/2),
	}, more...)...)
	if err != nil {
		return nil, err
	}
	if a.prefix == "" {
		a.log.Warn("--prefix is empty, so any key NAMESPACE:ID of the application counts as a lock, and release deletes it")
	}
	return &backend{locker, a.timeout}, nil
}

// close lets the locker finish: it may have a ticket to withdraw, or a
// release on its way to the slower servers of a quorum.
func (b *backend) close() {
	ctx, cancel := context.WithTimeout(context.Background(), b.timeout)
	defer cancel()
	_ = b.Close(ctx) // whatever is left has a TTL
}
