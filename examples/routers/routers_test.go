package routers_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/gorilla/mux"
	"github.com/labstack/echo/v4"

	"github.com/weblock/weblock/examples/routers"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblocker/weblockertest"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.ReleaseMode)
	os.Exit(m.Run())
}

type lockFunc = func(http.Handler) http.Handler

// A recipe serves POST /projects/{id}/edits with handler, which gets the
// writer and the request that the router's own handlers would.
type recipe func(lock lockFunc, handler http.HandlerFunc) http.Handler

var recipes = map[string]recipe{
	"chi": func(lock lockFunc, handler http.HandlerFunc) http.Handler {
		r := chi.NewRouter()
		r.With(lock).Post("/projects/{id}/edits", handler)
		return r
	},
	"chi subrouter": func(lock lockFunc, handler http.HandlerFunc) http.Handler {
		r := chi.NewRouter()
		r.Route("/projects/{id}", func(r chi.Router) {
			r.Use(lock)
			r.Post("/edits", handler)
		})
		return r
	},
	"gorilla":               gorillaRecipe(mux.NewRouter),
	"gorilla encoded paths": gorillaRecipe(func() *mux.Router { return mux.NewRouter().UseEncodedPath() }),
	"gin": func(lock lockFunc, handler http.HandlerFunc) http.Handler {
		r := gin.New()
		r.Group("/projects/:id", routers.Gin(lock)).POST("/edits", gin.WrapF(handler))
		return r
	},
	"echo": func(lock lockFunc, handler http.HandlerFunc) http.Handler {
		e := echo.New()
		e.Group("/projects/:id", routers.Echo(lock)).POST("/edits", echo.WrapHandler(handler))
		return e
	},
}

func gorillaRecipe(newRouter func() *mux.Router) recipe {
	return func(lock lockFunc, handler http.HandlerFunc) http.Handler {
		r := newRouter()
		r.Use(routers.GorillaPathValues)
		r.Handle("/projects/{id}/edits", lock(handler)).Methods(http.MethodPost)
		return r
	}
}

func newLock(t *testing.T) (*weblockertest.Locker, lockFunc) {
	locker := weblockertest.New(t, weblocker.WithNoWait(), weblocker.WithLogger(slog.New(slog.DiscardHandler)))
	return locker, middleware.Lock(locker.WebLocker, "project", middleware.PathValue("id"))
}

func eachRecipe(t *testing.T, test func(t *testing.T, locker *weblockertest.Locker, route func(http.HandlerFunc) http.Handler)) {
	for name, recipe := range recipes {
		t.Run(name, func(t *testing.T) {
			locker, lock := newLock(t)
			test(t, locker, func(handler http.HandlerFunc) http.Handler { return recipe(lock, handler) })
		})
	}
}

func edit(h http.Handler, id string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/projects/"+id+"/edits", nil))
	return w
}

func wantProblem(t *testing.T, w *httptest.ResponseRecorder, status int, typ string) {
	t.Helper()
	if body := w.Body.String(); w.Code != status || !strings.HasPrefix(body, `{"type":"`+typ) || strings.Count(body, "\n") != 1 {
		t.Errorf("got %d %q, want only a %d of type %s", w.Code, body, status, typ)
	}
}

func TestEverySpellingTakesTheSameLock(t *testing.T) {
	eachRecipe(t, func(t *testing.T, _ *weblockertest.Locker, route func(http.HandlerFunc) http.Handler) {
		h := route(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusCreated)
			if lock, ok := weblocker.FromContext(r.Context()); ok {
				fmt.Fprint(w, lock.Key().ID)
			}
		})
		for id, spellings := range map[string][]string{
			"A":   {"A", "%41"},
			"a b": {"a%20b", "%61%20b"},
			"a+b": {"a+b", "a%2Bb", "%61+b"},
			"é":   {"%C3%A9", "%c3%a9"},
			"%41": {"%2541", "%25%341"},
		} {
			for _, spelling := range spellings {
				if w := edit(h, spelling); w.Code != http.StatusCreated || w.Body.String() != id {
					t.Errorf("%s gave %d %q, want the lock on %q", spelling, w.Code, w.Body, id)
				}
			}
		}
	})
}

