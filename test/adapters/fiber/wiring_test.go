package fiber

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/idempotency"
	"github.com/gofiber/fiber/v3/middleware/timeout"

	"github.com/weblock/weblock/contrib/weblockfiber"
	"github.com/weblock/weblock/internal/testkit/adaptertest"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/testkit/transcript"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/test/adapters/differential"
	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblocker/weblockertest"
)

func lockByID(locker *weblockertest.Locker, opts ...middleware.Option) fiber.Handler {
	return weblockfiber.Wrap(middleware.Lock(locker.WebLocker, adaptertest.Namespace, middleware.PathValue("id"), opts...))
}

func timeoutAfter(limit time.Duration) fiber.Handler {
	return timeout.New(next, timeout.Config{Timeout: limit})
}

func save(c fiber.Ctx) error { return c.SendString("saved") }

// A connection is a client that stays on one connection, and never retries.
type connection struct {
	net.Conn
	responses *bufio.Reader
}

func dial(t *testing.T, url string) connection {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	redistest.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	redistest.Must(t, conn.SetDeadline(time.Now().Add(differential.Patience)))
	return connection{conn, bufio.NewReader(conn)}
}

// send writes a POST about an id. If that fails, so does receive.
func (c connection) send(id string, headers ...string) {
	headers = append(headers, "Host: x", "Content-Length: 0")
	fmt.Fprintf(c, "POST /projects/%s/edits HTTP/1.1\r\n%s\r\n\r\n", id, strings.Join(headers, "\r\n"))
}

// want reads a response, and checks its status and a part of its body.
func (c connection) want(t *testing.T, status int, part string) http.Header {
	t.Helper()
	response, err := http.ReadResponse(c.responses, nil)
	if err != nil {
		t.Errorf("got %v, want %d", err, status)
		return nil
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || response.StatusCode != status || !strings.Contains(string(body), part) {
		t.Errorf("got %d %q, %v; want %d with %q", response.StatusCode, body, err, status, part)
	}
	return response.Header
}

// An opaqueListener hides the socket of each connection, as one for the PROXY protocol does.
type opaqueListener struct{ net.Listener }

func (l opaqueListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return struct{ net.Conn }{conn}, err
}

func eachListener(t *testing.T, test func(*testing.T, net.Listener)) {
	t.Run("plain", func(t *testing.T) { test(t, listenOnLoopback(t)) })
	t.Run("opaque", func(t *testing.T) { test(t, opaqueListener{listenOnLoopback(t)}) })
}

func TestConnectionWorksAfterATimeoutInTheQueue(t *testing.T) {
	eachListener(t, func(t *testing.T, listener net.Listener) {
		locker, app := adaptertest.NewLocker(t), fiber.New()
		locker.Hold(adaptertest.Namespace, "held")
		app.Post("/projects/unlocked/edits", save)
		app.Post(pattern, func(c fiber.Ctx) error {
			err := c.Next()
			// Outer middleware reads the response while the timed-out request is still leaving the queue.
			if status := c.Response().StatusCode(); status != http.StatusOK {
				t.Errorf("the adapter wrote a %d after the timeout had answered", status)
			}
			return err
		}, timeoutAfter(30*time.Millisecond), lockByID(locker), save)
		url := serveOn(listener, app)

		clients := make([]connection, 32)
		for i := range clients {
			clients[i] = dial(t, url)
		}
		differential.Load(t, len(clients), func(i int) {
			clients[i].send("held")
			clients[i].want(t, http.StatusServiceUnavailable, "")
			clients[i].send("unlocked")
			clients[i].want(t, http.StatusOK, "saved")
		})
	})
}

func TestHandlersThatOutliveTheirTimeoutKeepTheLock(t *testing.T) {
	locker, app := adaptertest.NewLocker(t), fiber.New()
	var running atomic.Int32
	app.Post("/projects/unlocked/edits", func(c fiber.Ctx) error {
		if _, held := weblocker.FromContext(c.Context()); held || c.Context().Err() != nil {
			t.Error("a request got the context of another")
		}
		return save(c)
	})
	app.Post(pattern, timeoutAfter(30*time.Millisecond), lockByID(locker), func(c fiber.Ctx) error {
		if running.Add(1) > 1 {
			t.Error("two handlers ran at once")
		}
		defer running.Add(-1)
		<-c.Context().Done()
		if err := c.Context().Err(); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the context ended with %v", err)
		}
		time.Sleep(5 * time.Millisecond)
		return c.Context().Err()
	})
	url := serve(t, app)

	clients := make([]connection, 8)
	for i := range clients {
		clients[i] = dial(t, url)
	}
	differential.Load(t, len(clients), func(i int) {
		clients[i].send("7")
		clients[i].want(t, http.StatusServiceUnavailable, "")
		clients[i].send("unlocked")
		clients[i].want(t, http.StatusOK, "saved")
	})
}

