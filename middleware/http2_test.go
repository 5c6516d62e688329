package middleware_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
)

// longBody is four times the window that the streams of a connection share by default.
var longBody = func() []byte {
	data := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

const windowWarning = "MaxReceiveBufferPerStream"

func overHTTP2(s *httptest.Server) { s.EnableHTTP2 = true }

func waitingFor(limit time.Duration) middleware.Option {
	return middleware.WithLockOptions(weblocker.WithMaxWait(limit))
}

func checkUpload(w http.ResponseWriter, r *http.Request) {
	if got, err := io.ReadAll(r.Body); err != nil || !bytes.Equal(got, longBody) {
		http.Error(w, "the upload is damaged", http.StatusBadRequest)
		return
	}
	succeed(w, r)
}

// A countedReader tells how much of an upload the client has sent.
type countedReader struct {
	io.Reader
	count atomic.Int64
}

func (r *countedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.count.Add(int64(n))
	return n, err
}

// startUploadServer serves h on the locked route and an upload that needs no lock, and opens the client's one connection.
func startUploadServer(t *testing.T, h http.Handler, edits ...func(*httptest.Server)) (s server, unlocked func() answer) {
	mux := http.NewServeMux()
	mux.Handle("/", h)
	mux.HandleFunc("/unlocked", checkUpload)
	s = startServer(t, mux, append(edits, overHTTP2)...)
	s.Client().Timeout = 20 * time.Second
	unlocked = func() answer { return read(s.Client().Post(s.URL+"/unlocked", "", bytes.NewReader(longBody))) }
	unlocked().want(t, http.StatusOK, "done")
	return s, unlocked
}

// queueUploads starts two uploads, and returns once both are in the queue.
func queueUploads(f *fixture, s server, length int64) (answers []<-chan answer) {
	for range 2 {
		r := s.request(bytes.NewReader(longBody))
		r.ContentLength = length
		answers = append(answers, async(func() answer { return s.do(r) }))
	}
	f.WaitForWaiters(namespace, id, len(answers))
	return answers
}

func TestWaitingUploadsDoNotStallTheirHTTP2Connection(t *testing.T) {
	asItIs := func(h http.Handler) http.Handler { return h }
	for name, tt := range map[string]struct {
		length int64
		outer  func(http.Handler) http.Handler
	}{
		"known length":    {int64(len(longBody)), asItIs},
		"unknown length":  {-1, asItIs},
		"wrapped body":    {int64(len(longBody)), func(h http.Handler) http.Handler { return http.MaxBytesHandler(h, 1<<30) }},
		"under a timeout": {-1, func(h http.Handler) http.Handler { return http.TimeoutHandler(h, time.Hour, "") }},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			// The budget fits one round, so the second shows that the first has given it back.
			s, unlocked := startUploadServer(t, tt.outer(f.route(checkUpload, waitingFor(time.Minute), middleware.WithBodyBudget(20<<20))))
			for range 2 {
				release := f.Hold(namespace, id)
				answers := queueUploads(f, s, tt.length)
				unlocked().want(t, http.StatusOK, "done")
				release()
				for _, a := range answers {
					(<-a).want(t, http.StatusOK, "done")
				}
			}
			if strings.Contains(f.log.String(), windowWarning) {
				t.Errorf("the log says: %s", f.log)
			}
		})
	}
}

func TestHTTP2ConfigFromTheWarningCuresTheStall(t *testing.T) {
	f := newFixture(t)
	s, unlocked := startUploadServer(t, f.route(checkUpload, waitingFor(time.Minute), middleware.WithBodyBudget(0)), func(s *httptest.Server) {
		s.Config.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10, MaxReceiveBufferPerConnection: 4 << 20}
	})
	release := f.Hold(namespace, id)
	answers := queueUploads(f, s, int64(len(longBody)))
	unlocked().want(t, http.StatusOK, "done")
	time.Sleep(150 * time.Millisecond) // a wait that is long enough for a warning
	release()
	for _, a := range answers {
		(<-a).want(t, http.StatusOK, "done")
	}
	if strings.Contains(f.log.String(), windowWarning) {
		t.Errorf("the log says: %s", f.log)
	}
}

