package releases

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/test/releases/worker"
)

// workerEnv makes the test binary a worker. That is the tree's build of it, so go
// test's cache sees every change to the library, and -race covers it.
const workerEnv = "WEBLOCK_RELEASES_WORKER"

// buildDir is the directory that gets the workers of the earlier releases.
var buildDir string

func TestMain(m *testing.M) {
	if os.Getenv(workerEnv) != "" {
		worker.Main()
		return
	}
	var err error
	if buildDir, err = os.MkdirTemp("", "weblock-releases-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	_ = flag.Set("test.parallel", "6") // the tests mostly wait; the command line can still override it
	m.Run()
}

// besideEach runs a scenario once for each earlier release.
func besideEach(t *testing.T, scenario func(t *testing.T, earlier, tree release)) {
	t.Parallel()
	for _, earlier := range []func(*testing.T) release{release1, release2} {
		t.Run(earlier(t).name, func(t *testing.T) {
			t.Parallel()
			scenario(t, earlier(t), workingTree(t))
		})
	}
}

// bothWays runs a scenario twice for each earlier release, so that it and the tree play each part.
func bothWays(t *testing.T, scenario func(t *testing.T, a, b release)) {
	besideEach(t, func(t *testing.T, earlier, tree release) { inBothOrders(t, earlier, tree, scenario) })
}

// bothWaysWithRelease2 is bothWays for a feature that release 1 lacks.
func bothWaysWithRelease2(t *testing.T, scenario func(t *testing.T, a, b release)) {
	t.Parallel()
	inBothOrders(t, release2(t), workingTree(t), scenario)
}

func inBothOrders(t *testing.T, a, b release, scenario func(t *testing.T, a, b release)) {
	inPairs(t, [][2]release{{a, b}, {b, a}}, scenario)
}

func inPairs(t *testing.T, pairs [][2]release, scenario func(t *testing.T, a, b release)) {
	for _, pair := range pairs {
		t.Run(pair[0].name+" then "+pair[1].name, func(t *testing.T) {
			t.Parallel()
			scenario(t, pair[0], pair[1])
		})
	}
}

// An aclRow is the start of a row in the ACL table of release 1's manual.
type aclRow string

const (
	exclusiveRow aclRow = "Exclusive locks"
	sharedRow    aclRow = "Shared and limited locks"
	handOffRow   aclRow = "Hand-off by message"
)

func (row aclRow) rules(t *testing.T) []string {
	t.Helper()
	manual, err := os.ReadFile(filepath.Join(release1(t).source, "docs/deployment.md"))
	redistest.Must(t, err)
	_, rest, found := strings.Cut(string(manual), "\n| "+string(row))
	if !found {
		t.Fatalf("release 1's manual has no ACL row %q", row)
	}
	return strings.Fields(regexp.MustCompile("\\| `([^`]+)`").FindStringSubmatch(rest)[1])
}
