//go:build unix

package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
)

// idle keeps a script alive, and lets its traps run, until its stdin closes. The grandchild
// says "ready" itself: just after the fork it still has the script's traps, and would swallow a signal.
const idle = "exec 3<&0; sh -c 'echo ready $$ .; exec cat' <&3 & while kill -0 $! 2>/dev/null; do wait; done"

// stubborn is idle in a shell and a grandchild that both ignore SIGTERM.
const stubborn = "trap '' TERM; " + idle

// sh is the command line that runs a script under the lock doc 1.
func sh(script string, flags ...string) []string {
	return append(append([]string{"run", "doc", "1"}, flags...), "--", "sh", "-c", script)
}

func (p *process) signal(sig syscall.Signal) *process {
	p.t.Helper()
	redistest.Must(p.t, p.cmd.Process.Signal(sig))
	return p
}

// grandchild waits for a script to say "ready PID .".
func (p *process) grandchild() int {
	p.t.Helper()
	pid, err := strconv.Atoi(regexp.MustCompile(`ready (\d+) \.`).FindStringSubmatch(p.says("ready", " .").output())[1])
	redistest.Must(p.t, err)
	return pid
}

func alive(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // a container may never collect a zombie
	return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) && !strings.Contains(string(stat), ") Z ")
}

func wantDead(t *testing.T, pid int) {
	t.Helper()
	if alive(pid) {
		t.Fatalf("process %d outlived weblock", pid)
	}
}

func TestRunPassesEverythingThrough(t *testing.T) {
	c, _ := onServer(t)
	p := c.start("--meta", "job=a=b", "run", "--", "doc", "-5", "--", "sh", "-c", `echo ready; read x; echo "$x $*"; echo oops >&2; exit 3`, "sh", "--ttl", "--", "-h")
	p.says("ready")
	if meta := c.show("doc", "-5").Holders[0].Meta; len(meta) != 2 || meta["job"] != "a=b" || meta["command"] != "sh" {
		t.Errorf("got %v", meta)
	}
	p.write("in\n").exits(3)
	if out, errs := p.stdout.String(), p.stderr.String(); out != "ready\nin --ttl -- -h\n" || errs != "oops\n" {
		t.Errorf("got %q and %q", out, errs)
	}
	c.wantFree("doc", "-5")
}

func TestRunsTakeTurnsWithRisingFences(t *testing.T) {
	c, _ := onServer(t)
	var all []*process
	for range 6 {
		all = append(all, c.start(sh(`mkdir inside || exit 9; echo $WEBLOCK_FENCE >>fences; sleep 0.02; rmdir inside`, "-w", "forever")...))
	}
	for _, p := range all {
		p.exits(0)
	}
	text, err := os.ReadFile(filepath.Join(c.dir, "fences"))
	fences := strings.Fields(string(text))
	if len(fences) != len(all) {
		t.Fatalf("got %q, %v", text, err)
	}
	for i := 1; i < len(fences); i++ {
		if fences[i] <= fences[i-1] { // all have as many digits
			t.Errorf("the fences do not rise: %v", fences)
		}
	}
}

func TestRunLockOptions(t *testing.T) {
	c, _ := onServer(t)
	for _, flag := range []string{"--shared", "--limit=2"} {
		first, second := c.start(sh("echo in; read x", flag)...).says("in"), c.start(sh("echo in; read x", flag)...).says("in")
		c.run(exitBusy, sh("true", "-w0")...)
		first.write("\n").exits(0)
		second.write("\n").exits(0)
	}
	c.run(exitUnavailable, sh("echo started", "--replica-acks=1", "--timeout=200ms", "-w0", "--prefix=acks:")...).omits("started")
	c.run(0, sh("true", "--min-hold=1h")...)
	c.run(exitBusy, sh("echo started", "--wait=500ms")...).omits("started")
}

func TestRunRenews(t *testing.T) {
	c, _ := onServer(t)
	c.run(0, sh("sleep 2.1", "--ttl=2s")...)
}

func TestRunWithACommandThatCannotStart(t *testing.T) {
	c, server := onServer(t)
	redistest.Must(t, os.WriteFile(filepath.Join(c.dir, "text"), nil, 0o600))
	redistest.Must(t, os.WriteFile(filepath.Join(c.dir, "junk"), []byte{0, 1}, 0o700))
	c.run(exitNotFound, "run", "doc", "1", "--min-hold=1h", "--", "./absent")
	c.run(exitCannotRun, "run", "doc", "1", "--min-hold=1h", "--", "./text").says("permission denied")
	wantNoKeys(t, server)
	c.run(exitCannotRun, "run", "doc", "1", "--", "./junk").says("did not run")
	c.wantFree("doc", "1")
}

func TestRunWithACommandThatIsKilled(t *testing.T) {
	c, _ := onServer(t)
	p := c.start(sh("exec 3<&0; cat <&3 & echo ready $! .; kill -9 $$")...)
	wantDead(t, p.exits(exitSignalBase+9).grandchild())
	c.wantFree("doc", "1")
}

func TestRunForwardsSignals(t *testing.T) {
	c, _ := onServer(t)
	p := c.start(sh(`trap 'echo usr1; exit 0' USR1; ` + idle)...).says("ready")
	p.signal(syscall.SIGUSR1).exits(0).says("usr1") // only once the grandchild has died of it too

	p = c.start(sh(`trap 'echo term; read x; exit 4' TERM; ` + idle)...).says("ready")
	p.signal(syscall.SIGTERM).says("term")
	if !c.show("doc", "1").Held {
		t.Error("the lock was released while the command was cleaning up")
	}
	p.write("\n").exits(4)
	c.wantFree("doc", "1")
}

