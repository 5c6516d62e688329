package batch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/wire"
)

const (
	maxProbes = 32
	probeGap  = 5 * time.Millisecond
)

// A poolProbe finds out whether the client's pool is why a call goes unanswered.
type poolProbe struct {
	running atomic.Bool
	last    atomic.Pointer[diagnosis]
}

// A diagnosis is what a probe of one key's server showed.
type diagnosis struct {
	key   string
	at    time.Time
	cause string
}

// A slowBatchWatch has the pool probed when a worker's batch has been in flight for a
// quarter of the timeout, so that the next call fares better and this one's error
// can name its cause.
//
// Its timer is left to run from one batch to the next, since setting it for each
// costs as much as the rest of the lane.
type slowBatchWatch struct {
	t     *Transport
	timer *time.Timer

	mu    sync.Mutex // guards the rest
	key   string     // of the batch in flight
	since time.Time  // zero between batches
	armed bool
}

func newSlowBatchWatch(t *Transport) *slowBatchWatch {
	w := &slowBatchWatch{t: t}
	w.timer = time.AfterFunc(time.Hour, w.check)
	w.timer.Stop()
	return w
}

func (w *slowBatchWatch) start(key string, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.key, w.since = key, now; !w.armed {
		w.armed = true
		w.timer.Reset(w.t.cfg.Timeout / 4)
	}
}

func (w *slowBatchWatch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = time.Time{}
}

func (w *slowBatchWatch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.armed = false
	switch left := w.t.cfg.Timeout/4 - time.Since(w.since); {
	case w.since.IsZero():
	case left > 0: // the timer was set for an earlier batch
		w.armed = true
		w.timer.Reset(left)
	default:
		w.t.probePool(w.key)
	}
}

// Explain adds the likely cause to an error which says that key's server did not answer.
func (t *Transport) Explain(key string, err error) error {
	d := t.pool.last.Load()
	if d == nil || !errors.Is(err, wire.ErrNoAnswer) {
		return err
	}
	recent := time.Since(d.at) <= 2*t.cfg.Timeout
	sameServer := t.Shard(d.key) == t.Shard(key)
	if recent && sameServer {
		return fmt.Errorf("%w: %s", err, d.cause)
	}
	return err
}

// probePool starts a probe of key's server, unless one is running. It ends
// within a command timeout.
func (t *Transport) probePool(key string) {
	if !t.pool.running.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer t.pool.running.Store(false)
		ctx, cancel := context.WithTimeout(context.Background(), t.cfg.Timeout)
		defer cancel()
		if cause := t.diagnose(ctx, key); cause != "" {
			t.pool.last.Store(&diagnosis{key, time.Now(), cause})
		}
	}()
}

// diagnose sends a harmless command on one idle connection after another, until
// one is answered. A connection that was silently dropped keeps its command
// until the client's ReadTimeout, and so is out of the next call's way.
func (t *Transport) diagnose(ctx context.Context, key string) (cause string) {
	client := t.serverFor(ctx, key)
	stats := client.PoolStats()
	if stats.PendingRequests > 0 && stats.IdleConns == 0 && stats.TotalConns > 0 {
		return fmt.Sprintf("all %d connections of the client's pool are in use; raise PoolSize or PipelinePoolSize, or give the locker a client of its own", stats.TotalConns)
	}
	probes := stats.IdleConns + 1
	if stats.PipelineStats != nil {
		probes += stats.PipelineStats.IdleConns
	}
	results := make(chan error, maxProbes)
	next := time.After(0)
	for left := min(probes, maxProbes); ; {
		select {
		case <-next:
			go func() { results <- RunAlone(ctx, client, redis.NewIntCmd(ctx, "exists", key)) }()
			if left--; left > 0 {
				next = time.After(probeGap)
			}
		case err := <-results:
			if !Unanswered(err) {
				return "it answers on another connection, so a proxy or firewall may be dropping idle ones; set the client's ConnMaxIdleTime below its idle timeout"
			}
		case <-ctx.Done():
			return ""
		case <-t.closed:
			return ""
		}
	}
}

// hasIdleConn reports whether the next send to key's server would reuse a connection.
func (t *Transport) hasIdleConn(ctx context.Context, key string) bool {
	stats := t.serverFor(ctx, key).PoolStats()
	if stats.PipelineStats != nil {
		return stats.PipelineStats.IdleConns > 0
	}
	return stats.IdleConns > 0
}

// serverFor returns the narrowest client that serves key.
func (t *Transport) serverFor(ctx context.Context, key string) redis.UniversalClient {
	if t.cluster != nil && t.cluster.loaded.Load() {
		if primary, err := t.cluster.primary(ctx, key); err == nil {
			return primary
		}
	}
	return t.client
}