func TestRefusedRequestNeverReachesTheHandler(t *testing.T) {
	eachRecipe(t, func(t *testing.T, locker *weblockertest.Locker, route func(http.HandlerFunc) http.Handler) {
		locker.Hold("project", "7")
		h := route(func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") })
		wantProblem(t, edit(h, "7"), http.StatusLocked, middleware.TypeBusy)
		if w := edit(h, ""); w.Code >= http.StatusInternalServerError {
			t.Errorf("an empty id gave %d, as if the route were at fault", w.Code)
		}
	})
}

func TestLostLockReplacesTheSuccess(t *testing.T) {
	eachRecipe(t, func(t *testing.T, locker *weblockertest.Locker, route func(http.HandlerFunc) http.Handler) {
		wantProblem(t, edit(route(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, "saved")
			locker.Expire("project", "7")
			if cause := context.Cause(r.Context()); !errors.Is(cause, weblocker.ErrLockLost) {
				t.Errorf("the context's cause is %v", cause)
			}
		}), "7"), http.StatusInternalServerError, middleware.TypeLockLost)
	})
}

func TestStatusWithNoBodyAndStreamAfterUnlock(t *testing.T) {
	eachRecipe(t, func(t *testing.T, locker *weblockertest.Locker, route func(http.HandlerFunc) http.Handler) {
		if w := edit(route(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }), "7"); w.Code != http.StatusNoContent {
			t.Errorf("got %d, want 204", w.Code)
		}
		w := edit(route(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, middleware.Unlock(r))
			locker.Hold("project", "7")
			w.(http.Flusher).Flush()
		}), "7")
		if !w.Flushed || w.Body.String() != "<nil>" {
			t.Errorf("flushed is %v, and the body %q", w.Flushed, w.Body)
		}
	})
}

func TestUpgrade(t *testing.T) {
	eachRecipe(t, func(t *testing.T, _ *weblockertest.Locker, route func(http.HandlerFunc) http.Handler) {
		server := httptest.NewServer(route(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Connection", "Upgrade")
			w.Header().Set("Upgrade", "echo")
			w.WriteHeader(http.StatusSwitchingProtocols)
			if w, ok := w.(gin.ResponseWriter); ok {
				w.WriteHeaderNow()
			}
			conn, buffered, err := http.NewResponseController(w).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(time.Minute))
			line, _ := buffered.ReadString('\n')
			fmt.Fprint(conn, line)
		}))
		defer server.Close()
		response, err := server.Client().Post(server.URL+"/projects/7/edits", "", nil)
		if err != nil || response.StatusCode != http.StatusSwitchingProtocols {
			t.Fatalf("got %v, %v", response, err)
		}
		defer response.Body.Close()
		fmt.Fprintln(response.Body.(io.Writer), "hello")
		if got, err := bufio.NewReader(response.Body).ReadString('\n'); got != "hello\n" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestGinLoggerSeesWhatTheClientSaw(t *testing.T) {
	locker, lock := newLock(t)
	var logged int
	r := gin.New()
	r.Use(func(c *gin.Context) {
		c.Next()
		logged = c.Writer.Status()
	})
	r.POST("/projects/:id/edits", routers.Gin(lock), func(c *gin.Context) {
		c.JSON(http.StatusCreated, gin.H{"saved": true})
		locker.Expire("project", "7")
	})
	wantProblem(t, edit(r, "7"), http.StatusInternalServerError, middleware.TypeLockLost)
	if logged != http.StatusInternalServerError {
		t.Errorf("the logger saw %d", logged)
	}
}

func TestEchoErrorIsAnsweredUnlessTheLockWasLost(t *testing.T) {
	locker, lock := newLock(t)
	e := echo.New()
	e.POST("/projects/:id/edits", func(c echo.Context) error {
		if c.Param("id") == "lost" {
			locker.Expire("project", "lost")
		}
		return echo.ErrConflict
	}, routers.Echo(lock))
	if w := edit(e, "7"); w.Code != http.StatusConflict {
		t.Errorf("got %d, want 409", w.Code)
	}
	wantProblem(t, edit(e, "lost"), http.StatusInternalServerError, middleware.TypeLockLost)
}
