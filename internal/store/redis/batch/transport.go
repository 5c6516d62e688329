package batch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/wire"
)

// Config is what a Transport needs besides its client.
type Config struct {
	Timeout    time.Duration // a call that has not left by then never does
	Acks       int           // replicas that a Replicated call waits for; 0 is off
	AckTimeout time.Duration
	// Merge may replace some calls of an urgent batch by one that ends them all. It may be nil.
	Merge func([]*Call) []*Call
}

// A Transport carries calls through one client.
type Transport struct {
	cfg     Config
	client  redis.UniversalClient
	routing routing
	cluster *cluster // nil unless the routing is openCluster

	lanes     *lanes
	pipelines sync.Pool
	pool      poolProbe
	unsharded atomic.Bool // the server behind a wrapped cluster client is no cluster

	inFlight  atomic.Int64
	drained   chan struct{} // signalled when inFlight falls to 0
	closed    chan struct{}
	closeOnce sync.Once
}

// lanes has one lane for each priority, without and with replica acks.
type lanes [2][wire.Routine + 1]lane

// New returns a Transport on a client that has passed CheckClient.
func New(client redis.UniversalClient, cfg Config) *Transport {
	cfg.AckTimeout = max(min(cfg.AckTimeout, cfg.Timeout), time.Millisecond) // WAIT 0 is for ever
	t := &Transport{cfg: cfg, client: client, routing: routingOf(client), drained: make(chan struct{}, 1), closed: make(chan struct{})}
	t.lanes = t.newLanes(client)
	t.pipelines.New = func() any { return client.Pipeline() }
	if c, ok := client.(clusterClient); ok {
		t.cluster = &cluster{client: c}
	}
	return t
}

// newLanes returns the lanes for the server that client talks to.
func (t *Transport) newLanes(client redis.UniversalClient) *lanes {
	all := new(lanes)
	for replicated := range all {
		for priority := range all[replicated] {
			l := &all[replicated][priority]
			l.transport, l.route = t, Route{wire.Priority(priority), replicated == 1}
			if l.route.Priority != wire.Routine { // a repeated poll can wait for the batch ahead
				l.limit.most = poolShare(client)
			}
		}
	}
	return all
}

func (all *lanes) of(r Route) *lane {
	if r.Replicated {
		return &all[1][r.Priority]
	}
	return &all[0][r.Priority]
}

func (all *lanes) close() {
	for replicated := range all {
		for priority := range all[replicated] {
			all[replicated][priority].close()
		}
	}
}

func (t *Transport) isClosed() bool {
	select {
	case <-t.closed:
		return true
	default:
		return false
	}
}

// Submit sends c without waiting. c may be submitted again once it is done.
func (t *Transport) Submit(c *Call) { t.enqueue(t.route(c), c) }

// SubmitAll is Submit for calls that should share a round trip. Submitted one by one, the first
// would leave at once in batches of their own, and the rest would wait for those to be answered.
func (t *Transport) SubmitAll(calls []*Call) {
	byLane := make(map[*lane][]*Call)
	var order []*lane
	for _, c := range calls {
		l := t.route(c)
		if byLane[l] == nil {
			order = append(order, l)
		}
		byLane[l] = append(byLane[l], c)
	}
	for _, l := range order {
		t.enqueue(l, byLane[l]...)
	}
}

// route prepares c to be sent, and returns its lane.
func (t *Transport) route(c *Call) *lane {
	c.expires, c.Fault = time.Now().Add(t.cfg.Timeout), nil
	c.Route.Replicated = c.Route.Replicated && t.cfg.Acks > 0
	all := t.lanes
	if t.cluster != nil {
		all = t.cluster.lanesFor(t, c.Key)
	}
	return all.of(c.Route)
}

func (t *Transport) enqueue(l *lane, calls ...*Call) {
	t.inFlight.Add(int64(len(calls)))
	if l.enqueue(calls) {
		return
	}
	for _, c := range calls {
		c.Fault = errBacklog
		c.Owner.Done(c)
	}
	t.callsEnded(len(calls))
}

// Do sends a call that has no owner, and waits for it until ctx ends or the
// timeout is over. Its reply may be read only if the error is nil.
func (t *Transport) Do(ctx context.Context, c *Call) error {
	done := make(chan struct{})
	c.Owner = Then(func(*Call) { close(done) })
	t.Submit(c)
	if err := Await(ctx, done, t.cfg.Timeout); err != nil {
		c.abandoned.Store(true)
		return t.Explain(c.Key, err)
	}
	return c.Fault
}

// Await returns nil once done is ready, ctx's error if that ends first, and
// wire.ErrNoAnswer after limit.
func Await(ctx context.Context, done <-chan struct{}, limit time.Duration) error {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-done:
		return nil
	case <-timer.C:
		return wire.ErrNoAnswer
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *Transport) callsEnded(n int) {
	if t.inFlight.Add(int64(-n)) > 0 {
		return
	}
	select {
	case t.drained <- struct{}{}:
	default:
	}
}

// Close lets idle workers go, and waits for the calls in flight until ctx ends.
// Calls keep working afterwards.
func (t *Transport) Close(ctx context.Context) {
	t.closeOnce.Do(func() { close(t.closed) })
	t.lanes.close()
	if t.cluster != nil {
		t.cluster.close()
	}
	for t.inFlight.Load() > 0 {
		select {
		case <-t.drained:
		case <-ctx.Done():
			return
		}
	}
}
