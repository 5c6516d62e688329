//go:build unix

package main

import (
	"path/filepath"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

const smallestACL = `on >sesame resetchannels ~lock:web:* &lock:web:* +eval +evalsha +time +get +set +del +exists +pttl +pexpire
	+hgetall +hset +hdel +zadd +zrem +zcard +zscore +zrange +zremrangebyscore +subscribe +publish +ping +scan`

// exercise takes every command through its paces on one topology.
func (c cli) exercise(nodes []*redistest.Server, primaries int, clients ...redis.UniversalClient) {
	c.Helper()
	examined := 0
	for _, f := range c.doctor(0, "trial lock: ok", "hand-off: ok").Checks {
		if (f.Check == "acl" || f.Check == "pub/sub") && f.Status == statusOK {
			examined++
		}
	}
	if examined != 2*primaries {
		c.Fatalf("%d good findings on permissions, want two on each of %d primaries", examined, primaries)
	}
	for _, node := range nodes {
		eventually(c.T, "no keys", func() bool { return node.Do("dbsize").Val() == int64(0) }) // replicas lag
	}

	web := newService(c.T, "web-1", clients...)
	const spread = 12 // enough to reach every shard
	for i := range spread {
		web.hold("doc", strconv.Itoa(i))
	}
	if locks := decode[[]lockJSON](c.run(0, "list", "--json")); len(locks) != spread {
		c.Fatalf("listed %d locks, want %d", len(locks), spread)
	}
	c.run(exitBusy, sh("echo started", "-w0")...).says("web-1").omits("started")

	waiter := c.start(sh(`echo "fence=${WEBLOCK_FENCE:+set}."; read x`, "-w", "forever", "--ttl=6s")...)
	c.awaitWaiters(1)
	if got := decode[releaseJSON](c.run(0, "release", "--host", "web-1", "-y", "--json")); len(got.Released) != spread {
		c.Fatalf("got %+v", got)
	}
	waiter.says(map[bool]string{true: "fence=set.", false: "fence=."}[len(clients) == 1])
	c.run(0, "release", "doc", "1", "-y")
	waiter.exits(exitLost)
	c.run(7, sh("exit 7")...)
	if len(clients) == 1 { // a quorum has no hold tokens
		job := c.acquire()
		job.run(7, sh("exit 7", "--resume")...)
		c.run(exitBusy, sh("true", "-w0")...)
		job.run(0, "finish", "doc", "1")
	}
	c.wantFree("doc", "1")
}

func TestOneServer(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	c, server := onServer(t, "--unixsocket", socket)
	client := server.Client(func(o *redis.Options) { o.DB = 3 })
	c.at(c.urls+"/3").exercise([]*redistest.Server{server}, 1, client)
	c.at("unix://"+socket).doctor(0, "trial lock: ok")
}

func TestShortAddresses(t *testing.T) {
	c, server := onServer(t)
	c.at(server.Addr).run(0, sh("true")...)
	c.at("redis://app@"+server.Addr).run(0, sh("true")...) // a server with no password takes any
	redistest.Must(t, server.Do("config", "set", "requirepass", "sesame").Err())
	c.at("redis://sesame@"+server.Addr).run(0, sh("true", "-v")...).omits("sesame")
	c.at("redis://barley@"+server.Addr).run(exitUnavailable, "list").says("WRONGPASS").omits("barley")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server := redistest.StartTLS(t)
	c, cert := newCLI(t, "rediss://"+server.Addr), server.CertFile()
	c.run(exitUnavailable, "list").says("certificate")
	c.run(0, "list", "--tls-ca", cert)
	c.at(c.urls+"?skip_verify=true").exercise([]*redistest.Server{server}, 1, server.Client())

	redistest.Must(t, server.Do("config", "set", "tls-auth-clients", "yes").Err())
	c.run(exitUnavailable, "list", "--tls-ca", cert)
	c.run(0, "list", "--tls-ca", cert, "--tls-cert", cert, "--tls-key", filepath.Join(filepath.Dir(cert), "key.pem"))
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	set := redistest.StartSentinel(t, 1)
	setUser(t, smallestACL, set.Nodes...)
	addrs := set.Addrs()
	c := newCLI(t, "redis://"+addrs[0]+"?master_name="+redistest.MasterName+"&addr="+addrs[1]+"&username=app&password=sesame&replica_only=true")
	c.exercise(set.Nodes, 1, set.Client())
	setUser(t, smallestACL+" +wait", set.Nodes...)
	job := c.acquire("--replica-acks=1", "--timeout=20s")
	job.run(0, sh("true", "--resume", "--replica-acks=1", "--timeout=20s")...)
	job.run(0, "finish", "doc", "1", "--replica-acks=1", "--timeout=20s")
	c.at("redis://"+addrs[0]).run(exitUsage, "list").says("master_name")
}

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 0)
	addrs := cluster.Addrs()
	setUser(t, smallestACL+" +cluster|slots +asking +readonly", cluster.Nodes...)
	c := newCLI(t, "redis://app:sesame@"+addrs[0]) // it has to find out that this is a cluster
	c.exercise(cluster.Nodes, 3, cluster.Client())

	cluster.Nodes[0].Kill()
	c.at(c.urls+"?addr="+addrs[1]).doctor(exitFailure, "connection: failed", "acl: ok")
}

func TestQuorum(t *testing.T) {
	t.Parallel()
	var servers []*redistest.Server
	var clients []redis.UniversalClient
	var urls []string
	for range 3 {
		server := redistest.Start(t)
		servers, clients, urls = append(servers, server), append(clients, server.Client()), append(urls, "redis://app:sesame@"+server.Addr)
	}
	setUser(t, smallestACL, servers...)
	c := newCLI(t, urls...)
	c.exercise(servers, 3, clients...)
	c.run(exitUsage, sh("true", "--shared")...).says("quorum")

	// The token of an enclosing run is not this lock's.
	nested := c.command(binary, sh(`echo "[$WEBLOCK_FENCE]"`)...)
	nested.Env = append(nested.Env, fenceVariable+"=5")
	c.launch(nested).exits(0).says("[]")
	wantNoKeys(t, servers...)

	servers[0].Kill()
	c.run(0, sh("true")...)
	c.doctor(exitFailure, "connection: failed", "trial lock: ok")
	servers[1].Kill()
	c.run(exitUnavailable, sh("true", "-w0")...)
}
