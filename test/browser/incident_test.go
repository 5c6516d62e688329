package browser

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/admin"
	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/testkit/scene"
	"github.com/weblock/weblock/weblocker"
)

// An incident is the page of an instance whose link to Redis can fail.
type incident struct {
	client *redis.Client // does not use the link
	link   *faultlink.Link
	here   *weblocker.WebLocker
	page   http.Handler
}

func newIncident(t *testing.T, commandTimeout time.Duration) incident {
	server := redistest.Start(t)
	link := faultlink.New(faultlink.TCP(server.Addr))
	t.Cleanup(link.Close)
	linked := redistest.Client(t, "link", func(o *redis.Options) {
		o.Dialer, o.DialerRetries, o.MaxRetries, o.ReadTimeout = link.Dial, 1, -1, commandTimeout
	})
	here := scene.NewLocker(t, linked, "here", weblocker.WithCommandTimeout(commandTimeout))
	return incident{server.Client(), link, here, admin.Handler(here, anyone)}
}

// rowsOf selects the rows of the lock project:id.
func rowsOf(id string) string { return `tbody:has(.name[href$="project%3A` + id + `"])` }

func topOf(p *tab, selector string) float64 {
	p.t.Helper()
	return eval[float64](p, "Math.round("+query(selector)+".getBoundingClientRect().top)")
}

func focused(p *tab) string {
	p.t.Helper()
	return eval[string](p, `document.activeElement.id || document.activeElement.innerText.slice(0, 30)`)
}

func press(p *tab, selector string) {
	p.t.Helper()
	eval[chromedp.Void](p, query(selector)+".focus()")
	run(p, "press Enter", chromedp.KeyEvent(kb.Enter))
}

// awaitRedraw waits until the table has been drawn again.
func awaitRedraw(p *tab) {
	p.t.Helper()
	eval[chromedp.Void](p, `void (window.oldRows = document.querySelector("tbody"))`)
	p.WaitFor(`window.oldRows.isConnected === false`)
}

func TestFilterTakesAnIDAsItIsTyped(t *testing.T) {
	in := newIncident(t, time.Minute)
	ids := []string{`say "hi"`, `C:\docs\plan`}
	for _, id := range append(ids, "other") {
		scene.Hold(t, in.here, id)
	}
	p := open(t, listen(t, in.page).URL)
	for _, id := range ids {
		for _, filter := range []string{id, "project:" + id} {
			p.Fill("#filter", " ")
			p.AwaitText("#range", "of 3")
			p.Fill("#filter", filter)
			p.AwaitText("#range", "1 to 1 of 1")
			scene.Equal(t, "found by "+filter, p.Text(".name"), shown(id))
		}
	}
}

func TestASelectionPausesTheTableButHidesNoOutage(t *testing.T) {
	in := newIncident(t, 5*time.Second)
	scene.Plant(t, in.client, 3)
	p := open(t, listen(t, in.page).URL)
	p.AwaitText("#range", "of 3")
	eval[chromedp.Void](p, `getSelection().selectAllChildren(document.querySelector(".who"))`)
	p.AwaitText("#time", "paused")
	scene.Equal(t, "Live is shown as suspended", eval[bool](p, `live.indeterminate`), true)

	in.link.Cut()
	p.AwaitText("#notice", "Redis could not be read")
	scene.Equal(t, "the selection", eval[string](p, `String(getSelection())`), "web-0 pid 7")
	scene.Contains(t, p.Text("#paused"), "selected")
	p.Screenshot("admin-paused")

	eval[chromedp.Void](p, `getSelection().empty()`)
	p.AwaitText("#time", "as of")
	p.AwaitText("#range", "No locks were found.")
	p.Click("#live")
	p.AwaitText("#time", "paused")
}

