package admin

import (
	"fmt"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/weblock/weblock/internal/participants"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblocker/weblockertest"
)

func TestFilterAndPages(t *testing.T) {
	client := redistest.Start(t).Client()
	plant(t, client, 250)
	h := newTestHandler(newLocker(t, client, "here"))

	for offset, want := range map[int]int{0: 100, 200: 50, 250: 0, 1<<31 - 1: 0} {
		r := decode(t, get(h, fmt.Sprintf("/?format=json&offset=%d", offset)))
		equal(t, "matched", r.Matched, 250)
		equal(t, "rows", len(r.Locks), want)
		for i, l := range r.Locks {
			equal(t, "longest first", l.ID, fmt.Sprint(offset+i))
		}
	}
	for filter, want := range map[string]int{"WEB-3": 25, " web-3  :24 ": 1, "project:24": 11, "*": 0, "web-3 web-4": 0} {
		equal(t, filter, read(t, h, filter).Matched, want)
	}
}

func TestAParkedLockIsShownWithoutItsToken(t *testing.T) {
	l := newLocker(t, redistest.Start(t).Client(), "here")
	lock, err := l.Acquire(t.Context(), "project", "1")
	redistest.Must(t, err)
	token, err := lock.Park(t.Context(), time.Minute)
	redistest.Must(t, err)
	body := get(newTestHandler(l), "/?format=json").Body.String()
	equal(t, "shown as parked", strings.Contains(body, `"parked":true`), true)
	equal(t, "the token shown", strings.Contains(body, token), false)
}

func TestFilterTakesTextAsItIsTyped(t *testing.T) {
	client := redistest.Start(t).Client()
	l := newLocker(t, client, `CORP\web`)
	for _, id := range []string{`say "hi"`, `C:\docs\plan`, `"quoted"`} {
		hold(t, l, id)
	}
	hold(t, l, "job", weblocker.WithMeta(map[string]string{"file": `D:\in\a.csv`}))
	redistest.Must(t, client.Set(t.Context(), "lock:web:project:foreign", `{"by":"cron"}`, 0).Err())
	h := newTestHandler(l)
	for filter, id := range map[string]string{
		`say "hi"`: `say "hi"`, `C:\docs\plan`: `C:\docs\plan`, `docs\PLAN`: `C:\docs\plan`, `C:\\docs`: `C:\docs\plan`,
		`project:"quoted"`: `"quoted"`, `corp\web file=D:\in`: "job", `"by":"cron"`: "foreign",
	} {
		r := read(t, h, filter)
		equal(t, "matches of "+filter, r.Matched, 1)
		equal(t, filter, r.Locks[0].ID, displayText(id))
	}
}

func TestTheNamedLockComesFirstAndShowsMore(t *testing.T) {
	l := newLocker(t, redistest.Start(t).Client(), "here")
	hold(t, l, "77")
	for range manyCallers + 1 {
		hold(t, l, "7", weblocker.WithShared())
	}
	for range fewCallers + 1 {
		queue(t, l, "7")
	}
	h := newTestHandler(l)
	sizes := func(row lockRow) [4]int {
		return [4]int{len(row.Holders), row.HolderCount, len(row.Waiters), row.WaiterCount}
	}
	equal(t, "among others", sizes(read(t, h, "").Locks[1]), [4]int{5, 201, 5, 6})
	equal(t, "by name", sizes(read(t, h, "project:7").Locks[0]), [4]int{200, 201, 6, 6})
}

func TestHugeValuesAreCutAndStillReleased(t *testing.T) {
	client := redistest.Start(t).Client()
	var meta strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&meta, "k%d=%s&", i, strings.Repeat("v", i))
	}
	for id, value := range map[string]string{
		"foreign": strings.Repeat("\xff", 1<<20),
		"forged":  valueAt(strings.Repeat("h", 1<<16), time.Now()) + ":meta=" + meta.String(),
	} {
		redistest.Must(t, client.Set(t.Context(), "lock:web:project:"+id, value, 0).Err())
	}
	h := newTestHandler(newLocker(t, client, "here", weblocker.WithCommandTimeout(time.Minute)), anyone)
	w := get(h, "/?format=json")
	if w.Body.Len() > 16<<10 {
		t.Errorf("the report has %d bytes", w.Body.Len())
	}
	contains(t, w.Body.String(), `"meta_cut":true`, "…")
	for _, l := range decode(t, w).Locks {
		equal(t, "release", serve(h, releaseRequest(l.Holders[0].Token)).Code, http.StatusOK)
	}
	equal(t, "locks left", read(t, h, "").Matched, 0)
}

func TestBadQueries(t *testing.T) {
	h := Handler(weblockertest.New(t).WebLocker)
	for query, cause := range map[string]string{
		"format=xml": "format", "format=json&offset=-1": "offset", "format=json&offset=x": "offset",
		"format=json&filter=" + strings.Repeat("x", maxFilter+1): "filter",
	} {
		w := get(h, "/?"+query)
		equal(t, cause, w.Code, http.StatusBadRequest)
		contains(t, w.Body.String(), cause+" must be")
	}
}

func TestTheManualNamesEveryField(t *testing.T) {
	manual, err := os.ReadFile("doc.go")
	redistest.Must(t, err)
	for _, row := range []any{listResponse{}, statusResponse{}, totals{}, lockRow{}, holderRow{}, waiterRow{}} {
		for _, field := range reflect.VisibleFields(reflect.TypeOf(row)) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name != "" && !strings.Contains(string(manual), `"`+name+`"`) {
				t.Errorf("the package's documentation lacks the field %s", name)
			}
		}
	}
}

func FuzzAnIDSurvivesTextAndToken(f *testing.F) {
	for _, id := range hostileIDs {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		shown := displayText(id)
		if !utf8.ValidString(shown) || strings.ContainsAny(shown, "\x00\r\n\x1b\u202e") {
			t.Errorf("shown as %q", shown)
		}
		if len(id) <= maxText {
			equal(t, "read back", parseDisplayText(shown), id)
		}
		sent := newHolderRef(weblocker.Key{Namespace: "n", ID: id}, id, participants.First)
		got, ok := parseHolderRef(sent.String())
		equal(t, "token", ok && got == sent, true)
		parseHolderRef(id) // must not panic
	})
}
