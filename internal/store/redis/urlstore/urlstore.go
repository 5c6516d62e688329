// Package urlstore is the store of a locker that was opened from URLs. A lone URL
// may name one server or a cluster's node, and only the server can say which. So
// this store stands in for the real one, builds it at first contact, and from then
// on only passes calls through and keeps passwords out of their errors.
package urlstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weblock/weblock/internal/store/quorum"
	redisstore "github.com/weblock/weblock/internal/store/redis"
	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/store/redis/redisurl"
	"github.com/weblock/weblock/internal/wire"
)

// The pauses between the store's own tries at first contact. A request makes one at once.
const (
	transientPause = time.Second
	permanentPause = time.Minute
)

// A Store implements [wire.Store].
type Store struct {
	set        *redisurl.Set
	cfg        wire.StoreConfig
	onResolved func() // runs once, however often it is called

	real  atomic.Pointer[wire.Store] // set once, under mu
	built chan struct{}              // closed when real is set
	life  context.Context            // ends at Close
	end   context.CancelFunc

	mu        sync.Mutex      // guards the rest, and orders the real store's Listen before its Close
	held      []*wire.Request // while there are any, a goroutine waits for first contact on their behalf
	listening bool
}

// New returns a Store on a set that, if it is a quorum's, has passed [quorum.Check].
// The set stays the caller's to close, after the store. The store calls onResolved
// once, as soon as the set's servers are final.
func New(set *redisurl.Set, cfg wire.StoreConfig, onResolved func()) *Store {
	cfg.Sink = scrubbingSink{cfg.Sink, set}
	s := &Store{set: set, cfg: cfg, onResolved: sync.OnceFunc(onResolved), built: make(chan struct{})}
	s.life, s.end = context.WithCancel(context.Background())
	if set.Resolved() {
		s.build()
	}
	return s
}

// contact returns the real store, which may take one command timeout.
func (s *Store) contact(ctx context.Context) (wire.Store, error) {
	if store := s.real.Load(); store != nil {
		return *store, nil
	}
	if err := s.set.Resolve(ctx); err != nil {
		return nil, batch.OwnError(err)
	}
	return s.build(), nil
}

func (s *Store) build() wire.Store {
	s.onResolved()
	s.mu.Lock()
	defer s.mu.Unlock()
	if store := s.real.Load(); store != nil {
		return *store
	}
	var store wire.Store
	if clients := s.set.Clients(); len(clients) == 1 {
		store = redisstore.New(clients[0], s.cfg)
	} else {
		store = quorum.New(clients, s.cfg)
	}
	if s.life.Err() != nil {
		store.Close(s.life) // so that its workers do not linger
	} else if s.listening {
		store.Listen()
	}
	s.real.Store(&store)
	close(s.built)
	return store
}

func faultOf(err error) wire.Fault {
	if errors.Is(err, redisurl.ErrMisnamed) || batch.Permanent(err) {
		return wire.Permanent
	}
	return wire.Transient
}

// Send implements wire.Store. Before first contact it holds r for the length of one try.
func (s *Store) Send(r *wire.Request) {
	if store := s.real.Load(); store != nil {
		(*store).Send(r)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held = append(s.held, r); len(s.held) == 1 {
		go s.sendHeld()
	}
}

// SendAll implements wire.Store.
func (s *Store) SendAll(requests []*wire.Request) {
	if store := s.real.Load(); store != nil {
		(*store).SendAll(requests)
		return
	}
	for _, r := range requests {
		s.Send(r)
	}
}

func (s *Store) sendHeld() {
	store, err := s.contact(context.Background())
	s.mu.Lock()
	held := s.held
	s.held = nil
	s.mu.Unlock()
	for _, r := range held {
		if err == nil {
			store.Send(r)
		} else {
			s.cfg.Sink.Outcome(wire.Outcome{Request: r, Delivery: wire.NotSent, Fault: faultOf(err), Err: err})
		}
	}
}

// Listen implements wire.Store.
func (s *Store) Listen() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listening = true; s.real.Load() != nil {
		(*s.real.Load()).Listen()
	} else {
		go s.seekContact()
	}
}

// seekContact tries until there is a real store, or until Close.
func (s *Store) seekContact() {
	for {
		_, err := s.contact(s.life)
		if err == nil || s.life.Err() != nil {
			return
		}
		s.cfg.Sink.Listening(err)
		pause := transientPause
		if faultOf(err) == wire.Permanent {
			pause = permanentPause
		}
		select {
		case <-time.After(pause):
		case <-s.built:
		case <-s.life.Done():
			return
		}
	}
}

// Close implements wire.Store.
func (s *Store) Close(ctx context.Context) {
	s.mu.Lock()
	s.end()
	store := s.real.Load()
	s.mu.Unlock()
	if store != nil {
		(*store).Close(ctx)
	}
}

// Shard implements wire.Store.
func (s *Store) Shard(key string) string {
	if store := s.real.Load(); store != nil {
		return (*store).Shard(key)
	}
	return ""
}

// Explain implements wire.Store.
func (s *Store) Explain(key string, err error) error {
	if store := s.real.Load(); store != nil {
		return (*store).Explain(key, err)
	}
	return err
}

// WriteReport implements wire.Store. Before first contact there is no lock to put a note beside.
func (s *Store) WriteReport(key, text string) {
	if store := s.real.Load(); store != nil {
		(*store).WriteReport(key, text)
	}
}