func TestAnOutageIsSeenFromAnywhereInTheList(t *testing.T) {
	in := newIncident(t, 5*time.Second)
	scene.Plant(t, in.client, 150)
	for i := range 60 { // which stay in the table without Redis
		scene.Hold(t, in.here, fmt.Sprint("own", i))
	}
	p := open(t, listen(t, in.page).URL+"?offset=100")
	p.AwaitText("#totals", "210 locks")
	eval[chromedp.Void](p, `scrollTo(0, 1200)`)

	in.link.Cut()
	p.AwaitText("#notice", "Redis could not be read")
	p.AwaitText("#range", "1 to 60 of")
	for _, screen := range []string{"desktop", "phone"} {
		if screen == "phone" {
			p.Phone()
		}
		scene.Equal(t, screen+": scrolled", eval[bool](p, `scrollY > 500`), true)
		scene.Equal(t, screen+": the notice is on screen", p.OnScreen("#notice"), true)
		scene.Equal(t, screen+": the totals are on screen", p.OnScreen("#totals"), true)
		scene.Equal(t, screen+": totals", p.Text("#totals"), "Totals unknown")
		p.Screenshot("admin-outage-" + screen)
	}

	in.link.Heal()
	p.AwaitText("#range", "101 to 200 of 210")
	scene.Equal(t, "the notice afterwards", p.Text("#notice"), "")
}

func TestAReleaseSaysWhatItDoes(t *testing.T) {
	in := newIncident(t, time.Minute)
	for range 2 {
		scene.Hold(t, in.here, "read", weblocker.WithShared())
		scene.Hold(t, in.here, "pool", weblocker.WithLimit(2))
	}
	writer := scene.Queue(t, in.here, "read")
	redistest.Must(t, scene.Hold(t, in.here, "cron", weblocker.WithMinHold(time.Hour)).Release(t.Context()))
	redistest.Must(t, in.client.Set(t.Context(), "lock:web:project:foreign", "1", 0).Err())
	p := open(t, listen(t, in.page).URL)
	p.AwaitText("#range", "of 4")

	release := func(id, warning, outcome string) (question string) {
		t.Helper()
		p.Click(rowsOf(id) + " .release")
		question = p.Text("#confirm")
		scene.Contains(t, question, warning)
		p.Click("#release")
		p.AwaitText("#outcome", outcome)
		awaitRedraw(p)
		return question
	}
	question := release("read", "stays held by 1 other reader", "project:read is still held by 1 other reader")
	scene.Equal(t, "a promise to the waiter", strings.Contains(question, "at once"), false)
	scene.Equal(t, "a claim that the lock is free", strings.Contains(p.Text("#outcome"), "Released"), false)
	scene.Equal(t, "writers served", len(writer), 0)
	p.Screenshot("admin-reader")
	release("read", "next waiter starts at once", "Released project:read.")
	scene.Equal(t, "the writer was served", <-writer != nil, true)

	release("pool", "its permit", "project:pool is still held by 1 other holder")
	release("cron", "may run again", "Released project:cron.")
	release("foreign", "is not told", "Released project:foreign.")
}

func TestAReleaseFarDownTheListWhileRedisHangs(t *testing.T) {
	in := newIncident(t, time.Minute)
	scene.Plant(t, in.client, 90)
	p := open(t, listen(t, in.page).URL)
	p.AwaitText("#range", "of 90")
	colour := func() string {
		return eval[string](p, `getComputedStyle(document.querySelector("#outcome .banner")).backgroundColor`)
	}

	p.Click(rowsOf("60") + " .release")
	top := topOf(p, rowsOf("59"))
	redistest.Must(t, in.client.Del(t.Context(), "lock:web:project:60").Err())
	p.Click("#release")
	p.AwaitText("#outcome", "nothing was released")
	failure := colour()
	p.WaitFor("!" + query(rowsOf("60")))
	scene.Equal(t, "the scroll position after a refusal", topOf(p, rowsOf("59")), top)

	p.Click(rowsOf("61") + " .release")
	in.link.Hang()
	p.Click("#release")
	p.AwaitText("#outcome", "Releasing project:61…")
	scene.Equal(t, "the old banner stays", strings.Contains(p.Text("#outcome"), "project:60"), false)
	scene.Equal(t, "the button", p.Text(rowsOf("61")+" .release"), "Releasing…")
	scene.Equal(t, "progress is on screen", p.OnScreen("#outcome"), true)
	p.Screenshot("admin-releasing")

	redistest.Must(t, in.client.Del(t.Context(), "lock:web:project:1", "lock:web:project:2").Err()) // above the screen
	in.link.Resume()
	p.AwaitText("#outcome", "Released project:61.")
	scene.Equal(t, "success looks like failure", colour() == failure, false)
	scene.Equal(t, "success is on screen", p.OnScreen("#outcome"), true)
	p.AwaitText("#range", "of 86")
	scene.Equal(t, "the scroll position after a release", topOf(p, rowsOf("59")), top)
	p.Screenshot("admin-released")

	p.Click(rowsOf("62") + " .release")
	in.link.Cut()
	p.Click("#release")
	p.AwaitText("#outcome", "Redis could not be read, so nothing was released")
	p.Click("#outcome button")
	scene.Equal(t, "after Dismiss", p.Text("#outcome"), "")
}

