package topology

import (
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/testkit/transcript"
	"github.com/weblock/weblock/weblocker"
)

func TestWrongSetupFailsAtOnceAndNamesTheFix(t *testing.T) {
	t.Parallel()
	guarded, plain := redistest.Start(t, "--requirepass", password), redistest.Start(t)
	c := redistest.StartCluster(t, 0, "--cluster-node-timeout", "600000")
	const tagged = "{a}" // one slot, so one node that lacks every key
	owner, err := c.Primary(tagged)
	must(t, err)
	other := c.Nodes[(slices.Index(c.Nodes, owner)+1)%len(c.Nodes)]

	for fix, connect := range map[string]func() redis.UniversalClient{
		"password":               func() redis.UniversalClient { return guarded.Client() },
		"redis.NewClusterClient": func() redis.UniversalClient { return other.Client() },
		"redis.NewClient": func() redis.UniversalClient {
			return clusterClient(t, &redis.ClusterOptions{Addrs: []string{plain.Addr}})
		},
	} {
		for kind, client := range map[string]redis.UniversalClient{"bare": connect(), "wrapped": wrapper{connect()}} {
			t.Run(fix+"/"+kind, func(t *testing.T) {
				t.Parallel()
				l := newFleet(t, through(client)).locker(weblocker.WithMaxWait(5 * time.Second))
				var calls []<-chan error // together, so that they share pipelines
				for i, mode := range slices.Repeat([]weblocker.LockOption{nil, weblocker.WithFencing(), weblocker.WithShared()}, 5) {
					calls = append(calls, start(t, l, tagged+strconv.Itoa(i), mode))
				}
				for _, done := range calls {
					wantLasting(t, <-done, fix)
				}
			})
		}
	}
}

func TestEvictionPolicyWarnsOnce(t *testing.T) {
	t.Parallel()
	evicting := []string{"--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru", "--rename-command", "config", ""}
	asUser := func(rules ...string) site {
		server := redistest.Start(t, evicting...)
		allow(t, append(documented(t, "Exclusive"), rules...), server)
		return single(server.Client, login)
	}
	c := redistest.StartCluster(t, 0, evicting...)
	for name, tc := range map[string]struct {
		site     site
		warnings int
	}{
		"no CONFIG":       {single(redistest.Start(t, evicting...).Client), 1},
		"no channels":     {asUser("+info"), 1},
		"cluster":         {single(c.Client), 1},
		"wrapped cluster": {through(wrapper{c.Client()}), 1},
		"quorum":          {quorum([]*redistest.Server{redistest.Start(t, evicting...), redistest.Start(t), redistest.Start(t, evicting...)}), 1},
		"no INFO":         {asUser(documented(t, "Hand-off")...), 0},
		"no limit":        {single(redistest.Start(t, "--maxmemory-policy", "allkeys-lru").Client), 0},
		"noeviction":      {single(redistest.Start(t, "--maxmemory", "1gb").Client), 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var log transcript.Buffer
			f := newFleet(t, tc.site)
			l := f.locker(weblocker.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
			warnings := func() int { return strings.Count(log.String(), "noeviction") }
			if tc.warnings == 0 { // the server is asked before the first message is read
				held := acquire(t, l, "1")
				_, err := f.locker().ForceRelease(t.Context(), ns, "1")
				must(t, err)
				wantLost(t, held)
			}
			eventually(t, "the warning", func() bool { return warnings() >= tc.warnings })
			must(t, l.Close(t.Context()))
			if warnings() != tc.warnings {
				t.Errorf("want %d warnings, got:\n%s", tc.warnings, log.String())
			}
		})
	}
}
