package main

import (
	"errors"
	"fmt"
	"strconv"
	"syscall"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/store/redis/redisurl"
	"github.com/weblock/weblock/weblocker"
)

// The codes from 64 to 77 are in the range of sysexits.h, which few commands
// use for themselves. Those from 126 are the shell's.
const (
	exitFailure     = 1
	exitUsage       = 64
	exitUnavailable = 69
	exitBusy        = 75
	exitLost        = 76
	exitHoldEnded   = 77
	exitCannotRun   = 126
	exitNotFound    = 127
	exitSignalBase  = 128
)

// A coded error chooses its own exit code.
type coded interface {
	error
	code() int
}

// A quietExit is an exit for which no message is printed.
type quietExit interface {
	coded
	quiet()
}

// A failure is a message and an exit code.
type failure struct {
	error
	status int
}

func (fl failure) code() int { return fl.status }

func fail(status int, format string, args ...any) error {
	return failure{fmt.Errorf(format, args...), status}
}

func usageError(format string, args ...any) error { return fail(exitUsage, format, args...) }

// byStatus ends the program with this code.
type byStatus int

func (bs byStatus) Error() string { return "exit status " + strconv.Itoa(int(bs)) }
func (bs byStatus) code() int     { return int(bs) }
func (byStatus) quiet()           {}

// bySignal ends the program because this signal ended the command or the wait.
type bySignal struct {
	signal syscall.Signal
	typed  bool // it came from a terminal that only the command was listening to
}

func (by bySignal) Error() string { return "signal: " + by.signal.String() }
func (by bySignal) code() int     { return exitSignalBase + int(by.signal) }
func (bySignal) quiet()           {}

func isBusy(err error) bool {
	return errors.Is(err, weblocker.ErrTimeout) || errors.Is(err, weblocker.ErrLocked)
}

func (o *options) exitCode(err error) int {
	if c, ok := backport.AsType[coded](err); ok {
		return c.code()
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, weblocker.ErrLockLost):
		return exitLost
	case isBusy(err):
		return o.busyExitCode
	case errors.Is(err, redisurl.ErrMisnamed):
		return exitUsage
	case errors.Is(err, weblocker.ErrUnavailable):
		return exitUnavailable
	case errors.Is(err, weblocker.ErrInvalidKey), errors.Is(err, weblocker.ErrInvalidOption), errors.Is(err, errors.ErrUnsupported):
		return exitUsage
	}
	return exitFailure
}