func TestTimeoutInsideTheLockIsLogged(t *testing.T) {
	log := &transcript.Buffer{}
	locker := adaptertest.NewLocker(t, weblocker.WithLogger(slog.New(slog.NewTextHandler(log, nil))))
	app, answered := fiber.New(), make(chan struct{})
	defer close(answered)
	app.Post(pattern, lockByID(locker, middleware.WithServerTiming()), timeoutAfter(time.Millisecond), func(c fiber.Ctx) error {
		c.Set("X-Version", "2") // the race detector sees it if the adapter still touches the response
		<-answered
		return nil
	})
	const fix = "put timeout.New before weblockfiber.Wrap"
	client := dial(t, serve(t, app))
	for range 2 {
		client.send("7")
		client.want(t, http.StatusServiceUnavailable, "")
	}
	if n := strings.Count(log.String(), fix); n != 1 {
		t.Errorf("the fix was logged %d times, want once", n)
	}
}

func TestDeadlineWithNoTimeoutMiddlewareGetsTheProblem(t *testing.T) {
	locker, app := adaptertest.NewLocker(t), fiber.New()
	locker.Hold(adaptertest.Namespace, "7")
	app.Post(pattern, func(c fiber.Ctx) error {
		ctx, cancel := context.WithTimeout(c.Context(), time.Millisecond)
		defer cancel()
		c.SetContext(ctx)
		return c.Next()
	}, lockByID(locker), save)
	client := dial(t, serve(t, app))
	client.send("7")
	client.want(t, http.StatusServiceUnavailable, middleware.TypeCanceled)
}

func onLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux does the adapter watch a connection without reading from it")
	}
}

// wantLeavingNoticed closes a client's connection while its request is queued behind these handlers.
func wantLeavingNoticed(t *testing.T, listener net.Listener, connect func(url string) connection, outer fiber.Handler) {
	locker, app, problems := adaptertest.NewLocker(t), fiber.New(), make(chan string, 1)
	locker.Hold(adaptertest.Namespace, "7")
	app.Post(pattern, outer, lockByID(locker, middleware.WithErrorHandler(func(_ http.ResponseWriter, _ *http.Request, p middleware.Problem) {
		problems <- p.Type
	})), save)
	client := connect(serveOn(listener, app))
	client.send("7")
	locker.WaitForWaiters(adaptertest.Namespace, "7", 1)
	client.Close()
	if got := differential.Await(t, problems, "the request to leave the queue"); got != middleware.TypeCanceled {
		t.Errorf("the request ended as %q", got)
	}
}

func TestClientThatLeavesTheQueueIsNoticed(t *testing.T) {
	plainly := func(url string) connection { return dial(t, url) }
	eachListener(t, func(t *testing.T, listener net.Listener) { wantLeavingNoticed(t, listener, plainly, next) })
	t.Run("under a timeout", func(t *testing.T) {
		onLinux(t)
		wantLeavingNoticed(t, listenOnLoopback(t), plainly, timeoutAfter(time.Hour))
	})
	t.Run("over TLS under a timeout", func(t *testing.T) {
		onLinux(t)
		certified := httptest.NewTLSServer(nil) // only for its certificate
		defer certified.Close()
		trust := certified.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		trust.ServerName = "example.com"
		securely := func(url string) connection { return connection{Conn: tls.Client(dial(t, url).Conn, trust)} }
		wantLeavingNoticed(t, tls.NewListener(listenOnLoopback(t), certified.TLS), securely, timeoutAfter(time.Hour))
	})
}

