package redisstore

import (
	"io/fs"
	"regexp"
	"strings"
	"testing"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

// Lua's integer formats convert to a C long, which on a 32-bit server cannot hold a time.
func TestNoScriptFormatsANumberAsAnInteger(t *testing.T) {
	formatCall := regexp.MustCompile(`[.:]format\b(?:\(\s*'([^']*)',)?`)
	safeVerbs := strings.NewReplacer("%s", "", "%.0f", "")
	names, err := fs.Glob(luaFiles, "lua/*.lua")
	redistest.Must(t, err)
	calls := 0
	for _, name := range names {
		source, err := luaFiles.ReadFile(name)
		redistest.Must(t, err)
		for _, call := range formatCall.FindAllStringSubmatch(string(source), -1) {
			calls++
			if format := call[1]; format == "" || strings.Contains(safeVerbs.Replace(format), "%") {
				t.Errorf("%s: %s: want a literal format with only %%s and %%.0f", name, call[0])
			}
		}
	}
	if calls == 0 {
		t.Error("found no call of string.format")
	}
}
