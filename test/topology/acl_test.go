package topology

import (
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/testkit/transcript"
	"github.com/weblock/weblock/weblocker"
)

// documented returns the rules in these rows of the manual's ACL table.
func documented(t *testing.T, rows ...string) (rules []string) {
	t.Helper()
	manual, err := os.ReadFile("../../docs/deployment.md")
	must(t, err)
	for _, row := range rows {
		m := regexp.MustCompile(`(?m)^\| ` + regexp.QuoteMeta(row) + "[^|]*\\| `([^`]+)`").FindSubmatch(manual)
		if m == nil {
			t.Fatalf("the manual has no rules for %q", row)
		}
		rules = append(rules, strings.Fields(strings.ReplaceAll(string(m[1]), `\|`, "|"))...)
	}
	return rules
}

const user, password = "weblock", "secret"

func login(o *redis.Options) { o.Username, o.Password = user, password }

func allow(t *testing.T, rules []string, servers ...*redistest.Server) {
	t.Helper()
	command := []any{"acl", "setuser", user, "reset", "resetchannels", "on", ">" + password}
	for _, rule := range rules {
		command = append(command, rule)
	}
	for _, s := range servers {
		must(t, s.Do(command...).Err())
	}
}

// incidental commands are the test's own, or the client's handshake, or are tried
// even where they are refused. The features show where the last two are needed.
var incidental = []string{"+acl", "+config", "+info", "+auth", "+client", "+hello", "+hget", "+hlen", "+publish", "+subscribe"}

// commands returns the rules that allow a command, but for the incidental.
func commands(rules []string) []string {
	slices.Sort(rules)
	return slices.DeleteFunc(slices.Compact(rules), func(rule string) bool {
		return rule[0] != '+' || slices.Contains(incidental, rule)
	})
}

// used returns a rule for each command that a server has been sent, or a script has called.
func used(t *testing.T, s *redistest.Server) (rules []string) {
	stats, err := s.Info("commandstats")
	must(t, err)
	for field := range stats {
		name, _, _ := strings.Cut(strings.TrimPrefix(field, "cmdstat_"), "|")
		rules = append(rules, "+"+name)
	}
	return rules
}

// Each set of rules must be enough for its features, and allow nothing that they do not use.
func TestSmallestACL(t *testing.T) {
	t.Parallel()
	exclusive := slices.Concat(basics, ordered)
	for _, c := range []struct {
		rows     []string
		features []feature
	}{
		{[]string{"Exclusive"}, exclusive},
		{[]string{"Exclusive", "Shared"}, slices.Concat(exclusive, grouped)},
		{[]string{"Exclusive", "Hand-off"}, slices.Concat(exclusive, []feature{wakeUp, inspect, check, forceRelease, forceReleaseValue})},
		{[]string{"Exclusive", "Shared", "Hand-off", "Listing"}, everything},
	} {
		t.Run(strings.Join(c.rows, ","), func(t *testing.T) {
			t.Parallel()
			server, rules := redistest.Start(t), documented(t, c.rows...)
			allow(t, rules, server)
			try(t, "features", single(server.Client, login), c.features)

			if got, want := commands(used(t, server)), commands(rules); !slices.Equal(got, want) {
				t.Errorf("the locker used\n%v, and the rules allow\n%v", got, want)
			}
		})
	}
}

func TestACLOfOtherSetups(t *testing.T) {
	t.Parallel()
	rules := func(more ...string) []string {
		return documented(t, append(more, "Exclusive", "Hand-off", "Listing")...)
	}
	t.Run("quorum", func(t *testing.T) {
		t.Parallel()
		servers := startServers(t, 3)
		allow(t, rules(), servers...)
		try(t, "features", quorum(servers, login), slices.Concat(operator, []feature{exclusion, wakeUp, minHold}))
	})
	t.Run("acks in another database", func(t *testing.T) {
		t.Parallel()
		server := redistest.Start(t)
		redistest.StartReplica(t, server, "")
		allow(t, rules("Replica acks", "A database"), server)
		s := single(server.Client, login, func(o *redis.Options) { o.DB = 1 }).with(oneAck)
		try(t, "features", s, []feature{exclusion})
		allow(t, rules("A database"), server)
		wantLasting(t, use(t, newFleet(t, s).locker(), "1"), "NOPERM")
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		c := redistest.StartCluster(t, 0, "--cluster-node-timeout", "600000")
		allow(t, rules("Shared", "Cluster"), c.Nodes...)
		s := single(c.Client, func(o *redis.ClusterOptions) { o.Username, o.Password, o.ReadOnly = user, password, true })
		try(t, "features", s, eachRequest)
		t.Run("migration", resharding{c, s}.exclusiveGoesOn)
	})
}

// A user who may publish, but on no channel, is the default since Redis 7.
func TestACLWithoutChannels(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	allow(t, []string{"~lock:web:*", "+@all"}, server)
	f := newFleet(t, single(server.Client, login))
	try(t, "features", f.site, []feature{exclusion, limited, inspect, list, check})

	held := acquire(t, f.locker(), "1", weblocker.WithTTL(3*brief), weblocker.WithAutoRenew(weblocker.Forever))
	_, err := f.locker().ForceRelease(t.Context(), ns, "1")
	must(t, err)
	wantLost(t, held) // by its next renewal
}

func TestMissingPermissionFailsAtOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for _, missing := range []string{"resetkeys", "-evalsha", "-time", "-hset"} {
		t.Run(missing, func(t *testing.T) {
			allow(t, append(documented(t, "Exclusive"), missing), server)
			l := newFleet(t, single(server.Client, login)).locker()
			wantLasting(t, use(t, l, "1", weblocker.WithFencing()), "")
		})
	}
}

func TestACLRowsForTheEvictionWarningAndAClientName(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru")
	allow(t, documented(t, "Exclusive", "Hand-off", "The warning", "A client name"), server)
	var log transcript.Buffer
	named := single(server.Client, login, func(o *redis.Options) { o.ClientName = "web" })
	must(t, use(t, newFleet(t, named).locker(weblocker.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))), "1"))
	eventually(t, "the warning", func() bool { return strings.Contains(log.String(), "noeviction") })
}
