package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/weblocker"
)

const (
	fenceVariable = "WEBLOCK_FENCE"
	// explainPauseAfter is how long a wait lasts before a person at a terminal is told of it.
	explainPauseAfter = time.Second
)

func (a *app) run(ctx context.Context) error {
	surviveBrokenPipe()
	opts, err := a.lockOptions()
	if err = cmp.Or(err, a.checkRunFlags()); err != nil {
		return err
	}
	// A command that is not there must not use up a turn, or a minimum hold.
	path, err := exec.LookPath(a.argv[0])
	if err != nil {
		return startError(err)
	}
	signals := catch(forwardedSignals)
	waiting, endWait := untilSignal(ctx, signals)
	b, err := a.connect()
	if err != nil {
		return err
	}
	defer b.close()

	lock, err := a.waitForLock(waiting, b, opts)
	if interrupted := endWait(); interrupted != nil {
		err = interrupted
	}
	if lock == nil {
		return err
	}
	if err == nil {
		err = a.runHolding(ctx, lock, path, signals)
	}
	return a.releaseAfter(ctx, lock, err)
}

func (a *app) checkRunFlags() error {
	switch {
	case a.resume:
		_, err := requireToken()
		return cmp.Or(a.checkHoldTokenFlags("--resume"), err)
	case a.lend:
		return a.checkHoldTokenFlags("--lend")
	}
	return nil
}

func (a *app) lockOptions() ([]weblocker.LockOption, error) {
	meta := make(map[string]string)
	if len(a.argv) > 0 {
		meta["command"] = filepath.Base(a.argv[0]) // only the program's name: its arguments may hold secrets
	}
	for _, pair := range a.meta {
		name, text, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, usageError("--meta takes NAME=TEXT")
		}
		meta[name] = text
	}
	if a.grace < 0 {
		return nil, usageError("--grace is negative")
	}
	if a.maxHold <= 0 {
		return nil, usageError(`--max-hold must be positive, or "forever"`)
	}
	opts := []weblocker.LockOption{
		weblocker.WithTTL(a.ttl),
		weblocker.WithAutoRenew(a.renewalLimit()),
		weblocker.WithMaxWait(time.Duration(a.wait)),
		weblocker.WithMinHold(a.minHold),
		weblocker.WithMeta(meta),
	}
	if a.shared {
		opts = append(opts, weblocker.WithShared())
	}
	if a.given("limit") {
		opts = append(opts, weblocker.WithLimit(a.limit))
	}
	return opts, nil
}

// renewalLimit returns how long the lease is renewed: --max-hold, plus the time that it
// takes to stop the job. After that the lease runs out, even if the job cannot be killed
// or this program is blocked on its stderr.
func (a *app) renewalLimit() time.Duration {
	limit := time.Duration(a.maxHold)
	for _, more := range []time.Duration{a.grace, killTimeout} {
		limit += min(more, weblocker.Forever-limit)
	}
	return limit
}

// waitForLock queues for the lock, or with --resume joins its hold.
func (a *app) waitForLock(ctx context.Context, b *backend, opts []weblocker.LockOption) (*weblocker.Lock, error) {
	if a.resume {
		lock, err := b.Resume(ctx, a.key.Namespace, a.key.ID, tokenFromEnvironment(), opts...)
		return lock, a.explainHoldEnded(err)
	}
	a.warnOfOwnHold(ctx, b)
	if !a.quorum() {
		opts = append(opts, weblocker.WithFencing())
	}
	defer a.explainPause("waiting for " + keyText(a.key)).Stop()
	return b.Acquire(ctx, a.key.Namespace, a.key.ID, opts...)
}

// explainPause logs the message after a second, unless the timer is stopped first. It
// does so only on a terminal, because cron mails any output.
func (a *app) explainPause(message string) *time.Timer {
	return time.AfterFunc(explainPauseAfter, func() {
		if isTerminal(os.Stderr) {
			a.log.Info(message)
		}
	})
}

func (a *app) runHolding(ctx context.Context, lock *weblocker.Lock, path string, signals <-chan os.Signal) error {
	env := environment(lock)
	if a.lend {
		token, err := lock.HoldToken(ctx)
		if err != nil {
			return fail(exitUnavailable, "the command did not run: the lock could not be lent: %w", err)
		}
		env = append(withoutVariable(env, tokenVariable), tokenVariable+"="+token)
	}
	if lock.Validity() <= a.stopMargin() {
		return fail(exitUnavailable, "the command did not run: the lease ended too soon; try a longer --ttl")
	}
	j, err := startJob(path, a.argv, env, a.log)
	if err != nil {
		return startError(err)
	}
	defer j.close()
	return a.supervise(j, lock, signals)
}

// environment returns the command's environment. It drops the fencing token of an
// enclosing run, which belongs to another lock.
func environment(lock *weblocker.Lock) []string {
	env := withoutVariable(withoutVariable(os.Environ(), fenceVariable), enclosingVariable)
	env = append(env, enclosingVariable+"="+strings.Join(append(enclosingDigests(), valueDigest(lock.Value())), " "))
	if fence, ok := lock.Fence(); ok {
		env = append(env, fenceVariable+"="+strconv.FormatInt(fence, 10))
	}
	return env
}

func withoutVariable(env []string, name string) []string {
	return slices.DeleteFunc(env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
}

func startError(err error) error {
	status := exitCannotRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		status = exitNotFound
	}
	return fail(status, "the command did not run: %w", err)
}

// releaseAfter releases the lock. It returns outcome, unless the command ran and the
// lock was lost: that matters more than the command's own exit code.
func (a *app) releaseAfter(ctx context.Context, lock *weblocker.Lock, outcome error) error {
	var err error
	if a.resume {
		_, err = lock.Park(ctx, 0) // Release would end the parking, which later steps need
	} else {
		err = lock.Release(ctx)
	}
	_, ran := backport.AsType[commandRan](outcome)
	switch {
	case errors.Is(err, weblocker.ErrLockLost) && ran:
		return err
	case errors.Is(err, weblocker.ErrReleaseFailed):
		a.log.Warn("the lock may stay taken until its TTL ends", "error", err)
	}
	return outcome
}
