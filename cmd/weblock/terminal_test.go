//go:build linux

package main

import (
	"io"
	"os"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

const (
	ctrlC = "\x03"
	ctrlD = "\x04"
	ctrlZ = "\x1a"
)

// newPseudoTerminal returns both ends of a new pseudo-terminal. It uses no library for
// that, since the module that users import would have to require it.
func newPseudoTerminal(t *testing.T) (keyboard, tty *os.File) {
	t.Helper()
	open := func(name string) *os.File {
		file, err := os.OpenFile(name, os.O_RDWR|unix.O_NOCTTY, 0)
		redistest.Must(t, err)
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	keyboard = open("/dev/ptmx")
	redistest.Must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	redistest.Must(t, err)
	return keyboard, open("/dev/pts/" + strconv.Itoa(int(number)))
}

// inTerminal runs a bash script with a controlling terminal. "set -m" gives it
// the job control of an interactive shell.
func (c cli) inTerminal(script string) *process {
	c.Helper()
	cmd := c.command(redistest.Program(c.T, "bash"), "-c", script)
	keyboard, tty := newPseudoTerminal(c.T)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	p := c.launch(cmd)
	p.stdin, p.lagging = keyboard, true
	go func() { _, _ = io.Copy(&p.stdout, keyboard) }() // until the terminal closes
	return p
}

func TestReleaseAsks(t *testing.T) {
	c, server := onServer(t)
	first := newService(t, "web-1", server.Client()).hold("doc", "1")
	ask := func() *process { return c.inTerminal(`"$WEBLOCK" release doc 1`).says("[y/N]") }
	for _, answer := range []string{"\n", "no\n", "yess\n", ctrlD} {
		ask().says("web-1").write(answer).exits(exitFailure)
	}
	wantHeld(t, true, first)

	// The lock changes hands while the question is on the screen.
	p := ask()
	redistest.Must(t, first.Release(t.Context()))
	second := newService(t, "web-2", server.Client()).hold("doc", "1")
	p.write("y\n").exits(exitFailure).says("changed hands")
	wantHeld(t, true, second)

	ask().says("web-2").write("Yes\n").exits(0)
	wantHeld(t, false, second)
}

func TestReleaseOfALockThatIsPassedOnDuringTheQuestion(t *testing.T) {
	c, server := onServer(t)
	web, worker := newService(t, "web-1", server.Client()), newService(t, "worker-1", server.Client())
	ask := func(flags string) *process { return c.inTerminal(`"$WEBLOCK" release doc 1 ` + flags).says("[y/N]") }
	lock := web.hold("doc", "1")
	p := ask("")
	job := worker.resume("1", web.park(lock))
	p.write("y\n").exits(exitFailure).says("changed hands")
	wantHeld(t, true, job)

	byHost, byKey := ask("--host worker-1"), ask("")
	worker.park(job)
	byHost.write("y\n").exits(exitFailure)
	byKey.write("y\n").exits(0).says("Released doc 1, held by a parking")
	c.wantFree("doc", "1")
}

func TestRunLendsTheTerminal(t *testing.T) {
	c, _ := onServer(t)
	const reader = `"$WEBLOCK" run doc 1 -- sh -c 'echo ready; read x </dev/tty; echo got $x'`
	const after = `; echo again; read y; echo then $y`
	for _, script := range []string{
		reader + after,
		"set -m; " + reader + after,
		"set -m; " + reader + " | cat" + after,
		reader + " </dev/null" + after,
	} {
		c.inTerminal(script).says("ready").write("one\n").says("got one", "again").write("two\n").says("then two").exits(0)
	}
}

func TestRunInTheBackgroundWaitsForTheTerminal(t *testing.T) {
	c, _ := onServer(t)
	p := c.inTerminal(`set -m; "$WEBLOCK" run doc 1 -- sh -c 'read x; echo got $x' & read y; echo shell $y; fg`)
	p.says("use fg").write("one\n").says("shell one").write("two\n").says("got two").exits(0)
}

func TestRunGivesTheTerminalBackAfterAFailure(t *testing.T) {
	c, _ := onServer(t)
	c.inTerminal(`printf '\1' >junk; chmod +x junk; "$WEBLOCK" run doc 1 -- ./junk; echo code $?; read y; echo then $y`).
		says("code 126").write("two\n").says("then two")
	c.inTerminal(`before=$(stty -g); "$WEBLOCK" run doc 1 -- sh -c 'stty raw -echo; kill -9 $$'; test "$before" = "$(stty -g)"`).exits(0)
}

func TestCtrlCEndsTheCommandAndTheScript(t *testing.T) {
	c, server := onServer(t)
	for _, redirect := range []string{"", "</dev/null"} {
		c.inTerminal(`"$WEBLOCK" run doc 1 -- sh -c 'echo ready; exec sleep 60' ` + redirect + `; echo next`).says("ready").write(ctrlC).exits(-1).omits("next")
		c.wantFree("doc", "1")
	}

	// A command that catches it gets it once, and decides.
	c.inTerminal(`"$WEBLOCK" run doc 1 -- bash -c 'trap "n=x\$n" INT; echo ready; until [ "$n" ]; do sleep 0.01; done; sleep 0.1; exit ${#n}0'; exit $?`).
		says("ready").write(ctrlC).exits(10)

	newService(t, "web-1", server.Client()).hold("doc", "1")
	c.inTerminal(`"$WEBLOCK" run doc 1 -w forever -- true; echo next`).says("waiting for doc 1").write(ctrlC).exits(-1).omits("next")
}

func TestCtrlZDoesNotSuspendAHolder(t *testing.T) {
	c, _ := onServer(t)
	for _, pipe := range []string{"", "| cat"} {
		p := c.inTerminal(`set -m; mkfifo gate; "$WEBLOCK" run doc 1 -- sh -c 'echo ready; read x <gate; rm gate; echo over' ` + pipe)
		p.says("ready").write(ctrlZ).says("cannot be suspended")
		c.launch(c.command("sh", "-c", "echo >gate"))
		p.says("over").exits(0)
	}
}
