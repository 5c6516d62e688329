package redisstore

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/wire"
)

// These tests pin format 1, which docs/protocol.md specifies. Two releases share
// a Redis in every rolling deploy, so a literal here may never change.
const (
	pinnedKey   = "lock:web:doc:1"
	pinnedQueue = "lock:web:~q{63935}lock:web:doc:1"
	pinnedGroup = "lock:web:~g{63935}lock:web:doc:1"
	ourChannel  = "lock:web:~locker:0a"
	theirValue  = "locked:host=old:pid=7:random=0b:time=1700000000000:count=3"
	theirs      = "lock:web:~locker:0b"
	ourValue    = "locked:host=new:pid=8:random=0a:time=1700000000000:count=1"
)

// A recorder is a Sink that keeps the outcomes.
type recorder struct {
	wire.Sink
	outcomes chan wire.Outcome
}

func (r recorder) Outcome(o wire.Outcome) { r.outcomes <- o }

// A peer is another release, which knows only the format.
type peer struct {
	*testing.T
	*redis.Client
	ours     *Server
	outcomes chan wire.Outcome
	inbox    *redis.PubSub
}

// The time on our locker's clock, which stands still.
const ourNow = wire.Time(77)

func withPeer(t *testing.T, test func(peer)) {
	redistest.Each(t, func(t *testing.T, addr string) { test(newPeer(t, addr, nil)) })
}

func newPeer(t *testing.T, addr string, edit func(*wire.StoreConfig)) peer {
	p := peer{T: t, Client: redistest.Client(t, addr), outcomes: make(chan wire.Outcome, 1)}
	cfg := wire.StoreConfig{
		Prefix: "lock:web:", LockerID: "0a", CommandTimeout: time.Minute,
		Now: func() wire.Time { return ourNow }, Sink: recorder{outcomes: p.outcomes},
	}
	if edit != nil {
		edit(&cfg)
	}
	p.ours = New(p.Client, cfg)
	t.Cleanup(func() { p.ours.Close(context.Background()) })
	p.inbox = p.Subscribe(t.Context(), theirs)
	t.Cleanup(func() { _ = p.inbox.Close() })
	_, err := p.inbox.Receive(t.Context())
	redistest.Must(t, err)
	return p
}

func (p peer) send(r *wire.Request) wire.Outcome {
	p.Helper()
	p.ours.Send(r)
	o := <-p.outcomes
	redistest.Must(p, o.Err)
	return o
}

func ourAcquireRequest(mode wire.Mode, flags wire.Flags) *wire.Request {
	return &wire.Request{
		Verb: wire.Acquire, TicketAction: wire.ReplaceTicket, Key: pinnedKey, SentAt: ourNow, TicketTTL: time.Minute,
		Candidates: []wire.Ticket{{Value: ourValue, TTL: time.Hour, Since: ourNow, Mode: mode, Flags: flags}},
	}
}

func (p peer) acquire(mode wire.Mode, flags wire.Flags) wire.Outcome {
	p.Helper()
	return p.send(ourAcquireRequest(mode, flags))
}

func (p peer) release(minHold time.Duration) {
	p.Helper()
	if o := p.send(&wire.Request{Verb: wire.Release, Key: pinnedKey, Value: ourValue, Mode: wire.Exclusive, MinHold: minHold}); !o.Held {
		p.Fatalf("release: %+v", o)
	}
}

// enqueue writes the peer's ticket, with a field from the future beside it.
func (p peer) enqueue(limit int, flags string) {
	now := p.Time(p.Context()).Val()
	ticket := fmt.Sprintf("%d %d %d %d 4242 9000 %d %s %s",
		now.UnixMicro()-5, now.UnixMicro()-1, now.UnixMilli(), now.UnixMilli()+60000, limit, flags, theirValue)
	redistest.Must(p, p.HSet(p.Context(), pinnedQueue, theirs, ticket, "novelty", "kept").Err())
}

func (p peer) matches(got, pattern string) {
	p.Helper()
	if !regexp.MustCompile("^" + pattern + "$").MatchString(got) {
		p.Fatalf("got %q, want %s", got, pattern)
	}
}

