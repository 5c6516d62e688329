package main

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

func TestMain(m *testing.M) {
	if _, worker := os.LookupEnv(workerEnv); worker {
		main()
	}
	os.Exit(m.Run())
}

// suite runs the command, and returns what it printed if it exits with want.
func suite(ctx context.Context, t *testing.T, want int, args string) string {
	t.Helper()
	if errPlatform != nil {
		t.Skip(errPlatform)
	}
	if _, err := redistest.Binary(); err != nil {
		redistest.Missing(t, err)
	}
	var out strings.Builder
	if got := command(ctx, strings.Fields(args), &out, &out); got != want {
		t.Fatalf("faultsuite %s exited with %d, want %d:\n%s", args, got, want, &out)
	}
	return out.String()
}

func mustMatch(t *testing.T, out, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(out) {
		t.Errorf("nothing matches %q in:\n%s", pattern, out)
	}
}

func TestShortRun(t *testing.T) {
	t.Parallel()
	out := suite(t.Context(), t, passed, "-topology single,single-turns,sentinel-acks,cluster,quorum -workers 2 -acquisitions 200 "+
		"-only worker-kill,worker-pause,link-cut,link-loss,script-flush,primary-crash")
	mustMatch(t, out, `total +\d{3,} +3\d +0 `)
	mustMatch(t, out, `2 primary-crash`)
}

func TestBrokenLocksAreCaught(t *testing.T) {
	t.Parallel()
	for check, args := range map[string]string{
		exclusionCheck: "-only script-flush -acquisitions 500",
		fencingCheck:   "-only script-flush -acquisitions 200",
		progressCheck:  "-only link-cut -patience 5s",
		leftoversCheck: "-only script-flush",
	} {
		t.Run(check, func(t *testing.T) {
			out := suite(t.Context(), t, violated, "-topology single -break "+check+" "+args)
			mustMatch(t, out, "single: "+check+": ")
		})
	}
}

func TestStopsAtItsLimit(t *testing.T) {
	out := suite(t.Context(), t, unfinished, "-topology single -only worker-pause -faults 1000 -limit 500ms")
	mustMatch(t, out, "the time limit of 500ms has passed")
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-topology ring":                        `"ring" is not one of`,
		"-only meteor":                          `"meteor" is not one of`,
		"-break all":                            `"all" is not one of`,
		"-topology single -only slot-migration": "no fault in -only applies to single",
		"-workers 1":                            "-workers must be",
		"-faults -1":                            "must not be negative",
		"-parallel 0":                           "must be positive",
		"single":                                "unexpected argument",
	} {
		var out strings.Builder
		if code := command(t.Context(), strings.Fields(args), &out, &out); code != unfinished || !strings.Contains(out.String(), want) {
			t.Errorf("faultsuite %s exited with %d and said %q, want %q", args, code, &out, want)
		}
	}
}

// The suite may excuse only what users have been warned of.
func TestDocsTableIsWhatIsChecked(t *testing.T) {
	doc, err := os.ReadFile("../../docs/guarantees.md")
	redistest.Must(t, err)
	var rows [][]string
	for line := range strings.Lines(string(doc)) {
		if strings.HasPrefix(line, "| Fault |") || len(rows) > 0 && strings.HasPrefix(line, "|") {
			rows = append(rows, strings.Split(line, "|"))
		} else if len(rows) > 0 {
			break
		}
	}
	for _, kind := range faultKinds {
		row := slices.IndexFunc(rows, func(cells []string) bool { return strings.Contains(cells[1], "`"+kind.name+"`") })
		for _, top := range topologies {
			column := slices.Index(rows[0], " `"+strings.TrimSuffix(top.name, "-turns")+"` ")
			if row < 0 || column < 0 {
				t.Fatalf("the table has no cell for %s on %s", kind.name, top.name)
			}
			want := "safe"
			if !kind.appliesTo(top) {
				want = ""
			} else if top.loses(kind.name) {
				want = "**overlap**"
			}
			if got := strings.TrimSpace(rows[row][column]); got != want {
				t.Errorf("for %s on %s the table says %q, and the suite %q", kind.name, top.name, got, want)
			}
		}
	}
}
