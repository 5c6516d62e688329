package weblockfiber_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/adaptor"
	"github.com/gofiber/fiber/v3/middleware/idempotency"
	"github.com/gofiber/fiber/v3/middleware/recover"

	"github.com/weblock/weblock/contrib/weblockfiber"
	"github.com/weblock/weblock/internal/testkit/adaptertest"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/testkit/transcript"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblocker/weblockertest"
)

const pattern = "/projects/:id/edits"

// listen serves app until the test ends, and returns its URL.
func listen(t *testing.T, app *fiber.App) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	redistest.Must(t, err)
	go func() { _ = app.Listener(listener, fiber.ListenConfig{DisableStartupMessage: true}) }()
	t.Cleanup(func() { listener.Close() })
	return "http://" + listener.Addr().String()
}

func byID(locker *weblockertest.Locker, opts ...middleware.Option) adaptertest.Lock {
	return middleware.Lock(locker.WebLocker, adaptertest.Namespace, middleware.PathValue("id"), opts...)
}

func lockedID(ctx context.Context) string {
	if lock, ok := weblocker.FromContext(ctx); ok {
		return lock.Key().ID
	}
	return "no lock"
}

func sendID(c fiber.Ctx) error { return c.SendString(lockedID(c.Context())) }

func wantAnswer(t *testing.T, app *fiber.App, target string, status int, part string) http.Header {
	t.Helper()
	response, err := app.Test(httptest.NewRequest(http.MethodPost, target, strings.NewReader(adaptertest.Body)), fiber.TestConfig{Timeout: time.Minute})
	redistest.Must(t, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != status || !strings.Contains(string(body), part) {
		t.Errorf("%s gave %d %q, want %d with %q", target, response.StatusCode, body, status, part)
	}
	return response.Header
}

func TestPromises(t *testing.T) {
	for _, config := range []fiber.Config{{}, {UnescapePath: true, ReadTimeout: time.Minute}} {
		adaptertest.RunHTTP(t, pattern, func(t *testing.T, handler func(adaptertest.Call), locks ...adaptertest.Lock) string {
			app := fiber.New(config)
			app.Use(recover.New())
			for _, lock := range locks {
				app.Post(pattern, weblockfiber.Wrap(lock))
			}
			app.Post(pattern, func(c fiber.Ctx) error {
				if string(c.Body()) != adaptertest.Body {
					t.Errorf("the handler read %q", c.Body())
				}
				handler(adaptertest.Call{
					Context: c.Context(),
					Reply: func(text string) {
						c.Set(adaptertest.ReplyHeader, text)
						_ = c.SendString(text)
					},
					Committed: func() error { return weblockfiber.Committed(c) },
					Unlock:    func() error { return weblockfiber.Unlock(c) },
				})
				return nil
			})
			return listen(t, app)
		})
	}
}

func TestErrorIsAnsweredUnlessTheLockWasLost(t *testing.T) {
	locker, app := adaptertest.NewLocker(t), fiber.New()
	app.Post(pattern, weblockfiber.Wrap(byID(locker)), func(c fiber.Ctx) error {
		if c.Params("id") == "lost" {
			_, _ = locker.ForceRelease(t.Context(), adaptertest.Namespace, "lost")
			c.RequestCtx().Hijack(func(net.Conn) { t.Error("the connection was hijacked") })
			c.RequestCtx().HijackSetNoResponse(true)
		}
		return fiber.ErrConflict
	})
	adaptertest.WantErrorAnswered(t, listen(t, app))
}

func TestHeadersFromFurtherOutAreKept(t *testing.T) {
	locker, app := adaptertest.NewLocker(t), fiber.New()
	locker.Hold(adaptertest.Namespace, "busy")
	app.Use(func(c fiber.Ctx) error {
		c.Set("X-Request-Id", "1")
		return c.Next()
	})
	app.Post(pattern, weblockfiber.Wrap(byID(locker, middleware.WithServerTiming(), middleware.WithLockOptions(weblocker.WithNoWait()))), sendID)
	for id, status := range map[string]int{"free": http.StatusOK, "busy": http.StatusLocked} {
		if header := wantAnswer(t, app, "/projects/"+id+"/edits", status, id); header.Get("X-Request-Id") != "1" || header.Get("Server-Timing") == "" {
			t.Errorf("%s: the headers are %v", id, header)
		}
	}
}

func TestFibersOwnKindsOfRoute(t *testing.T) {
	locker, app := adaptertest.NewLocker(t), fiber.New()
	lock := weblockfiber.Wrap(byID(locker))
	app.Group("/groups/:id", lock).Post("/edits", sendID)
	app.Post("/optional/:id?", lock, sendID)
	app.Post(pattern, lock, sendID)
	app.Post("/files/*", weblockfiber.Wrap(middleware.Lock(locker.WebLocker, "file", middleware.PathValue("*"))), sendID)
	wantAnswer(t, app, "/groups/a%20b/edits", http.StatusOK, "a b")
	wantAnswer(t, app, "/optional", http.StatusBadRequest, middleware.TypeBadID)
	wantAnswer(t, app, "/PROJECTS/a%2Fb/edits/", http.StatusOK, "a/b")
	wantAnswer(t, app, "/projects/%41/../%2541/edits", http.StatusOK, "%41")
	wantAnswer(t, app, "/files/a%20b/%2541", http.StatusOK, "a b/%41")
}

func TestStreamedBodyIsLeftToTheHandler(t *testing.T) {
	locker, app := adaptertest.NewLocker(t), fiber.New(fiber.Config{StreamRequestBody: true})
	sendBody := func(c fiber.Ctx) error {
		_, err := io.Copy(c, c.Request().BodyStream())
		return err
	}
	app.Post(pattern, weblockfiber.Wrap(byID(locker)), sendBody)
	app.Post("/json", weblockfiber.Wrap(middleware.Lock(locker.WebLocker, "file", middleware.JSONField("id"))), sendBody)
	wantAnswer(t, app, "/projects/7/edits", http.StatusOK, adaptertest.Body)
	wantAnswer(t, app, "/json", http.StatusInternalServerError, middleware.TypeMisconfigured)
}

// untilWatched holds a lock until a request has waited long enough to be watched.
func untilWatched(locker *weblockertest.Locker, send, meanwhile func()) {
	defer locker.Hold(adaptertest.Namespace, "7")()
	send()
	locker.WaitForWaiters(adaptertest.Namespace, "7", 1)
	meanwhile()
	time.Sleep(100 * time.Millisecond)
}

func TestWatchLeavesTheConnectionSound(t *testing.T) {
	locker, app := adaptertest.NewLocker(t), fiber.New()
	app.Post(pattern, weblockfiber.Wrap(byID(locker)), sendID)
	conn, err := net.Dial("tcp", strings.TrimPrefix(listen(t, app), "http://"))
	redistest.Must(t, err)
	defer conn.Close()
	responses := bufio.NewReader(conn)
	send := func() { fmt.Fprint(conn, "POST /projects/7/edits HTTP/1.1\r\nHost: x\r\nContent-Length: 0\r\n\r\n") }
	receive := func() (closing bool) {
		response, err := http.ReadResponse(responses, nil)
		redistest.Must(t, err)
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); string(body) != "7" {
			t.Fatalf("got %s %q", response.Status, body)
		}
		return response.Close
	}

	untilWatched(locker, send, func() {})
	if receive() {
		t.Fatal("a wait closed the connection")
	}
	// The start of a pipelined request is either left whole, or the client is told to send it again.
	untilWatched(locker, send, func() { fmt.Fprint(conn, "P") })
	if !receive() {
		fmt.Fprint(conn, "OST /projects/7/edits HTTP/1.1\r\nHost: x\r\nContent-Length: 0\r\n\r\n")
		receive()
	}
}

