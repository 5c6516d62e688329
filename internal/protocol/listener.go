package protocol

import (
	"context"
	"errors"
	"net"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	quietPeriod      = time.Second // without a message, before the link is tested
	firstResubscribe = 50 * time.Millisecond
	maxResubscribe   = time.Second
	echoPayload      = "echo"
)

// A listener keeps a locker's one subscription alive. Messages only save
// polls, so it never has to be right about a message that it missed.
type listener struct {
	t       *transport
	channel string
	receive func(message)
	report  func(error)

	cancel context.CancelFunc
	done   chan struct{}
}

func newListener(t *transport, channel string, receive func(message), report func(error)) *listener {
	return &listener{t: t, channel: channel, receive: receive, report: report, done: make(chan struct{})}
}

// start runs the listener until stop, or until the client is closed.
func (l *listener) start() {
	ctx, cancel := context.WithCancel(context.Background())
	l.cancel = cancel
	go l.run(ctx)
}

func (l *listener) stop(ctx context.Context, p patience) {
	if l.cancel != nil {
		l.cancel()
		_ = p.wait(ctx, l.done, time.NewTimer(l.t.timeout)) // a hung handshake ends by itself
	}
}

func (l *listener) run(ctx context.Context) {
	defer close(l.done)
	pause := firstResubscribe
	for try := 0; ; try++ {
		worked, err := l.session(ctx, try)
		if ctx.Err() != nil || errors.Is(err, redis.ErrClosed) {
			return
		}
		if worked {
			// One dropped connection is not worth a warning if the next works.
			pause = firstResubscribe
		} else {
			l.report(ownError(err))
			pause = min(2*pause, maxResubscribe)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// session subscribes and receives until the link fails.
func (l *listener) session(ctx context.Context, try int) (worked bool, err error) {
	client, err := l.pick(ctx, try)
	if err != nil {
		return false, err
	}
	sub := client.Subscribe(ctx)
	defer sub.Close()
	defer context.AfterFunc(ctx, func() { _ = sub.Close() })()

	if err := sub.Subscribe(ctx, l.channel); err != nil {
		return false, err
	}
	// Only a read shows NOPERM, and only an echo that we may publish too.
	if err := l.read(ctx, sub, l.t.timeout); err != nil {
		return false, err
	}
	if err := l.echo(ctx, client, sub); err != nil {
		return false, err
	}
	l.report(nil)
	for {
		err := l.read(ctx, sub, quietPeriod)
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
			err = l.probe(ctx, client, sub)
		}
		if err != nil {
			return true, err
		}
	}
}

// pick chooses the server. A cluster broadcasts messages, so any primary will
// do, and each try asks a different slot's in case the last one hangs.
func (l *listener) pick(ctx context.Context, try int) (redis.UniversalClient, error) {
	client := l.t.client
	if l.t.cluster != nil {
		ctx, cancel := context.WithTimeout(ctx, l.t.timeout)
		defer cancel()
		primary, err := l.t.cluster.primary(ctx, "{"+strconv.Itoa(try)+l.channel+"}")
		if err != nil {
			return nil, err
		}
		client = primary
	}
	if c, ok := client.(*redis.Client); ok {
		return c.WithTimeout(l.t.timeout), nil // bounds the handshake, whatever the client's settings
	}
	return client, nil
}

// probe tests a quiet link. After a Sentinel failover the old primary can still
// answer pings, so there only a message through the current one is proof.
func (l *listener) probe(ctx context.Context, client redis.UniversalClient, sub *redis.PubSub) error {
	if address(client) == "" {
		return l.echo(ctx, client, sub)
	}
	if err := sub.Ping(ctx); err != nil {
		return err
	}
	return l.read(ctx, sub, l.t.timeout)
}

func (l *listener) echo(ctx context.Context, client redis.UniversalClient, sub *redis.PubSub) error {
	bounded, cancel := context.WithTimeout(ctx, l.t.timeout)
	defer cancel()
	if err := client.Publish(bounded, l.channel, echoPayload).Err(); err != nil {
		return err
	}
	return l.read(ctx, sub, l.t.timeout)
}

// read takes one item from the subscription. Any item shows that the link lives.
func (l *listener) read(ctx context.Context, sub *redis.PubSub, timeout time.Duration) error {
	item, err := sub.ReceiveTimeout(ctx, timeout)
	if published, ok := item.(*redis.Message); ok {
		if m, ok := parseMessage(published.Payload); ok {
			l.receive(m)
		}
	}
	return err
}

// address is the one server that client talks to, or "" if that can change.
func address(client redis.UniversalClient) string {
	if c, ok := client.(interface{ Options() *redis.Options }); ok && c.Options().Addr != "FailoverClient" {
		return c.Options().Addr
	}
	return ""
}
