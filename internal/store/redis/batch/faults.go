package batch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/wire"
)

var (
	errBacklog = errors.New("too many requests are waiting for Redis")
	errUnsent  = fmt.Errorf("%w: the request was never sent", wire.ErrNoAnswer)
)

// permanentReplies are found anywhere in the text, because Redis 6 wraps the
// errors of a script in its own words.
var permanentReplies = []string{
	"WRONGPASS", "NOAUTH", "NOPERM", "WRONGTYPE", "CROSSSLOT",
	"invalid password", "without any password configured", "DB index is out of range",
	"SELECT is not allowed", "unknown command", "Unknown Redis command",
	"The user executing the script", "ACL failure",
}

// Permanent reports whether err will repeat until somebody fixes the setup.
func Permanent(err error) bool {
	if _, bad := backport.AsType[*tls.CertificateVerificationError](err); bad || errors.Is(err, redis.ErrClosed) {
		return true
	}
	if _, known := backport.AsType[*setupError](err); known {
		return true
	}
	return slices.ContainsFunc(permanentReplies, func(text string) bool { return replied(err, text) })
}

// unsent reports whether the request that failed with err never left.
func unsent(err error) bool {
	if op, ok := backport.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return true
	}
	return errors.Is(err, errUnsent) || errors.Is(err, errBacklog) || errors.Is(err, redis.ErrClosed)
}

// Unanswered reports whether err leaves it open that Redis's replies get through.
func Unanswered(err error) bool {
	_, answered := backport.AsType[redis.Error](err)
	return err != nil && !answered
}

// brokenConnection reports whether another connection might do better at once.
func brokenConnection(err error) bool {
	if op, ok := backport.AsType[*net.OpError](err); ok {
		return op.Op != "dial" && !op.Timeout()
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe)
}

// OwnError keeps our own timeouts from passing for the end of a caller's context.
func OwnError(err error) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return fmt.Errorf("%w: %s", wire.ErrNoAnswer, err.Error())
	}
	return err
}

// CrossesSlots reports whether a command was refused for naming keys of different servers.
func CrossesSlots(err error) bool { return replied(err, "CROSSSLOT") || replied(err, "same slot") }