func TestClientOfAppTestHasNotLeft(t *testing.T) {
	locker, app := adaptertest.NewLocker(t), fiber.New()
	app.Post(pattern, weblockfiber.Wrap(byID(locker)), sendID)
	var wg sync.WaitGroup
	untilWatched(locker, func() { wg.Go(func() { wantAnswer(t, app, "/projects/7/edits", http.StatusOK, "7") }) }, func() {})
	wg.Wait()
}

// This needs Fiber 3.7: before it, the idempotency middleware stored every response.
func TestIdempotencyDoesNotStoreARefusal(t *testing.T) {
	locker, app := adaptertest.NewLocker(t), fiber.New()
	app.Use(func(c fiber.Ctx) error {
		c.Request().Header.Set("X-Idempotency-Key", "123e4567-e89b-12d3-a456-426614174000")
		return c.Next()
	}, idempotency.New())
	app.Post(pattern, weblockfiber.Wrap(byID(locker, middleware.WithLockOptions(weblocker.WithNoWait()))), sendID)
	release := locker.Hold(adaptertest.Namespace, "7")
	wantAnswer(t, app, "/projects/7/edits", http.StatusLocked, middleware.TypeBusy)
	release()
	wantAnswer(t, app, "/projects/7/edits", http.StatusOK, "7")
}

func TestContextIsNotKeptByOneThatOutlivesTheRequest(t *testing.T) {
	app, ended := fiber.New(), make(chan (<-chan struct{}), 1)
	app.Post(pattern, func(c fiber.Ctx) error {
		c.SetContext(t.Context())
		return c.Next()
	}, weblockfiber.Wrap(byID(adaptertest.NewLocker(t))), func(c fiber.Ctx) error {
		ended <- c.Context().Done()
		return sendID(c)
	})
	wantAnswer(t, app, "/projects/7/edits", http.StatusOK, "7")
	done := <-ended
	for range 1000 {
		runtime.GC()
		select {
		case <-done:
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
	t.Error("the handler's context is still a child of the server's")
}

func TestFibersAdaptorFailsLoudly(t *testing.T) {
	log := &transcript.Buffer{}
	locker := adaptertest.NewLocker(t, weblocker.WithLogger(slog.New(slog.NewTextHandler(log, nil))))
	lock := middleware.Lock(locker.WebLocker, adaptertest.Namespace, middleware.Query("id"))
	passOn := func(next http.Handler) http.Handler { return http.HandlerFunc(next.ServeHTTP) }
	mustNotRun := func(fiber.Ctx) { t.Error("the handler ran") }

	app := fiber.New()
	app.Post("/direct", adaptor.HTTPMiddleware(lock), mustNotRun)
	app.Post("/chained", adaptor.HTTPMiddleware(func(next http.Handler) http.Handler { return passOn(lock(passOn(next))) }), mustNotRun)
	for _, path := range []string{"/direct", "/chained"} {
		wantAnswer(t, app, path+"?id=7", http.StatusInternalServerError, middleware.TypeMisconfigured)
	}
	if !strings.Contains(log.String(), "contrib/weblockfiber") {
		t.Errorf("the log says: %s", log)
	}

	// These keep the handler inside the lock.
	app = fiber.New()
	app.Use(adaptor.HTTPMiddleware(passOn))
	app.Post("/wrapped", weblockfiber.Wrap(lock), sendID)
	app.Post("/whole", adaptor.HTTPHandler(lock(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, lockedID(r.Context()))
	}))))
	for _, path := range []string{"/wrapped", "/whole"} {
		wantAnswer(t, app, path+"?id=7", http.StatusOK, "7")
	}
}
