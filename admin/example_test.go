package admin_test

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/admin"
	"github.com/weblock/weblock/weblocker"
)

// stuck returns a locker on an embedded Redis, and a lock that nobody releases.
func stuck() (locker *weblocker.WebLocker, lock *weblocker.Lock, stop func()) {
	server, err := miniredis.Run()
	check(err)
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	locker, err = weblocker.New(client, weblocker.WithIdentity("web-1"))
	check(err)
	lock, err = locker.Acquire(context.Background(), "project", "42")
	check(err)
	return locker, lock, func() {
		_ = lock.Release(context.Background())
		check(locker.Close(context.Background()))
		check(client.Close())
		server.Close()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

type listResponse struct {
	Locks []struct {
		Namespace, ID string
		Holders       []struct{ Host, Token string }
	}
}

func ExampleHandler() {
	locker, _, stop := stuck()
	defer stop()

	mux := http.NewServeMux()
	mux.Handle("/debug/locks", admin.Handler(locker))

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/debug/locks?format=json&filter=project:42", nil))
	var r listResponse
	check(json.NewDecoder(w.Body).Decode(&r))
	for _, l := range r.Locks {
		fmt.Println(l.Namespace, l.ID, "is held by", l.Holders[0].Host)
	}
	// Output: project 42 is held by web-1
}

func ExampleWithRelease() {
	locker, lock, stop := stuck()
	defer stop()

	const secret = "from your secret store"
	page := admin.Handler(locker, admin.WithRelease(func(r *http.Request) (string, bool) {
		user, password, _ := r.BasicAuth()
		return user, subtle.ConstantTimeCompare([]byte(password), []byte(secret)) == 1
	}))

	// A script does what the page does: it reads the holder's token, and posts it back.
	send := func(method, target, body string) *httptest.ResponseRecorder {
		r, w := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
		r.SetBasicAuth("on-call", secret)
		r.Header.Set("Content-Type", "application/json")
		page.ServeHTTP(w, r)
		return w
	}
	var r listResponse
	check(json.NewDecoder(send(http.MethodGet, "/?format=json", "").Body).Decode(&r))
	fmt.Print(send(http.MethodPost, "/", `{"holder": "`+r.Locks[0].Holders[0].Token+`"}`).Body)
	fmt.Println(context.Cause(lock.Context()))
	// Output:
	// {"released":true}
	// weblock: lock lost
}
