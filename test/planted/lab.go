package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const luaDir = "internal/store/redis/lua"

// luaFromDisk makes the store read its scripts from $PLANTED, so that one test
// program serves for every bug in the Lua. Building takes far longer than testing.
var luaFromDisk = bug{
	file: "internal/store/redis/scripts.go",
	old:  "//go:embed lua/*.lua\nvar luaFiles embed.FS",
	new:  `var luaFiles = os.DirFS(os.Getenv("PLANTED")).(fs.ReadFileFS)`,
}

// A lab builds and runs tests in a temporary directory.
type lab struct {
	dir     string
	verbose bool
	passes  map[test]bool // those seen to pass with no bug
}

// brokeAScript reports whether a test's output has an error from a script, other than
// the refusals that tests provoke: a migrating slot, a full server, a wrong type or an ACL.
func brokeAScript(output string) bool {
	for line := range strings.Lines(output) {
		if strings.Contains(line, "user_script") && !provokedRefusal.MatchString(line) {
			return true
		}
	}
	return false
}

var provokedRefusal = regexp.MustCompile(`non local key|OOM command|WRONGTYPE|can't run this command|NOPERM|ACL failure`)

// try returns nil if every test that should catch the bug does.
func (l *lab) try(b bug) error {
	var faults []error
	for _, t := range b.caughtBy {
		// Otherwise a failure need not be the doing of the bug.
		if !l.passes[t] {
			if output, err := l.run(t, nil); err != nil || !strings.Contains(output, "--- PASS: "+t.name+" ") {
				return fmt.Errorf("%s does not pass even with no bug:\n%s", t.name, output)
			}
			l.passes[t] = true
		}
		switch output, err := l.run(t, &b); {
		case err == nil:
			faults = append(faults, fmt.Errorf("%s passes", t.name))
		case !strings.Contains(output, "--- FAIL: "+t.name+" "), brokeAScript(output):
			faults = append(faults, fmt.Errorf("the edit breaks the build or a script, or %s hangs:\n%s", t.name, output))
		case l.verbose:
			fmt.Print(output)
		}
	}
	return errors.Join(faults...)
}

// run runs a test with a bug planted, or with none.
func (l *lab) run(t test, b *bug) (string, error) {
	program, err := l.prepare(t.pkg, b)
	if err != nil {
		return err.Error(), err
	}
	only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.name), "/", "$/^") + "$"
	cmd := exec.Command(program, "-test.run", only, "-test.v", "-test.failfast", "-test.timeout=5m")
	cmd.Dir, cmd.Env = t.pkg, append(os.Environ(), "PLANTED="+l.dir)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// prepare lays out the scripts, and returns the package's test program.
func (l *lab) prepare(pkg string, b *bug) (string, error) {
	scripts := filepath.Join(l.dir, "lua")
	if err := errors.Join(os.RemoveAll(scripts), os.CopyFS(scripts, os.DirFS(luaDir))); err != nil {
		return "", err
	}
	if b != nil && !strings.HasPrefix(b.file, luaDir) {
		program := filepath.Join(l.dir, "planted.exe")
		return program, l.build(pkg, program, *b)
	}
	if b != nil {
		if _, err := b.write(scripts); err != nil {
			return "", err
		}
	}
	program := filepath.Join(l.dir, filepath.Base(pkg)+".exe")
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	return program, l.build(pkg, program, luaFromDisk)
}

func (l *lab) build(pkg, program string, b bug) error {
	edited, err := b.write(l.dir)
	if err != nil {
		return err
	}
	overlay := filepath.Join(l.dir, "overlay.json")
	replacements, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{b.file: edited}})
	if err := errors.Join(err, os.WriteFile(overlay, replacements, 0o600)); err != nil {
		return err
	}
	if output, err := exec.Command("go", "test", "-c", "-o", program, "-overlay", overlay, "-vet=off", "-ldflags=-s -w", pkg).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

// write puts the edited file in dir, and returns its path.
func (b bug) write(dir string) (string, error) {
	text, err := b.edit(".")
	if b.file == luaFromDisk.file {
		text = strings.Replace(text, `"embed"`, `"io/fs"; "os"`, 1)
	}
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, filepath.Base(b.file))
	return path, os.WriteFile(path, []byte(text), 0o600)
}
