package weblockotel

import (
	"context"
	"errors"
	"strconv"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weblock/weblock/weblocker"
)

type outcome struct {
	name    string
	failure bool
}

var invalid = outcome{"invalid", true}

// refusals has the names that the metrics use. A caller that chose not to wait,
// or left, has not failed.
var refusals = []struct {
	reason error
	outcome
}{
	{weblocker.ErrTimeout, outcome{"timeout", true}},
	{weblocker.ErrLocked, outcome{"locked", false}},
	{weblocker.ErrQueueFull, outcome{"queue_full", true}},
	{weblocker.ErrUnavailable, outcome{"unavailable", true}},
	{weblocker.ErrClosed, outcome{"closed", true}},
	{weblocker.ErrDeadlock, outcome{"deadlock", true}},
	{weblocker.ErrReentrant, outcome{"reentrant", true}},
	{weblocker.ErrHoldEnded, outcome{"hold_ended", false}},
	{context.Canceled, outcome{"canceled", false}},
	{context.DeadlineExceeded, outcome{"deadline", true}},
}

func outcomeOf(e weblocker.Event) outcome {
	switch {
	case e.Kind == weblocker.EventAcquired:
		return outcome{"acquired", false}
	case e.Kind == weblocker.EventLost:
		return outcome{"lost", true}
	case e.Kind == weblocker.EventReleased && e.Err != nil:
		return outcome{"release_failed", false} // the work was protected
	case e.Kind == weblocker.EventReleased:
		return outcome{"released", false}
	}
	for _, r := range refusals {
		if errors.Is(e.Err, r.reason) {
			return r.outcome
		}
	}
	return invalid
}

func (s settings) describe(e weblocker.Event) []attribute.KeyValue {
	attrs := []attribute.KeyValue{text("weblock.namespace", e.Key.Namespace)}
	if s.hideIDs {
		return attrs
	}
	attrs = append(attrs, text("weblock.id", e.Key.ID))
	if e.Err != nil {
		attrs = append(attrs, text("weblock.error", e.Err.Error()))
	}
	return attrs
}

// blocker describes who was in the way of a call that gave up.
func blocker(err error) []attribute.KeyValue {
	var refusal *weblocker.AcquireError
	if !errors.As(err, &refusal) {
		return nil
	}
	attrs := []attribute.KeyValue{attribute.Int("weblock.queue_length", refusal.QueueLength)}
	if h := refusal.Holder; h != nil && h.Host != "" {
		attrs = append(attrs, text("weblock.holder.host", h.Host), attribute.Int("weblock.holder.pid", h.PID))
	}
	return attrs
}

const maxText = 1024 // the longest id

// text quotes as the locker's logs do. OTLP allows only UTF-8, and one bad
// string can cost a whole batch of spans.
func text(name, value string) attribute.KeyValue {
	if len(value) > maxText {
		value = value[:maxText] + "..."
	}
	if quoted := strconv.Quote(value); len(quoted) != len(value)+2 {
		value = quoted
	}
	return attribute.String(name, value)
}
