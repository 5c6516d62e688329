package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/weblocker"
)

// A backend is the Redis that the URLs name, and a locker on it.
type backend struct {
	*weblocker.WebLocker
	members []member // more than one is a quorum
	timeout time.Duration
}

// A member is one URL's server, Sentinel set or cluster.
type member struct {
	address
	client redis.UniversalClient
}

func (b *backend) quorum() bool { return len(b.members) > 1 }

// A silencePolicy says what connect does when a server will not say what it is.
type silencePolicy bool

const (
	needAnswer  silencePolicy = false
	assumePlain silencePolicy = true // for a caller that retries, or reports the silence itself
)

// connect returns a backend, which the caller closes.
func (a *app) connect(ctx context.Context, policy silencePolicy) (_ *backend, err error) {
	b := &backend{timeout: a.timeout}
	defer func() {
		if err != nil {
			b.close()
		}
	}()
	if err := a.openMembers(b); err != nil {
		return nil, err
	}
	if !b.quorum() && b.members[0].single != nil {
		if err := a.identify(ctx, &b.members[0], policy); err != nil {
			return nil, err
		}
	}
	b.WebLocker, err = a.newLocker(b.members)
	return b, err
}

func (a *app) openMembers(b *backend) error {
	switch {
	case len(a.urls) == 0: // a default could let each host of a fleet lock against itself
		return usageError("name the server with --redis URL or REDIS_URL")
	case a.timeout <= 0:
		return usageError("--timeout must be positive")
	}
	for i, raw := range a.urls {
		addr, err := parseAddress(raw)
		if err != nil {
			return usageError("bad Redis URL (%d of %d): %w", i+1, len(a.urls), err)
		}
		client, err := addr.open(&a.options)
		if err != nil {
			return err
		}
		b.members = append(b.members, member{addr, client})
	}
	return nil
}

// identify asks a lone server what it is. Taken for a plain server, a cluster's
// node would list its own share of the locks as if that were all.
func (a *app) identify(ctx context.Context, m *member, policy silencePolicy) error {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	greeting, err := hello(ctx, m.client)
	switch {
	case err != nil && !isReply(err) && policy == needAnswer:
		return fmt.Errorf("%w: %s: %w", weblocker.ErrUnavailable, m.single.Addr, err)
	case greeting.mode == "sentinel":
		return usageError("%s is a Sentinel: add ?master_name=NAME to its URL", m.single.Addr)
	case greeting.mode != "cluster":
		return nil
	}
	addr := address{raw: m.raw}
	if addr.cluster, err = redis.ParseClusterURL(m.raw); err != nil {
		return usageError("bad URL for a cluster: %w", err)
	}
	client, err := addr.open(&a.options)
	if err == nil {
		_ = m.client.Close()
		*m = member{addr, client}
	}
	return err
}

// A greeting is what HELLO says, which no ACL can withhold.
type greeting struct{ server, version, mode, role string }

func hello(ctx context.Context, client redis.UniversalClient) (greeting, error) {
	cmd := redis.NewMapStringInterfaceCmd(ctx, "hello")
	// The client stops at ctx's deadline, but not when it is cancelled.
	done := make(chan error, 1)
	go func() { done <- client.Process(ctx, cmd) }()
	select {
	case <-ctx.Done():
		return greeting{}, errors.New("no answer in time")
	case err := <-done:
		field := func(name string) string {
			text, _ := cmd.Val()[name].(string)
			return text
		}
		return greeting{field("server"), field("version"), field("mode"), field("role")}, err
	}
}

// isReply reports whether err is the server's own answer.
func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

func (a *app) newLocker(members []member) (*weblocker.WebLocker, error) {
	opts := []weblocker.Option{
		weblocker.WithKeyPrefix(a.prefix),
		weblocker.WithCommandTimeout(a.timeout),
		weblocker.WithLogger(a.libraryLog()),
		weblocker.WithSlowThreshold(0),
		weblocker.WithReplicaAcks(a.replicaAcks, a.timeout/2),
	}
	if len(members) == 1 {
		return weblocker.New(members[0].client, opts...)
	}
	var clients []redis.UniversalClient
	for _, m := range members {
		clients = append(clients, m.client)
	}
	return weblocker.NewQuorum(clients, opts...)
}

// close lets the locker finish first: it may have a place in a queue to give
// up, or a release on its way to the slower servers of a quorum.
func (b *backend) close() {
	if b.WebLocker != nil {
		ctx, cancel := context.WithTimeout(context.Background(), b.timeout)
		defer cancel()
		_ = b.Close(ctx) // whatever is left has a TTL
	}
	for _, m := range b.members {
		_ = m.client.Close()
	}
}
