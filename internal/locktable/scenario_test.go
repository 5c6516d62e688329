package locktable

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write what happens into the scenarios, in place of what they expect")

// A block is a paragraph of a scenario. testdata/README.md has the format.
type block struct {
	line     int
	script   string // comments and commands
	expected string
}

const divider = "----\n"

func readScenario(t *testing.T, path string) []block {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var blocks []block
	line := 1
	for paragraph := range strings.SplitSeq(strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n")), "\n\n") {
		script, expected, _ := strings.Cut(paragraph+"\n", divider)
		blocks = append(blocks, block{line, script, expected})
		line += strings.Count(paragraph, "\n") + 2
	}
	return blocks
}

func scenarioPaths(t *testing.T) []string {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	return paths
}

func TestScenarios(t *testing.T) {
	for _, path := range scenarioPaths(t) {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			var paragraphs []string
			s := newStage(nil)
			for _, b := range readScenario(t, path) {
				got, err := s.play(b.script)
				if err != nil {
					t.Fatalf("%s:%d: %v\n%s", path, b.line, err, got)
				}
				if got != b.expected && !*update {
					t.Fatalf("%s:%d:\n%s\ngot:\n%s\nwant:\n%s", path, b.line, b.script, got, b.expected)
				}
				if got != "" {
					got = divider + got
				}
				paragraphs = append(paragraphs, b.script+got)
			}
			if *update {
				if err := os.WriteFile(path, []byte(strings.Join(paragraphs, "\n")), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

// TestScenariosMakeEveryTransition forbids each transition in turn, and expects Verify to object in some scenario.
func TestScenariosMakeEveryTransition(t *testing.T) {
	var scenarios [][]block
	for _, path := range scenarioPaths(t) {
		scenarios = append(scenarios, readScenario(t, path))
	}
	breaksTheTable := func(blocks []block) bool {
		s := newStage(nil)
		return slices.ContainsFunc(blocks, func(b block) bool {
			_, err := s.play(b.script)
			return s.table.broken != nil && errors.Is(err, errInvariant)
		})
	}
	if slices.ContainsFunc(scenarios, breaksTheTable) {
		t.Fatal("a scenario makes a transition that is not in the table")
	}
	for from, allowed := range transitions {
		for i, to := range allowed {
			transitions[from] = slices.Delete(slices.Clone(allowed), i, i+1)
			if !slices.ContainsFunc(scenarios, breaksTheTable) {
				t.Errorf("no scenario takes a waiter from %v to %v", State(from), to)
			}
		}
		transitions[from] = allowed
	}
}
