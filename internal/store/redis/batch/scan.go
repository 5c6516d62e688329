package batch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/wire"
)

const scanPage = 1000

// A Scanner yields the string keys that start with Prefix, a page at a time. It
// yields each once, though SCAN may repeat one and the servers of a quorum each have it.
type Scanner struct {
	Prefix string
	Yield  func([]string) bool

	seen    map[string]struct{}
	stopped bool
}

var errStopped = errors.New("the scan was stopped")

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Scan walks every primary of t, unless Yield has returned false.
func (s *Scanner) Scan(ctx context.Context, t *Transport) error {
	if s.stopped {
		return nil
	}
	primaries, err := withinTimeout(ctx, t, t.primaries)
	for _, primary := range primaries {
		if err = s.scanServer(ctx, t, primary); err != nil || s.stopped {
			break
		}
	}
	return err
}

// scanServer scans what client serves. It goes by go-redis's iterator, which alone
// can lead a wrapped cluster client from one primary to the next.
func (s *Scanner) scanServer(ctx context.Context, t *Transport, client redis.UniversalClient) error {
	var err error
	finished := 0 // servers
	fetch := func(ctx context.Context, cmd redis.Cmder) error {
		var page *redis.ScanCmd
		page, err = withinTimeout(ctx, t, func(ctx context.Context) (*redis.ScanCmd, error) {
			if t.routing == wrappedCluster { // a pipeline would stay on one node
				return cmd.(*redis.ScanCmd), cmp.Or(client.Process(ctx, cmd), cmd.Err())
			}
			return cmd.(*redis.ScanCmd), RunAlone(ctx, client, cmd)
		})
		if err != nil {
			return err
		}
		keys, cursor := page.Val()
		if cursor == 0 {
			finished++
		}
		if keys = slices.DeleteFunc(slices.Clone(keys), s.repeated); len(keys) > 0 && !s.Yield(keys) {
			s.stopped = true
			return errStopped
		}
		return nil
	}
	cmd := redis.NewScanCmd(ctx, fetch, "scan", 0, "match", globEscaper.Replace(s.Prefix)+"*", "count", scanPage, "type", "string")
	if fetch(ctx, cmd) == nil {
		for keys := cmd.Iterator(); keys.Next(ctx); {
			continue // fetch has yielded the key
		}
	}
	if err != nil || s.stopped || t.routing != wrappedCluster {
		return err
	}
	return s.checkComplete(ctx, t, finished)
}

// checkComplete fails a scan through a wrapper that reached too few primaries, as
// it does with DisableRoutingPolicies.
func (s *Scanner) checkComplete(ctx context.Context, t *Transport, scanned int) error {
	if _, oneSlot := wire.HashTag(s.Prefix); oneSlot {
		return nil // go-redis has gone to that slot's primary
	}
	primaries, err := withinTimeout(ctx, t, t.countPrimaries)
	if err == nil && scanned < primaries {
		return needsOwnClient("listing", primaries)
	}
	return err
}

func (s *Scanner) repeated(key string) bool {
	if s.seen == nil {
		s.seen = make(map[string]struct{})
	}
	_, seen := s.seen[key]
	s.seen[key] = struct{}{}
	return seen
}

func (t *Transport) primaries(ctx context.Context) ([]redis.UniversalClient, error) {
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

// withinTimeout gives fn one command timeout. If the client ignores that, fn is left
// to end with the client's own.
func withinTimeout[T *redis.ScanCmd | []redis.UniversalClient | int | []int](ctx context.Context, t *Transport, fn func(context.Context) (T, error)) (T, error) {
	inner, cancel := context.WithTimeout(ctx, t.cfg.Timeout)
	defer cancel()
	var result, none T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = fn(inner)
	}()
	if err := Await(ctx, done, t.cfg.Timeout); err != nil {
		return none, err
	}
	if err != nil {
		return none, t.WithFix(OwnError(err))
	}
	return result, nil
}
