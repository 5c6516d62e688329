package browser

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/admin"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/testkit/scene"
	"github.com/weblock/weblock/internal/testkit/transcript"
	"github.com/weblock/weblock/internal/wire"
	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblocker/weblockertest"
)

var anyone = admin.WithRelease(func(*http.Request) (string, bool) { return "ada", true })

func listen(t *testing.T, h http.Handler) *httptest.Server {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server
}

// shown is the name of the lock project:id, quoted where the manual says that it is.
func shown(id string) string {
	if quoted := strconv.Quote(id); quoted != `"`+id+`"` || strings.TrimSpace(id) != id {
		id = quoted
	}
	return "project:" + id
}

func TestPageFreesAStuckLock(t *testing.T) {
	client := redistest.Start(t).Client()
	route := func(s string) weblocker.LockOption { return weblocker.WithMeta(map[string]string{"route": s}) }
	lease := weblocker.WithTTL(5 * time.Minute)
	here, there := scene.NewLocker(t, client, "web-1", lease), scene.NewLocker(t, client, "web-2", lease)
	signer := wire.NewSigner("worker-3", 7, wire.MarkID(strings.Repeat("a", 24)))
	value, _ := signer.Sign(time.Now().Add(-252*time.Second), wire.Exclusive, wire.EncodeMeta(map[string]string{"job": "export"}), wire.DefaultSlow)
	redistest.Must(t, client.Set(t.Context(), "lock:web:project:42", value, 10*time.Minute).Err())
	redistest.Must(t, client.Set(t.Context(), "lock:web:invoice:2031", "5f0c9e1b7a", time.Minute).Err())
	next := scene.Queue(t, there, "42", route("POST /edits"))
	scene.AwaitTickets(t, here, "42", 1)
	scene.Queue(t, here, "42", route("POST /rename"))
	scene.Hold(t, here, "1377", route("POST /edits"))
	scene.Queue(t, here, "1377", route("POST /edits"))
	scene.Hold(t, there, "508", weblocker.WithShared(), route("GET /download"))
	scene.Hold(t, there, "508", weblocker.WithShared(), route("GET /history"))

	p := open(t, listen(t, admin.Handler(here, anyone, admin.WithSlowThreshold(time.Minute))).URL)
	p.Resize(1200, 530)
	p.AwaitText("#totals", "4 locks · 5 holders")
	scene.Equal(t, "the first lock", p.Text(".name"), "project:42")
	scene.Contains(t, p.Text("tr.slow"), "worker-3 pid 7", "job=export", "slow", "4 m")
	p.AwaitText("#locks", "waits, #2")
	scene.Contains(t, p.Text("#locks"), "this process", "another client", "shared", "unknown")
	scene.Contains(t, p.Text(".waiter"), "waits, #1", "web-2")
	p.Screenshot("admin")
	p.Phone()
	scene.Equal(t, "overflow on a phone", p.Overflows(), false)
	p.Screenshot("admin-phone")
	p.Resize(1200, 530)

	p.Click(".release")
	scene.Contains(t, p.Text("#confirm"), "project:42", "worker-3")
	p.Screenshot("admin-confirm")
	p.Click("#cancel")
	scene.Equal(t, "the holder after Cancel", client.Get(t.Context(), "lock:web:project:42").Val(), value)

	p.Click(".release")
	p.Click("#release")
	p.AwaitText("#outcome", "Released project:42.")
	successor := <-next
	p.WaitFor(`!document.body.innerText.includes("worker-3")`)

	// The lock changes hands while the question is open.
	p.Fill("#filter", "project:42")
	p.AwaitText("#range", "1 to 1 of 1")
	p.Click(".release")
	redistest.Must(t, successor.Release(t.Context()))
	p.Click("#release")
	p.AwaitText("#outcome", "nothing was released")
	p.AwaitText(".holder", "POST /rename")
}

