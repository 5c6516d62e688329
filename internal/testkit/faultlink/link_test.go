package faultlink_test

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/leaks"
	"github.com/weblock/weblock/internal/testkit/redistest"
)

func TestMain(m *testing.M) { leaks.VerifyTestMain(m) }

const readTimeout = time.Second

var must = redistest.Must

// rig is a link with one client that goes through it and one that goes round it.
type rig struct {
	*testing.T
	link           *faultlink.Link
	client, direct *redis.Client
}

// bubble runs test on miniredis under synctest, with each version of RESP.
func bubble(t *testing.T, test func(r rig)) {
	eachProtocol(t, func(t *testing.T, protocol func(*redis.Options)) {
		synctest.Test(t, func(t *testing.T) {
			dial := faultlink.Via(redistest.Miniredis(t).Dial)
			link := faultlink.New(dial)
			t.Cleanup(link.Close)
			r := rig{T: t, link: link}
			r.direct = redistest.Client(t, "127.0.0.1:0", func(o *redis.Options) { o.Dialer = dial })
			r.client = redistest.Client(t, "127.0.0.1:0", protocol, func(o *redis.Options) {
				o.Dialer, o.ReadTimeout = link.Dial, readTimeout
			})
			must(t, r.client.Ping(t.Context()).Err())
			test(r)
		})
	})
}

// everywhere runs test as bubble does, and through a proxy to a real server.
func everywhere(t *testing.T, test func(r rig)) {
	t.Run("miniredis", func(t *testing.T) { bubble(t, test) })
	t.Run("redis", func(t *testing.T) {
		eachProtocol(t, func(t *testing.T, protocol func(*redis.Options)) {
			server := redistest.Start(t, "--requirepass", "secret")
			login := func(o *redis.Options) { o.Password, o.DB = "secret", 3 }
			link := proxy(t, server.Addr)
			test(rig{T: t, link: link, direct: server.Client(login), client: redistest.Client(t, link.Addr(), protocol, login)})
		})
	})
}

func eachProtocol(t *testing.T, test func(*testing.T, func(*redis.Options))) {
	for name, version := range map[string]int{"RESP2": 2, "RESP3": 3} {
		t.Run(name, func(t *testing.T) {
			test(t, func(o *redis.Options) { o.Protocol, o.MaxRetries, o.DialerRetries = version, -1, 1 })
		})
	}
}

func proxy(t testing.TB, addr string) *faultlink.Link {
	link, err := faultlink.Proxy(addr)
	must(t, err)
	t.Cleanup(link.Close)
	return link
}

func (r rig) incr() error { return r.client.Incr(r.Context(), "n").Err() }

// wantApplied checks how many increments the server has seen.
func (r rig) wantApplied(want int64) {
	r.Helper()
	if got, err := r.direct.IncrBy(r.Context(), "n", 0).Result(); got != want || err != nil {
		r.Fatalf("applied %d times (%v), want %d", got, err, want)
	}
}

func (r rig) wantErr(got, want error) {
	r.Helper()
	if !errors.Is(got, want) {
		r.Fatalf("got error %v, want %v", got, want)
	}
}

func (r rig) wantTook(want time.Duration, do func() error) {
	r.Helper()
	start := time.Now()
	must(r, do())
	if got := time.Since(start); got != want {
		r.Fatalf("took %v, want %v", got, want)
	}
}

func TestDelayKeepsOrderAndThroughput(t *testing.T) {
	bubble(t, func(r rig) {
		pipe := r.client.Pipeline()
		pipe.Ping(r.Context()) // pipelines have connections of their own to open
		_, err := pipe.Exec(r.Context())
		must(r, err)
		r.link.SetDelay(10 * time.Millisecond)
		var counts []*redis.IntCmd
		for range 1000 { // far more than a bare net.Pipe would take
			counts = append(counts, pipe.Incr(r.Context(), "n"))
		}
		r.wantTook(20*time.Millisecond, func() error {
			_, err := pipe.Exec(r.Context())
			return err
		})
		for i, count := range counts {
			if count.Val() != int64(i+1) {
				r.Fatalf("reply %d is %d", i, count.Val())
			}
		}
	})
}

func TestPassBytesLeavesOnlyTheFaultsOfTheWholeLink(t *testing.T) {
	bubble(t, func(r rig) {
		r.link.PassBytes()
		r.client = redistest.Client(r.T, "127.0.0.1:0", func(o *redis.Options) { o.Dialer = r.link.Dial })
		must(r, r.incr()) // opens the connection
		seen := r.link.Count(incr)
		r.link.SetDelay(10 * time.Millisecond)
		r.wantTook(20*time.Millisecond, r.incr)
		r.wantApplied(2)
		if seen() != 0 {
			r.Fatal("the link read a request")
		}
	})
}

func TestHangHoldsBytesUntilResume(t *testing.T) {
	bubble(t, func(r rig) {
		r.link.Hang()
		r.wantErr(r.incr(), os.ErrDeadlineExceeded)
		r.wantErr(r.incr(), os.ErrDeadlineExceeded) // stuck in a new connection's handshake
		r.wantApplied(0)
		r.link.Resume()
		synctest.Wait()
		r.wantApplied(1)
	})
}

func TestHangExistingSparesNewConnections(t *testing.T) {
	bubble(t, func(r rig) {
		r.link.HangExisting()
		r.wantErr(r.incr(), os.ErrDeadlineExceeded)
		must(r, r.incr())
		r.wantApplied(1)
	})
}

func TestCutAndHeal(t *testing.T) {
	everywhere(t, func(r rig) {
		must(r, r.incr())
		r.link.Cut()
		if r.incr() == nil {
			r.Fatal("a request crossed a cut link")
		}
		_, err := r.link.Dial(r.Context(), "tcp", "")
		r.wantErr(err, syscall.ECONNREFUSED)
		r.link.Heal()
		must(r, r.incr())
		r.wantApplied(2)
	})
}

func TestSlowSubscriberDoesNotFreezeTheServer(t *testing.T) {
	bubble(t, func(r rig) {
		r.subscribe()
		for range 100 {
			must(r, r.direct.Publish(r.Context(), "a", strings.Repeat("x", 10<<10)).Err())
		}
	})
}

func TestReplicationPassesThrough(t *testing.T) {
	primary := redistest.Start(t)
	link := proxy(t, primary.Addr)
	replica := redistest.StartReplica(t, primary, link.Addr())
	r := rig{T: t, client: primary.Client()}
	link.Hang()
	must(t, r.incr())
	r.wantErr(replica.Do("get", "n").Err(), redis.Nil)
	link.Resume()
	must(t, replica.WaitInSync(primary))
	must(t, replica.Do("get", "n").Err())
}

func TestTLSPassesThrough(t *testing.T) {
	server := redistest.StartTLS(t)
	link := proxy(t, server.Addr)
	must(t, server.Client(func(o *redis.Options) { o.Addr = link.Addr() }).Ping(t.Context()).Err())
}

// BenchmarkRoundTrip shows how closely the proxy keeps to its delay.
func BenchmarkRoundTrip(b *testing.B) {
	link := proxy(b, redistest.Start(b).Addr)
	client := redistest.Client(b, link.Addr())
	for _, delay := range []time.Duration{0, 500 * time.Microsecond} {
		b.Run("delay="+delay.String(), func(b *testing.B) {
			link.SetDelay(delay)
			for b.Loop() {
				must(b, client.Ping(b.Context()).Err())
			}
		})
	}
}
