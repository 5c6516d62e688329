//go:build linux

package main

import (
	"regexp"
	"syscall"
	"testing"
)

// wrapped is a wrapper that dies of any signal, above a tool that reports each one and
// goes on until it is killed. The final "true" keeps the shell from replacing itself.
const wrapped = `bash -c 'trap "echo got TERM" TERM; trap "echo got INT" INT; echo ready $$ .; while :; do read -t 0.01 x; done'; true`

var signalReport = regexp.MustCompile(`got [A-Z]+`)

func (p *process) gotOnly(signal string) {
	p.t.Helper()
	if got := signalReport.FindAllString(p.output(), -1); len(got) != 1 || got[0] != "got "+signal {
		p.t.Errorf("the tool reported %q, want one %s", got, signal)
	}
}

func TestEachProcessGetsOneSignalAndThenItsGrace(t *testing.T) {
	c, _ := onServer(t)
	const grace = "--grace=1s"
	c.start(sh(wrapped, grace)...).says("ready").signal(syscall.SIGTERM).exits(exitSignalBase + 15).gotOnly("TERM")
	c.run(exitLost, sh(wrapped, grace, "--max-hold=3s")...).gotOnly("TERM")

	p := c.start(sh(wrapped, grace)...).says("ready")
	c.run(0, "release", "doc", "1", "--yes")
	p.exits(exitLost).gotOnly("TERM")

	// The background job ignores SIGINT, as a shell's do, so SIGTERM is the one signal for it.
	const background = `sh -c 'trap "echo background ends; exit" TERM; echo background runs; while :; do sleep 0.01; done' & `
	const tool = `exec 3<&0; env --default-signal=INT sh -c "$0" <&3 & wait`
	p = c.start(append(sh(background+tool, grace), wrapped)...).says("ready", "background runs")
	p.signal(syscall.SIGINT).exits(-1).says("background ends").gotOnly("INT")
}