func TestPageShowsHostileTextAsText(t *testing.T) {
	client := redistest.Start(t).Client()
	there := scene.NewLocker(t, client, "<b>host</b>")
	locks, want := make(map[string]*weblocker.Lock), []string{}
	for _, id := range scene.HostileIDs {
		locks[id] = scene.Hold(t, there, id, weblocker.WithMeta(map[string]string{id[:min(len(id), 40)]: scene.HostileIDs[0]}))
		want = append(want, shown(id))
	}
	var logs transcript.Buffer
	address := listen(t, admin.Handler(scene.NewLocker(t, client, "here", weblocker.WithLogger(slog.New(slog.NewTextHandler(&logs, nil)))), anyone)).URL
	p := open(t, address)
	p.AwaitText("#range", fmt.Sprintf("of %d", len(want)))
	p.Screenshot("admin-hostile")

	got := eval[[]string](p, `[...document.querySelectorAll(".name")].map(a => a.innerText)`)
	scene.Equal(t, "names", strings.Join(slices.Sorted(slices.Values(got)), "\n"), strings.Join(slices.Sorted(slices.Values(want)), "\n"))
	scene.Contains(t, p.Text("#locks"), "<b>host</b> pid")
	scene.Equal(t, "injected elements", p.Count("#locks img, #locks script, #locks b"), 0)
	scene.Equal(t, "hacked", eval[bool](p, `"hacked" in window`), false)
	scene.Equal(t, "overflow", p.Overflows(), false)
	scene.Equal(t, "markup from text", eval[string](p, `try { document.body.innerHTML = "x" } catch (e) { e.name }`), "TypeError")

	// A page on another origin, with all that a real request has.
	victim := locks["7"]
	token := eval[string](p, `fetch("?format=json&filter=project:7").then(r => r.json()).then(r => r.locks[0].holders[0].token)`)
	p.Navigate(listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html>") })).URL)
	eval[bool](p, fmt.Sprintf(`fetch(%q, {method: "POST", mode: "no-cors", body: '{"holder": %q}'}).then(() => true, () => false)`,
		address, token))
	scene.Contains(t, logs.String(), "another origin")
	redistest.Must(t, victim.Release(t.Context()))

	for _, id := range []string{"\xff", "a&filter=b#c+d%20", strings.Repeat("\x01", 1024)} {
		p.Navigate(address)
		p.WaitFor(`document.querySelector(".name")`)
		p.Navigate(eval[string](p, fmt.Sprintf(`[...document.links].find(a => a.text === %q).href`, shown(id))))
		p.WaitFor(`document.querySelector(".release")`)
		p.Click(".release")
		p.Click("#release")
		scene.AwaitLoss(t, locks[id])
	}
}

func TestPageWithTenThousandLocks(t *testing.T) {
	client := redistest.Start(t).Client()
	scene.Plant(t, client, 10_000)
	p := open(t, listen(t, admin.Handler(scene.NewLocker(t, client, "here", weblocker.WithCommandTimeout(time.Minute)))).URL)
	p.AwaitText("#range", "1 to 100 of 10,000")
	scene.Equal(t, "locks drawn", p.Count("tbody"), 100)
	scene.Equal(t, "buttons on a read-only page", p.Count(".release"), 0)
	p.Screenshot("admin-many")

	p.Click("#next")
	p.AwaitText("#range", "101 to 200")
	scene.Equal(t, "the first lock", p.Text(".name"), "project:100")
	p.Fill("#filter", "project:9999")
	p.AwaitText("#range", "1 to 1 of 1")
	scene.Equal(t, "the address", eval[string](p, "location.search"), "?filter=project%3A9999")
	p.Fill("#filter", "nothing")
	p.AwaitText("#range", "No lock matches.")
}

func TestPageStaysLiveWhereverItIsMounted(t *testing.T) {
	l := weblockertest.New(t, scene.Quiet("here", weblocker.WithCommandTimeout(time.Second))...)
	h := admin.Handler(l.WebLocker, anyone)
	mux := http.NewServeMux()
	mux.Handle("/exact", h)
	mux.Handle("/tree/", h)
	mux.Handle("/stripped", http.StripPrefix("/stripped", h))
	mux.Handle("/both/", http.StripPrefix("/both/", h))
	server := listen(t, mux)

	p := open(t, server.URL+"/exact")
	p.AwaitText("#range", "No locks are held.")
	withPassword := strings.Replace(server.URL, "//", "//ada:secret@", 1) // from which fetch refuses a relative URL
	for _, address := range []string{server.URL + "/tree", server.URL + "/stripped", server.URL + "/both/", withPassword + "/exact"} {
		lock := scene.Hold(t, l.WebLocker, "42")
		p.Navigate(address)
		p.WaitFor(`document.querySelector(".release")`)
		p.Click(".release")
		p.Click("#release")
		scene.AwaitLoss(t, lock)
		p.AwaitText("#range", "No locks are held.")
	}

	scene.Hold(t, l.WebLocker, "later")
	p.Fill("#filter", "later")
	l.StopRedis()
	p.AwaitText("#notice", "Redis could not be read")
	scene.Equal(t, "this process's lock", p.Text(".name"), "project:later")
	server.Close()
	p.AwaitText("#failure", "out of date")
	p.Darken()
	p.Screenshot("admin-down")
}