func TestRunKeepsAnIgnoredSignalIgnored(t *testing.T) {
	c, _ := onServer(t)
	c.launch(c.command("sh", "-c", `trap '' HUP; exec "$WEBLOCK" run doc 1 -- sh -c 'kill -HUP $PPID $$; echo survived'`)).exits(0).says("survived")
}

func TestRunLeavesTheQueueOnASignal(t *testing.T) {
	c, server := onServer(t)
	lock := newService(t, "web-1", server.Client()).hold("doc", "1")
	p := c.start(sh("echo started", "-w", "forever")...)
	c.awaitWaiters(1)
	p.signal(syscall.SIGTERM).exits(exitSignalBase + 15).omits("started")
	redistest.Must(t, lock.Release(t.Context()))
	c.wantFree("doc", "1") // a ticket left behind would have been granted the lock
}

func TestRunHoldsUntilItsGroupHasEnded(t *testing.T) {
	c, _ := onServer(t)
	const script = `exec 3<&0; (while kill -0 $$ 2>/dev/null; do sleep 0.01; done; echo orphan; read x <&3) & echo ready $! .; exit 5`
	p := c.start(sh(script)...).says("orphan", "left a background process", "setsid")
	if !c.show("doc", "1").Held || p.ended() {
		t.Fatal("the lock was released under a grandchild")
	}
	p.write("\n").exits(5)

	p = c.start(sh("trap '' TERM; "+script, "--grace=50ms")...).says("orphan")
	wantDead(t, p.signal(syscall.SIGTERM).exits(5).grandchild())
	c.wantFree("doc", "1")
}

func TestRunStopsItsGroupWhenEvicted(t *testing.T) {
	c, _ := onServer(t)
	p := c.start(sh(`trap 'echo cleaning; exit 0' TERM; `+idle, "--ttl=6s", "--grace=1m")...).says("ready")
	c.run(0, "release", "doc", "1", "-y")
	wantDead(t, p.exits(exitLost).says("cleaning", "lock lost").grandchild())

	p = c.start(sh(stubborn, "--ttl=6s", "--grace=50ms")...)
	pid := p.grandchild()
	c.run(0, "release", "doc", "1", "-y")
	p.exits(exitLost).omits("could not be killed")
	wantDead(t, pid)
}

func TestRunReportsALossFoundAtRelease(t *testing.T) {
	c, server := onServer(t)
	p := c.start(sh("echo in; read x")...).says("in")
	server.Do("del", "lock:web:doc:1")
	p.write("\n").exits(exitLost)
}

func TestRunStopsBeforeAnUnrenewedLeaseEnds(t *testing.T) {
	c, server := onServer(t)
	link, err := faultlink.Proxy(server.Addr)
	redistest.Must(t, err)
	defer link.Close()
	p := c.at("redis://" + link.Addr()).start(sh(`trap 'echo warned' TERM; echo ready $$ .; while :; do sleep 1 & wait; done`, "--ttl=3s", "--grace=1h", "--timeout=300ms")...)
	pid := p.grandchild()
	link.Hang()
	p.says("warned")
	if left, err := server.Do("pttl", "lock:web:doc:1").Int(); left <= 0 {
		t.Errorf("the command was warned only when the key had gone: %d, %v", left, err)
	}
	p.exits(exitLost).says("could not renew") // long before the grace is over
	wantDead(t, pid)
}

func TestRunSucceedsThoughItsReleaseFails(t *testing.T) {
	c, server := onServer(t)
	p := c.start(sh("echo in; read x; exit 3", "--timeout=500ms")...).says("in")
	server.Kill()
	p.write("\n").exits(3).says("may stay taken")
}

func TestRunKilledTakesItsGroupAlong(t *testing.T) {
	c, _ := onServer(t)
	p := c.start(sh("trap '' TERM; sleep 60 & echo ready $! .; read x; echo second; wait")...)
	pid := p.grandchild()
	p.write("\n").says("second").signal(syscall.SIGKILL)
	eventually(t, "the grandchild to die", func() bool { return !alive(pid) })
}

func TestRunStopsItsGroupAtTheLongestHold(t *testing.T) {
	c, _ := onServer(t)
	c.run(3, sh("exit 3", "--max-hold=1h")...)

	p := c.start(sh(`trap 'echo cleaning; read x; exit 0' TERM; `+idle, "--max-hold=1s", "--grace=1h")...).says("cleaning", "--max-hold of 1s")
	if !c.show("doc", "1").Held {
		t.Error("the lock was released while the command was cleaning up")
	}
	p.write("\n").exits(exitLost)
	c.wantFree("doc", "1")

	wantDead(t, c.run(exitLost, sh(stubborn, "--max-hold=1s", "--grace=50ms")...).grandchild())
	c.wantFree("doc", "1")
}

func TestAClosedPipeStrandsNothing(t *testing.T) {
	c, server := onServer(t)
	unread := func(args ...string) *process {
		r, w, err := os.Pipe()
		redistest.Must(t, err)
		defer w.Close()
		redistest.Must(t, r.Close())
		cmd := c.command(binary, args...)
		cmd.Stdout, cmd.Stderr = w, w
		return c.launch(cmd)
	}
	unread(sh("exit 3", "-v")...).exits(3)
	unread(sh("echo unheard", "-v")...).exits(exitSignalBase + int(syscall.SIGPIPE)) // the command's own fate
	unread("doctor", "-v").exits(-1)                                                 // only as it prints its report

	web := newService(t, "web-1", server.Client())
	web.hold("doc", "2")
	web.hold("doc", "3")
	unread("release", "--host=web-1", "--yes").exits(0)
	if held := decode[[]lockJSON](c.run(0, "list", "--json")); len(held) > 0 {
		t.Errorf("these were left: %+v", held)
	}
}