func TestPipelinedRequestSurvivesAWait(t *testing.T) {
	onLinux(t)
	locker, app := adaptertest.NewLocker(t), fiber.New()
	release := locker.Hold(adaptertest.Namespace, "7")
	app.Post(pattern, lockByID(locker), save)
	client := dial(t, serve(t, app))
	client.send("7")
	locker.WaitForWaiters(adaptertest.Namespace, "7", 1)
	client.send("8")
	time.Sleep(50 * time.Millisecond) // so that the adapter has looked at the connection
	release()
	client.want(t, http.StatusOK, "saved")
	client.want(t, http.StatusOK, "saved")
}

func TestIdempotencyKeepsOnlyWhatTheHandlerRanFor(t *testing.T) {
	locker, app := adaptertest.NewLocker(t), fiber.New()
	var runs atomic.Int32
	app.Post(pattern, idempotency.New(), lockByID(locker, middleware.WithLockOptions(weblocker.WithNoWait())), func(fiber.Ctx) error {
		runs.Add(1)
		_, err := locker.ForceRelease(t.Context(), adaptertest.Namespace, "7")
		return err
	})
	client, header := dial(t, serve(t, app)), "X-Idempotency-Key: "+idempotencyKey

	release := locker.Hold(adaptertest.Namespace, "7")
	client.send("7", header)
	if got := client.want(t, http.StatusLocked, middleware.TypeBusy); got.Get("Content-Type") != "application/problem+json" || got.Get("Retry-After") != "1" {
		t.Errorf("the refusal's headers are %v", got)
	}
	release()
	for range 2 {
		client.send("7", header)
		client.want(t, http.StatusInternalServerError, middleware.TypeLockLost)
	}
	if runs.Load() != 1 {
		t.Errorf("the handler ran %d times, want once", runs.Load())
	}
}

func TestEndAfterALoss(t *testing.T) {
	for name, tt := range map[string]struct {
		commit bool
		status int
		body   string
	}{
		"sends no success":     {false, http.StatusInternalServerError, middleware.TypeLockLost},
		"sends committed work": {true, http.StatusOK, "saved"},
	} {
		t.Run(name, func(t *testing.T) {
			locker, app := adaptertest.NewLocker(t), fiber.New()
			app.Post(pattern, lockByID(locker), lockByID(locker), func(c fiber.Ctx) error {
				if tt.commit {
					if err := weblockfiber.Committed(c); err != nil {
						return err
					}
				}
				_, _ = locker.ForceRelease(t.Context(), adaptertest.Namespace, "7")
				differential.Await(t, c.Context().Done(), "the loss")
				err := errors.Join(save(c), c.End())
				if (err == nil) != tt.commit {
					t.Errorf("End returned %v", err)
				}
				return err
			})
			client := dial(t, serve(t, app))
			client.send("7")
			client.want(t, tt.status, tt.body)
		})
	}
}

func TestOuterMiddlewareHasALiveContextAfterALoss(t *testing.T) {
	locker, app := adaptertest.NewLocker(t), fiber.New()
	app.Post(pattern, func(c fiber.Ctx) error {
		err := c.Next()
		if ctx := c.Context(); ctx.Err() != nil || ctx.Value(userKey{}) != "ada" {
			t.Errorf("the context has the error %v and the value %v", ctx.Err(), ctx.Value(userKey{}))
		}
		return err
	}, lockByID(locker), func(c fiber.Ctx) error {
		c.SetContext(context.WithValue(c.Context(), userKey{}, "ada"))
		_, err := locker.ForceRelease(t.Context(), adaptertest.Namespace, "7")
		differential.Await(t, c.Context().Done(), "the loss")
		return err
	})
	client := dial(t, serve(t, app))
	client.send("7")
	client.want(t, http.StatusInternalServerError, middleware.TypeLockLost)
}

func TestBrokenEscapeIsRefusedUnlessTheRequestIsExempt(t *testing.T) {
	for method, status := range map[string]int{http.MethodPost: http.StatusBadRequest, http.MethodPut: http.StatusOK} {
		app := fiber.New()
		app.Post(pattern, lockByID(adaptertest.NewLocker(t), middleware.WithMethods(method)), save)
		client := dial(t, serve(t, app))
		client.send("100%")
		client.want(t, status, "")
	}
}
