package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/weblocker"
)

// tokenVariable is the only way to give the program a hold token, since ps shows arguments to every user.
const tokenVariable = "WEBLOCK_TOKEN"

// The bounds of --for are checked before the wait, so that a mistake uses up no turn and no minimum hold.
const (
	minParking = 3 * time.Millisecond
	maxParking = 365 * 24 * time.Hour
)

// tokenFromEnvironment drops the line ending that a token picks up on its way through a file.
func tokenFromEnvironment() string { return strings.TrimSpace(os.Getenv(tokenVariable)) }

// requireToken returns the hold token that this command needs.
func requireToken() (string, error) {
	token := tokenFromEnvironment()
	if token == "" {
		return "", usageError("%s is not set: export the token that weblock acquire printed, or give the enclosing run --lend", tokenVariable)
	}
	return token, nil
}

// explainHoldEnded gives ErrHoldEnded its message and exit code, and leaves other errors alone.
func (a *app) explainHoldEnded(err error) error {
	if !errors.Is(err, weblocker.ErrHoldEnded) {
		return err
	}
	return fail(exitHoldEnded, "%s does not hold %s, so nothing was done: it is not this lock's token, or its hold "+
		"was finished, ran out or was released by force", tokenVariable, keyText(a.key))
}

// checkHoldTokenFlags refuses what cannot go with a hold token. what names the command or flag that needs one.
func (a *app) checkHoldTokenFlags(what string) error {
	switch {
	case a.quorum():
		return usageError("%s needs a hold token, and a quorum has none", what)
	case a.shared || a.given("limit"):
		return usageError("%s needs a hold token, which only an exclusive lock has: leave out --shared and --limit", what)
	case a.resume && a.given("min-hold"):
		return usageError("--resume keeps the minimum hold of whoever first took the lock: give --min-hold there")
	}
	return nil
}

func (a *app) acquire(ctx context.Context) error {
	switch {
	case !a.given("for"):
		return usageError("acquire needs --for TIME, after which the lock frees itself if nobody finishes it")
	case a.parkFor < minParking || a.parkFor > maxParking:
		return usageError("--for must be from %v to a year", minParking)
	}
	opts, err := a.lockOptions()
	if err = cmp.Or(err, a.checkHoldTokenFlags("acquire")); err != nil {
		return err
	}
	surviveBrokenPipe()
	waiting, endWait := untilSignal(ctx, catch(endingSignals))
	b, err := a.connect()
	if err != nil {
		return err
	}
	defer b.close()

	var token string
	lock, err := a.waitForLock(waiting, b, opts)
	if err == nil {
		token, err = lock.Park(ctx, a.parkFor)
	}
	if errors.Is(err, weblocker.ErrReleaseFailed) || errors.Is(err, weblocker.ErrLockLost) {
		err = fail(exitUnavailable, "the lock could not be parked: %w", err)
	}
	if err = cmp.Or(endWait(), err); err == nil {
		_, err = fmt.Println(token)
	}
	if err != nil && token != "" {
		a.undoParking(ctx, b, token)
	}
	return err
}

// undoParking frees a lock whose token has reached nobody, and which would otherwise stay taken for all of --for.
func (a *app) undoParking(ctx context.Context, b *backend, token string) {
	lock, err := b.Resume(ctx, a.key.Namespace, a.key.ID, token, weblocker.WithMaxWait(a.timeout))
	if err == nil {
		err = lock.Release(ctx)
	}
	if err != nil && !errors.Is(err, weblocker.ErrHoldEnded) {
		a.log.Warn("the lock may stay parked until --for has passed; weblock release frees it", "error", err)
	}
}

func (a *app) finish(ctx context.Context) error {
	token, err := requireToken()
	if err = cmp.Or(a.checkHoldTokenFlags("finish"), err); err != nil {
		return err
	}
	surviveBrokenPipe()
	waiting, endWait := untilSignal(ctx, catch(endingSignals))
	b, err := a.connect()
	if err != nil {
		return err
	}
	defer b.close()

	a.warnOfFinishInsideRun(waiting, b)
	defer a.explainPause("waiting for the work in " + keyText(a.key) + " to end").Stop()
	err = b.RunWithToken(waiting, a.key.Namespace, a.key.ID, token, releaseOwnLock,
		weblocker.WithMaxWait(time.Duration(a.wait)), weblocker.WithMeta(map[string]string{"command": "finish"}))
	interrupted := endWait()
	busy, _ := backport.AsType[*weblocker.AcquireError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, weblocker.ErrReleaseFailed), errors.Is(err, weblocker.ErrLockLost):
		return fail(exitUnavailable, "the hold may or may not have been finished; it is safe to try again: %w", err)
	case interrupted != nil:
		return interrupted
	case isBusy(err) && busy.Holder != nil:
		return fail(a.busyExitCode, "%s was not finished: %s is still at work in it, or was killed and its lease has yet to end; "+
			"try again, or give a longer --wait", keyText(a.key), callerAndMetaText(busy.Holder.Caller))
	}
	return a.explainHoldEnded(err)
}

// releaseOwnLock finishes a run by Release, whose error says if Redis was not told. RunWithToken would only log that.
func releaseOwnLock(ctx context.Context) error {
	lock, _ := weblocker.FromContext(ctx)
	if lock == nil {
		return weblocker.ErrLockLost
	}
	return lock.Release(ctx)
}
