package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
)

// doctor runs it, and checks that each "check: status: words" is among the findings.
func (c cli) doctor(code int, wants ...string) doctorJSON {
	c.Helper()
	p := c.run(code, "doctor", "--json")
	report := decode[doctorJSON](p)
	for _, want := range wants {
		parts := append(strings.SplitN(want, ": ", 3), "")
		if !slices.ContainsFunc(report.Checks, func(f finding) bool {
			return f.Check == parts[0] && string(f.Status) == parts[1] && strings.Contains(f.Detail+f.Fix, parts[2])
		}) {
			c.Fatalf("no finding %q in %s", want, p.output())
		}
	}
	if report.OK != (code == 0) {
		c.Fatalf("ok is %v with exit code %d", report.OK, code)
	}
	return report
}

// setUser changes the ACL of the user app.
func setUser(t *testing.T, rules string, servers ...*redistest.Server) {
	t.Helper()
	args := []any{"acl", "setuser", "app"}
	for rule := range strings.FieldsSeq(rules) {
		args = append(args, rule)
	}
	for _, server := range servers {
		redistest.Must(t, server.Do(args...).Err())
	}
}

func TestDoctorOnMemoryAndDisk(t *testing.T) {
	c, server := onServer(t, "--appendonly", "yes", "--appendfsync", "always")
	set := func(name, value string) { redistest.Must(t, server.Do("config", "set", name, value).Err()) }
	c.doctor(0, "server: ok", "eviction: ok", "persistence: ok", "replicas: ok", "acl: ok", "pub/sub: ok", "trial lock: ok", "hand-off: ok")
	set("no-appendfsync-on-rewrite", "yes")
	c.doctor(0, "persistence: warning: no-appendfsync-on-rewrite yes")
	set("appendfsync", "everysec")
	set("maxmemory-policy", "volatile-lru")
	c.doctor(0, "eviction: warning: as soon as maxmemory", "persistence: warning: everysec")
	set("appendonly", "no")
	set("maxmemory", "1gb")
	c.doctor(exitFailure, "eviction: unsafe: maxmemory-policy noeviction", "persistence: warning: restart")
	c.run(exitFailure, "doctor").says("volatile-lru", "-> Set maxmemory-policy", "managed service", "1 unsafe").omits("CONFIG SET")
	set("maxmemory-policy", "noeviction")
	set("maxmemory", "1")
	c.doctor(exitFailure, "eviction: warning: full", "trial lock: failed: OOM")
	wantNoKeys(t, server)
}

func TestDoctorOnPermissions(t *testing.T) {
	c, server := onServer(t)
	c = c.at("redis://app:sesame@" + server.Addr)
	allow := func(rules string) { setUser(t, rules, server) }
	allow("on >sesame resetchannels ~other:* +eval +evalsha +time +get +set +exists +pttl +pexpire +hgetall +hset +hdel")
	c.doctor(exitFailure, "acl: failed: ~lock:web:*")
	allow("~lock:web:*")
	c.doctor(exitFailure, "acl: failed: +del")
	wantNoKeys(t, server)

	allow("+del")
	c.doctor(0, "acl: warning: +scan +zadd", "pub/sub: warning: &lock:web:*", "hand-off: warning", "trial lock: ok", "eviction: unknown", "persistence: unknown", "replicas: unknown")
	allow("+zadd +zrem +zcard +zscore +zrange +zremrangebyscore +scan &lock:web:* +subscribe +ping")
	c.doctor(0, "acl: ok", "pub/sub: warning: publish")
	allow("+publish +config|get")
	c.doctor(0, "pub/sub: ok", "eviction: ok")
	wantNoKeys(t, server)
}

