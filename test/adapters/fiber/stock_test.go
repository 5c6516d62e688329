// Package fiber compares the Fiber adapter with no adapter, beside Fiber's stock middleware.
package fiber

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v3"
	fiberlog "github.com/gofiber/fiber/v3/log"
	"github.com/gofiber/fiber/v3/middleware/cache"
	"github.com/gofiber/fiber/v3/middleware/compress"
	"github.com/gofiber/fiber/v3/middleware/cors"
	"github.com/gofiber/fiber/v3/middleware/etag"
	"github.com/gofiber/fiber/v3/middleware/idempotency"
	"github.com/gofiber/fiber/v3/middleware/logger"
	"github.com/gofiber/fiber/v3/middleware/proxy"
	"github.com/gofiber/fiber/v3/middleware/recover"
	"github.com/gofiber/fiber/v3/middleware/requestid"
	"github.com/gofiber/fiber/v3/middleware/session"
	"github.com/gofiber/fiber/v3/middleware/sse"
	"github.com/gofiber/fiber/v3/middleware/timeout"
	"github.com/valyala/fasthttp"

	"github.com/weblock/weblock/contrib/weblockfiber"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/test/adapters/differential"
	"github.com/weblock/weblock/weblocker"
)

const (
	pattern        = "/projects/:id/edits"
	idempotencyKey = "123e4567-e89b-12d3-a456-426614174000"
)

func TestMain(m *testing.M) {
	fiberlog.SetOutput(io.Discard) // its timeout middleware logs each panic
	m.Run()
}

func listenOnLoopback(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	redistest.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// serveOn serves app until the listener is closed, and returns its URL.
func serveOn(listener net.Listener, app *fiber.App) string {
	go func() { _ = app.Listener(listener, fiber.ListenConfig{DisableStartupMessage: true}) }()
	return "http://" + listener.Addr().String()
}

func serve(t testing.TB, app *fiber.App) string { return serveOn(listenOnLoopback(t), app) }

func next(c fiber.Ctx) error { return c.Next() }

type userKey struct{}

// observe is the outermost middleware of a trial. It notes what the chain leaves behind.
func observe(trial *differential.Trial) fiber.Handler {
	return func(c fiber.Ctx) error {
		defer trial.Finished()
		err := c.Next()
		if trial.Outcome == differential.Panic {
			// The one intended difference: a panic drops the status and headers that were set under the lock.
			c.Status(http.StatusOK)
			if trial.Position == differential.Inside {
				c.Response().Header.Reset()
			}
		}
		_, held := weblocker.FromContext(c.Context())
		trial.Note("outer middleware: error", err)
		trial.Note("outer middleware: status", c.Response().StatusCode())
		trial.Note("outer middleware: route", c.FullPath(), c.Params("id"))
		trial.Note("outer middleware: context", c.Context().Value(userKey{}), c.Context().Err(), held)
		trial.Note("outer middleware: locals", c.Locals("user"))
		return err
	}
}

// A service is one way to build an app around the lock.
type service struct {
	config    fiber.Config
	stock     func(*differential.Trial) fiber.Handler // by default, nothing
	reply     func(*differential.Trial) fiber.Handler // by default, a long text
	requests  []differential.Request                  // by default, one POST
	key       middleware.KeyFunc
	positions []differential.Position
}

func (s service) run(trial *differential.Trial) {
	var stock []fiber.Handler
	if s.stock != nil {
		stock = append(stock, s.stock(trial))
	}
	reply := func(c fiber.Ctx) error { return c.Status(http.StatusOK).SendString(strings.Repeat("saved ", 100)) }
	if s.reply != nil {
		reply = s.reply(trial)
	}

	app := fiber.New(s.config)
	app.Use(observe(trial), recover.New())
	for _, handler := range differential.Chain(trial, weblockfiber.Wrap, stock...) {
		app.All(pattern, handler)
	}
	app.All(pattern, func(c fiber.Ctx) error {
		_, hasDeadline := c.Context().Deadline()
		trial.Note("handler", string(c.Body()), c.Get("Content-Encoding"), hasDeadline)
		c.SetContext(context.WithValue(c.Context(), userKey{}, "ada"))
		c.Locals("user", "ada")
		if err := trial.Work(c.Context()); err != nil {
			return fiber.NewError(http.StatusConflict, err.Error())
		}
		c.Set("X-Version", "2")
		return reply(c)
	})

	url := serve(trial, app)
	if s.requests == nil {
		s.requests = []differential.Request{{Body: "an edit"}}
	}
	for _, request := range s.requests {
		trial.Send(url, request)
	}
}

func (s service) compare(t *testing.T, outcomes ...differential.Outcome) {
	if s.stock == nil {
		s.positions = outside // there is nothing to move
	}
	differential.Compare(t, differential.Case{Run: s.run, Key: s.key, Positions: s.positions, Outcomes: outcomes, IgnoresDisconnect: true})
}

var outside = []differential.Position{differential.Outside}

// always makes a function of a trial from a handler that keeps no state between requests.
func always(handler fiber.Handler) func(*differential.Trial) fiber.Handler {
	return func(*differential.Trial) fiber.Handler { return handler }
}

func withHeader(name, value string) differential.Request {
	return differential.Request{Header: http.Header{name: {value}}, Body: "an edit"}
}

func TestStockMiddlewareBehavesAsWithNoLock(t *testing.T) {
	idempotent := withHeader("X-Idempotency-Key", idempotencyKey)
	cached := differential.Request{Method: http.MethodGet, Varying: []string{"Age", "Cache-Control"}}
	for name, s := range map[string]service{
		"nothing":     {},
		"recovery":    {stock: always(recover.New())},
		"timeout":     {stock: always(timeout.New(next, timeout.Config{Timeout: differential.Patience}))},
		"compression": {stock: always(compress.New()), requests: []differential.Request{withHeader("Accept-Encoding", "gzip")}},
		"CORS":        {stock: always(cors.New()), requests: []differential.Request{withHeader("Origin", "https://example.com")}},
		"etag":        {stock: always(etag.New())},
		"request id":  {stock: always(requestid.New(requestid.Config{Generator: func() string { return "1" }}))},
		"logging": {stock: func(trial *differential.Trial) fiber.Handler {
			return logger.New(logger.Config{
				Format: "${status} ${route} ${error} ${body} ${locals:user} ${bytesSent}", Stream: io.Discard,
				Done: func(_ fiber.Ctx, line []byte) { trial.Note("log", string(line)) },
			})
		}},
		"sessions": {
			stock: func(*differential.Trial) fiber.Handler { return session.New() },
			reply: always(func(c fiber.Ctx) error {
				session.FromContext(c).Set("user", "ada")
				return c.SendString("saved")
			}),
			requests: []differential.Request{{Varying: []string{"Set-Cookie"}}},
		},
		"cache": {
			stock:    func(*differential.Trial) fiber.Handler { return cache.New() },
			requests: []differential.Request{cached, cached},
		},
		"idempotency": {
			stock:    func(*differential.Trial) fiber.Handler { return idempotency.New() },
			requests: []differential.Request{idempotent, idempotent},
		},
		"streamed request body": {config: fiber.Config{StreamRequestBody: true}},
	} {
		t.Run(name, func(t *testing.T) { s.compare(t) })
	}
}

func TestBodyLimitBehavesAsWithNoLock(t *testing.T) {
	// Fiber itself refuses a body that is too long as sent. This one is too long only when decoded.
	service{config: fiber.Config{BodyLimit: 1 << 10}, requests: []differential.Request{gzipped(t, strings.Repeat("a", 1<<16))}}.compare(t)
}

func gzipped(t *testing.T, body string) differential.Request {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, body)
	redistest.Must(t, errors.Join(err, w.Close()))
	return differential.Request{Header: http.Header{"Content-Encoding": {"gzip"}}, Body: packed.String()}
}

