package weblocker_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	wl "github.com/weblock/weblock/weblocker"
)

// bare is a world whose test brings its own servers.
func bare(t *testing.T) *world {
	t.Parallel()
	return &world{T: t}
}

func (w *world) proxy(addr string) *faultlink.Link {
	link, err := faultlink.Proxy(addr)
	w.ok(err)
	w.Cleanup(link.Close)
	return link
}

// locksManyKeys holds enough to have some on every primary of a cluster.
func (p *process) locksManyKeys() {
	p.w.Helper()
	var keys []wl.Key
	for i := range 20 {
		keys = append(keys, wl.Key{Namespace: ns, ID: strconv.Itoa(i)})
	}
	p.w.ok(p.RunWithLocks(p.w.Context(), keys, func(ctx context.Context) error {
		listed := 0
		for _, err := range p.List(ctx, ns) {
			p.w.ok(err)
			listed++
		}
		p.w.true(listed == len(keys), "listed %d of %d", listed, len(keys))
		return p.Ping(ctx)
	}))
}

// unready checks that Ping fails, and says why.
func (p *process) unready(why string) {
	p.w.Helper()
	err := p.Ping(p.w.Context())
	p.w.is(err, wl.ErrUnavailable)
	p.w.true(strings.Contains(err.Error(), why), "got %v, want it to say %q", err, why)
}

func TestOpenRefusesWhatCanNeverWork(t *testing.T) {
	w := bare(t)
	const one = "redis://:hunter2@127.0.0.1:1"
	for url, want := range map[string]string{
		"":                                "empty",
		" \n":                             "empty",
		"local":                           "scheme",
		"local: " + one:                   "scheme",
		"redis://:hunter2@127.0.0.1:port": "malformed",
		"redis://u:hunter2 x@127.0.0.1:1": "bad Redis URL",
		one + " " + one:                   "at least 3",
		strings.Repeat(one+" ", 3):        "vote twice",
	} {
		_, err := wl.Open(url)
		w.is(err, wl.ErrInvalidOption)
		w.true(strings.Contains(err.Error(), want) && !strings.Contains(err.Error(), "hunter2"), "%q: %v", url, err)
	}
	_, err := wl.Open(one, wl.WithTTL(0))
	w.is(err, wl.ErrInvalidOption)
}

func TestOpenOwnsItsClients(t *testing.T) {
	w := bare(t)
	server := redistest.Start(t)
	clients := func() string {
		info, err := server.Info("clients")
		w.ok(err)
		return info["connected_clients"]
	}
	before := clients()
	a, b := w.open(server.Addr, neverPoll...), w.open(" redis://"+server.Addr+"\n", neverPoll...)
	holder, waiter := a.hold(), b.queue()
	holder.passes()
	waiter.passes() // so the subscription was made
	for _, p := range []*process{a, b, a} {
		w.ok(p.Close(w.Context()))
	}
	w.is(a.Ping(w.Context()), wl.ErrClosed)
	w.eventually("the connections to close", func() bool { return clients() == before })
}

func TestOpenLearnsOfAClusterAtFirstContact(t *testing.T) {
	w := bare(t)
	cluster := redistest.StartCluster(t, 0)
	link := w.proxy(cluster.Nodes[0].Addr)
	link.Cut()
	p := w.open("redis://" + link.Addr())
	p.unready(link.Addr())
	w.refused(p.try(wl.WithNoWait()), wl.ErrUnavailable)
	waiter := p.start()
	link.Heal()
	waiter.passes()
	p.locksManyKeys()

	// Ping covers every primary, also through a client that hides them.
	wrapped := w.newProcess(func(opts ...wl.Option) (*wl.WebLocker, error) {
		return wl.New(struct{ redis.UniversalClient }{cluster.Client()}, opts...)
	}, nil)
	defer wrapped.Close(w.Context())
	tagged := w.open(link.Addr(), wl.WithKeyPrefix("{app}:"))
	owner, err := cluster.Primary("app")
	w.ok(err)
	for _, node := range cluster.Nodes {
		w.ok(wrapped.Ping(w.Context()))
		w.ok(node.Do("config", "set", "maxmemory", "1").Err())
		p.unready(node.Addr + ": OOM")
		wrapped.unready("OOM")
		err := tagged.Ping(w.Context())
		w.true((err != nil) == (node == owner), "with all locks on %s, and %s full: %v", owner.Addr, node.Addr, err)
		w.ok(node.Do("config", "set", "maxmemory", "0").Err())
	}
}

