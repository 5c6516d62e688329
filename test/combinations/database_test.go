package combinations

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

//go:embed testdata/clock.lua
var clockScript string

// plainCommand runs a command that is no script, so that it too is on the virtual clock.
const plainCommand = `return redis.call(unpack(ARGV))`

const quorumSize = 3

// A realRedis is one redis-server that all of a test's runs use in turn. Each of its
// databases stands for one server.
//
// Its connections are made outside any synctest bubble. A goroutine that waits for a
// socket is not idle to synctest, so a command takes no virtual time.
type realRedis struct {
	mu        sync.Mutex // guards the rest
	databases [quorumSize]*redis.Conn
	wrapped   map[string]string // from a script's digest to that of the same script inside clockScript
}

func startRedis(t *testing.T) *realRedis {
	addr := redistest.Start(t).Addr
	r := &realRedis{wrapped: make(map[string]string)}
	for i := range r.databases {
		const noDeadline = -2 // a deadline would be read from the virtual clock
		client := redis.NewClient(&redis.Options{Addr: addr, DB: i, Protocol: 2, ReadTimeout: noDeadline, WriteTimeout: noDeadline})
		t.Cleanup(func() { _ = client.Close() })
		r.databases[i] = client.Conn()
		redistest.Must(t, r.databases[i].Ping(t.Context()).Err())
	}
	return r
}

func (r *realRedis) flush() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.databases[0].FlushAll(context.Background()).Err()
}

// lacksScript reports whether the command names a script that has never been sent in full.
func (r *realRedis) lacksScript(args []string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return args[0] == "evalsha" && r.wrapped[args[1]] == ""
}

var plainCommandDigest = redis.NewScript(plainCommand).Hash()

// A message is one that a command has published.
type message struct{ channel, payload string }

// execute runs one command on the virtual clock of a run that began at start.
func (r *realRedis) execute(database int, start time.Time, args []string) (reply any, published []message, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var digest, source string
	var rest []string // the number of keys, the keys and the other arguments
	switch args[0] {
	case "evalsha":
		digest, rest = args[1], args[2:]
	case "eval":
		digest, source, rest = redis.NewScript(args[1]).Hash(), args[1], args[2:]
	default:
		digest, source = plainCommandDigest, plainCommand
		rest = append([]string{"1", args[1], strings.ToUpper(args[0])}, args[1:]...)
	}
	ctx, conn := context.Background(), r.databases[database]
	if r.wrapped[digest] == "" {
		if r.wrapped[digest], err = conn.ScriptLoad(ctx, strings.Replace(clockScript, "--[[SCRIPT]]", source, 1)).Result(); err != nil {
			return nil, nil, err
		}
	}
	command := append(make([]any, 0, len(rest)+4), "evalsha", r.wrapped[digest])
	for _, arg := range rest {
		command = append(command, arg)
	}
	both, err := conn.Do(ctx, append(command, time.Now().UnixMicro(), time.Since(start).Milliseconds())...).Slice()
	if err != nil {
		return nil, nil, err
	}
	for flat := both[0].([]any); len(flat) > 0; flat = flat[2:] {
		published = append(published, message{flat[0].(string), flat[1].(string)})
	}
	return both[1], published, nil
}

// keysAt lists the keys that a database will still have at a time of the run, if nothing more is sent.
func (r *realRedis) keysAt(database int, at time.Duration) ([]string, error) {
	const script = `
		local left = {}
		for _, key in ipairs(redis.call('KEYS', '*')) do
			local ms = redis.call('PTTL', key)
			if ms == -1 or ms > tonumber(ARGV[1]) then left[#left + 1] = key end
		end
		return left`
	reply, _, err := r.execute(database, time.Now(), []string{"eval", script, "0", strconv.FormatInt(at.Milliseconds(), 10)})
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, key := range reply.([]any) {
		keys = append(keys, fmt.Sprint(key))
	}
	return keys, nil
}
