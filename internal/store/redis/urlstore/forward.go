package urlstore

import (
	"context"

	"github.com/weblock/weblock/internal/store/redis/redisurl"
	"github.com/weblock/weblock/internal/wire"
)

// forward makes a call that waits on the real store.
func (s *Store) forward(ctx context.Context, call func(wire.Store) error) error {
	store, err := s.contact(ctx)
	if err != nil {
		return err
	}
	return s.set.Redact(call(store))
}

// Ping implements wire.Store.
func (s *Store) Ping(ctx context.Context) error {
	return s.forward(ctx, func(store wire.Store) error { return store.Ping(ctx) })
}

// Evict implements wire.Store.
func (s *Store) Evict(ctx context.Context, key, value string, only *wire.Victims) (held bool, err error) {
	err = s.forward(ctx, func(store wire.Store) (err error) {
		held, err = store.Evict(ctx, key, value, only)
		return err
	})
	return held, err
}

// Inspect implements wire.Store.
func (s *Store) Inspect(ctx context.Context, key string, from wire.Source) (state wire.State, err error) {
	err = s.forward(ctx, func(store wire.Store) (err error) {
		state, err = store.Inspect(ctx, key, from)
		return err
	})
	return state, err
}

// Scan implements wire.Store.
func (s *Store) Scan(ctx context.Context, prefix string, yield func([]string) bool) error {
	return s.forward(ctx, func(store wire.Store) error { return store.Scan(ctx, prefix, yield) })
}

// A scrubbingSink hides passwords, which a server may quote when it refuses a login.
type scrubbingSink struct {
	wire.Sink
	set *redisurl.Set
}

func (s scrubbingSink) Outcome(o wire.Outcome) {
	o.Err = s.set.Redact(o.Err)
	s.Sink.Outcome(o)
}

func (s scrubbingSink) Listening(err error) { s.Sink.Listening(s.set.Redact(err)) }
