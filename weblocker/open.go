package weblocker

import (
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
		c.clients, err = openClients(urls, c.options)
	}
	if err != nil {
		return nil, fmt.Errorf("weblock: %w", err)
	}
	warn := func() { warnOfIgnoredDatabases(c.clients, c.backgroundLog) }
	c.start(func(cfg wire.StoreConfig) wire.Store { return urlstore.New(c.clients, cfg, warn) })
	return &WebLocker{core: c, defaults: &c.options.defaults}, nil
}

func warnOfIgnoredDatabases(clients *redisurl.Set, log *backgroundLog) {
	for _, server := range clients.Servers() {
		if server.IgnoresDatabase {
			log.write(slog.LevelWarn, "weblock: the URL names a database, but on a cluster the locker uses database 0; "+
				"to keep environments from sharing locks, give each a WithKeyPrefix", slog.String("server", server.Name))
		}
	}
}

func openClients(urls []string, s *lockerOptions) (*redisurl.Set, error) {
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
