package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/store/redis/redisurl"
)

const (
	roundTrips    = 5
	slowRoundTrip = 10 * time.Millisecond
	nearlyFull    = 0.9
)

// whereToSet ends the text of a fix. It names no command, since managed services forbid CONFIG SET.
const whereToSet = "in redis.conf or in a managed service's own settings"

// oldestVersion is the oldest Redis that the scripts are tested on.
var oldestVersion = []int{6, 2}

// A serverCheck runs the doctor's checks of one primary. None of them writes.
type serverCheck struct {
	*options
	name   string
	set    *redisurl.Set
	server redisurl.Server
	client *redis.Client
	key    string // a lock's key that does not exist

	greeting redisurl.Greeting
	info     map[string]string // from INFO, or empty if infoErr says why not
	infoErr  error

	findings  []finding
	reached   bool
	forbidden bool // locks need a command or a key that this user may not use

	sharingForbidden bool // the same, for shared and limited locks
}

func (sc *serverCheck) run(ctx context.Context, unreachable error) {
	if unreachable == nil {
		unreachable = sc.connect(ctx)
	}
	if unreachable != nil {
		sc.findings = []finding{newFinding(statusFailed, "%v", sc.set.Redact(unreachable)).
			withFix("Check the URL's host, port, scheme and credentials, and that the server is up.").of(sc.name, "connection")}
		return
	}
	sc.reached = true
	for _, check := range []struct {
		name string
		run  func(context.Context) finding
	}{
		{"server", sc.checkServer},
		{"round trip", sc.checkRoundTrip},
		{"eviction", sc.checkEviction},
		{"persistence", sc.checkPersistence},
		{"replicas", sc.checkReplicas},
		{"acl", sc.checkACL},
		{"pub/sub", sc.checkPubSub},
	} {
		sc.findings = append(sc.findings, check.run(ctx).of(sc.name, check.name))
	}
}

// send sends one request, with a time limit of its own.
func (sc *serverCheck) send(ctx context.Context, args ...any) *redis.Cmd {
	ctx, cancel := context.WithTimeout(ctx, sc.timeout)
	defer cancel()
	return sc.client.Do(ctx, args...)
}

func (sc *serverCheck) connect(ctx context.Context) error {
	// NOPERM, like PONG, shows that the login succeeded.
	if err := sc.send(ctx, "ping").Err(); err != nil && !redis.IsPermissionError(err) {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, sc.timeout)
	defer cancel()
	sc.greeting, _ = redisurl.Hello(bounded, sc.client)

	var text string
	text, sc.infoErr = sc.send(ctx, "info").Text()
	sc.info = make(map[string]string)
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		sc.info[name] = value
	}
	return nil
}

// unknown is the finding of a check that needed INFO.
func (sc *serverCheck) unknown(how string) finding {
	why := sc.infoErr
	if why == nil {
		why = errors.New("INFO leaves it out")
	}
	return newFinding(statusUnknown, "the server would not say: %v", why).withFix(how)
}

func (sc *serverCheck) checkServer(context.Context) finding {
	g := sc.greeting
	version := make([]int, 2)
	_, err := fmt.Sscanf(g.Version, "%d.%d", &version[0], &version[1])
	switch {
	case g.Role == "replica" || sc.info["role"] == "slave":
		return newFinding(statusFailed, "this is a replica, which cannot keep locks").withFix("Name the primary, or use Sentinel.")
	case err != nil:
		return newFinding(statusUnknown, "it did not answer HELLO, as Redis does since 6.2")
	case g.Mode != "standalone" && sc.server.Topology != redisurl.Cluster:
		return newFinding(statusFailed, "it runs in %s mode, but its URL is for a plain server", g.Mode).
			withFix("Add ?addr=HOST:PORT for a cluster, or ?master_name=NAME for Sentinel.")
	case slices.Compare(version, oldestVersion) < 0:
		return newFinding(statusWarning, "%s %s is older than any that weblock is tested on", g.Server, g.Version).withFix("Upgrade to 6.2 or later.")
	}
	return newFinding(statusOK, "%s %s, %s", g.Server, g.Version, g.Mode)
}

