package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/store/memory/memstore"
	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/wire"
)

// This file puts the scripts and their model behind one interface, on a clock
// that only the test moves.

const (
	prefix   = "lock:web:"
	epoch    = memstore.Micros(1_800_000_000_000_000)
	stretch  = 10_000_000 // see testdata/clock.lua
	clockKey = "test:clock"
	logKey   = "test:log"
	// longPath is logged by a step script that has got past its shortcuts.
	longPath = "long path"
)

// A locker is the sender of a request.
type locker struct {
	id    string
	turns wire.ForeignTurns
	born  wire.Time // its clock at the epoch
}

func (lk locker) channel() string { return wire.Channel(prefix, lk.id) }

func (lk locker) clock(now memstore.Micros) wire.Time {
	return lk.born.Add(time.Duration(now-epoch) * time.Microsecond)
}

// A testStore is the scripts on a real Redis, or memstore.
type testStore interface {
	// reset empties the store, and sets its clock to the epoch.
	reset()
	setClock(now memstore.Micros)
	// apply runs requests as one batch, in any order, and returns what they published.
	apply(from locker, requests ...*wire.Request) ([]wire.Outcome, []memstore.Post)
	setNX(key, value string, ttl time.Duration)
	del(key string)
	inspect(key string) wire.State
	// dump is in the form of [memstore.Store.Dump].
	dump(key string) string
}

type modelStore struct {
	memstore.Store
	now memstore.Micros
}

func (ms *modelStore) reset()                       { *ms = modelStore{now: epoch} }
func (ms *modelStore) setClock(now memstore.Micros) { ms.now = now }

func (ms *modelStore) apply(from locker, requests ...*wire.Request) (outcomes []wire.Outcome, posts []memstore.Post) {
	for _, r := range requests {
		o, p := ms.Apply(ms.now, memstore.Sender{Prefix: prefix, Channel: from.channel(), Turns: from.turns, Sent: from.clock(ms.now)}, r)
		outcomes, posts = append(outcomes, o), append(posts, p...)
	}
	return outcomes, posts
}

func (ms *modelStore) setNX(key, value string, ttl time.Duration) { ms.SetNX(ms.now, key, value, ttl) }
func (ms *modelStore) del(key string)                             { ms.Delete(ms.now, key) }
func (ms *modelStore) inspect(key string) wire.State              { return ms.Inspect(ms.now, key) }
func (ms *modelStore) dump(key string) string                     { return ms.Dump(ms.now, key) }

var (
	//go:embed testdata/clock.lua
	clockLua string
	//go:embed testdata/look.lua
	lookLua string

	prelude = fmt.Sprintf("local EPOCH, STRETCH, CLOCK, LOG = %d, %d, %q, %q\n%s", epoch/1000, stretch, clockKey, logKey, clockLua)
	// lookScript first sets the clock to its argument.
	lookScript = redis.NewScript(fmt.Sprintf("redis.call('SET', %q, ARGV[1])\n%s%s", clockKey, prelude, lookLua))
)

type scriptStore struct {
	t       *testing.T
	admin   *redis.Client
	client  *redis.Client // the lockers', with the store as its hook
	servers map[locker]*Server
	now     memstore.Micros
	full    bool // the server is out of memory during each batch

	keys     map[string]string // by name, what dump prints after the key's kind
	longPath bool              // whether the last batch got past the shortcuts
	shas     sync.Map          // a script's digest with the prelude, by its digest without
}

// newScriptStore starts a server, whose ACL for the lockers has these rules added.
func newScriptStore(t *testing.T, acl ...any) *scriptStore {
	server := redistest.Start(t)
	redistest.Must(t, server.Do(append([]any{"acl", "setuser", "locker", "on", ">secret", "~*", "&*", "+@all"}, acl...)...).Err())
	ss := &scriptStore{t: t, servers: make(map[locker]*Server)}
	ss.admin = server.Client(func(o *redis.Options) { o.ReadTimeout = time.Minute })
	ss.client = server.Client(func(o *redis.Options) { o.Username, o.Password, o.ReadTimeout = "locker", "secret", time.Minute })
	ss.client.AddHook(ss)
	ss.reset()
	return ss
}

func (ss *scriptStore) reset() {
	redistest.Must(ss.t, ss.admin.FlushAll(ss.t.Context()).Err())
	ss.setClock(epoch)
}

func (ss *scriptStore) setClock(now memstore.Micros) {
	ss.now = now
	ss.look()
}