func TestOpenKeepsDeadlinesBeforeFirstContact(t *testing.T) {
	w := bare(t)
	link := w.proxy(redistest.Start(t).Addr)
	link.Hang()
	p := w.open(link.Addr(), wl.WithCommandTimeout(time.Hour))
	w.refused(p.try(wl.WithMaxWait(50*time.Millisecond)), wl.ErrUnavailable)
	ctx, cancel := context.WithTimeout(w.Context(), 50*time.Millisecond)
	defer cancel()
	w.is(p.Ping(ctx), context.DeadlineExceeded)
	link.Resume()
	w.ok(p.try()) // the acquire request that was held back has been undone
}

func TestOpenOnSentinel(t *testing.T) {
	w := bare(t)
	addrs := redistest.StartSentinel(t, 1).Addrs()
	w.open(fmt.Sprintf("redis://%s?master_name=%s&addr=%s", addrs[0], redistest.MasterName, addrs[1])).locksManyKeys()

	e := w.refused(w.open(addrs[0], wl.WithMaxWait(time.Hour)).try(), wl.ErrUnavailable)
	w.true(strings.Contains(e.Error(), "master_name"), "%v", e)
}

func TestOpenOnAQuorumIsReadyWithAMajority(t *testing.T) {
	w := bare(t)
	a, b, c := redistest.Start(t), redistest.Start(t), redistest.Start(t)
	p := w.open(a.Addr + " " + b.Addr + "\n" + c.Addr)
	a.Kill()
	p.locksManyKeys()
	w.ok(b.Do("config", "set", "maxmemory", "1").Err())
	p.unready("of 3 servers")
}

func TestOpenShowsNoPassword(t *testing.T) {
	w := bare(t)
	const password = "hunter2"
	wrong := w.open("redis://:"+password+"@"+redistest.Start(t, "--requirepass", "other").Addr, wl.WithMaxWait(time.Hour))
	w.true(strings.Contains(w.refused(wrong.try(), wl.ErrUnavailable).Reason.Error(), "WRONGPASS"), "no cause")

	// A server that lacks AUTH quotes it. A URL with addr needs no first contact.
	addr := redistest.Start(t, "--rename-command", "auth", "", "--rename-command", "hello", "").Addr
	for _, url := range []string{addr, addr + "?addr=" + addr} {
		p := w.open("redis://:" + password + "@" + url)
		_, inspecting := p.Inspect(w.Context(), ns, id)
		_, evicting := p.ForceReleaseValue(w.Context(), ns, id, "x")
		errs := []error{p.try(), p.Ping(w.Context()), inspecting, evicting}
		for _, err := range p.List(w.Context(), "") {
			errs = append(errs, err)
		}
		for _, err := range errs {
			w.true(err != nil && strings.Contains(err.Error(), "***") && !strings.Contains(err.Error(), password), "%s: %v", url, err)
		}
		w.eventually("a warning", func() bool { return strings.Contains(p.logged(), "no messages from Redis") })
		w.true(!strings.Contains(p.logged(), password), "log:\n%s", p.logged())
	}
}

func TestPingFailsWhereNoLockCouldBeTaken(t *testing.T) {
	w := bare(t)
	server := redistest.Start(t)
	p, acked := w.open(server.Addr), w.open(server.Addr, wl.WithReplicaAcks(1, 100*time.Millisecond))
	w.ok(p.Ping(w.Context()))
	acked.unready("too few replicas")
	replica := redistest.StartReplica(t, server, "")
	w.eventually("the replica to count", func() bool { return acked.Ping(w.Context()) == nil })
	w.open(replica.Addr).unready("READONLY")
	w.ok(server.Do("config", "set", "maxmemory", "1").Err())
	p.unready("OOM")

	families, err := p.registry.Gather()
	w.ok(err)
	for _, family := range families {
		name := strings.TrimPrefix(family.GetName(), "weblock_")
		w.true(p.metric(name) == 0, "Ping shows in %s", name)
	}
	w.true(len(p.seen()) == 0, "events %v", p.seen())
}
