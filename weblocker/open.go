package weblocker

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/weblock/weblock/internal/store/quorum"
	"github.com/weblock/weblock/internal/store/redis/redisurl"
	"github.com/weblock/weblock/internal/store/redis/urlstore"
	"github.com/weblock/weblock/internal/wire"
)

// Open returns a locker with Redis clients of its own, which [WebLocker.Close] closes.
//
//	redis://USER:PASSWORD@HOST:PORT/DB           one server, or any node of a cluster
//	rediss://HOST:PORT                           the same over TLS
//	redis://HOST:PORT?addr=HOST:PORT             a cluster, by several of its nodes
//	redis://HOST:PORT?master_name=NAME&addr=...  a Sentinel set
//	URL URL URL                                  a quorum, as with [NewQuorum]
//	local:                                       no Redis, as with [NewLocal]
//
// The schemes valkey and valkeys mean redis and rediss. A cluster uses database 0, whatever the URL says.
//
// It fails only on a bad URL or option, with [ErrInvalidOption], and so works while
// Redis is down. An empty URL is an error, so that a missing setting cannot leave
// each instance locking by itself. No error or log line shows a password.
func Open(url string, opts ...Option) (*WebLocker, error) {
	if redisurl.IsLocal(url) {
		return NewLocal(opts...)
	}
	urls, b := strings.Fields(url), onRedis
	if len(urls) > 1 {
		b = onQuorum
	}
	c, err := newCore(b, opts)
	if err == nil {
		c.clients, err = c.openClients(urls)
	}
	if err != nil {
		return nil, fmt.Errorf("weblock: %w", err)
	}
	return c.start(func(cfg wire.StoreConfig) wire.Store { return urlstore.New(c.clients, cfg, c.warnOfIgnoredDatabases) }), nil
}

func (c *core) warnOfIgnoredDatabases() {
	for _, server := range c.clients.Servers() {
		if server.IgnoresDatabase {
			c.notice(slog.LevelWarn, "weblock: the URL names a database, but on a cluster the locker uses database 0; "+
				"to keep environments from sharing locks, give each a WithKeyPrefix", slog.String("server", server.Name))
		}
	}
}

func (s *lockerOptions) openClients(urls []string) (*redisurl.Set, error) {
	set, err := redisurl.Open(urls, redisurl.Options{Timeout: s.commandTimeout, TLS: s.configureTLS})
	if err == nil && len(urls) > 1 {
		if err = quorum.Check(set.Clients()); err != nil {
			set.Close()
		}
	}
	if err != nil {
		return nil, invalidOption("%v", err)
	}
	return set, nil
}

// Ping returns nil if a lock could be taken now, for a readiness check. It writes a
// key that lasts 1 ms, so a server that is full or read-only fails it. It needs every
// primary of a cluster, a majority of a quorum, and the replicas of [WithReplicaAcks].
// The error matches [ErrUnavailable] or [ErrClosed], or is ctx's. No metric counts it.
func (l *WebLocker) Ping(ctx context.Context) error {
	c := l.core
	c.mu.Lock()
	closed := c.closed
	c.mu.Unlock()
	if closed {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := c.store.Ping(ctx); err != nil {
		return storeError(ctx, err)
	}
	return nil
}
