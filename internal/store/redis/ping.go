package redisstore

import (
	"context"
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// Ping implements wire.Store. It probes every primary that can have a lock, all at once.
func (s *Server) Ping(ctx context.Context) error {
	keys := []string{s.cfg.Prefix}
	if _, oneSlot := wire.HashTag(s.cfg.Prefix); s.transport.Sharded() && !oneSlot {
		var err error
		if keys, err = s.transport.KeyOnEachPrimary(ctx); err != nil {
			return err
		}
	}
	probes := make([]struct {
		err  error
		done chan struct{}
	}, len(keys))
	for i, key := range keys {
		p := &probes[i]
		p.done = make(chan struct{})
		s.Start(&wire.Request{Verb: wire.Probe, Priority: wire.Normal, Key: key}, func(o wire.Outcome) {
			p.err = o.Err
			close(p.done)
		})
	}
	deadline := time.Now().Add(s.cfg.CommandTimeout)
	for i, key := range keys {
		err := batch.Await(ctx, probes[i].done, time.Until(deadline))
		if err == nil {
			err = probes[i].err
		}
		if err == nil {
			continue
		}
		if err = s.Explain(key, err); s.Shard(key) != "" {
			err = fmt.Errorf("%s: %w", s.Shard(key), err)
		}
		return err
	}
	return nil
}
