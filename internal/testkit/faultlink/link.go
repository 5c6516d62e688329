// Package faultlink is a network link to Redis that misbehaves on demand.
//
// A Link is a TCP proxy (Proxy), or a go-redis Dialer with no sockets (New and
// Link.Dial), which works inside testing/synctest. Faults strike the whole link
// (SetDelay, Hang, Cut), single requests (Once, OnRequest) or pub/sub messages
// (OnMessage):
//
//	link := faultlink.New(faultlink.Via(mini.Dial))
//	defer link.Close()
//	client := redis.NewClient(&redis.Options{Dialer: link.Dial})
//	trap := link.Once(faultlink.Command("set"), faultlink.Fault{Reply: faultlink.Drop})
//	go client.Set(ctx, "k", "v", 0)
//	<-trap.Answered // the key is set, and the client will never hear of it
//
// Traffic that is not requests and replies, such as TLS and replication, passes
// as plain bytes and suffers only the faults of the whole link.
package faultlink

import (
	"context"
	"net"
	"sync"
	"syscall"
	"time"
)

// Dialer opens a connection. It has the shape of go-redis's Dialer option and of
// net.Dialer.DialContext, with which one link can lead to every node of a cluster.
type Dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// TCP returns a Dialer that always connects to addr.
func TCP(addr string) Dialer {
	return func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
}

// Via returns a Dialer that calls dial, such as miniredis's Dial.
func Via(dial func() (net.Conn, error)) Dialer {
	return func(context.Context, string, string) (net.Conn, error) { return dial() }
}

// Link carries connections to a server. It is safe for concurrent use.
type Link struct {
	upstream Dialer
	listener net.Listener    // nil unless made by Proxy
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	workers  sync.WaitGroup // every goroutine of the link; Close stops them
	rules    rules

	mu       sync.Mutex // guards what follows, and the state of all sessions and lanes
	sessions map[*session]struct{}
	delay    time.Duration
	hung     bool
	cut      bool
	opaque   bool // new sessions pass plain bytes
}

// New returns a healthy link whose connections lead to upstream. Close it when done.
func New(upstream Dialer) *Link {
	l := &Link{upstream: upstream, sessions: map[*session]struct{}{}}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l
}

// Proxy returns a link to the server at addr that also listens on a free loopback port.
func Proxy(addr string) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := New(TCP(addr))
	l.listener = listener
	l.workers.Go(l.accept)
	return l, nil
}

// Addr returns the address on which a link made by Proxy listens.
func (l *Link) Addr() string { return l.listener.Addr().String() }

func (l *Link) accept() {
	for {
		client, err := l.listener.Accept()
		if err != nil {
			return
		}
		l.workers.Go(func() {
			if l.connect(l.ctx, client, route{accepted: true}) != nil {
				client.Close()
			}
		})
	}
}

// Dial opens an in-memory connection through the link. It is a Dialer.
func (l *Link) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	near, far := net.Pipe()
	if err := l.connect(ctx, far, route{network: network, addr: addr}); err != nil {
		return nil, err
	}
	return socketLike{near}, nil
}

// route says where a connection leads, and how it came.
type route struct {
	network, addr string
	accepted      bool // through the listener, and so never under synctest
}

var errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

func (l *Link) connect(ctx context.Context, client net.Conn, to route) error {
	l.mu.Lock()
	refused := l.refusing()
	l.mu.Unlock()
	if refused {
		return errRefused
	}
	server, err := l.upstream(ctx, to.network, to.addr)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refusing() { // cut while dialling
		server.Close()
		return errRefused
	}
	s := newSession(l, client, server, to)
	l.sessions[s] = struct{}{}
	l.workers.Go(s.run)
	return nil
}

func (l *Link) refusing() bool { return l.cut || l.ctx.Err() != nil }

// SetDelay makes all that is sent from now on take d longer in each direction.
// Order is kept and throughput is not limited. On Linux, connections to Addr keep
// to fractions of a millisecond.
func (l *Link) SetDelay(d time.Duration) {
	l.update(func() { l.delay = d }, nil)
}

// PassBytes has new connections pass as plain bytes, so that they suffer only the faults of the
// whole link. A benchmark needs that: a network neither parses a pipeline nor splits it up.
func (l *Link) PassBytes() {
	l.update(func() { l.opaque = true }, nil)
}

// Hang holds all traffic, on present and future connections, until Resume. Nobody
// is told, not even that the other end has closed.
func (l *Link) Hang() {
	l.update(func() { l.hung = true }, nil)
}

// HangExisting is Hang for the connections that are open now. New ones work.
func (l *Link) HangExisting() {
	l.update(func() {}, func(s *session) { s.hung = true })
}

// Resume ends both kinds of hang and delivers what was held, even if its sender
// has closed the connection meanwhile.
func (l *Link) Resume() {
	l.update(func() { l.hung = false }, func(s *session) { s.hung = false })
}

// Cut closes all connections, losing what is in flight or held, and refuses new
// ones until Heal. At Addr, they are accepted and closed at once.
func (l *Link) Cut() {
	l.update(func() { l.cut = true }, (*session).abort)
}

// Heal undoes Cut.
func (l *Link) Heal() {
	l.update(func() { l.cut = false }, nil)
}

// Close cuts the link for good and waits for its goroutines.
func (l *Link) Close() {
	l.update(l.cancel, (*session).abort)
	if l.listener != nil {
		l.listener.Close()
	}
	l.workers.Wait()
}

// update changes the link and each of its sessions in one step.
func (l *Link) update(link func(), each func(*session)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	link()
	if each == nil {
		return
	}
	for s := range l.sessions {
		each(s)
		s.wake()
	}
}
