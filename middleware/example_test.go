package middleware_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
)

func ExampleLock() {
	locker, stop := newLocker()
	defer stop()

	version := 0
	edit := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { version++ })

	lock := middleware.Lock(locker, "project", middleware.PathValue("id"))
	mux := http.NewServeMux()
	mux.Handle("POST /projects/{id}/edits", lock(edit))

	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() { send(mux, "POST", "/projects/42/edits") })
	}
	wg.Wait()
	fmt.Println("version", version)
	// Output: version 20
}

func ExampleLockAll() {
	locker, stop := newLocker()
	defer stop()

	balances := map[string]int{"ann": 100, "bob": 100}
	transfer := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		balances[r.PathValue("from")] -= 10
		balances[r.PathValue("to")] += 10
	})

	lock := middleware.LockAll(locker, []middleware.Resource{
		{Namespace: "account", Key: middleware.PathValue("from")},
		{Namespace: "account", Key: middleware.PathValue("to")},
	})
	mux := http.NewServeMux()
	mux.Handle("POST /accounts/{from}/transfers/{to}", lock(transfer))

	var wg sync.WaitGroup
	wg.Go(func() { send(mux, "POST", "/accounts/ann/transfers/bob") })
	wg.Go(func() { send(mux, "POST", "/accounts/bob/transfers/ann") })
	wg.Go(func() { send(mux, "POST", "/accounts/ann/transfers/bob") })
	wg.Wait()
	fmt.Println(balances)
	// Output: map[ann:90 bob:110]
}

func ExampleUnlock() {
	locker, stop := newLocker()
	defer stop()

	events := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		// Take a snapshot and subscribe under the lock, then let others in.
		if err := middleware.Unlock(r); err != nil {
			return // the lock had been lost, and the client gets a 500
		}
		_, held := weblocker.FromContext(r.Context())
		fmt.Println("held:", held, "live:", r.Context().Err() == nil)
	})
	send(middleware.Lock(locker, "project", middleware.Query("project"))(events), "GET", "/events?project=42")
	// Output: held: false live: true
}

func ExampleWithSharedReads() {
	locker, stop := newLocker()
	defer stop()

	lock := middleware.Lock(locker, "project", middleware.PathValue("id"),
		middleware.WithSharedReads(), middleware.WithLockOptions(weblocker.WithNoWait()))
	mux := http.NewServeMux()
	mux.Handle("/projects/{id}", lock(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))

	// A reader is at work elsewhere.
	reader, err := locker.Acquire(context.Background(), "project", "42", weblocker.WithShared())
	if err != nil {
		panic(err)
	}
	fmt.Println("GET", send(mux, "GET", "/projects/42").Code)
	fmt.Println("PUT", send(mux, "PUT", "/projects/42").Code)
	_ = reader.Release(context.Background())
	// Output:
	// GET 200
	// PUT 423
}

func ExampleWithErrorHandler() {
	locker, stop := newLocker()
	defer stop()

	lock := middleware.Lock(locker, "order", middleware.UUID(middleware.Query("order")),
		middleware.WithErrorHandler(func(w http.ResponseWriter, r *http.Request, p middleware.Problem) {
			if p.Type == middleware.TypeBadID {
				http.Error(w, "no such order", http.StatusNotFound)
				return
			}
			p.ServeHTTP(w, r)
		}))

	response := send(lock(http.NotFoundHandler()), "POST", "/pay?order=nonsense")
	fmt.Println(response.Code, response.Body)
	// Output: 404 no such order
}

func ExampleJoin() {
	key := middleware.Join(middleware.FoldCase(middleware.Query("tenant")), middleware.Int(middleware.Query("invoice")))

	fmt.Println(key(httptest.NewRequest(http.MethodPost, "/?tenant=Acme&invoice=007", nil)))
	fmt.Println(middleware.JoinID("acme", "7")) // the same lock, for a background job
	// Output:
	// acme/7 <nil>
	// acme/7
}

// newLocker runs on an embedded Redis. A service passes its own client to weblocker.New.
func newLocker() (locker *weblocker.WebLocker, stop func()) {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	if locker, err = weblocker.New(client); err != nil {
		log.Fatal(err)
	}
	return locker, func() {
		_ = locker.Close(context.Background())
		client.Close()
		server.Close()
	}
}

func send(h http.Handler, method, target string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequest(method, target, nil))
	return response
}
