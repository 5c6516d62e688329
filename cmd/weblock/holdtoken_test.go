//go:build unix

package main

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

// acquire parks doc 1, and returns a cli that has the token in its environment.
func (c cli) acquire(flags ...string) cli {
	c.Helper()
	p := c.run(0, append([]string{"acquire", "doc", "1", "--for=1h"}, flags...)...)
	if len(strings.Fields(p.stdout.String())) != 1 || p.stderr.String() != "" {
		c.Fatalf("want a token and nothing else, got:\n%s", p.output())
	}
	return c.withToken(p.stdout.String()) // with its newline
}

func (c cli) withToken(token string) cli {
	c.token = token
	return c
}

func (c cli) wantParked(atLeast time.Duration) {
	c.Helper()
	lock := c.show("doc", "1")
	if len(lock.Holders) != 1 || !lock.Holders[0].Parked || lock.Holders[0].TTL < atLeast.Milliseconds() {
		c.Fatalf("want the lock parked for %v at least, got %+v", atLeast, lock)
	}
}

func TestResumeLeavesTheParking(t *testing.T) {
	c, _ := onServer(t)
	job := c.acquire()
	job.run(3, sh("exit 3", "--resume")...)
	c.wantParked(50 * time.Minute)

	p := job.start(sh(idle, "--resume", "--verbose")...).says("ready")
	p.signal(syscall.SIGTERM).exits(exitSignalBase + 15).omits(strings.TrimSpace(job.token))
	c.wantParked(50 * time.Minute)

	p = job.start(sh(idle, "--resume")...).says("ready")
	c.run(0, "release", "doc", "1", "--yes")
	p.exits(exitLost)
}

func TestABadTokenChangesNothing(t *testing.T) {
	c, _ := onServer(t)
	ended := c.acquire().token
	c.run(0, "release", "doc", "1", "--yes")
	c.acquire()
	otherLocks := c.run(0, "acquire", "doc", "2", "--for=1h").stdout.String()
	for _, args := range [][]string{sh("echo started", "--resume"), {"finish", "doc", "1"}} {
		c.run(exitUsage, args...).says("WEBLOCK_TOKEN is not set").omits("started")
		for _, token := range []string{ended, otherLocks, "garbage"} {
			c.withToken(token).run(exitHoldEnded, args...).says("WEBLOCK_TOKEN does not hold doc 1").omits("started", strings.TrimSpace(token))
		}
	}
	c.wantParked(50 * time.Minute)
}

func TestAcquireLeavesNothingIfItsTokenReachesNobody(t *testing.T) {
	c, server := onServer(t)
	r, w, err := os.Pipe()
	redistest.Must(t, err)
	defer w.Close()
	redistest.Must(t, r.Close())
	cmd := c.command(binary, "acquire", "doc", "1", "--for=1h")
	cmd.Stdout = w
	c.launch(cmd).exits(exitFailure).says("broken pipe")
	c.wantFree("doc", "1")

	lock := newService(t, "web-1", server.Client()).hold("doc", "1")
	p := c.start("acquire", "doc", "1", "--for=1h", "--wait=forever")
	c.awaitWaiters(1)
	p.signal(syscall.SIGTERM).exits(exitSignalBase + 15)
	redistest.Must(t, lock.Release(t.Context()))
	c.wantFree("doc", "1")
}

func TestLendLetsANestedRunJoin(t *testing.T) {
	c, _ := onServer(t)
	const script = `"$WEBLOCK" run --resume doc 1 -- sh -c "test \$WEBLOCK_FENCE = $WEBLOCK_FENCE" && echo joined; read x`
	p := c.withToken("an outer lock's").start(sh(script, "--lend")...).says("joined")
	c.run(exitBusy, sh("true", "-w0")...)
	if p.write("\n").exits(0); p.stderr.String() != "" {
		t.Errorf("stderr: %s", p.stderr.String())
	}
	c.wantFree("doc", "1")
	c.run(0, sh(`test -z "$WEBLOCK_TOKEN"`)...)
}

