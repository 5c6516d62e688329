package browser

import (
	"testing"
	"time"

	"github.com/weblock/weblock/admin"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/testkit/scene"
	"github.com/weblock/weblock/weblocker"
)

func TestPageShowsDeadlocksQueuesAndHotKeys(t *testing.T) {
	client := redistest.Start(t).Client()
	here, there := scene.NewLocker(t, client, "web-1"), scene.NewLocker(t, client, "web-2")
	scene.Deadlock(t, here, there, "7", "<b>8</b>")
	scene.Hold(t, there, "42")
	for range 12 {
		scene.Queue(t, there, "42")
	}
	scene.AwaitTickets(t, here, "42", 1)
	for range 6 {
		_, err := here.Acquire(t.Context(), "project", "42", weblocker.WithMaxWait(200*time.Millisecond))
		scene.Contains(t, err.Error(), "timed out")
	}
	scene.Queue(t, here, "42")

	p := open(t, listen(t, admin.Handler(here, anyone)).URL)
	p.AwaitText("#deadlocks", "project:7 is held by web-1")
	p.AwaitText("#totals", "0 slow · 15 waiters")
	scene.Contains(t, p.Text("#deadlocks"), "scene/scene.go:", "which waits for project:<b>8</b>")
	scene.Contains(t, p.Text(`[data-lock="project:42"]`), "waits, #1", "and 11 more there", "13 waiters in all")
	scene.Equal(t, "a position behind unlisted waiters", p.Text(`[data-lock="project:42"] .waiter + .waiter td`), "waits")
	scene.Contains(t, p.Text("#hot"), "project:42", "6 refused")
	p.Screenshot("admin-contention")
	p.Phone()
	scene.Equal(t, "overflow on a phone", p.Overflows(), false)
	p.Screenshot("admin-contention-phone")

	scene.Plant(t, client, 1) // as release 1 holds it
	scene.Queue(t, here, "0")
	p.AwaitText(`[data-lock="project:0"]`, "≤ 1 h")
	p.AwaitText(`[data-lock="project:0"]`, "at least 1 waiter")
	p.AwaitText("#totals", "at least 16 waiters")
}