func TestTheEndOfAReleaseSwallowsNoClick(t *testing.T) {
	in := newIncident(t, time.Minute)
	scene.Plant(t, in.client, 3)
	p := open(t, listen(t, in.page).URL)
	p.AwaitText("#range", "of 3")
	p.Click(rowsOf("2") + " .release")
	in.link.Hang()
	p.Click("#release")

	at := eval[[2]float64](p, middle(rowsOf("0")+" .release"))
	run(p, "press", chromedp.MouseEvent(chromedp.MousePressed, at[0], at[1], chromedp.ButtonLeft, chromedp.ClickCount(1)))
	in.link.Resume()
	p.AwaitText("#totals", "2 locks")
	run(p, "let go", chromedp.MouseEvent(chromedp.MouseReleased, at[0], at[1], chromedp.ButtonLeft, chromedp.ClickCount(1)))
	scene.Equal(t, "the question is open", p.Count("#confirm[open]"), 1)
	scene.Equal(t, "its lock", p.Text("#confirm-lock"), "project:0")
}

func TestPagingReloadAndKeyboardKeepThePlace(t *testing.T) {
	in := newIncident(t, time.Minute)
	scene.Plant(t, in.client, 250)
	p := open(t, listen(t, in.page).URL)
	p.AwaitText("#range", "1 to 100")

	for _, next := range []string{"101 to 200", "201 to 250"} {
		eval[chromedp.Void](p, `scrollTo(0, document.body.scrollHeight)`)
		press(p, "#next")
		p.AwaitText("#range", next)
		scene.Equal(t, "scrolled after paging", eval[float64](p, "scrollY"), 0)
		scene.Equal(t, "focus after paging", focused(p), "next")
	}
	eval[chromedp.Void](p, `history.back()`)
	p.AwaitText("#range", "101 to 200")

	eval[chromedp.Void](p, `new Promise(done => { addEventListener("scrollend", () => done()); scrollTo(0, 1500); })`)
	run(p, "reload", chromedp.Reload())
	p.AwaitText("#range", "101 to 200")
	scene.Equal(t, "scrolled after a reload", eval[float64](p, "scrollY"), 1500)
	p.InBackground(func() {
		run(p, "reload", chromedp.Reload())
		p.AwaitText("#range", "101 to 200")
	})
	scene.Equal(t, "scrolled when the table comes before the first frame", eval[float64](p, "scrollY"), 1500)
	scene.Equal(t, "focus after a reload", focused(p), "filter")

	press(p, rowsOf("150")+" .release")
	scene.Equal(t, "focus in the question", focused(p), "cancel")
	run(p, "press Escape", chromedp.KeyEvent(kb.Escape))
	awaitRedraw(p)
	scene.Equal(t, "focus after Escape", eval[bool](p, "document.activeElement === "+query(rowsOf("150")+" .release")), true)

	press(p, rowsOf("150")+" .release")
	press(p, "#release")
	p.WaitFor("!" + query(rowsOf("150")))
	scene.Equal(t, "focus after its row has gone", focused(p), "project:151")
}

func TestTargetsAreEasyToHitOnAPhone(t *testing.T) {
	in := newIncident(t, time.Minute)
	scene.Plant(t, in.client, 150)
	p := open(t, listen(t, in.page).URL)
	p.Phone()
	p.AwaitText("#range", "1 to 100")
	small := func() string {
		return eval[string](p, `[...document.querySelectorAll("a, button, label, #filter")]
			.filter(e => e.checkVisibility() && Math.min(e.offsetWidth, e.offsetHeight) < 44).slice(0, 5).map(e => e.outerHTML).join()`)
	}
	scene.Equal(t, "small targets", small(), "")
	p.Click(".release")
	scene.Equal(t, "small targets in the question", small(), "")
	p.Screenshot("admin-confirm-phone")
	p.Click("#release")
	p.AwaitText("#outcome", "Released")
	scene.Equal(t, "small targets in the outcome", small(), "")
	scene.Equal(t, "overflow", p.Overflows(), false)
	p.Screenshot("admin-released-phone")
}
