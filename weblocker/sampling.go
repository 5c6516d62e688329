package weblocker

import (
	"context"
	"math/rand/v2"
)

// sampling picks calls by a function if there is one, and otherwise by a rate.
type sampling struct {
	rate float64
	keep func(context.Context, Key) bool
}

// WithLogSampleRate writes debug logs for this fraction of calls, each call's
// all or none. The default is 1. Warnings and metrics are never sampled.
func WithLogSampleRate(rate float64) Option {
	return option(func(s *lockerOptions) { s.logSampling = sampling{rate: rate} })
}

// WithLogSampler is [WithLogSampleRate] by a function, asked once for each call.
func WithLogSampler(keep func(context.Context, Key) bool) Option {
	return option(func(s *lockerOptions) { s.logSampling = sampling{rate: 1, keep: keep} })
}

// WithEventSampleRate shows observers this fraction of calls, each call's
// events all or none. The default is 1.
func WithEventSampleRate(rate float64) Option {
	return option(func(s *lockerOptions) { s.eventSampling = sampling{rate: rate} })
}

// WithEventSampler is [WithEventSampleRate] by a function, asked once for each call.
func WithEventSampler(keep func(context.Context, Key) bool) Option {
	return option(func(s *lockerOptions) { s.eventSampling = sampling{rate: 1, keep: keep} })
}

// WithSampled logs and observes this call, whatever the locker's sampling.
func WithSampled() LockOption {
	return func(t *lockOptions) { t.sampled = true }
}

func (s sampling) valid() bool { return s.rate >= 0 && s.rate <= 1 }

func (s sampling) keeps(ctx context.Context, key Key) bool {
	if s.keep != nil {
		return s.keep(ctx, key)
	}
	return s.rate == 1 || rand.Float64() < s.rate
}