func (p peer) receives(pattern string) {
	p.Helper()
	m, err := p.inbox.ReceiveTimeout(p.Context(), 20*time.Second)
	redistest.Must(p, err)
	p.matches(m.(*redis.Message).Payload, pattern)
}

func TestFormatOfNames(t *testing.T) {
	queue, group := wire.HelperKeys("lock:web:", pinnedKey)
	if queue != pinnedQueue || group != pinnedGroup || wire.Channel("lock:web:", "0a") != ourChannel {
		t.Errorf("got %q, %q and %q", queue, group, wire.Channel("lock:web:", "0a"))
	}
}

func TestFormatOfValues(t *testing.T) {
	s := wire.NewSigner("web-1", 8, "0a")
	meta := map[string]string{"b": "x:y z", "a": "1"}
	value, _ := s.Sign(time.UnixMilli(1700000000000), 3, wire.EncodeMeta(meta), wire.DefaultSlow)
	peer{T: t}.matches(value, `locked:host=web-1:pid=\d+:random=`+s.ID()+`:time=1700000000000:count=1:limit=3:meta=a=1&b=x%3Ay\+z`)

	sig, ok := wire.ParseValue(theirValue + ":limit=0:novelty=1:meta=a=1&b=x%3Ay+z:rest=5")
	if !ok || sig.Host != "old" || sig.PID != 7 || sig.LockerID != "0b" || sig.Asked.UnixMilli() != 1700000000000 ||
		sig.Mode != wire.Shared || !sig.InMinHold || !maps.Equal(sig.Meta, meta) {
		t.Errorf("got %+v, %v", sig, ok)
	}
}

func TestFormatOfOurTicketAndTheirGrant(t *testing.T) {
	withPeer(t, func(p peer) {
		p.Set(p.Context(), pinnedKey, theirValue, time.Hour)
		if reply := p.acquire(wire.Exclusive, wire.Fenced|wire.FullLease); reply.Holder != theirValue || reply.Enqueued != ourValue {
			p.Fatalf("got %+v", reply)
		}
		ticket := p.HGet(p.Context(), pinnedQueue, ourChannel).Val()
		p.matches(ticket, `\d{16} \d{16} \d{13} \d{13} \d+ 3600000 1 f `+ourValue)

		m, _ := wire.ParseMessage("grant " + strings.Fields(ticket)[4] + " 2500 1700000000000001 14 " + pinnedKey + ourValue)
		want := wire.Message{Kind: wire.Granted, SentAt: ourNow, Lease: 2500 * time.Millisecond, Fence: 1700000000000001, Key: pinnedKey, Value: ourValue}
		if m != want {
			p.Fatalf("got %+v", m)
		}
	})
}

func TestFormatOfOurGrantAndEviction(t *testing.T) {
	withPeer(t, func(p peer) {
		p.acquire(wire.Exclusive, wire.FullLease)
		p.enqueue(1, "f")
		p.release(0)
		p.receives(`grant 4242 \d{4,5} \d{16} 14 ` + pinnedKey + theirValue)
		p.matches(p.Get(p.Context(), pinnedKey).Val(), theirValue)
		fields := p.HGetAll(p.Context(), pinnedQueue).Val()
		p.matches(fmt.Sprint(fields), `map\[fence:\d{16} novelty:kept\]`)

		_, err := p.ours.Evict(p.Context(), pinnedKey, theirValue, nil)
		redistest.Must(p, err)
		p.receives(`evicted 0 0 0 14 ` + pinnedKey + theirValue)
	})
}

func TestFormatOfGroupsAndPlaceholders(t *testing.T) {
	for limit, marker := range map[int]string{0: "weblock:shared", 2: "weblock:limited"} {
		withPeer(t, func(p peer) {
			p.acquire(wire.Exclusive, wire.FullLease)
			p.enqueue(limit, "-")
			p.release(0)
			p.receives(`grant 4242 \d+ 0 14 ` + pinnedKey + theirValue)
			p.matches(p.Get(p.Context(), pinnedKey).Val(), marker)
			p.matches(fmt.Sprintf("%.0f", p.ZScore(p.Context(), pinnedGroup, theirValue).Val()), `\d{13}`)
			p.matches(p.HGet(p.Context(), pinnedQueue, theirs).Val(), fmt.Sprintf(`\d{16} \d{16} \d{13} \d{13} 4242 9000 %d p %s`, limit, theirValue))
			if reply := p.acquire(wire.Mode(limit), 0); reply.Enqueued != ourValue {
				p.Fatalf("got past the placeholder: %+v", reply)
			}
		})
	}
}

