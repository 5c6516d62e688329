package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/store/redis/redisurl"
	"github.com/weblock/weblock/internal/wire"
)

// A probe is a request that writes nothing as long as the check's keys do not exist.
// Redis checks permissions before it checks arguments or redirects to another
// node, so any error but a refusal means that the command is allowed.
type probe []any

// lockProbes has the commands that every lock needs.
func (sc *serverCheck) lockProbes() []probe {
	queue, _ := wire.HelperKeys(sc.prefix, sc.key)
	return []probe{
		{"eval", "return 0", 0},
		{"evalsha", strings.Repeat("0", 40), 0},
		{"time"},
		{"set", sc.key, "", "xx"},
		{"get", sc.key},
		{"del", sc.key},
		{"exists", sc.key},
		{"pexpire", sc.key, 1},
		{"pttl", sc.key},
		{"hset", queue, "field", "value", "unpaired"},
		{"hdel", queue, ""},
		{"hgetall", queue},
	}
}

// groupProbes has what shared and limited locks need besides. A quorum has none.
func (sc *serverCheck) groupProbes() []probe {
	if sc.quorum() {
		return nil
	}
	_, group := wire.HelperKeys(sc.prefix, sc.key)
	return []probe{
		{"zadd", group, "xx", 0, ""},
		{"zcard", group},
		{"zrange", group, 0, 0},
		{"zrem", group, ""},
		{"zremrangebyscore", group, 0, 0},
		{"zscore", group, ""},
	}
}

func (sc *serverCheck) checkACL(ctx context.Context) finding {
	var lost, rules []string
	for i, feature := range []struct {
		name   string
		probes []probe
	}{
		{"take locks", sc.lockProbes()},
		{"take shared or limited locks", sc.groupProbes()},
		{"list locks", []probe{{"scan", 0, "match", "", "count", 1}}},
	} {
		missing, err := sc.missingRules(ctx, feature.probes)
		if err != nil {
			return newFinding(statusFailed, "%v", err)
		}
		if len(missing) > 0 {
			lost, rules = append(lost, feature.name), append(rules, missing...)
			sc.forbidden = sc.forbidden || i == 0
			sc.sharingForbidden = sc.sharingForbidden || i == 1
		}
	}
	slices.Sort(rules)
	fix := allow(strings.Join(slices.Compact(rules), " ")) + ", and undo any rename-command."
	switch {
	case sc.forbidden:
		return newFinding(statusFailed, "this user cannot take locks").withFix(fix)
	case len(lost) > 0:
		return newFinding(statusWarning, "this user cannot %s", strings.Join(lost, ", nor ")).withFix(fix)
	}
	return newFinding(statusOK, "every command that locks need is allowed")
}

// allow begins the text of the fix for missing ACL rules.
func allow(rules string) string {
	return "Give the user " + rules + ", with ACL SETUSER or in a managed service's access control"
}

// missingRules returns the ACL rules that would let the refused probes pass.
func (sc *serverCheck) missingRules(ctx context.Context, probes []probe) (rules []string, err error) {
	for _, p := range probes {
		switch err := sc.send(ctx, p...).Err(); {
		case err == nil:
		case !redisurl.IsReply(err):
			return nil, err
		case redis.IsPermissionError(err) && strings.Contains(err.Error(), "to access"):
			rules = append(rules, "~"+sc.pattern())
		case redis.IsPermissionError(err) || strings.Contains(err.Error(), "unknown command"):
			rules = append(rules, fmt.Sprint("+", p[0]))
		}
	}
	return rules, nil
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// pattern matches the keys and channels under the prefix.
func (sc *serverCheck) pattern() string { return globEscaper.Replace(sc.prefix) + "*" }

func (sc *serverCheck) checkPubSub(ctx context.Context) finding {
	if err := sc.echo(ctx); err != nil {
		return newFinding(statusWarning, "waiters must poll, and a freed holder finds out only when it renews: %v", err).
			withFix(allow("&"+sc.pattern()+" +subscribe +publish +ping") + ", and let any proxy pass pub/sub.")
	}
	return newFinding(statusOK, "a message came back")
}

// echo uses a channel as a locker does.
func (sc *serverCheck) echo(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*sc.timeout)
	defer cancel()
	channel := wire.Channel(sc.prefix, rand.Text())
	sub := sc.client.Subscribe(ctx)
	defer sub.Close()
	for _, send := range []func() error{
		func() error { return sub.Subscribe(ctx, channel) },
		func() error { return sc.send(ctx, "publish", channel, "echo").Err() },
		func() error { return sub.Ping(ctx) },
	} {
		if err := send(); err != nil {
			return err
		}
		if _, err := sub.ReceiveTimeout(ctx, sc.timeout); err != nil {
			return err
		}
	}
	return nil
}
