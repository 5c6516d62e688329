package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/protocol"
)

// lockProbes has a request for each command that locks need, in a form that
// writes nothing while key and helper do not exist. Redis checks permissions
// before it checks arguments or redirects to another node, so any other error
// means yes.
func lockProbes(key, helper string) [][]any {
	return [][]any{
		{"eval", "return 0", 0},
		{"evalsha", strings.Repeat("0", 40), 0},
		{"time"},
		{"set", key, "", "xx"},
		{"get", key},
		{"del", key},
		{"exists", key},
		{"pexpire", key, 1},
		{"pttl", key},
		{"hset", helper, "field", "value", "unpaired"},
		{"hdel", helper, ""},
		{"hgetall", helper},
		{"hkeys", helper},
		{"zadd", helper, "xx", 0, ""},
		{"zcard", helper},
		{"zrange", helper, 0, 0},
		{"zrem", helper, ""},
		{"zremrangebyscore", helper, 0, 0},
		{"zscore", helper, ""},
	}
}

func refused(err error) bool {
	return err != nil && (redis.IsPermissionError(err) || strings.Contains(err.Error(), "unknown command"))
}

func (e *exam) checkACL(ctx context.Context) finding {
	helper, _ := protocol.HelperKeys(e.prefix, e.key)
	var missing []string
	for _, probe := range lockProbes(e.key, helper) {
		err := e.ask(ctx, probe...).Err()
		switch {
		case err != nil && !isReply(err):
			return found(statusFailed, "%v", err)
		case !refused(err):
		case strings.Contains(err.Error(), "to access"):
			missing = append(missing, "~"+e.pattern())
		default:
			missing = append(missing, fmt.Sprint("+", probe[0]))
		}
	}
	if e.forbidden = len(missing) > 0; e.forbidden {
		slices.Sort(missing)
		rules := strings.Join(slices.Compact(missing), " ")
		return found(statusFailed, "this user lacks %s", rules).fix("ACL SETUSER <user> " + rules + ", and undo any rename-command.")
	}
	if refused(e.ask(ctx, "scan", 0, "match", "", "count", 1).Err()) {
		return found(statusWarning, "locks work, but this user cannot list them").fix("ACL SETUSER <user> +scan")
	}
	return found(statusOK, "every command that locks need is allowed")
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// pattern matches the keys and channels under the prefix.
func (e *exam) pattern() string { return globEscaper.Replace(e.prefix) + "*" }

func (e *exam) checkPubSub(ctx context.Context) finding {
	if err := e.echo(ctx); err != nil {
		return found(statusWarning, "waiters must poll, and a freed holder hears only when it renews: %v", err).
			fix("ACL SETUSER <user> &" + e.pattern() + " +subscribe +publish +ping, and let any proxy pass pub/sub.")
	}
	return found(statusOK, "a message came back")
}

// echo uses a channel as a locker does.
func (e *exam) echo(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*e.timeout)
	defer cancel()
	channel := protocol.Channel(e.prefix, rand.Text())
	sub := e.client.Subscribe(ctx)
	defer sub.Close()
	for _, send := range []func() error{
		func() error { return sub.Subscribe(ctx, channel) },
		func() error { return e.ask(ctx, "publish", channel, "echo").Err() },
		func() error { return sub.Ping(ctx) },
	} {
		if err := send(); err != nil {
			return err
		}
		if _, err := sub.ReceiveTimeout(ctx, e.timeout); err != nil {
			return err
		}
	}
	return nil
}
