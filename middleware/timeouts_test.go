package middleware_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weblock/weblock/middleware"
)

// A pipeListener accepts connections that work on synctest's clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

func (l pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	l <- far
	return near, nil
}

// A sender posts a body to h, on a server with these timeouts, and has it queue for that long.
type sender func(h http.Handler, server *http.Server, queued time.Duration, body io.Reader) answer

func eachProtocolOnPipes(t *testing.T, test func(*testing.T, *fixture, sender)) {
	for name, enable := range map[string]func(*http.Protocols, bool){"HTTP/1.1": (*http.Protocols).SetHTTP1, "HTTP/2": (*http.Protocols).SetUnencryptedHTTP2} {
		t.Run(name, func(t *testing.T) {
			emptyPools()
			defer emptyPools()
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				test(t, f, func(h http.Handler, server *http.Server, queued time.Duration, body io.Reader) answer {
					listener := make(pipeListener)
					server.Handler, server.Protocols = h, new(http.Protocols)
					enable(server.Protocols, true)
					go func() { _ = server.Serve(listener) }()
					defer time.Sleep(time.Minute) // for the handler, if the client was cut off
					defer server.Close()
					time.AfterFunc(queued, f.Hold(namespace, id))
					client := &http.Client{Transport: &http.Transport{DialContext: listener.dial, Protocols: server.Protocols}}
					return read(client.Post("http://pipe"+path, "", body))
				})
			})
		})
	}
}

// emptyPools empties every sync.Pool, which takes two collections. In Go 1.25 all HTTP/2
// servers share one pool of channels, and a channel must not enter or leave a synctest bubble.
func emptyPools() {
	runtime.GC()
	runtime.GC()
}

const pastTheTimeout = 1500 * time.Millisecond

var paused = middleware.WithServerTimeoutsPaused()

func chunked(body string) io.Reader { return io.MultiReader(strings.NewReader(body)) }

func drain(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		http.Error(w, "cut off", http.StatusTeapot)
		return
	}
	succeed(w, r)
}

func after(d time.Duration, h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(d):
			h(w, r)
		case <-r.Context().Done():
		}
	}
}

// huge is more than an HTTP/2 server buffers for a handler.
var huge = strings.Repeat(long, 16)

// noPrefetch keeps a huge body with the client until the handler reads it, over HTTP/2 too.
var noPrefetch = middleware.WithBodyBudget(0)

func TestPausedTimeoutsLeaveOutTheWait(t *testing.T) {
	eachProtocolOnPipes(t, func(t *testing.T, f *fixture, send sender) {
		h := f.route(after(900*time.Millisecond, drain), paused)
		for _, body := range []io.Reader{nil, strings.NewReader("short"), strings.NewReader(huge), chunked(huge)} {
			send(h, &http.Server{ReadTimeout: time.Second, WriteTimeout: time.Second}, pastTheTimeout, body).want(t, http.StatusOK, "done")
		}
		unread := f.route(after(900*time.Millisecond, drain), paused, noPrefetch)
		send(unread, &http.Server{ReadTimeout: time.Second}, pastTheTimeout, chunked(huge)).want(t, http.StatusOK, "done")
		send(h, &http.Server{WriteTimeout: time.Second}, 20*time.Second, nil).wantProblem(t, http.StatusLocked, middleware.TypeBusy)
		if linesWith(f.log, "timeout ran out") != 0 {
			t.Errorf("the log says: %s", f.log)
		}
	})
}

func TestPausedTimeoutsStillBoundTheHandler(t *testing.T) {
	eachProtocolOnPipes(t, func(t *testing.T, f *fixture, send sender) {
		h := f.route(after(1100*time.Millisecond, drain), paused, noPrefetch)
		for _, server := range []*http.Server{{ReadTimeout: time.Second}, {WriteTimeout: time.Second}} {
			if got := send(h, server, pastTheTimeout, chunked(huge)); got.body == "done" {
				t.Errorf("a read timeout of %v and a write timeout of %v were lifted for good", server.ReadTimeout, server.WriteTimeout)
			}
		}
	})
}

func TestPausedReadTimeoutEndsNoHandlerThatHasItsBody(t *testing.T) {
	eachProtocolOnPipes(t, func(t *testing.T, f *fixture, send sender) {
		h := f.route(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			after(2*time.Second, succeed)(w, r)
		}, paused)
		bufferedFurtherOut := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			data, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(data))
			h.ServeHTTP(w, r)
		})
		for _, h := range []http.Handler{h, bufferedFurtherOut} {
			for _, body := range []io.Reader{nil, strings.NewReader("short"), chunked("short")} {
				send(h, &http.Server{ReadTimeout: time.Second}, pastTheTimeout, body).want(t, http.StatusOK, "done")
			}
		}
	})
}

func TestTimeoutSpentInTheQueueIsWarnedOfOnce(t *testing.T) {
	for name, server := range map[string]func() *http.Server{
		"ReadTimeout":  func() *http.Server { return &http.Server{ReadTimeout: time.Second} },
		"WriteTimeout": func() *http.Server { return &http.Server{WriteTimeout: time.Second} },
	} {
		eachProtocolOnPipes(t, func(t *testing.T, f *fixture, send sender) {
			h := f.route(drain, noPrefetch)
			send(h, server(), 500*time.Millisecond, chunked(huge)).want(t, http.StatusOK, "done")
			send(f.route(after(pastTheTimeout, drain)), server(), 0, chunked(huge)) // no fault of the queue's
			for want := range 3 {
				if linesWith(f.log, "timeout="+name, "WithServerTimeoutsPaused") != min(want, 1) {
					t.Errorf("after %d timeouts, the log says: %s", want, f.log)
				}
				if got := send(h, server(), pastTheTimeout, chunked(huge)); got.body == "done" {
					t.Errorf("%s did not run out", name)
				}
			}

			send(http.TimeoutHandler(f.route(drain, paused, noPrefetch), time.Minute, ""), server(), pastTheTimeout, chunked(huge))
			if linesWith(f.log, "timeout="+name, "cannot be paused") != 1 {
				t.Errorf("under TimeoutHandler, the log says: %s", f.log)
			}
		})
	}
}
