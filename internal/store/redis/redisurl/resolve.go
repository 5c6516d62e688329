package redisurl

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/backport"
)

// ErrMisnamed means that the server has answered, and the URL does not fit what it is.
// Asking again will not help.
var ErrMisnamed = errors.New("the URL does not fit the server")

// An attempt is one question to the server, which all callers of Resolve share.
type attempt struct {
	done chan struct{}
	err  error // set before done is closed
}

// Resolved reports whether the clients are final.
func (s *Set) Resolved() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.doubtful == nil
}

// Resolve makes the clients final, and returns at once if they are. Taken for a single
// server, a cluster's node would refuse most keys, and list its own share of the locks
// as if that were all.
//
// A failure settles nothing, and the next call asks again. The error wraps ErrMisnamed,
// the client's error or ctx's.
func (s *Set) Resolve(ctx context.Context) error {
	s.mu.Lock()
	if s.doubtful == nil {
		s.mu.Unlock()
		return nil
	}
	server := s.servers[0]
	if s.attempt == nil {
		s.attempt = &attempt{done: make(chan struct{})}
		go s.ask(server) // ends within the timeout
	}
	attempt := s.attempt
	s.mu.Unlock()

	select {
	case <-attempt.done:
		return attempt.err
	case <-ctx.Done():
		return fmt.Errorf("%s: %w", server.Name, ctx.Err())
	}
}

// ask has a context of its own, since no one caller may cancel the others' attempt.
func (s *Set) ask(server Server) {
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	mode, err := askMode(ctx, server.Client)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		err = s.settleLocked(mode)
	}
	if hungUp(err) {
		err = fmt.Errorf("%w%s", err, hangUpHint)
	}
	if err != nil {
		s.attempt.err = redacted{server.Name + ": " + s.Redact(err).Error(), err}
	}
	close(s.attempt.done)
	s.attempt = nil
}

func (s *Set) settleLocked(mode string) error {
	switch {
	case s.doubtful == nil:
		return redis.ErrClosed
	case mode == "sentinel":
		return fmt.Errorf("%w: it is a Sentinel, so add ?master_name=NAME", ErrMisnamed)
	case mode == "cluster":
		cluster, err := s.doubtful.asCluster()
		if err != nil {
			return fmt.Errorf("%w: it is a cluster: %w", ErrMisnamed, err)
		}
		_ = s.servers[0].Client.Close()
		s.servers = []Server{cluster.open(s.timeout)}
	}
	s.doubtful = nil
	return nil
}

// askMode returns the server's mode, or "" if it has no HELLO, as many proxies have not.
func askMode(ctx context.Context, client redis.UniversalClient) (string, error) {
	greeting, err := Hello(ctx, client)
	if !IsReply(err) {
		return greeting.Mode, err
	}
	// The refusal may be of the login or of the connection, and say nothing of HELLO.
	// It counts only from a server that lets us in, as PONG and NOPERM both show.
	if err := client.Ping(ctx).Err(); err != nil && !redis.IsPermissionError(err) {
		return "", err
	}
	if greeting, err = Hello(ctx, client); IsReply(err) {
		return "", nil
	}
	return greeting.Mode, err
}

// A Greeting is what HELLO says, which no ACL can withhold.
type Greeting struct{ Server, Version, Mode, Role string }

// Hello asks a server what it is.
func Hello(ctx context.Context, client redis.UniversalClient) (Greeting, error) {
	cmd := redis.NewMapStringInterfaceCmd(ctx, "hello")
	err := client.Process(ctx, cmd)
	field := func(name string) string {
		text, _ := cmd.Val()[name].(string)
		return text
	}
	return Greeting{field("server"), field("version"), field("mode"), field("role")}, err
}

// IsReply reports whether err is the server's own answer.
func IsReply(err error) bool {
	_, ok := backport.AsType[redis.Error](err)
	return ok
}