// A plain PUBLISH can work where a script's does not.
func TestDoctorTriesARealHandOff(t *testing.T) {
	c, server := onServer(t)
	link, err := faultlink.Proxy(server.Addr)
	redistest.Must(t, err)
	defer link.Close()
	link.OnMessage(func(m faultlink.Message) []faultlink.Message {
		if strings.Contains(m.Payload, testNamespace) {
			return nil
		}
		return []faultlink.Message{m}
	})
	c.at(link.Addr()).doctor(0, "pub/sub: ok", "trial lock: ok", "hand-off: warning: not woken")
	wantNoKeys(t, server)
}

func TestDoctorFindsAServerThatLetsAWriterInBesideAReader(t *testing.T) {
	c, server := onServer(t)
	c.doctor(0, "shared lock: ok")

	link, err := faultlink.Proxy(server.Addr)
	redistest.Must(t, err)
	defer link.Close()
	forgetReaders := func() {
		keys, _ := server.Do("keys", "lock:web:"+testNamespace+":*").StringSlice()
		for _, key := range keys {
			if server.Do("get", key).Val() == "weblock:shared" {
				server.Do("del", key)
			}
		}
	}
	link.OnRequest(func([]string) faultlink.Fault { return faultlink.Fault{Before: forgetReaders} })
	c.at(link.Addr()).doctor(exitFailure, "shared lock: unsafe: while a reader held it")
}

func TestDoctorOnReplicasAndDistance(t *testing.T) {
	c, server := onServer(t)
	replica := redistest.StartReplica(t, server, "")
	c.doctor(0, "replicas: warning: WithReplicaAcks(1")
	c.at("redis://"+replica.Addr).doctor(exitFailure, "server: failed: replica")

	link, err := faultlink.Proxy(server.Addr)
	redistest.Must(t, err)
	defer link.Close()
	other := redistest.Start(t)
	c.at(c.urls, "redis://"+link.Addr(), "redis://"+other.Addr).doctor(exitFailure, "independence: unsafe: votes twice")

	link.OnRequest(func(args []string) faultlink.Fault {
		if args[0] == "ping" {
			return faultlink.Fault{Reply: faultlink.Hold, Wait: 2 * slowRoundTrip}
		}
		return faultlink.Fault{}
	})
	c.at("redis://"+link.Addr()).doctor(0, "round trip: warning")
}

func TestDoctorProbesEveryCommandOfTheScripts(t *testing.T) {
	sc := serverCheck{options: &options{}}
	probed := map[string]bool{"publish": true, "hget": true, "hlen": true} // the first by the check of pub/sub; the others are optional
	for _, p := range slices.Concat(sc.lockProbes(), sc.groupProbes()) {
		probed[fmt.Sprint(p[0])] = true
	}
	scripts, _ := filepath.Glob("../../internal/store/redis/lua/*.lua")
	if len(scripts) == 0 {
		t.Fatal("found no script")
	}
	for _, script := range scripts {
		source, err := os.ReadFile(script)
		redistest.Must(t, err)
		for _, call := range regexp.MustCompile(`call\('(\w+)'`).FindAllStringSubmatch(string(source), -1) {
			if !probed[strings.ToLower(call[1])] {
				t.Errorf("%s uses %s, for which permissions.go has no probe", script, call[1])
			}
		}
	}
}

func TestDoctorOnTheURL(t *testing.T) {
	addrs := redistest.StartCluster(t, 0, "--cluster-node-timeout", "600000").Addrs()
	c := newCLI(t, "valkey://"+addrs[0]+"/1?addr="+addrs[1])
	c.doctor(0, "database: warning: uses database 0", "trial lock: ok")
	c.at("redis://"+addrs[0]+"/1").doctor(exitUnavailable, "connection: failed: take the database out of the URL")

	sentinel := redistest.StartSentinel(t, 0).Addrs()[0]
	c.at("redis://"+sentinel+"?master_name="+redistest.MasterName+"&username=app&password=ab+cd=").doctor(exitUnavailable, "connection: failed: %2B")
}

func TestAnEmptyPrefixGetsAWarning(t *testing.T) {
	c, _ := onServer(t)
	c.run(0, "list", "--prefix=").says("--prefix is empty")
}
