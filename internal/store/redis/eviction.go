package redisstore

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/store/redis/batch"
)

// askPolicy asks a server that has just answered whether it evicts keys. It asks
// once, and with INFO, which many services allow where they forbid CONFIG.
func (ln *listener) askPolicy(ctx context.Context, client redis.UniversalClient) {
	if ln.policyAsked {
		return
	}
	ln.policyAsked = true
	ctx, cancel := context.WithTimeout(ctx, ln.cfg.CommandTimeout)
	defer cancel()
	info := redis.NewStringCmd(ctx, "info", "memory")
	if batch.RunAlone(ctx, client, info) != nil {
		return
	}
	limit, policy := infoField(info.Val(), "maxmemory"), infoField(info.Val(), "maxmemory_policy")
	if limit != "" && limit != "0" && policy != "" && policy != "noeviction" {
		ln.cfg.Sink.MayDropKeys(policy)
	}
}

func infoField(info, name string) string {
	for line := range strings.Lines(info) {
		if value, ok := strings.CutPrefix(line, name+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
