// Package weblockotel shows a locker's waits and holds as OpenTelemetry spans.
//
//	locker, err := weblocker.New(client, weblockotel.WithTracing())
//
// A call whose context has a span gets two children of it, "weblock.wait
// NAMESPACE" and "weblock.hold NAMESPACE". A call outside any trace gets none.
//
// Each span is made when it ends, with its true start, so nothing is kept for a
// call under way and a lock that is never released leaks nothing. The price is
// that the work's own spans stand beside the hold, and not under it.
//
// Under RunWithLocks each key has its two spans, and the holds start when the last key is taken.
//
// # Attributes and events
//
// Both spans have weblock.namespace, weblock.id, weblock.outcome and any weblock.error.
//
//   - A wait's outcome is acquired, locked, hold_ended or canceled, or one of these, which also set
//     the error status: timeout, deadline, queue_full, unavailable, closed, reentrant, deadlock and
//     invalid. A wait also has weblock.attempts, and on giving up weblock.queue_length,
//     weblock.holder.host and weblock.holder.pid.
//   - A hold's outcome is released, release_failed or lost. Only lost sets the error status.
//
// The caller's own span gets the events weblock.slow, weblock.renewal_failed and weblock.reentered.
package weblockotel

import (
	"context"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/weblock/weblock/weblocker"
)

const scope = "github.com/weblock/weblock/weblockotel"

// An Option configures [WithTracing].
type Option func(*settings)

type settings struct {
	provider trace.TracerProvider
	hideIDs  bool
}

// WithTracerProvider sets where the spans go. The default, and the meaning of
// nil, is the global provider.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(s *settings) { s.provider = provider }
}

// WithoutIDs keeps ids out of traces, and so also the text of errors, which has
// them. It is for ids that are personal or secret.
func WithoutIDs() Option {
	return func(s *settings) { s.hideIDs = true }
}

// WithTracing is the option of [weblocker.New] and [weblocker.NewQuorum] that
// traces the locker's calls. It is an observer, so the locker's event sampling
// applies as well as the provider's.
func WithTracing(opts ...Option) weblocker.Option {
	var o observer
	for _, opt := range opts {
		opt(&o.settings)
	}
	if o.provider == nil {
		o.provider = otel.GetTracerProvider()
	}
	o.tracer = o.provider.Tracer(scope)
	return weblocker.WithObserver(o.observe)
}

type observer struct {
	settings
	tracer trace.Tracer
}

func (o observer) observe(ctx context.Context, e weblocker.Event) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return
	}
	switch e.Kind {
	case weblocker.EventAcquired, weblocker.EventGaveUp:
		o.span(ctx, "weblock.wait", e, e.Waited, append(blocker(e.Err), attribute.Int("weblock.attempts", e.Attempts))...)
	case weblocker.EventReleased, weblocker.EventLost:
		o.span(ctx, "weblock.hold", e, e.Held)
	case weblocker.EventSlow:
		o.mark(ctx, "weblock.slow", e)
	case weblocker.EventReentered:
		o.mark(ctx, "weblock.reentered", e)
	case weblocker.EventExtended:
		if e.Err != nil {
			o.mark(ctx, "weblock.renewal_failed", e)
		}
	}
}

// span records a stretch of time that ended with e.
func (o observer) span(ctx context.Context, name string, e weblocker.Event, length time.Duration, more ...attribute.KeyValue) {
	result := outcomeOf(e)
	if result != invalid { // then the namespace may be any text, and names must be few
		name += " " + e.Key.Namespace
	}
	_, span := o.tracer.Start(ctx, name, trace.WithTimestamp(e.Time.Add(-length)))
	defer span.End(trace.WithTimestamp(e.Time))
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(append(o.describe(e), attribute.String("weblock.outcome", result.name))...)
	span.SetAttributes(more...)
	if result.failure {
		span.SetAttributes(attribute.String("error.type", result.name))
		span.SetStatus(codes.Error, result.name)
	}
}

// mark notes e on the caller's own span, since the hold's does not exist yet.
func (o observer) mark(ctx context.Context, name string, e weblocker.Event) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.AddEvent(name, trace.WithTimestamp(e.Time), trace.WithAttributes(o.describe(e)...))
	}
}
