package weblocker

import (
	"context"
	"log/slog"

	"github.com/weblock/weblock/internal/dispatch"
)

// A logger is the user's logger, made safe from a handler that panics. There is nowhere left
// to report that, and letting it through would strand a lock, or end the process from a timer.
type logger struct {
	custom *slog.Logger // nil for slog.Default, which may change
}

func (lg logger) get() *slog.Logger {
	if lg.custom == nil {
		return slog.Default()
	}
	return lg.custom
}

func (lg logger) write(ctx context.Context, level slog.Level, message string, attrs ...slog.Attr) {
	defer func() { _ = recover() }()
	lg.get().LogAttrs(ctx, level, message, attrs...)
}

func (lg logger) debugEnabled(ctx context.Context) bool {
	defer func() { _ = recover() }()
	return lg.get().Enabled(ctx, slog.LevelDebug)
}

func keyAttrs(key Key) []slog.Attr {
	return []slog.Attr{slog.String("namespace", printable(key.Namespace)), slog.String("id", printable(key.ID))}
}

// maxBackgroundLines wait for the log handler. Past that, new ones are dropped.
const maxBackgroundLines = 64

// A backgroundLog writes the log lines that belong to no call. They come from the subscription
// and the contention monitor, which a blocked log handler must not stop. It has a dispatcher
// of its own, so that blocked observers do not stop it either.
type backgroundLog struct {
	log        logger
	dispatcher *dispatch.Dispatcher
	queue      dispatch.Queue
}

func newBackgroundLog(log logger) *backgroundLog {
	return &backgroundLog{log: log, dispatcher: dispatch.New(1)}
}

// write never blocks.
func (bg *backgroundLog) write(level slog.Level, message string, attrs ...slog.Attr) {
	if bg.queue.Len() < maxBackgroundLines {
		bg.dispatcher.Add(&bg.queue, func() { bg.log.write(context.Background(), level, message, attrs...) })
		bg.dispatcher.Schedule(&bg.queue)
	}
}
