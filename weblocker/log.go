package weblocker

import (
	"context"
	"log/slog"
)

func (s *lockerOptions) logger() *slog.Logger {
	if s.customLogger == nil {
		return slog.Default()
	}
	return s.customLogger
}

// log survives a handler that panics. There is nowhere left to report that, and
// letting it through would strand a lock, or end the process from a timer.
func (s *lockerOptions) log(ctx context.Context, level slog.Level, message string, attrs ...slog.Attr) {
	defer func() { _ = recover() }()
	s.logger().LogAttrs(ctx, level, message, attrs...)
}

func (s *lockerOptions) logsDebug(ctx context.Context) bool {
	defer func() { _ = recover() }()
	return s.logger().Enabled(ctx, slog.LevelDebug)
}

// warning reports whether the event is one that an operator should always see.
func (e *Event) warning() bool {
	return e.Kind == EventSlow || e.Kind == EventLost || e.Kind == EventReleased && e.Err != nil
}

func (c *call) logEvent(e Event) {
	level, message := slog.LevelDebug, "weblock: "+e.Kind.String()
	attrs := append(keyAttrs(e.Key), slog.Uint64("serial", e.Serial), slog.Duration("waited", e.Waited), slog.Int("attempts", e.Attempts))
	if e.Held > 0 {
		attrs = append(attrs, slog.Duration("held", e.Held))
	}
	if e.Holder != "" {
		attrs = append(attrs, slog.String("holder", printable(e.Holder)))
	}
	if e.Err != nil {
		attrs = append(attrs, slog.Any("error", e.Err))
	}
	if e.warning() {
		level = slog.LevelWarn
		attrs = append(attrs, slog.String("caller", c.site.Location(c.ctx)))
		switch e.Kind {
		case EventSlow:
			message = "weblock: slow holder"
		case EventLost:
			message = "weblock: lock lost"
		default:
			message = "weblock: release failed"
		}
	}
	c.core.log(c.ctx, level, message, attrs...)
}

func keyAttrs(key Key) []slog.Attr {
	return []slog.Attr{slog.String("namespace", printable(key.Namespace)), slog.String("id", printable(key.ID))}
}

// ReportUnlocked logs and counts work that goes ahead without its lock, because
// of cause. It is for code that chooses to fail open while Redis is unavailable.
func (l *WebLocker) ReportUnlocked(ctx context.Context, namespace, id string, cause error) {
	c := l.core
	if c.metrics != nil {
		c.metrics.forNamespace(namespace).unlocked.Inc()
	}
	c.log(ctx, slog.LevelWarn, "weblock: running without the lock", append(keyAttrs(Key{namespace, id}), slog.Any("error", cause))...)
}

func (c *core) reportEviction(ctx context.Context, key Key, value string) {
	if c.metrics != nil {
		c.metrics.forNamespace(key.Namespace).evictions.Inc()
	}
	c.log(ctx, slog.LevelWarn, "weblock: evicted a holder", append(keyAttrs(key), slog.String("holder", printable(value)))...)
}
