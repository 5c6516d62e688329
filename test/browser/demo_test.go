package browser

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/testkit/scene"
)

const demoIdle = `document.querySelector("button").ariaDisabled === "false"`

func TestDemoShowsLostUpdates(t *testing.T) {
	const edits = 10
	a := startDemo(t, "-pause", "100ms") // long enough to overlap on a busy machine
	page := open(t, a.url)
	page.Resize(860, 720)
	page.Screenshot("demo-empty")
	page.Fill("#count", fmt.Sprint(edits))
	page.Click("button")
	page.WaitFor(demoIdle)
	page.ScreenshotOf("#runs", "demo")

	if got, want := page.Text("#locked .verdict"), "10 accepted, version 10: none lost."; got != want {
		t.Errorf("with the lock the page says %q, want %q", got, want)
	}
	if got := page.Count("#locked li.kept"); got != edits {
		t.Errorf("with the lock %d edits are drawn as kept, want %d", got, edits)
	}
	lost := page.Count("#unlocked li.lost")
	want := fmt.Sprintf("10 accepted, version %d: %d lost.", edits-lost, lost)
	if got := page.Text("#unlocked .verdict"); got != want {
		t.Errorf("without the lock the page says %q, but draws %q", got, want)
	}
	if overlaps(page, "#locked") || !overlaps(page, "#unlocked") {
		t.Error("the bars should overlap without the lock, and only then")
	}

	page.Phone()
	page.Screenshot("demo-phone")
	if page.Overflows() {
		t.Error("the page scrolls sideways on a phone")
	}

	a.stop()
	page.Click("button")
	page.WaitFor(`document.querySelector("#error").textContent && ` + demoIdle)
	scene.Equal(t, "old results with the app gone", page.Count("li"), 0)
	if got := page.Text("#error"); !strings.Contains(got, "could not be sent") {
		t.Errorf("with the app gone the page says %q", got)
	}
}

// overlaps says whether any edit's bar starts more than a pixel before the one above it ends.
func overlaps(page *tab, section string) bool {
	return eval[bool](page, fmt.Sprintf(`[...document.querySelectorAll("%s .work")]
		.map(bar => bar.getBoundingClientRect())
		.some((box, i, boxes) => i > 0 && box.left < boxes[i - 1].right - 1)`, section))
}

func TestDemoLinksToReadOnlyLocks(t *testing.T) {
	a := startDemo(t, "-pause", "25s")
	page := open(t, a.url)
	link := eval[string](page, `[...document.links].find(a => a.text === "Live locks").href`)
	for range 2 {
		go func() { // until the demo is stopped; a slow machine can bring about a 423
			for status := http.StatusLocked; status == http.StatusLocked; {
				status, _ = post(a.url + "/projects/42/edits")
			}
		}()
	}
	page.Navigate(link)
	page.WaitFor(`document.querySelector(".holder") && document.querySelector(".waiter")`)
	page.Screenshot("demo-locks")

	if got := page.Text("#locks"); !strings.Contains(got, "project:42") || strings.Contains(got, "Release") {
		t.Errorf("want project:42 and no button, got:\n%s", got)
	}
	status, err := post(a.url + "/debug/locks")
	redistest.Must(t, err)
	if status != http.StatusMethodNotAllowed {
		t.Errorf("a POST got %d, want 405", status)
	}
}

// gated returns an address of the demo at which each edit waits for a token from the gate.
func gated(t *testing.T, d demo) (address string, gate chan<- struct{}) {
	target, err := url.Parse(d.url)
	redistest.Must(t, err)
	proxy, tokens := httputil.NewSingleHostReverseProxy(target), make(chan struct{}, 100)
	return listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			select {
			case <-tokens:
			case <-t.Context().Done():
			}
		}
		proxy.ServeHTTP(w, r)
	})).URL, tokens
}

func TestDemoShowsProgressAndExplainsRefusals(t *testing.T) {
	server := redistest.Start(t)
	address, gate := gated(t, startDemo(t, "-redis", "redis://"+server.Addr, "-wait", "1s"))
	page := open(t, address)
	page.Fill("#count", "2")
	press(page, "button")
	page.AwaitText("#unlocked .verdict", "0 of 2 answered")
	scene.Contains(t, page.Text("#locked .verdict"), "Starts when")
	page.AwaitText("#clock", " s")

	gate <- struct{}{}
	page.AwaitText("#unlocked .verdict", "1 of 2 answered")
	scene.Equal(t, "bars so far", page.Count("#unlocked .work"), 1)
	scene.Equal(t, "edits under way", page.Count("#unlocked li.pending"), 1)
	page.Screenshot("demo-progress")
	gate <- struct{}{}
	page.AwaitText("#unlocked .verdict", "2 accepted, version 2")
	gate <- struct{}{}
	page.AwaitText("#locked .verdict", "1 of 2 answered")

	id := page.Text("#locked .project a")
	scene.Hold(t, scene.NewLocker(t, server.Client(), "elsewhere"), id)
	gate <- struct{}{}
	page.WaitFor(demoIdle)
	scene.Equal(t, "the verdict", page.Text("#locked .verdict"), "1 accepted, version 1: none lost. 1 not accepted.")
	scene.Contains(t, page.Text("#locked .reasons"), "423 busy", "never ran", "safe to send again", "-wait")
	scene.Equal(t, "focus", focused(page), "Send the edits")
	page.Screenshot("demo-busy")

	scene.Contains(t, eval[string](page, `fetch(document.querySelector("#locked .project a").href).then(r => r.text())`), id, `"version":1`)
	page.Navigate(eval[string](page, `[...document.links].find(a => a.text === "its lock").href`))
	page.AwaitText(".holder", "elsewhere")
}

func TestDemoWithRedisDown(t *testing.T) {
	server := redistest.Start(t)
	address, gate := gated(t, startDemo(t, "-redis", "redis://"+server.Addr, "-wait", "1s"))
	page := open(t, address)
	page.Fill("#count", "2")
	admit := func() {
		for range 4 {
			gate <- struct{}{}
		}
		page.WaitFor(demoIdle)
	}
	page.Click("button")
	admit()
	scene.Equal(t, "edits drawn", page.Count("li"), 4)

	server.Kill()
	page.Click("button")
	page.AwaitText("#unlocked .verdict", "0 of 2 answered")
	scene.Equal(t, "old results", page.Count("li:not(.pending)"), 0)
	admit()
	scene.Contains(t, page.Text("#unlocked"), "0 accepted", "500 failed", "Check that Redis is up")
	scene.Contains(t, page.Text("#locked"), "0 accepted", "503 no Redis", "Redis is failing", "never ran")
	page.Phone()
	scene.Equal(t, "overflow", page.Overflows(), false)
	page.Screenshot("demo-down-phone")
}
