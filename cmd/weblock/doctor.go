package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/store/redis/redisurl"
	"github.com/weblock/weblock/weblocker"
)

const (
	testNamespace = "weblock-doctor"
	allServers    = "all servers" // stands in for a server's name
)

// A status is the verdict of one check.
type status string

const (
	statusOK      status = "ok"
	statusUnknown status = "unknown" // the server would not say
	statusWarning status = "warning" // slow, or unsafe only after a fault
	statusUnsafe  status = "unsafe"  // two may hold one lock with nothing going wrong
	statusFailed  status = "failed"  // locks do not work
)

// A finding is the result of one check.
type finding struct {
	Server string `json:"server"`
	Check  string `json:"check"`
	Status status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

func newFinding(s status, format string, args ...any) finding {
	return finding{Status: s, Detail: fmt.Sprintf(format, args...)}
}

func (f finding) withFix(how string) finding {
	f.Fix = how
	return f
}

func (f finding) of(server, check string) finding {
	f.Server, f.Check = server, check
	return f
}

func (f finding) bad() bool { return f.Status == statusUnsafe || f.Status == statusFailed }

type doctorJSON struct {
	OK     bool      `json:"ok"`
	Checks []finding `json:"checks"`
}

func (a *app) doctor(ctx context.Context) error {
	findings, reached, err := a.diagnose(ctx)
	if err != nil {
		return err
	}
	return a.report(findings, reached)
}

// diagnose runs every check, and reports whether it could log in to any server.
func (a *app) diagnose(ctx context.Context) (findings []finding, reached bool, err error) {
	defer signal.Stop(surviveBrokenPipe()) // from then on, dying of SIGPIPE leaves no lock behind
	b, err := a.connect()
	if err != nil {
		return nil, false, err
	}
	defer b.close()
	testKey := weblocker.Key{Namespace: testNamespace, ID: rand.Text()}
	checks, err := a.checkServers(ctx, testKey)
	if err != nil {
		return nil, false, err
	}
	for _, sc := range checks {
		findings = append(findings, sc.findings...)
	}
	if slices.ContainsFunc(checks, func(sc *serverCheck) bool { return sc.server.IgnoresDatabase }) {
		findings = append(findings, newFinding(statusWarning, "the URL names a database, but on a cluster weblock uses database 0").
			withFix("Take it out of the URL. To keep environments from sharing locks, give each a key prefix of its own.").of(allServers, "database"))
	}
	reached = slices.ContainsFunc(checks, func(sc *serverCheck) bool { return sc.reached })
	if reached && a.quorum() {
		findings = append(findings, checkIndependence(checks).of(allServers, "independence"))
	}
	// A lock that could be taken but not released would be left behind.
	if reached && !slices.ContainsFunc(checks, func(sc *serverCheck) bool { return sc.forbidden }) {
		ctx, end := untilSignal(ctx, catch(endingSignals))
		mayShare := !a.quorum() && !slices.ContainsFunc(checks, func(sc *serverCheck) bool { return sc.sharingForbidden })
		findings = append(findings, a.checkLocking(ctx, b, testKey, mayShare)...)
		err = end()
	}
	return findings, reached, err
}

// checkServers examines every primary at once, so that hung ones cost one timeout together.
func (a *app) checkServers(ctx context.Context, testKey weblocker.Key) (checks []*serverCheck, err error) {
	set, err := redisurl.Open(a.urls, redisurl.Options{Timeout: a.timeout, TLS: a.configureTLS})
	if err != nil {
		return nil, usageError("%w", err)
	}
	defer set.Close()
	// A server that will not say what it is may be a cluster's node, and is not examined as if it were the only one.
	unresolved := set.Resolve(ctx)
	if errors.Is(unresolved, redisurl.ErrMisnamed) {
		return nil, unresolved
	}
	var mu sync.Mutex // guards exams
	checkOne := func(name string, m redisurl.Server, client *redis.Client, unreachable error) {
		sc := &serverCheck{name: name, set: set, server: m, client: client, options: &a.options, key: a.prefix + testKey.Namespace + ":" + testKey.ID}
		sc.run(ctx, unreachable)
		mu.Lock()
		defer mu.Unlock()
		checks = append(checks, sc)
	}
	var wg sync.WaitGroup
	for _, m := range set.Servers() {
		wg.Go(func() {
			cluster, ok := m.Client.(*redis.ClusterClient)
			if !ok {
				checkOne(m.Name, m, m.Client.(*redis.Client), errors.Unwrap(unresolved))
				return
			}
			bounded, cancel := context.WithTimeout(ctx, a.timeout)
			defer cancel()
			err := cluster.ForEachMaster(bounded, func(_ context.Context, primary *redis.Client) error {
				checkOne(primary.Options().Addr, m, primary, nil)
				return nil
			})
			if err != nil {
				checkOne(m.Name, m, nil, err)
			}
		})
	}
	wg.Wait()
	slices.SortFunc(checks, func(x, y *serverCheck) int { return strings.Compare(x.name, y.name) })
	return checks, nil
}

// checkIndependence looks for one server under two names, which would vote twice.
func checkIndependence(checks []*serverCheck) finding {
	names := make(map[string]string)
	for _, sc := range checks {
		id := sc.info["run_id"]
		if other, seen := names[id]; seen && id != "" {
			return newFinding(statusUnsafe, "%s and %s are one server, which votes twice", other, sc.name).withFix("Give each URL a server of its own.")
		}
		names[id] = sc.name
	}
	if name, silent := names[""]; silent {
		return newFinding(statusUnknown, "%s did not give its run_id", name)
	}
	return newFinding(statusOK, "%d different servers", len(checks))
}

func (a *app) report(findings []finding, reached bool) (err error) {
	for i := range findings {
		f := &findings[i]
		f.Server = escape(f.Server)
		// Only an error can quote a password. Elsewhere a mask would give away one that is a common word.
		if f.Status == statusFailed || f.Status == statusUnknown || f.Check == "pub/sub" {
			f.Detail = a.secrets.scrub(f.Detail)
		}
		f.Detail, f.Fix = escape(f.Detail), escape(f.Fix)
	}
	ok := !slices.ContainsFunc(findings, finding.bad)
	if a.json {
		err = printJSON(doctorJSON{ok, findings})
	} else {
		err = inColumns(os.Stdout, func(w io.Writer) { writeFindings(w, findings) })
	}
	switch {
	case err != nil || ok:
		return err
	case !reached:
		return byStatus(exitUnavailable)
	}
	return byStatus(exitFailure)
}

func writeFindings(w io.Writer, findings []finding) {
	counts := make(map[status]int)
	for i, f := range findings {
		if i == 0 || f.Server != findings[i-1].Server {
			fmt.Fprintln(w, f.Server)
		}
		fmt.Fprintf(w, "  %s\t%s\t%s\n", f.Status, f.Check, f.Detail)
		if f.Fix != "" {
			fmt.Fprintf(w, "\t\t-> %s\n", f.Fix)
		}
		counts[f.Status]++
	}
	fmt.Fprintf(w, "\n%d failed, %d unsafe, %d warning, %d unknown, %d ok\n",
		counts[statusFailed], counts[statusUnsafe], counts[statusWarning], counts[statusUnknown], counts[statusOK])
}

func millisecondsText(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }
