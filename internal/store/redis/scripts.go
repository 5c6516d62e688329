package redisstore

import (
	"embed"
	"strings"

	"github.com/weblock/weblock/internal/store/redis/batch"
)

//go:embed lua/*.lua
var luaFiles embed.FS

// Each script is several files joined together, so that a file sees the locals of those before it.
var (
	// stepScript makes every change of holder or of ticket. lua/step.lua explains it.
	stepScript = load("step_args", "shortcuts", "common", "primary", "relay", "holders", "queue", "foreign_turns", "step",
		"hold_describe", "step_holder", "step_reply")

	// These three know of hold tokens. lua/hold_record.lua explains what they store.
	holdJoinScript  = load("hold_args", "common", "primary", "hold_record", "hold_run", "hold_describe", "hold_join")
	holdStateScript = load("common", "hold_describe", "hold_state")
	holdLeaveScript = load("hold_args", "step_args", "common", "primary", "relay", "holders", "queue", "foreign_turns",
		"hold_record", "hold_run", "hold_leave", "step", "hold_describe", "step_holder", "hold_leave_reply")

	releaseManyScript    = load("release_many")
	releaseMembersScript = load("common", "release_members")
	extendScript         = load("primary", "extend")
	extendMemberScript   = load("common", "primary", "extend_member")
	relayUpdateScript    = load("primary", "relay", "relay_update")
	existsScript         = load("exists")
	inspectScript        = load("common", "primary", "inspect")
	quorumVoteScript     = load("common", "primary", "quorum_vote")
	quorumReleaseScript  = load("common", "primary", "quorum_release")
	reportScript         = load("report")
	echoScript           = load("common", "echo")
)

func load(files ...string) *batch.Script {
	var script strings.Builder
	for _, file := range files {
		script.WriteString(luaCode(file))
	}
	return batch.NewScript(script.String())
}

// luaCode returns a file without its indentation and its lines of comment, so that
// explaining a script does not make it larger to send. It keeps every line break, so the
// line number in an error from Redis still counts through the files as they are written.
func luaCode(file string) string {
	text, err := luaFiles.ReadFile("lua/" + file + ".lua")
	if err != nil {
		panic(err)
	}
	var code strings.Builder
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); !strings.HasPrefix(line, "--") {
			code.WriteString(line)
		}
		code.WriteByte('\n')
	}
	return code.String()
}
