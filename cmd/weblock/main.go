package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/store/redis/redisurl"
)

// An app is one invocation: what was asked, and where to report.
type app struct {
	invocation
	secrets secrets
	log     *slog.Logger
}

func main() {
	serveAsGuard()
	a, err := newApp(os.Args[1:])
	if err == nil {
		err = a.execute(context.Background())
	}
	a.exit(err)
}

// newApp returns an app that can report errors even when it returns one.
func newApp(args []string) (*app, error) {
	in, err := parseArgs(args)
	a := &app{invocation: in, secrets: secrets{redisurl.FindSecrets(in.urls)}}
	a.log = newLogger(a.secrets, in.verbose)
	redis.SetLogger(redisLog{a.log})
	return a, err
}

func (a *app) execute(ctx context.Context) (err error) {
	switch {
	case a.help:
		_, err = fmt.Print(helpFor(a.command))
	case a.version:
		_, err = fmt.Println("weblock", version(), runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH)
	default:
		err = a.command.run(a, ctx)
	}
	return err
}

func (a *app) exit(err error) {
	if signalled, ok := backport.AsType[bySignal](err); ok {
		signalled.raise()
	}
	if _, quiet := backport.AsType[quietExit](err); err != nil && !quiet {
		a.log.Error(err.Error())
	}
	os.Exit(a.exitCode(err))
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(unknown)"
}