func TestUploadThatCannotBeReadWhileItWaitsIsLogged(t *testing.T) {
	for name, tt := range map[string]struct {
		length int64
		option middleware.Option
	}{
		"over the budget":       {int64(len(longBody)), middleware.WithBodyBudget(1 << 20)},
		"grows over the budget": {-1, middleware.WithBodyBudget(128 << 10)},
		"no buffer":             {int64(len(longBody)), middleware.WithBodyBuffer(0)},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Hold(namespace, id)
			s, _ := startUploadServer(t, f.route(f.mustNotRun, waitingFor(500*time.Millisecond), tt.option))
			body := &countedReader{Reader: bytes.NewReader(longBody)}
			r := s.request(body)
			r.ContentLength = tt.length
			s.do(r).wantProblem(t, http.StatusLocked, middleware.TypeBusy)
			if !strings.Contains(f.log.String(), windowWarning) {
				t.Errorf("the log says: %s", f.log)
			}
			if body.count.Load() == int64(len(longBody)) {
				t.Error("the server took the whole upload")
			}
		})
	}
}

func TestHTTP2UploadThatPausesInTheQueue(t *testing.T) {
	// start sends the first part of an upload, and leaves the middleware waiting for the rest.
	start := func(t *testing.T, h http.Handler) (*io.PipeWriter, <-chan answer) {
		s := startServer(t, h, overHTTP2)
		body, rest := io.Pipe()
		t.Cleanup(func() { rest.Close() })
		answered := async(func() answer { return s.do(s.request(body)) })
		_, _ = rest.Write(longBody[:2<<20]) // more than a window, so it returns only once the middleware reads
		return rest, answered
	}
	t.Run("is refused without the rest", func(t *testing.T) {
		f := newFixture(t)
		f.Hold(namespace, id)
		_, answered := start(t, f.route(f.mustNotRun, waitingFor(500*time.Millisecond)))
		(<-answered).wantProblem(t, http.StatusLocked, middleware.TypeBusy)
	})
	t.Run("goes on in the handler", func(t *testing.T) {
		f, running := newFixture(t), make(chan struct{})
		release := f.Hold(namespace, id)
		rest, answered := start(t, f.route(func(w http.ResponseWriter, r *http.Request) {
			close(running)
			checkUpload(w, r)
		}, waitingFor(time.Minute)))
		release()
		<-running
		_, _ = rest.Write(longBody[2<<20:])
		rest.Close()
		(<-answered).want(t, http.StatusOK, "done")
	})
	t.Run("fails when the lock is lost", func(t *testing.T) {
		f, caughtUp := newFixture(t), make(chan struct{})
		release := f.Hold(namespace, id)
		_, answered := start(t, f.route(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.CopyN(io.Discard, r.Body, 2<<20)
			close(caughtUp)
			if _, err := io.ReadAll(r.Body); !errors.Is(err, weblocker.ErrLockLost) {
				t.Errorf("the read returned %v", err)
			}
		}, waitingFor(time.Minute)))
		release()
		<-caughtUp
		f.lose()
		(<-answered).wantLost(t)
	})
}

type panickingReader struct{}

func (panickingReader) Read([]byte) (int, error) { panic("a bug") }

func TestFailureOfAWaitingUploadReachesTheHandler(t *testing.T) {
	for want, failure := range map[string]io.Reader{"broken": iotest.ErrReader(errors.New("broken")), "a bug": panickingReader{}} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			release := f.Hold(namespace, id)
			r := httptest.NewRequest(http.MethodPost, path, io.MultiReader(strings.NewReader("start"), failure))
			r.ProtoMajor, r.ContentLength = 2, 1<<20
			answered := async(func() answer {
				return record(f.route(func(w http.ResponseWriter, r *http.Request) {
					if got, err := io.ReadAll(r.Body); string(got) != "start" || err == nil || !strings.Contains(err.Error(), want) {
						t.Errorf("the handler read %q, %v; want the start and %q", got, err, want)
					}
					succeed(w, r)
				}, waitingFor(time.Minute)), r)
			})
			time.Sleep(time.Second)
			release()
			(<-answered).want(t, http.StatusOK, "done")
		})
	}
}
