package admin

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/participants"
	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

func TestReleaseEvictsOnlyTheHolderThatWasSeen(t *testing.T) {
	client := redistest.Start(t).Client()
	var logs logBuffer
	here, there := newLocker(t, client, "here", logs.option()), newLocker(t, client, "there")
	stuck, next := hold(t, there, "42"), queue(t, here, "42")
	h := newTestHandler(here, anyone)
	token := read(t, h, "").Locks[0].Holders[0].Token

	equal(t, "answer", serve(h, releaseRequest(token)).Body.String(), `{"released":true}`+"\n")
	awaitLoss(t, stuck)
	successor := <-next
	equal(t, "the next report", outline(read(t, h, "")), "42: here*")
	contains(t, logs.String(), `level=WARN msg="weblock: an operator released a lock" remote=192.0.2.1:1234 operator=ada namespace=project id=42 holder="`+stuck.Value())

	equal(t, "a second time", serve(h, releaseRequest(token)).Code, http.StatusConflict)
	redistest.Must(t, successor.Release(t.Context()))
}

func TestReleaseSparesAHolderThatCameAtTheLastMoment(t *testing.T) {
	link, client := linked(t)
	plant(t, client, 1)
	h := newTestHandler(newLocker(t, client, "here", weblocker.WithCommandTimeout(time.Minute)), anyone)
	token := read(t, h, "").Locks[0].Holders[0].Token
	look := link.Once(faultlink.Script(""), faultlink.Fault{Reply: faultlink.Hold})
	ctx, leave := context.WithCancel(t.Context())
	go func() {
		<-look.Answered
		leave() // nor may this cut the release short
		client.Set(t.Context(), "lock:web:project:0", "successor", 0)
		look.Release()
	}()
	equal(t, "status", serve(h, releaseRequest(token).WithContext(ctx)).Code, http.StatusConflict)
	equal(t, "holder", client.Get(t.Context(), "lock:web:project:0").Val(), "successor")
}

func TestAFailedReleaseSaysWhetherItMayHaveHappened(t *testing.T) {
	link, client := linked(t)
	plant(t, client, 1)
	h := newTestHandler(newLocker(t, client, "here", weblocker.WithCommandTimeout(time.Minute)), anyone)
	holder := read(t, h, "").Locks[0].Holders[0]
	for want, fails := range map[string]faultlink.Match{
		"nothing was released": func([]string) bool { return true },
		"may or may not":       func(args []string) bool { return strings.Contains(strings.Join(args, " "), holder.Value) },
	} {
		link.OnRequest(func(args []string) (f faultlink.Fault) {
			if fails(args) {
				f.Error = "ERR broken"
			}
			return f
		})
		w := serve(h, releaseRequest(holder.Token))
		equal(t, "status", w.Code, http.StatusServiceUnavailable)
		contains(t, w.Body.String(), want, "broken")
	}
}

func TestReleaseOfOneReaderAndOfAMinimumHold(t *testing.T) {
	l := newLocker(t, redistest.Start(t).Client(), "here")
	gone, kept := hold(t, l, "read", weblocker.WithShared()), hold(t, l, "read", weblocker.WithShared())
	redistest.Must(t, hold(t, l, "cron", weblocker.WithMinHold(time.Minute)).Release(t.Context()))
	h := newTestHandler(l, anyone)

	w := serve(h, releaseRequest(newHolderRef(gone.Key(), gone.Value(), participants.First).String()))
	equal(t, "a reader", w.Code, http.StatusOK)
	equal(t, "answer", w.Body.String(), `{"released":true,"other_holders":1}`+"\n")
	awaitLoss(t, gone)
	redistest.Must(t, kept.Release(t.Context()))

	resting := read(t, h, "cron").Locks[0].Holders[0]
	equal(t, "resting", resting.Resting, true)
	equal(t, "a minimum hold", serve(h, releaseRequest(resting.Token)).Code, http.StatusOK)
	hold(t, l, "cron", weblocker.WithNoWait())
}

func TestIDsOfAnyBytes(t *testing.T) {
	var logs logBuffer
	client := redistest.Start(t).Client()
	h, there := newTestHandler(newLocker(t, client, "here", logs.option()), anyone), newLocker(t, client, "there")
	locks := make(map[string]*weblocker.Lock)
	for _, id := range hostileIDs {
		locks[displayText(id)] = hold(t, there, id)
	}
	all := read(t, h, "").Locks
	equal(t, "locks that look different", len(locks), len(hostileIDs))
	equal(t, "rows", len(all), len(hostileIDs))
	for _, row := range all {
		found := read(t, h, "project:"+row.ID).Locks[0]
		equal(t, "found", found.ID, row.ID)
		equal(t, "release of "+row.ID, serve(h, releaseRequest(found.Holders[0].Token)).Code, http.StatusOK)
		awaitLoss(t, locks[row.ID])
	}
	equal(t, "log lines", strings.Count(logs.String(), "\n"), 2*len(hostileIDs))
}

func TestRefusals(t *testing.T) {
	var logs logBuffer
	l := newLocker(t, redistest.Start(t).Client(), "here", logs.option())
	lock := hold(t, l, "42")
	token := newHolderRef(lock.Key(), lock.Value(), participants.First).String()
	with := func(name, value string) *http.Request {
		r := releaseRequest(token)
		r.Header.Set(name, value)
		return r
	}
	nobody := WithRelease(func(*http.Request) (string, bool) { return "eve", false })

	for name, c := range map[string]struct {
		option  Option
		request *http.Request
		status  int
		logged  string
	}{
		"read-only":      {WithSlowThreshold(0), releaseRequest(token), 405, ""},
		"a nil function": {WithRelease(nil), releaseRequest(token), 405, ""},
		"DELETE":         {anyone, httptest.NewRequest(http.MethodDelete, "/", nil), 405, ""},
		"GET":            {anyone, httptest.NewRequest(http.MethodGet, "/?holder="+token, releaseRequest(token).Body), 200, ""},
		"not authorised": {nobody, releaseRequest(token), 403, "operator=eve"},
		"cross-site":     {anyone, with("Sec-Fetch-Site", "cross-site"), 403, "another origin"},
		"same-site":      {anyone, with("Sec-Fetch-Site", "same-site"), 403, "another origin"},
		"another origin": {anyone, with("Origin", "https://other.example"), 403, "another origin"},
		"a null origin":  {anyone, with("Origin", "null"), 403, "another origin"},
		"a form":         {anyone, with("Content-Type", "text/plain"), 415, "Content-Type"},
		"no token":       {anyone, releaseRequest(""), 400, "the body must be"},
		"not JSON":       {anyone, releaseRequest(`"`), 400, "the body must be"},
		"a huge body":    {anyone, releaseRequest(token + `","pad":"` + strings.Repeat("x", maxBody)), 400, "the body must be"},
		"a bad key":      {anyone, releaseRequest(newHolderRef(weblocker.Key{Namespace: "a b", ID: "1"}, "", participants.First).String()), 400, "the body must be"},
		"another holder": {anyone, releaseRequest(newHolderRef(lock.Key(), "other", participants.First).String()), 409, "no longer"},
	} {
		before := len(logs.String())
		equal(t, name, serve(Handler(l, c.option), c.request).Code, c.status)
		contains(t, logs.String()[before:], c.logged)
	}
	for _, h := range []http.Handler{Handler(l), Handler(l, nobody)} {
		equal(t, "the token of one who may not release", read(t, h, "").Locks[0].Holders[0].Token, "")
	}
	redistest.Must(t, lock.Release(t.Context()))
}
