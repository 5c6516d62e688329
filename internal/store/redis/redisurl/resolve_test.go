package redisurl

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
)

var usual = Options{Timeout: 30 * time.Second}

func open(t *testing.T, urls ...string) *Set {
	t.Helper()
	s, err := Open(urls, usual)
	redistest.Must(t, err)
	t.Cleanup(s.Close)
	return s
}

func proxy(t *testing.T, addr string) *faultlink.Link {
	t.Helper()
	link, err := faultlink.Proxy(addr)
	redistest.Must(t, err)
	t.Cleanup(link.Close)
	return link
}

// wantWorking resolves the set, and writes enough keys to reach every shard.
func wantWorking(t *testing.T, s *Set, want Topology) {
	t.Helper()
	redistest.Must(t, s.Resolve(t.Context()))
	if got := s.Servers()[0].Topology; got != want || !s.Resolved() {
		t.Fatalf("got topology %d, want %d; resolved: %v", got, want, s.Resolved())
	}
	for i := range 10 {
		redistest.Must(t, s.Clients()[0].Set(t.Context(), strconv.Itoa(i), i, 0).Err())
	}
}

func wantUnresolved(t *testing.T, s *Set, says string) error {
	t.Helper()
	err := s.Resolve(t.Context())
	if err == nil || s.Resolved() || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "sesame") {
		t.Fatalf("got %v, want %q; resolved: %v", err, says, s.Resolved())
	}
	return err
}

func TestAClusterIsFoundAtFirstContact(t *testing.T) {
	t.Parallel()
	link := proxy(t, redistest.StartCluster(t, 0, "--cluster-node-timeout", "600000").Addrs()[0])
	link.Cut()
	s := open(t, link.Addr())
	_ = wantUnresolved(t, s, link.Addr())

	// A refusal of the connection is not the answer of a server without HELLO.
	link.Heal()
	link.OnRequest(func([]string) faultlink.Fault { return faultlink.Fault{Error: "ERR max number of clients reached"} })
	_ = wantUnresolved(t, s, "max number")

	link.OnRequest(nil)
	wantWorking(t, s, Cluster)

	if err := wantUnresolved(t, open(t, "redis://"+link.Addr()+"?db=0"), "db"); !errors.Is(err, ErrMisnamed) {
		t.Errorf("got %v", err)
	}
}

func TestCallersShareOneQuestion(t *testing.T) {
	t.Parallel()
	link := proxy(t, redistest.Start(t).Addr)
	questions := link.Count(func(args []string) bool { return len(args) == 1 && args[0] == "hello" })
	link.Hang()
	s := open(t, link.Addr())
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	var callers sync.WaitGroup
	for range 20 {
		if err := s.Resolve(gone); !errors.Is(err, context.Canceled) {
			t.Errorf("a caller that has gone got %v", err)
		}
		callers.Go(func() {
			if err := s.Resolve(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	link.Resume()
	callers.Wait()
	if wantWorking(t, s, Single); questions() != 1 {
		t.Errorf("the server was asked %d times", questions())
	}
}

func TestServersThatWillNotSay(t *testing.T) {
	t.Parallel()
	noHello := redistest.Start(t, "--rename-command", "hello", "")
	wantWorking(t, open(t, noHello.Addr), Single)

	noAuth := redistest.Start(t, "--rename-command", "hello", "", "--rename-command", "auth", "")
	_ = wantUnresolved(t, open(t, "redis://sesame@"+noAuth.Addr), "unknown command")

	guarded := redistest.Start(t)
	redistest.Must(t, guarded.Do("config", "set", "requirepass", "barley").Err())
	if err := wantUnresolved(t, open(t, "redis://sesame@"+guarded.Addr), "WRONGPASS"); !redis.IsAuthError(err) {
		t.Errorf("the kind of %v is lost", err)
	}
}

func TestAQuorumNeedsNoAnswer(t *testing.T) {
	t.Parallel()
	link := proxy(t, redistest.Start(t).Addr)
	link.Cut()
	s := open(t, link.Addr(), "redis://"+link.Addr()+"?addr="+link.Addr(), "redis://"+link.Addr()+"?master_name=m")
	redistest.Must(t, s.Resolve(t.Context()))
	for i, want := range []Topology{Single, Cluster, Sentinel} {
		if got := s.Servers()[i]; got.Topology != want {
			t.Errorf("URL %d: got %+v", i, got)
		}
	}
	s.Close()
	if err := s.Clients()[0].Ping(t.Context()).Err(); !errors.Is(err, redis.ErrClosed) {
		t.Errorf("after Close: got %v", err)
	}
}
