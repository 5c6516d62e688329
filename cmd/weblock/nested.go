package main

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/weblock/weblock/internal/wire"
	"github.com/weblock/weblock/weblocker"
)

// enclosingVariable has a digest of the value of each lock that an enclosing run holds,
// separated by spaces. A value is unique, so the same name on another server, or a lock
// that has since changed hands, never matches.
const enclosingVariable = "WEBLOCK_ENCLOSING"

func enclosingDigests() []string { return strings.Fields(os.Getenv(enclosingVariable)) }

// valueDigest is the same before and after the hold gets a hold token.
func valueDigest(value string) string { return wire.Digest(wire.WithoutHold(value)) }

// warnOfOwnHold says so if this process is about to wait for a hold of its own: that of an
// enclosing run, or the one whose token it was given. Such a wait usually lasts until its
// limit. It still goes ahead, since a process that has left the run's group does get its turn.
func (a *app) warnOfOwnHold(ctx context.Context, b *backend) {
	token := tokenFromEnvironment()
	if token == "" && len(enclosingDigests()) == 0 {
		return
	}
	lock, err := b.Inspect(ctx, a.key.Namespace, a.key.ID)
	if err != nil || !lock.Held() {
		return // the wait reports any error
	}
	_, holdDigest, _ := wire.ParseHold(lock.Holders[0].Value)
	switch {
	case holdDigest == wire.Digest(token):
		a.log.Warn(keyText(a.key) + " is held for the token in " + tokenVariable + ", so this waits for its own hold; " +
			"to join that hold, use weblock run --resume")
	case !a.blockedByEnclosingRun(lock):
	case lock.Mode == weblocker.ModeExclusive && !a.quorum():
		a.log.Warn(keyText(a.key) + " is held by an enclosing weblock run, so this waits for its own parent; " +
			"to join that hold, give the outer run --lend, and use weblock run --resume here")
	default:
		a.log.Warn(keyText(a.key) + " is held by an enclosing weblock run, so this waits for its own parent; " +
			"take the lock only once, in the outer run")
	}
}

// warnOfFinishInsideRun says so if finish is about to wait for an enclosing run to leave the hold.
func (a *app) warnOfFinishInsideRun(ctx context.Context, b *backend) {
	if len(enclosingDigests()) == 0 {
		return
	}
	if lock, _ := b.Inspect(ctx, a.key.Namespace, a.key.ID); enclosingHolders(lock) > 0 { // the wait reports any error
		a.log.Warn(keyText(a.key) + " is held by an enclosing weblock run, so this waits for its own parent; finish the hold after that run")
	}
}

// blockedByEnclosingRun reports whether the lock cannot be had until an enclosing run has ended.
func (a *app) blockedByEnclosingRun(lock weblocker.LockInfo) bool {
	enclosing := enclosingHolders(lock)
	switch {
	case a.shared && lock.Mode == weblocker.ModeShared:
		return false
	case a.limit > 1 && lock.Mode == weblocker.ModeLimited:
		return enclosing >= a.limit
	}
	return enclosing > 0
}

// enclosingHolders counts the lock's holders that are runs around this process.
func enclosingHolders(lock weblocker.LockInfo) (n int) {
	digests := enclosingDigests()
	for _, h := range lock.Holders {
		if slices.Contains(digests, valueDigest(h.Value)) {
			n++
		}
	}
	return n
}
