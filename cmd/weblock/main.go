// Command weblock shows, frees and takes the locks of package weblocker, and
// checks that Redis is fit to keep them. Run "weblock --help" for its commands.
//
// # How it works
//
// main parses the command line into an app (args.go, flags.go), and calls the method that
// the table in commands.go names. That method opens an ordinary locker (connect.go), and
// returns an error, from which exit.go derives the exit code. Every message goes through
// the logger of log.go, which removes passwords and control characters.
//
//   - list and show read locks (inspect.go), and print them as text or JSON.
//   - release shows the holders, asks, and evicts each by its value (release.go).
//   - doctor checks each primary without writing (doctor_server.go, doctor_acl.go), and
//     then takes a real lock (doctor_locks.go).
//   - run waits for the lock (run.go), and starts the command as a job, which is a process
//     group, or on Windows a job object (job_*.go). A supervisor stops the job before the
//     lease can end, and keeps the lock until the whole job has ended (supervise.go). On
//     Unix the job borrows the terminal (terminal_unix.go), and a guard process kills the
//     job if weblock itself is killed (guard_unix.go).
//   - acquire, run --resume and finish carry one hold across several processes, by its hold
//     token (holdtoken.go). A caller that is about to wait for its own hold is warned (nested.go).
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