func (sc *serverCheck) checkRoundTrip(ctx context.Context) finding {
	times := make([]time.Duration, roundTrips)
	for i := range times {
		began := time.Now()
		if err := sc.send(ctx, "ping").Err(); err != nil && !redisurl.IsReply(err) {
			return newFinding(statusFailed, "%v", err)
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	median := times[roundTrips/2]
	if median > slowRoundTrip {
		return newFinding(statusWarning, "%s, so one key serves %.0f holders a second at most", millisecondsText(median), 1/median.Seconds()).
			withFix("Keep Redis near the service, and run this check from where the service runs.")
	}
	return newFinding(statusOK, "%s, the median of %d", millisecondsText(median), roundTrips)
}

func (sc *serverCheck) checkEviction(ctx context.Context) finding {
	const mend = "Set maxmemory-policy noeviction, " + whereToSet + "; or give locks a server of their own."
	policy := sc.setting(ctx, "maxmemory_policy", "maxmemory-policy")
	limit, err := strconv.ParseFloat(sc.setting(ctx, "maxmemory", "maxmemory"), 64)
	used, _ := strconv.ParseFloat(sc.info["used_memory"], 64)
	switch {
	case policy == "":
		return sc.unknown("Make sure that maxmemory-policy is noeviction, " + whereToSet + ". Many services evict by default. With +info in its ACL, the locker checks this too.")
	case policy != "noeviction" && err == nil && limit == 0:
		return newFinding(statusWarning, "the policy %s will delete held locks as soon as maxmemory is set", policy).withFix(mend)
	case policy != "noeviction":
		return newFinding(statusUnsafe, "the policy %s deletes held locks when memory runs short", policy).withFix(mend)
	case limit > 0 && used > nearlyFull*limit:
		return newFinding(statusWarning, "memory is %.0f%% full, and at 100%% no lock can be taken", 100*used/limit).withFix("Raise maxmemory or the service's size, or move other data away.")
	}
	return newFinding(statusOK, "noeviction")
}

// setting reads a field of INFO, or else of CONFIG GET, or returns "".
func (sc *serverCheck) setting(ctx context.Context, field, parameter string) string {
	if value := sc.info[field]; value != "" {
		return value
	}
	ctx, cancel := context.WithTimeout(ctx, sc.timeout)
	defer cancel()
	return sc.client.ConfigGet(ctx, parameter).Val()[parameter]
}

func (sc *serverCheck) checkPersistence(ctx context.Context) finding {
	const mend = "Set appendonly yes, appendfsync always and no-appendfsync-on-rewrite no, " + whereToSet +
		". Failing that, use fencing, or keep a crashed server down for the longest TTL."
	switch sc.setting(ctx, "aof_enabled", "appendonly") {
	case "":
		return sc.unknown(mend)
	case "0", "no":
		return newFinding(statusWarning, "a restart forgets held locks, and others can take them").withFix(mend)
	}
	switch fsync := sc.setting(ctx, "appendfsync", "appendfsync"); fsync {
	case "":
		return newFinding(statusUnknown, "appendonly is on, but the server would not give appendfsync").withFix(mend)
	case "always":
	default:
		return newFinding(statusWarning, "with appendfsync %s a power cut forgets the newest locks", fsync).withFix(mend)
	}
	switch sc.setting(ctx, "no-appendfsync-on-rewrite", "no-appendfsync-on-rewrite") {
	case "":
		return newFinding(statusUnknown, "appendfsync is always, but the server would not give no-appendfsync-on-rewrite").withFix(mend)
	case "yes":
		return newFinding(statusWarning, "with no-appendfsync-on-rewrite yes a power cut during a save or a rewrite forgets the newest locks").withFix(mend)
	}
	return newFinding(statusOK, "every write reaches the disk")
}

func (sc *serverCheck) checkReplicas(context.Context) finding {
	n, err := strconv.Atoi(sc.info["connected_slaves"])
	switch {
	case err != nil:
		return sc.unknown("If a replica can be promoted, use fencing or WithReplicaAcks.")
	case n > 0:
		return newFinding(statusWarning, "%d connected; a failover forgets the locks that have not reached the new primary", n).
			withFix(fmt.Sprintf("Use fencing, or WithReplicaAcks(%d, ...) and weblock run --replica-acks %[1]d.", n))
	case sc.server.Topology == redisurl.Sentinel:
		return newFinding(statusWarning, "none, so Sentinel has nothing to fail over to").withFix("Attach a replica.")
	}
	return newFinding(statusOK, "none, so no failover can lose a lock")
}
