package routers_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/alicebob/miniredis/v2"
	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/gorilla/mux"
	"github.com/labstack/echo/v4"
	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/examples/routers"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
)

func Example_chi() {
	withLocker(func(locker *weblocker.WebLocker) {
		lock := middleware.Lock(locker, "project", middleware.PathValue("id"))

		r := chi.NewRouter()
		// With, not Use: the root router's middleware runs before it has read the path.
		r.With(lock).Post("/projects/{id}/edits", func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, holding(r.Context()))
		})

		fmt.Println(edit(r, "42").Body)
	})
	// Output: holding project 42
}

func ExampleGorillaPathValues() {
	withLocker(func(locker *weblocker.WebLocker) {
		lock := middleware.Lock(locker, "project", middleware.PathValue("id"))

		r := mux.NewRouter()
		r.Use(routers.GorillaPathValues)
		r.Handle("/projects/{id}/edits", lock(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, holding(r.Context()))
		}))).Methods(http.MethodPost)

		fmt.Println(edit(r, "42").Body)
	})
	// Output: holding project 42
}

func ExampleGin() {
	withLocker(func(locker *weblocker.WebLocker) {
		lock := middleware.Lock(locker, "project", middleware.PathValue("id"))

		r := gin.New()
		r.POST("/projects/:id/edits", routers.Gin(lock), func(c *gin.Context) {
			// The request's context, not c: by default c is never cancelled.
			c.String(http.StatusOK, "%s", holding(c.Request.Context()))
		})

		fmt.Println(edit(r, "42").Body)
	})
	// Output: holding project 42
}

func ExampleEcho() {
	withLocker(func(locker *weblocker.WebLocker) {
		lock := middleware.Lock(locker, "project", middleware.PathValue("id"))

		e := echo.New()
		e.POST("/projects/:id/edits", func(c echo.Context) error {
			return c.String(http.StatusOK, holding(c.Request().Context()))
		}, routers.Echo(lock))

		fmt.Println(edit(e, "42").Body)
	})
	// Output: holding project 42
}

func holding(ctx context.Context) string {
	lock, ok := weblocker.FromContext(ctx)
	if !ok {
		return "holding nothing"
	}
	return "holding " + lock.Key().Namespace + " " + lock.Key().ID
}

// withLocker runs an example on an embedded Redis.
func withLocker(example func(*weblocker.WebLocker)) {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	locker, err := weblocker.New(client)
	if err != nil {
		log.Fatal(err)
	}
	example(locker)
	_ = locker.Close(context.Background())
	client.Close()
	server.Close()
}
