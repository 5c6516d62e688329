package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"

	"github.com/lmittmann/tint"
	"golang.org/x/term"
)

// newLogger returns the only way by which errors reach the user. It scrubs all
// text, since tint lets escape sequences through.
func newLogger(sec secrets, verbose bool) *slog.Logger {
	level := slog.LevelInfo
	if verbose {
		level = slog.LevelDebug
	}
	return slog.New(tint.NewHandler(os.Stderr, &tint.Options{
		Level:   level,
		NoColor: !isTerminal(os.Stderr) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" || runtime.GOOS == "windows",
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			switch kind := attr.Value.Kind(); {
			case attr.Key == slog.TimeKey && !verbose:
				return slog.Attr{}
			case attr.Key == slog.MessageKey: // named, because run shares stderr with its command
				return slog.String(attr.Key, "weblock: "+sec.scrub(strings.TrimPrefix(attr.Value.String(), "weblock: ")))
			case attr.Key != slog.LevelKey && (kind == slog.KindString || kind == slog.KindAny):
				return slog.String(attr.Key, sec.scrub(attr.Value.String()))
			}
			return attr
		},
	}))
}

// libraryLog is the locker's logger. What it would warn of, the commands report themselves.
func (a *app) libraryLog() *slog.Logger {
	if a.verbose {
		return a.log
	}
	return slog.New(slog.DiscardHandler)
}

// redisLog takes the place of go-redis's logger, which writes straight to stderr.
type redisLog struct{ log *slog.Logger }

func (r redisLog) Printf(ctx context.Context, format string, args ...any) {
	r.log.DebugContext(ctx, fmt.Sprintf(format, args...))
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
