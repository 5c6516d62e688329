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

func TestPageLinksToTheHotKeysAndShowsWhoIsAtWork(t *testing.T) {
	client := redistest.Start(t).Client()
	web, worker := scene.NewLocker(t, client, "web-1"), scene.NewLocker(t, client, "worker-2")
	scene.Plant(t, client, 100)
	lock := scene.Hold(t, web, "export", weblocker.WithMeta(map[string]string{"route": "POST /exports"}))
	for _, id := range []string{"7", "export"} {
		_, err := web.Acquire(t.Context(), "project", id, weblocker.WithMaxWait(200*time.Millisecond))
		scene.Contains(t, err.Error(), "timed out")
	}

	p := open(t, listen(t, admin.Handler(web, anyone)).URL)
	p.AwaitText("#to-hot", "Most contended")
	scene.Equal(t, "the hot keys are on screen", p.OnScreen("#hot-title"), false)
	p.Click("#to-hot")
	scene.Equal(t, "the hot keys are on screen", p.OnScreen("#hot-title"), true)
	p.Fill("#filter", "export")
	p.AwaitText("#range", "1 to 1 of 1")
	scene.Equal(t, "hot keys", p.Count("#hot tr"), 1)

	token, err := lock.HoldToken(t.Context())
	redistest.Must(t, err)
	job, err := worker.Resume(t.Context(), "project", "export", token, weblocker.WithMeta(map[string]string{"job": "<b>7</b>"}))
	redistest.Must(t, err)
	p.AwaitText(".holder", "also at work: web-1")
	scene.Contains(t, p.Text(".holder"), "worker-2 pid", "job=<b>7</b>", "first taken by web-1")
	p.Screenshot("admin-participants")
	p.Phone()
	scene.Equal(t, "overflow on a phone", p.Overflows(), false)
	p.Screenshot("admin-participants-phone")
	p.Resize(1100, 800)

	// The worker parks the lock while the question is open.
	redistest.Must(t, lock.Release(t.Context()))
	p.Click(".release")
	_, err = job.Park(t.Context(), time.Hour)
	redistest.Must(t, err)
	p.Click("#release")
	p.AwaitText("#outcome", "Released project:export. It was parked")
}
