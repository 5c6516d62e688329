package main

import (
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/scene"
	"github.com/weblock/weblock/weblocker"
)

func TestContentionIsShown(t *testing.T) {
	c, server := onServer(t)
	a, b := scene.NewLocker(t, server.Client(), "web-1"), scene.NewLocker(t, server.Client(), "web-2")
	scene.Hold(t, a, "hot", weblocker.WithSlowThreshold(time.Millisecond))
	for range 177 {
		scene.Queue(t, a, "hot")
	}
	scene.AwaitTickets(t, a, "hot", 1)
	scene.Queue(t, b, "hot")
	scene.Deadlock(t, a, b, "x", "y\x1b")
	server.Do("set", "lock:web:project:old", scene.ValueAt("web-0", time.Now()))
	scene.Queue(t, b, "old")
	eventually(t, "the contention reports", func() bool {
		hot := c.show("project", "hot")
		return hot.Waiting == 178 && !hot.AtLeast && hot.Holders[0].Slow && len(c.show("project", "x").Deadlock) == 2
	})

	c.run(0, "show", "project", "hot").says("Waiting: 178", "1.  web-1", "and 176 more there", "-   web-2", "(slow)").omits("Deadlock")
	c.run(0, "show", "project", "old").says("Waiting: at least 1", "-  web-2")
	c.run(0, "show", "project", "x").says("project x is held by web-1", "scene.go:", `which waits for project "y\x1b"`).omits("slow)")
	if out := c.run(0, "list").says(" 178 ", " 1+ ").output(); strings.Count(out, "Deadlock:") != 1 {
		t.Errorf("want the deadlock once, got %s", out)
	}
}