func TestFormatOfAMinimumHold(t *testing.T) {
	withPeer(t, func(p peer) {
		p.acquire(wire.Exclusive, wire.FullLease)
		p.enqueue(1, "-")
		p.release(time.Hour)
		p.receives(`changed 0 0 0 14 ` + pinnedKey)
		p.matches(p.Get(p.Context(), pinnedKey).Val(), ourValue+`:rest=\d{13}`)
	})
}

// The tests below pin what has been added to format 1. Release 1 must be able to ignore each.

func TestFormatOfAttemptsAndRelayChains(t *testing.T) {
	chain := wire.NewSigner("new", 8, "0a").CallID(1)
	for got, want := range map[string]string{
		wire.AttemptValue(ourValue, 12):                                 ourValue + ":try=12",
		wire.RelayValue(ourValue, chain, 0):                             ourValue + ":run=0a.1.0",
		wire.RelayValue(wire.RelayValue(ourValue, "0a.2", 0), chain, 3): ourValue + ":run=0a.1.3",
	} {
		if sig, ok := wire.ParseValue(got); got != want || !ok || sig.LockerID != "0a" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	withPeer(t, func(p peer) {
		p.Set(p.Context(), pinnedKey, ourValue+":run=0a.1.0", time.Hour)
		p.send(&wire.Request{Verb: wire.RelayUpdate, Key: pinnedKey, Value: ourValue + "0:run=0a.1.3"})
		p.matches(p.Get(p.Context(), pinnedKey).Val(), ourValue+`0:run=0a\.1\.3`)
	})
}

func TestFormatOfTheProbeKey(t *testing.T) {
	if got := wire.ProbeKey("lock:web:", pinnedKey); got != "lock:web:~probe{63935}" {
		t.Errorf("got %q", got)
	}
}

func TestFormatOfTurns(t *testing.T) {
	redistest.Each(t, func(t *testing.T, addr string) {
		p := newPeer(t, addr, func(c *wire.StoreConfig) { c.ForeignTurns = wire.ForeignTurns{Every: time.Hour, Gap: time.Minute} })
		p.acquire(wire.Exclusive, wire.FullLease)
		p.matches(fmt.Sprint(p.HGetAll(p.Context(), pinnedQueue).Val()), `map\[turns:\d{13} 0\]`)
		p.release(0)
		p.matches(fmt.Sprint(p.HGetAll(p.Context(), pinnedQueue).Val()), `map\[turns:\d{13} \d{13}\]`)
	})
}

func TestFormatOfTheNextPosition(t *testing.T) {
	withPeer(t, func(p peer) {
		p.Set(p.Context(), pinnedKey, theirValue, time.Hour)
		// The candidates have waited for 30, 20 and 10 s.
		behind := func(slack time.Duration, modes ...wire.Mode) string {
			r := &wire.Request{Verb: wire.Acquire, TicketAction: wire.ReplaceTicket, Key: pinnedKey, SentAt: ourNow, TicketTTL: time.Minute, PlaceholderSlack: slack}
			for i, mode := range modes {
				since := ourNow.Add(time.Duration(i-3) * 10 * time.Second)
				r.Candidates = append(r.Candidates, wire.Ticket{Value: fmt.Sprint(ourValue, mode, i), TTL: time.Hour, Since: since, Mode: mode})
			}
			p.send(r)
			var position, nextPosition int64
			_, err := fmt.Sscan(p.HGet(p.Context(), pinnedQueue, ourChannel).Val(), &position, &nextPosition)
			redistest.Must(p, err)
			return (time.Duration(nextPosition-position) * time.Microsecond).String()
		}
		p.matches(behind(0, wire.Shared, wire.Shared, wire.Exclusive), "20s")
		p.matches(behind(3*time.Second, 2, 2, wire.Exclusive), "13s")
	})
}