func TestJSONFieldReadsACompressedBody(t *testing.T) {
	service{key: middleware.JSONField("id"), requests: []differential.Request{gzipped(t, `{"id": 7}`)}}.compare(t)
}

// Each of these responses is produced after the handlers have returned, from a
// context that was taken while they ran.
func TestStreamsBehaveAsWithNoLock(t *testing.T) {
	for name, reply := range map[string]func(*differential.Trial) fiber.Handler{
		"sse": always(sse.New(sse.Config{DisableHeartbeat: true, Handler: func(_ fiber.Ctx, stream *sse.Stream) error {
			if err := stream.Context().Err(); err != nil {
				return err
			}
			return stream.Comment("hello")
		}})),
		"stream writer": always(func(c fiber.Ctx) error {
			ctx := c.Context()
			return c.SendStreamWriter(func(w *bufio.Writer) {
				if ctx.Err() == nil {
					_, _ = w.WriteString("hello")
				}
			})
		}),
		"proxied stream": proxiedStream,
	} {
		t.Run(name, func(t *testing.T) {
			service{reply: reply}.compare(t, differential.Success)
			t.Run("under a context that can end", func(t *testing.T) {
				stock := func(trial *differential.Trial) fiber.Handler {
					return func(c fiber.Ctx) error {
						c.SetContext(trial.Context())
						return c.Next()
					}
				}
				service{stock: stock, reply: reply, positions: outside}.compare(t, differential.Success)
			})
		})
	}
}

// proxiedStream passes on an upstream's response, which is far longer than the client's buffers.
func proxiedStream(trial *differential.Trial) fiber.Handler {
	upstream := differential.Serve(trial, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(bytes.Repeat([]byte("a"), 1<<20))
	}))
	return func(c fiber.Ctx) error {
		request, err := http.NewRequestWithContext(c.Context(), http.MethodGet, upstream, nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request) //nolint:bodyclose // fasthttp closes the stream
		if err != nil {
			return err
		}
		return c.SendStream(response.Body)
	}
}

func TestProxyBehavesAsWithNoLock(t *testing.T) {
	upstream := differential.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(body)
	}))
	policy := proxy.DefaultSecurityPolicy()
	policy.AllowPrivateIPs = true // the upstream is on loopback
	defer proxy.WithSecurityPolicy(proxy.WithSecurityPolicy(policy))
	service{reply: func(trial *differential.Trial) fiber.Handler {
		return func(c fiber.Ctx) error {
			err := proxy.Do(c, upstream, &fasthttp.Client{})
			if err != nil {
				trial.Error(err)
			}
			return err
		}
	}}.compare(t, differential.Success)
}

func TestEndBehavesAsWithNoLock(t *testing.T) {
	service{reply: always(func(c fiber.Ctx) error { return errors.Join(c.SendString("saved"), c.End()) })}.compare(t, differential.Success)
}
