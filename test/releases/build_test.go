package releases

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

// A release is a build of the worker.
type release struct {
	name    string
	source  string // the directory of the library's files
	program string
}

var (
	release1 = buildOnce("1")
	release2 = buildOnce("2")
)

func workingTree(t *testing.T) release {
	t.Helper()
	self, err := os.Executable()
	redistest.Must(t, err)
	return release{name: "tree", source: "../..", program: self}
}

var errNoRelease = errors.New("cannot build this release here")

// buildOnce returns a function that gives a test the worker of an earlier release, or skips the test.
func buildOnce(number string) func(*testing.T) release {
	built := sync.OnceValues(func() (release, error) { return build(number) })
	return func(t *testing.T) release {
		t.Helper()
		r, err := built()
		if errors.Is(err, errNoRelease) {
			t.Skip(err)
		}
		redistest.Must(t, err)
		return r
	}
}

// build compiles today's worker against an earlier release of the library.
func build(number string) (release, error) {
	r := release{name: "release" + number}
	r.program = filepath.Join(buildDir, r.name+".exe") // Windows needs the suffix, and others do not mind

	export := exec.Command("bash", "../../scripts/export-release.sh", number)
	var stderr strings.Builder
	export.Stderr = &stderr
	out, err := export.Output()
	if errors.Is(err, exec.ErrNotFound) || export.ProcessState.ExitCode() == 3 {
		return r, fmt.Errorf("%w: %s(%w)", errNoRelease, &stderr, err)
	} else if err != nil {
		return r, fmt.Errorf("exporting %s: %w\n%s", r.name, err, &stderr)
	}
	r.source = strings.TrimSpace(string(out))

	overlay, err := writeOverlay(r)
	if err != nil {
		return r, err
	}
	compile := exec.Command("bash", "../../scripts/in-release.sh", number, "weblocker",
		"go", "build", "-tags="+r.name, "-overlay="+overlay, "-buildvcs=false", "-ldflags=-s -w", "-o", r.program, "../test/releases/testdata")
	out, err = compile.CombinedOutput()
	if err != nil && strings.Contains(string(out), "requires go >=") { // the releases need Go 1.26
		return r, fmt.Errorf("%w: %s", errNoRelease, out)
	} else if err != nil {
		return r, fmt.Errorf("building the worker against %s: %w\n%s", r.name, err, out)
	}
	return r, nil
}

// writeOverlay writes a file for go build -overlay, which puts today's worker in place of
// the release's own. Copying would not do, since other runs share the release's directory.
func writeOverlay(r release) (path string, err error) {
	here, err := os.Getwd()
	if err != nil {
		return "", err
	}
	there := filepath.Join(r.source, "test/releases")
	replace := make(map[string]string)
	for _, dir := range []string{"worker", "testdata"} {
		theirs, _ := os.ReadDir(filepath.Join(there, dir)) // release 1 has none
		for _, file := range theirs {
			replace[filepath.Join(there, dir, file.Name())] = "" // hides the file
		}
		ours, err := os.ReadDir(dir)
		if err != nil {
			return "", err
		}
		for _, file := range ours {
			replace[filepath.Join(there, dir, file.Name())] = filepath.Join(here, dir, file.Name())
		}
	}
	text, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	path = filepath.Join(buildDir, r.name+".json")
	return path, os.WriteFile(path, text, 0o600)
}
