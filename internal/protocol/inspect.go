package protocol

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const scanPage = 1000

// State is a lock as Redis has it.
type State struct {
	Holders []Entry // Time is the lease left, or negative if the key never expires
	Waiters []Entry // one a locker, oldest first; Time is how long it has waited
}

// An Entry is a value and a time.
type Entry struct {
	Value string
	Time  time.Duration
}

// Inspect implements Store.
func (s *Server) Inspect(ctx context.Context, key string) (State, error) {
	queue, group := HelperKeys(s.cfg.Prefix, key)
	p := s.t.patience()
	var err error
	// While the slot migrates, settle for the keys that Redis will serve together.
	for _, keys := range [][]any{{key, queue, group}, {key, group}, {key}} {
		c := newScriptCall(inspectScript, key, 0, len(keys), keys...)
		if err = s.t.do(ctx, c, p, nil); err == nil {
			return readState(c)
		}
		if !migrating(err) {
			break
		}
	}
	return State{}, err
}

func readState(c *call) (State, error) {
	in := readList(c.Val())
	holders, waiters := in.list(), in.list()
	var state State
	for holders.more() {
		state.Holders = append(state.Holders, Entry{holders.string(), milliseconds(holders.int())})
	}
	for waiters.more() {
		state.Waiters = append(state.Waiters, Entry{waiters.string(), time.Duration(waiters.int()) * time.Microsecond})
	}
	if in.bad || holders.bad || waiters.bad {
		return State{}, badReply(c)
	}
	sortWaiters(state.Waiters)
	return state, nil
}

func sortWaiters(waiters []Entry) {
	slices.SortFunc(waiters, func(a, b Entry) int { return cmp.Compare(b.Time, a.Time) })
}

// Scan implements Store.
func (s *Server) Scan(ctx context.Context, prefix string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		scan := scanner{prefix: prefix, yield: yield}
		if err := scan.all(ctx, s.t); err != nil {
			yield(nil, err)
		}
	}
}

// A scanner remembers the keys that it has yielded, since SCAN may repeat one
// and the servers of a quorum each have it.
type scanner struct {
	prefix  string
	yield   func([]string, error) bool
	seen    map[string]struct{}
	stopped bool
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

func (s *scanner) all(ctx context.Context, t *transport) error {
	primaries, err := bounded(ctx, t, t.primaries)
	for _, primary := range primaries {
		if err = s.server(ctx, t, primary); err != nil {
			break
		}
	}
	return err
}

func (s *scanner) server(ctx context.Context, t *transport, client redis.UniversalClient) error {
	for cursor := uint64(0); !s.stopped; {
		from := cursor
		page, err := bounded(ctx, t, func(ctx context.Context) (*redis.ScanCmd, error) {
			cmd := client.ScanType(ctx, from, globEscaper.Replace(s.prefix)+"*", scanPage, "string")
			return cmd, cmd.Err()
		})
		if err != nil {
			return err
		}
		var keys []string
		keys, cursor = page.Val()
		if keys = slices.DeleteFunc(keys, s.repeated); len(keys) > 0 {
			s.stopped = !s.yield(keys, nil)
		}
		if cursor == 0 {
			break
		}
	}
	return nil
}

func (s *scanner) repeated(key string) bool {
	if s.seen == nil {
		s.seen = make(map[string]struct{})
	}
	_, seen := s.seen[key]
	s.seen[key] = struct{}{}
	return seen
}

func (t *transport) primaries(ctx context.Context) ([]redis.UniversalClient, error) {
	if t.cluster == nil {
		return []redis.UniversalClient{t.client}, nil
	}
	var mu sync.Mutex
	var all []redis.UniversalClient
	err := t.cluster.client.ForEachMaster(ctx, func(_ context.Context, primary *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		all = append(all, primary)
		return nil
	})
	return all, err
}

// bounded gives fn one command timeout. If the client ignores that, fn is left
// to end with the client's own.
func bounded[T *redis.ScanCmd | []redis.UniversalClient](ctx context.Context, t *transport, fn func(context.Context) (T, error)) (T, error) {
	inner, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	var result T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = fn(inner)
	}()
	if err := t.patience().wait(ctx, done, time.NewTimer(t.timeout)); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, ownError(err)
	}
	return result, nil
}
