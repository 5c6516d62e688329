package batch

import (
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/backport"
)

// Parts of Redis's replies.
const (
	noCluster = "cluster support disabled"
	// Before a login, a long command gets this instead of NOAUTH, and its connection is closed.
	tooLongWithoutLogin = "Protocol error: unauthenticated"
)

// A setupError is a permanent fault whose fix is known.
type setupError struct {
	cause error
	fix   string
}

func (e *setupError) Error() string { return e.cause.Error() + "; " + e.fix }
func (e *setupError) Unwrap() error { return e.cause }

// WithFix turns err into a setupError if it shows that the client does not fit the server.
func (t *Transport) WithFix(err error) error {
	if _, done := backport.AsType[*setupError](err); done {
		return err
	}
	switch to, moved := redis.IsMovedError(err); {
	case replied(err, tooLongWithoutLogin), replied(err, "NOAUTH"):
		return &setupError{err, "the server wants a password, so give the client one (NOAUTH)"}
	case replied(err, noCluster):
		return &setupError{err, "the server is not a cluster, so use a plain client (redis.NewClient)"}
	case moved && t.routing == oneServer && to != Address(t.client): // the same name may lead to a new primary
		return &setupError{err, "the server is a cluster, so use a cluster client (redis.NewClusterClient)"}
	}
	return err
}

// addFixes applies WithFix to a batch. When Redis hangs up for want of a
// login, that is also why the rest of the batch got no reply.
func (t *Transport) addFixes(batch []*Call) {
	first := slices.IndexFunc(batch, func(c *Call) bool { return c.Fault != nil })
	if first < 0 {
		return
	}
	var hungUp error
	for _, c := range batch[first:] {
		if replied(c.Fault, tooLongWithoutLogin) {
			hungUp = c.Fault
		} else if hungUp != nil && brokenConnection(c.Fault) {
			c.Fault = hungUp
		}
		c.Fault = t.WithFix(c.Fault)
	}
}

// replied reports whether err is a reply from Redis that contains text.
func replied(err error, text string) bool {
	reply, ok := backport.AsType[redis.Error](err)
	return ok && strings.Contains(reply.Error(), text)
}
