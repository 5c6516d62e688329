package redisstore

import (
	"embed"
	"strings"

	"github.com/weblock/weblock/internal/batch"
)

//go:embed lua/*.lua
var luaFiles embed.FS

var (
	stepScript          = load("shortcuts", "common", "primary", "run", "holders", "queue", "turns", "step")
	departScript        = load("party_args", "common", "primary", "run", "holders", "queue", "turns", "parties", "depart", "step")
	attendScript        = load("party_args", "common", "primary", "parties", "attend")
	parkedScript        = load("party_args", "common", "parties", "parked")
	releaseManyScript   = load("release_many")
	leaveManyScript     = load("common", "leave_many")
	extendScript        = load("primary", "extend")
	extendMemberScript  = load("common", "primary", "extend_member")
	swapScript          = load("primary", "run", "swap")
	existsScript        = load("exists")
	inspectScript       = load("common", "primary", "inspect")
	quorumVoteScript    = load("common", "primary", "quorum_vote")
	quorumReleaseScript = load("common", "primary", "quorum_release")
	noteScript          = load("note")
	echoScript          = load("common", "echo")
)

// load joins files into one script, so each sees the locals of those before it.
func load(names ...string) *batch.Script {
	var source strings.Builder
	for _, name := range names {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		source.Write(text)
	}
	return batch.NewScript(source.String())
}
