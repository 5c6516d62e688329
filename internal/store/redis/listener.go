package redisstore

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

const (
	quietPeriod      = time.Second // without a message, before the link is tested
	idlePeriod       = time.Minute // the same, while nobody holds or waits
	firstResubscribe = 50 * time.Millisecond
	maxResubscribe   = time.Second
	echoPayload      = "echo"
)

// A listener keeps a locker's one subscription alive. A message only saves its waiter the
// time until the next poll, so the listener need not know whether it has missed one.
type listener struct {
	*Server

	policyAsked bool // only run's goroutine uses it

	cancel context.CancelFunc
	done   chan struct{}
}

// start runs the listener until stop, or until the client is closed.
func (ln *listener) start() {
	ctx, cancel := context.WithCancel(context.Background())
	ln.cancel = cancel
	go ln.run(ctx)
}

func (ln *listener) stop(ctx context.Context) {
	if ln.cancel == nil {
		return
	}
	ln.cancel()
	select {
	case <-ln.done:
	case <-ctx.Done(): // a hung handshake ends by itself
	}
}

func (ln *listener) run(ctx context.Context) {
	defer close(ln.done)
	pause := firstResubscribe
	for choice := 0; ; {
		worked, err := ln.session(ctx, choice)
		if ctx.Err() != nil || errors.Is(err, redis.ErrClosed) {
			return
		}
		if faster, ok := backport.AsType[fasterNode](err); ok {
			choice = faster.choice
			continue
		}
		choice++ // in case the last node hangs
		if worked {
			// One dropped connection is not worth a warning if the next works.
			pause = firstResubscribe
		} else {
			err = ln.transport.WithFix(batch.OwnError(err))
			ln.cfg.Sink.Listening(err)
			if pause = min(2*pause, idlePeriod); !batch.Permanent(err) {
				pause = min(pause, maxResubscribe)
			}
		}
		if !ln.sleep(ctx, pause) {
			return
		}
	}
}

// sleep reports false if ctx ended. It lasts past maxResubscribe only while the locker is idle.
func (ln *listener) sleep(ctx context.Context, d time.Duration) bool {
	for {
		select {
		case <-time.After(min(d, maxResubscribe)):
		case <-ctx.Done():
			return false
		}
		if d -= maxResubscribe; d <= 0 || !ln.cfg.Sink.Idle() {
			return true
		}
	}
}

// routingKey turns a numbered choice of node into a key, whose primary is that node. A
// cluster broadcasts messages, so any primary will do. A wrapped client chooses by the channel itself.
func (ln *listener) routingKey(choice int) string {
	if choice == 0 || !ln.transport.ChoosesPrimary() {
		return ln.channel
	}
	return ln.channel + ":" + strconv.Itoa(choice)
}

// session subscribes, and receives until the link fails or a faster node is found.
func (ln *listener) session(ctx context.Context, choice int) (worked bool, err error) {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	key := ln.routingKey(choice)
	client, err := ln.clientFor(ctx, key)
	if err != nil {
		return false, err
	}
	sub := client.Subscribe(ctx)
	defer sub.Close()
	defer context.AfterFunc(ctx, func() { _ = sub.Close() })()

	if err := sub.Subscribe(ctx, ln.channel); err != nil {
		return false, err
	}
	// Subscribe does not wait for the reply, so only a read shows whether the ACL allows it.
	// Only an echo shows whether the ACL also allows publishing.
	if err = ln.read(ctx, sub, ln.cfg.CommandTimeout); !batch.Unanswered(err) {
		ln.askPolicy(ctx, client)
	}
	if err != nil {
		return false, err
	}
	if err := ln.echo(ctx, client, sub); err != nil {
		return false, err
	}
	ln.cfg.Sink.Listening(nil)
	if ln.transport.ChoosesPrimary() {
		go ln.watchLatency(ctx, client, choice, leave)
	}
	err = ln.follow(ctx, sub, func() error { return ln.probe(ctx, client, sub, key) })
	return true, cmp.Or(context.Cause(ctx), err)
}

// follow receives until the link fails, and probes it when it has been quiet.
func (ln *listener) follow(ctx context.Context, sub *redis.PubSub, probe func() error) error {
	for quiet := time.Duration(0); ; {
		err := ln.read(ctx, sub, quietPeriod)
		if timeout, ok := backport.AsType[net.Error](err); ok && timeout.Timeout() {
			if quiet += quietPeriod; quiet < idlePeriod && ln.cfg.Sink.Idle() {
				continue
			}
			err = probe()
		}
		if err != nil {
			return err
		}
		quiet = 0
	}
}

// clientFor chooses the server: in a cluster, key's primary.
func (ln *listener) clientFor(ctx context.Context, key string) (redis.UniversalClient, error) {
	ctx, cancel := context.WithTimeout(ctx, ln.cfg.CommandTimeout)
	defer cancel()
	client, err := ln.transport.Primary(ctx, key)
	if c, ok := client.(*redis.Client); ok {
		return c.WithTimeout(ln.cfg.CommandTimeout), nil // bounds the handshake, whatever the client's settings
	}
	return client, err
}

// probe tests a quiet link. A primary that Sentinel has replaced, and a node
// that has left its cluster, still answer pings. There the only proof is a
// message from a current primary, which in a cluster is whichever now serves key.
func (ln *listener) probe(ctx context.Context, client redis.UniversalClient, sub *redis.PubSub, key string) error {
	var err error
	switch {
	case ln.transport.Sharded():
		err = ln.transport.Do(ctx, batch.NewScriptCall(echoScript, key, batch.Route{}, 1, key, ln.channel, echoPayload))
	case batch.Address(client) == "":
		return ln.echo(ctx, client, sub)
	default:
		err = sub.Ping(ctx)
	}
	if err != nil {
		return err
	}
	return ln.read(ctx, sub, ln.cfg.CommandTimeout)
}

func (ln *listener) echo(ctx context.Context, client redis.UniversalClient, sub *redis.PubSub) error {
	bounded, cancel := context.WithTimeout(ctx, ln.cfg.CommandTimeout)
	defer cancel()
	if err := batch.RunAlone(bounded, client, redis.NewIntCmd(bounded, "publish", ln.channel, echoPayload)); err != nil {
		return err
	}
	return ln.read(ctx, sub, ln.cfg.CommandTimeout)
}

// read takes one item from the subscription. Any item shows that the link lives.
func (ln *listener) read(ctx context.Context, sub *redis.PubSub, timeout time.Duration) error {
	item, err := sub.ReceiveTimeout(ctx, timeout)
	if published, ok := item.(*redis.Message); ok {
		if m, ok := wire.ParseMessage(published.Payload); ok {
			ln.cfg.Sink.Message(m)
		}
	}
	return err
}
