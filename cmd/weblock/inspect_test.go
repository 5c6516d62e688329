package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

func TestListAndShow(t *testing.T) {
	c, server := onServer(t)
	c.run(0, "list").says("No lock is held")
	if out := c.run(0, "list", "--json").output(); out != "[]\n" {
		t.Errorf("got %q", out)
	}
	c.run(0, "show", "doc", "1").says("doc 1 is free")

	web := newService(t, "web-1", server.Client())
	lock := web.hold("doc", "1", weblocker.WithMeta(map[string]string{"route": "PUT /doc"}))
	web.hold("pool", "gpu", weblocker.WithLimit(3))
	web.hold("pool", "gpu", weblocker.WithLimit(3))
	server.Do("set", "lock:web:old:x", "theirs")
	server.Do("set", "lock:web:zoo:x", "locked:host=node-1:pid=7:random=ab:time=1000:count=1", "ex", 100)
	for i, host := range []string{"web-2", "web-3"} {
		waiter := newService(t, host, server.Client())
		go func() { _, _ = waiter.Acquire(t.Context(), "doc", "1", weblocker.WithMaxWait(weblocker.Forever)) }()
		c.awaitWaiters(i + 1)
	}

	got := c.show("doc", "1")
	if h := got.Holders[0]; h.Host != "web-1" || h.PID != os.Getpid() || h.Value != lock.Value() || h.Meta["route"] != "PUT /doc" ||
		h.TTL <= 0 || h.TTL > time.Minute.Milliseconds() || got.Waiters[0].Host != "web-2" || got.Waiters[1].Host != "web-3" {
		t.Errorf("got %+v", got)
	}
	// A position is shown only once the waiters' processes have said how many wait there.
	eventually(t, "positions", func() bool { return strings.Contains(c.run(0, "show", "doc", "1").output(), "2.  web-3") })
	c.run(0, "show", "doc", "1").says(fmt.Sprint("Holder: web-1 pid ", os.Getpid()), `route="PUT /doc"`, lock.Value(), "1.  web-2", "2.  web-3")
	c.run(0, "list", "pool").says("limited(3)").omits("doc")

	var rows []string
	for line := range strings.Lines(c.run(0, "list").says("none", "value theirs").output()) {
		cells := strings.Fields(line)
		rows = append(rows, cells[0]+"/"+cells[3])
	}
	if got, want := strings.Join(rows, " "), "NAMESPACE/HOST old/- zoo/node-1 doc/web-1 pool/web-1 pool/web-1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAParkedLockIsShownWithoutItsToken(t *testing.T) {
	c, server := onServer(t)
	token, err := newService(t, "web-1", server.Client()).hold("doc", "1").Park(t.Context(), time.Minute)
	redistest.Must(t, err)
	for _, args := range [][]string{{"list"}, {"list", "--json"}, {"show", "doc", "1"}, {"show", "doc", "1", "--json"}} {
		c.run(0, args...).says("parked").omits(token)
	}
}

func TestHostileTextStaysText(t *testing.T) {
	c, server := onServer(t)
	const controls = "a\x1b[2J\r\n\t\x00\x7f\u009b\u202e\U000e0001é"
	const broken = controls + "\xff\x9b"
	web := newService(t, "web-1", server.Client())
	web.hold("doc", controls, weblocker.WithMeta(map[string]string{broken: broken}))
	server.Do("set", "lock:web:doc:"+broken, broken)
	server.Do("set", "lock:web:doc:plain", "locked:host="+broken+":pid=1:random=ab:time=999999999999999:count=1")

	check := func(p *process) *process {
		t.Helper()
		if out := p.output(); !utf8.ValidString(out) || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }) {
			t.Errorf("%q printed %q", p.cmd.Args[1:], out)
		}
		return p
	}
	if table := check(c.run(0, "list")).says(strconv.Quote(broken)).output(); strings.Count(table, "\n") != 4 {
		t.Errorf("want a heading and three lines, got %s", table)
	}
	locks := decode[[]lockJSON](check(c.run(0, "list", "--json")))
	if foreign := locks[0]; string(foreign.IDBase64) != broken || string(foreign.Holders[0].ValueBase64) != broken || foreign.ID != controls+`\xff\x9b` {
		t.Errorf("got %+v", foreign)
	}
	if ours := locks[1]; ours.ID != controls || ours.IDBase64 != nil || len(ours.Holders[0].Meta) != 1 {
		t.Errorf("got %+v", ours)
	}
	for _, id := range []string{controls, broken, "plain"} {
		with := func(args ...string) []string {
			return append([]string{args[0], "-v", "--quoted", "doc", strconv.Quote(id)}, args[1:]...)
		}
		check(c.run(0, with("show")...)).says("is held")
		check(c.run(exitBusy, with("run", "--wait=0", "--", binary)...))
		check(c.run(exitUsage, with("release")...))
	}
	check(c.run(0, "release", "-y", "--quoted", "--host", strconv.Quote(broken)))
	check(c.run(0, "release", "-y", "--quoted", "doc", strconv.Quote(broken), "--value", strconv.Quote(broken), "--json"))
	check(c.run(exitNotFound, "run", "doc", "1", "--", "x\x1b[2J\xff"))
}

func TestUnavailable(t *testing.T) {
	c, server := onServer(t)
	commands := [][]string{{"list"}, {"show", "doc", "1"}, {"release", "-y", "doc", "1"}, {"doctor"}, {"run", "-w0", "doc", "1", "--", binary}}
	if server.Pause() == nil {
		for _, args := range commands {
			c.run(exitUnavailable, append([]string{"--timeout=50ms"}, args...)...)
		}
		redistest.Must(t, server.Resume())
	}
	server.Kill()
	for _, args := range commands {
		c.run(exitUnavailable, args...).says("refused")
	}
}