func TestAWaitForOnesOwnHoldIsExplainedAtOnce(t *testing.T) {
	c, _ := onServer(t)
	for _, test := range []struct{ outer, inner, want string }{
		{"-w0", "", "give the outer run --lend"},
		{"--lend", "", "use weblock run --resume"},
		{"--shared", "", "take the lock only once"},
		{"--limit=2", `--limit=2 -- "$WEBLOCK" run doc 1 -w forever --limit=2`, "take the lock only once"},
	} {
		p := c.start(sh(`"$WEBLOCK" run doc 2 -- "$WEBLOCK" run doc 1 -w forever `+test.inner+` -- echo started`, test.outer)...)
		p.says(test.want).signal(syscall.SIGTERM).exits(exitSignalBase + 15).omits("started")
	}
	c.run(0, sh(`"$WEBLOCK" run doc 1 --shared -- true`, "--shared")...).omits("weblock:")

	// Somebody else's hold is not blamed on the enclosing run.
	job := c.acquire()
	c.run(exitBusy, "run", "doc", "2", "--", binary, "run", "doc", "1", "-w0", "--", "true").omits("its own")
	job.run(exitBusy, sh("true", "-w0")...).says("its own hold", "--resume")
}

func TestBusyExitCode(t *testing.T) {
	c, _ := onServer(t)
	c.run(exitBusy, sh("exit 75", "--busy-exit-code=0")...) // the command's own code
	c.acquire()
	c.run(0, sh("echo started", "-w0", "--busy-exit-code=0")...).omits("started")
	if p := c.run(9, "acquire", "doc", "1", "--for=1h", "--wait=500ms", "--busy-exit-code=9"); p.stdout.String() != "" {
		t.Errorf("stdout: %s", p.stdout.String())
	}
	c.withToken("garbage").run(exitHoldEnded, sh("true", "--resume", "--busy-exit-code=0")...)
}

func TestOneLockAcrossTheStepsOfAJob(t *testing.T) {
	c, _ := onServer(t)
	const script = `
		WEBLOCK_TOKEN=$("$WEBLOCK" acquire doc 1 --for 30m) || exit
		export WEBLOCK_TOKEN
		trap '"$WEBLOCK" finish doc 1' EXIT
		"$WEBLOCK" run --resume doc 1 -- sh -c 'echo migrate >>steps'
		echo between; read x
		"$WEBLOCK" run --resume doc 1 -- sh -c 'echo roll-out >>steps'`
	job := c.launch(c.command("sh", "-ec", script)).says("between")
	c.wantParked(20 * time.Minute)
	next := c.start(sh("cat steps", "--wait=forever")...)
	c.awaitWaiters(1)
	job.write("\n").exits(0).omits("weblock:")
	next.exits(0).says("migrate\nroll-out\n")
	c.wantFree("doc", "1")
}

func TestFinishWaitsForAStepAtWork(t *testing.T) {
	c, _ := onServer(t)
	job := c.acquire()
	job.run(exitBusy, sh(`"$WEBLOCK" finish doc 1 -w0`, "--resume")...).says("its own parent")
	step := job.start(sh("echo in; read x", "--resume", "--meta=step=migrate")...).says("in")
	job.run(9, "finish", "doc", "1", "--wait=500ms", "--busy-exit-code=9").says("still at work", "step=migrate")
	finish := job.start("finish", "doc", "1", "--wait=forever")
	step.write("\n").exits(0)
	if out := finish.exits(0).output(); out != "" {
		t.Errorf("finish said %s", out)
	}
	c.wantFree("doc", "1")
	job.run(exitHoldEnded, "finish", "doc", "1")
}

func TestFinishKeepsTheMinimumHold(t *testing.T) {
	c, _ := onServer(t)
	job := c.acquire("--min-hold=1h")
	job.run(0, "finish", "doc", "1")
	job.run(exitHoldEnded, sh("true", "--resume")...)
	c.run(0, "list").says("resting")
}