// look reads every key, and returns what has been published since it last did.
func (ss *scriptStore) look() (posts []memstore.Post) {
	reply, err := lookScript.Run(ss.t.Context(), ss.admin, nil, int64(ss.now)).Result()
	redistest.Must(ss.t, err)
	in := readList(reply)
	ss.keys, ss.longPath = make(map[string]string), false
	for log := in.list(); log.more(); {
		entry := log.string()
		channel, text, _ := strings.Cut(entry, " ")
		switch m, ok := wire.ParseMessage(text); {
		case entry == longPath:
			ss.longPath = true
		case !ok || m.String() != text:
			ss.t.Fatalf("a script published %q", entry)
		default:
			posts = append(posts, memstore.Post{Channel: channel, Message: m})
		}
	}
	for in.more() {
		key := in.list()
		name, left := key.string(), key.int()
		var contents []string
		for items := key.list(); items.more(); {
			contents = append(contents, items.string())
		}
		slices.Sort(contents)
		ss.keys[name] = fmt.Sprintf(" %d\n  %s\n", left, strings.Join(contents, "\n  "))
	}
	return posts
}

func (ss *scriptStore) server(lk locker) *Server {
	if ss.servers[lk] == nil {
		server := New(ss.client, wire.StoreConfig{
			Prefix: prefix, LockerID: lk.id, CommandTimeout: time.Minute, ForeignTurns: lk.turns, Now: func() wire.Time { return lk.clock(ss.now) },
		})
		ss.t.Cleanup(func() { server.Close(context.Background()) })
		ss.servers[lk] = server
	}
	return ss.servers[lk]
}

// apply makes up the batch itself, since a lane merges only what happens to arrive together.
func (ss *scriptStore) apply(from locker, requests ...*wire.Request) ([]wire.Outcome, []memstore.Post) {
	server, outcomes := ss.server(from), make([]wire.Outcome, len(requests))
	if ss.full {
		redistest.Must(ss.t, ss.admin.ConfigSet(ss.t.Context(), "maxmemory", "1").Err())
	}
	var pending sync.WaitGroup
	var calls []*batch.Call
	for i, r := range requests {
		pending.Add(1)
		done := func(o wire.Outcome) {
			outcomes[i] = o
			pending.Done()
		}
		if len(requests) == 1 {
			server.Start(r, done)
			break
		}
		e := &exchange{server: server, request: r, form: server.firstForm(r), done: done}
		e.call.Key, e.call.Owner = r.Key, e
		calls = append(calls, &e.call)
	}
	for _, c := range server.mergeReleases(calls) {
		server.transport.Submit(c)
	}
	pending.Wait()
	if ss.full {
		redistest.Must(ss.t, ss.admin.ConfigSet(ss.t.Context(), "maxmemory", "0").Err())
	}
	return outcomes, ss.look()
}

func (ss *scriptStore) stretched(ms int64) int64 { return (int64(ss.now-epoch)/1000 + ms) * stretch }

func (ss *scriptStore) do(args ...any) {
	if err := ss.admin.Do(ss.t.Context(), args...).Err(); !errors.Is(err, redis.Nil) {
		redistest.Must(ss.t, err)
	}
	ss.look()
}

func (ss *scriptStore) setNX(key, value string, ttl time.Duration) {
	ss.do("set", key, value, "nx", "px", ss.stretched(ttl.Milliseconds()))
}

func (ss *scriptStore) del(key string) { ss.do("del", key) }

func (ss *scriptStore) inspect(key string) wire.State {
	state, err := ss.server(locker{id: "ff"}).Inspect(ss.t.Context(), key, wire.PrimaryOnly)
	redistest.Must(ss.t, err)
	ss.look()
	return state
}

func (ss *scriptStore) dump(key string) (text string) {
	queue, group := wire.HelperKeys(prefix, key)
	for _, k := range [][2]string{{"lock", key}, {"group", group}, {"queue", queue}, {"record", wire.ParticipantsKey(prefix, key)}} {
		if contents, ok := ss.keys[k[1]]; ok {
			text += k[0] + contents
		}
	}
	return text
}

// The methods of redis.Hook, which put each command on the test's clock.

func (*scriptStore) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*scriptStore) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (ss *scriptStore) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			switch args := cmd.Args(); args[0] {
			case "set":
				if ms, ok := args[len(args)-1].(int64); ok {
					args[len(args)-1] = ss.stretched(ms)
				}
			case "evalsha": // the server lacks the plain script, so the first call is followed by its source
				if sha, ok := ss.shas.Load(args[1]); ok {
					args[1] = sha
				}
			case "eval":
				source := args[1].(string)
				timed := withPrelude(source)
				ss.shas.Store(redis.NewScript(source).Hash(), redis.NewScript(timed).Hash())
				args[1] = timed
			}
		}
		return next(ctx, cmds)
	}
}

func withPrelude(source string) string {
	shortcuts := luaCode("shortcuts")
	logged := fmt.Sprintf("%sserver.pcall('RPUSH', LOG, %q)\n", shortcuts, longPath)
	return prelude + strings.Replace(source, shortcuts, logged, 1)
}
