package cookbook

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestThePageShowsEachRecipeAsItIsOrLinksToIt(t *testing.T) {
	page, err := os.ReadFile("../../docs/cookbook.md")
	must(t, err)
	var blocks []string
	for _, match := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		blocks = append(blocks, match[1])
	}
	files, err := filepath.Glob("*.go")
	must(t, err)
	for _, file := range files {
		if file == "doc.go" || strings.HasSuffix(file, "_test.go") {
			continue
		}
		source, err := os.ReadFile(file)
		must(t, err)
		_, recipe, _ := strings.Cut(string(source), "\n)\n\n") // what follows the imports
		if i := slices.Index(blocks, recipe); i >= 0 {
			blocks = slices.Delete(blocks, i, i+1)
		} else if !strings.Contains(string(page), "(../examples/cookbook/"+file+")") {
			t.Errorf("the page neither shows %s as it is nor links to it", file)
		}
	}
	for _, block := range blocks {
		t.Errorf("no file has this code of the page:\n%s", block)
	}
}
