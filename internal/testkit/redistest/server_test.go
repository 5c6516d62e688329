package redistest

import (
	"errors"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/leaks"
)

func TestMain(m *testing.M) { leaks.VerifyTestMain(m) }

func wantValue(t *testing.T, client redis.Cmdable, key, want string) {
	t.Helper()
	got, err := client.Get(t.Context(), key).Result()
	if got != want || (err != nil && !errors.Is(err, redis.Nil)) {
		t.Fatalf("GET %s = %q, %v; want %q", key, got, err, want)
	}
}

func TestRestartKeepsDataOnlyIfAsked(t *testing.T) {
	for want, args := range map[string][]string{"": nil, "v": {"--appendonly", "yes", "--appendfsync", "always"}} {
		s := Start(t, args...)
		Must(t, s.Do("set", "k", "v").Err())
		s.Kill()
		if s.Running() {
			t.Fatal("a killed server is running")
		}
		Must(t, s.Restart())
		wantValue(t, s.Client(), "k", want)
	}
}

func TestPause(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot pause a process")
	}
	s := Start(t)
	hasty := s.Client(impatient, func(o *redis.Options) { o.ReadTimeout = 50 * time.Millisecond })
	Must(t, s.Pause())
	if err := hasty.Ping(t.Context()).Err(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("PING to a paused server: %v", err)
	}
	Must(t, s.Resume())
	Must(t, s.Do("ping").Err())
}

func TestBadArgumentIsExplained(t *testing.T) {
	Start(t)
	if _, err := Launch("--no-such-setting", "1"); err == nil || !strings.Contains(err.Error(), "no-such-setting") {
		t.Fatalf("got %v", err)
	}
}

func TestLaunchLeavesATakenPort(t *testing.T) {
	var taken string
	s := start(t, func() (*Server, error) {
		return launch(func(s *Server) error {
			s.args = dataArgs(s, nil)
			if taken == "" {
				taken = s.Addr
				if l, err := net.Listen("tcp", s.Addr); err == nil {
					t.Cleanup(func() { l.Close() })
				}
			}
			return nil
		})
	})
	if s.Addr == taken {
		t.Fatal("the server claims a port that was taken")
	}
	Must(t, s.Do("ping").Err())
}

func TestPassword(t *testing.T) {
	s := Start(t, "--requirepass", "secret")
	if s.Do("ping").Err() == nil {
		t.Fatal("no password was asked for")
	}
	Must(t, s.Client(func(o *redis.Options) { o.Password = "secret" }).Ping(t.Context()).Err())
}

func TestTLS(t *testing.T) {
	s := StartTLS(t)
	Must(t, s.Client().Ping(t.Context()).Err())
	if Client(t, s.Addr, impatient).Ping(t.Context()).Err() == nil {
		t.Fatal("a plain client was served")
	}
}

func TestReplica(t *testing.T) {
	primary := Start(t)
	Must(t, primary.Do("set", "before", "1").Err())
	replica := StartReplica(t, primary, "")
	wantValue(t, replica.Client(), "before", "1")
	Must(t, primary.Do("set", "after", "2").Err())
	Must(t, replica.WaitInSync(primary))
	wantValue(t, replica.Client(), "after", "2")
}

func TestEachHasRunningTTLs(t *testing.T) {
	Each(t, func(t *testing.T, addr string) {
		client := Client(t, addr)
		Must(t, client.Set(t.Context(), "k", "v", 5*time.Millisecond).Err())
		Must(t, poll("the key to expire", func() error {
			if err := client.Get(t.Context(), "k").Err(); !errors.Is(err, redis.Nil) {
				return errors.New("it is still there")
			}
			return nil
		}))
	})
}

// verdict records how a helper would have ended a test.
type verdict struct {
	testing.TB
	first string
}

func (v *verdict) Fatalf(string, ...any) { v.note("fail") }
func (v *verdict) Skipf(string, ...any)  { v.note("skip") }

func (v *verdict) note(outcome string) {
	if v.first == "" {
		v.first = outcome
	}
}

func TestMissingProgramFailsOnlyInCI(t *testing.T) {
	for ci, want := range map[string]string{"": "skip", "true": "fail"} {
		t.Setenv("CI", ci)
		v := &verdict{TB: t}
		Program(v, "weblock-no-such-program")
		if v.first != want {
			t.Errorf("CI=%q: got %q, want %q", ci, v.first, want)
		}
	}
}
