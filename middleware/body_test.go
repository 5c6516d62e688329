package middleware_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/weblock/weblock/middleware"
)

const bodyBuffer = 256 << 10

func echo(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusTeapot)
		return
	}
	_, _ = w.Write(body)
}

func upload(body io.Reader, length int64) *http.Request {
	r := httptest.NewRequest(http.MethodPost, path, body)
	r.ContentLength = length
	return r
}

func TestBodiesArriveWhole(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, start func(http.Handler) server) {
		s := start(f.route(echo))
		for _, size := range []int{0, 1, bodyBuffer, bodyBuffer + 1} {
			body := strings.Repeat(long, 4)[:size]
			s.do(s.request(strings.NewReader(body))).want(t, http.StatusOK, body)
			s.do(s.request(io.MultiReader(strings.NewReader(body)))).want(t, http.StatusOK, body) // of unknown length
		}
	})
}

func TestBodyReplacedFurtherOut(t *testing.T) {
	f := newFixture(t)
	record(f.route(echo), upload(strings.NewReader(long), 10)).want(t, http.StatusOK, long) // as by decompression
	record(f.route(succeed), upload(iotest.ErrReader(http.ErrBodyReadAfterClose), 10)).want(t, http.StatusOK, "done")
}

func TestWhichStalledUploadsHoldTheLock(t *testing.T) {
	for _, tt := range []struct {
		length int64
		opts   []middleware.Option
		holds  bool
	}{
		{bodyBuffer, nil, false},
		{bodyBuffer + 1, nil, true},
		{-1, nil, true},
		{bodyBuffer + 1, []middleware.Option{middleware.WithBodyBuffer(1 << 20)}, false},
		{1, []middleware.Option{middleware.WithBodyBuffer(0)}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			body, sender := io.Pipe()
			defer sender.Close()
			go record(f.route(echo, tt.opts...), upload(body, tt.length))
			if synctest.Wait(); f.held() != tt.holds {
				t.Errorf("with %d bytes to come, held is %v", tt.length, f.held())
			}
		})
	}
}

func TestClientThatLeftTheQueueNeverRuns(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, start func(http.Handler) server) {
		f.Hold(namespace, id)
		problems := make(chan string, 1)
		s := start(f.route(f.mustNotRun, middleware.WithErrorHandler(func(_ http.ResponseWriter, _ *http.Request, p middleware.Problem) {
			problems <- p.Type
		})))
		ctx, leave := context.WithCancel(t.Context())
		go s.do(s.request(strings.NewReader(long)).WithContext(ctx))
		f.WaitForWaiters(namespace, id, 1)
		leave()
		if got := <-problems; got != middleware.TypeCanceled {
			t.Errorf("the request stayed in the queue until it was %s", got)
		}
	})
}

func TestUnreadableBodies(t *testing.T) {
	f := newFixture(t)
	h := f.route(f.mustNotRun)
	record(h, upload(iotest.ErrReader(io.ErrUnexpectedEOF), 10)).
		wantProblem(t, http.StatusBadRequest, "urn:weblock:problem:bad-body")
	record(h, upload(iotest.ErrReader(os.ErrDeadlineExceeded), 10)).
		wantProblem(t, http.StatusRequestTimeout, "urn:weblock:problem:body-timeout")
	record(http.MaxBytesHandler(h, 3), upload(strings.NewReader("four"), 4)).
		wantProblem(t, http.StatusRequestEntityTooLarge, "urn:weblock:problem:body-too-large")
}

// A signalling body says when a read has reached it.
type signalling struct {
	io.ReadCloser
	reading chan<- struct{}
}

func signalReads(r *http.Request, reading chan<- struct{}) *http.Request {
	r = r.WithContext(r.Context())
	r.Body = signalling{r.Body, reading}
	return r
}

func (b signalling) Read(p []byte) (int, error) {
	b.reading <- struct{}{}
	return b.ReadCloser.Read(p)
}

func TestLossInterruptsAStalledUpload(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, start func(http.Handler) server) {
		reading := make(chan struct{}, 1)
		h := f.route(func(_ http.ResponseWriter, r *http.Request) {
			for range 2 {
				_, err := r.Body.Read(make([]byte, 1))
				wantLockLost(t, "Read", err)
			}
		})
		s := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			h.ServeHTTP(w, signalReads(r, reading))
		}))
		body, sender := io.Pipe()
		defer sender.Close()
		defer time.AfterFunc(time.Minute, func() { sender.CloseWithError(os.ErrDeadlineExceeded) }).Stop()
		result := async(func() answer { return s.do(s.request(body)) })
		<-reading
		f.Expire(namespace, id)
		(<-result).wantLost(t)
	})
}

func TestUploadGoesOnAfterUnlock(t *testing.T) {
	f := newFixture(t)
	record(f.route(func(w http.ResponseWriter, r *http.Request) {
		_ = middleware.Unlock(r)
		echo(w, r)
	}), upload(strings.NewReader(long), -1)).want(t, http.StatusOK, long)
}

func TestUploadedFilesAreRemoved(t *testing.T) {
	f := newFixture(t)
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	part, _ := form.CreateFormFile("file", "long.txt")
	_, _ = io.WriteString(part, long)
	form.Close()
	r := upload(&body, int64(body.Len()))
	r.Header.Set("Content-Type", form.FormDataContentType())

	var stored *multipart.FileHeader
	record(f.route(func(_ http.ResponseWriter, r *http.Request) {
		if err := r.ParseMultipartForm(1); err != nil {
			t.Fatal(err)
		}
		stored = r.MultipartForm.File["file"][0]
	}), r)
	if file, err := stored.Open(); err == nil {
		file.Close()
		t.Error("the temporary file is still there")
	}
}

// Once the response has begun it is too late for "Connection: close", and the
// server must still not read the rest of the upload as a next request.
func TestRestOfAnInterruptedUploadIsNoRequest(t *testing.T) {
	f := newFixture(t)
	reading, served := make(chan struct{}, 1), make(chan string, 1)
	locked := f.route(func(w http.ResponseWriter, r *http.Request) {
		defer r.Body.Close()
		c := http.NewResponseController(w)
		_, _ = c.EnableFullDuplex(), c.Flush()
		_, err := r.Body.Read(make([]byte, 1))
		wantLockLost(t, "Read", err)
	}, middleware.WithBodyBuffer(0))
	s := startServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path {
			served <- r.URL.Path
			return
		}
		locked.ServeHTTP(w, signalReads(r, reading))
	}))
	conn, err := net.Dial("tcp", s.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	const body = "GET /body HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n", path, len(body))
	<-reading
	f.Expire(namespace, id)
	_ = conn.SetReadDeadline(time.Now().Add(200 * time.Millisecond)) // time for a wrongly interrupted response to end
	read(http.ReadResponse(bufio.NewReader(conn), nil))
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	fmt.Fprint(conn, body+"GET /next HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
	_, _ = io.ReadAll(conn)
	if len(served) == 0 || <-served != "/next" {
		t.Error("the next request served was not the one after the body")
	}
}

func TestLossDuringAnUploadClosesTheConnection(t *testing.T) {
	f := newFixture(t)
	h := f.route(func(http.ResponseWriter, *http.Request) { f.lose() })
	for length, want := range map[int64]string{-1: "close", 4: ""} {
		got := record(h, upload(strings.NewReader("body"), length))
		got.wantLost(t)
		if got := got.header.Get("Connection"); got != want {
			t.Errorf("with a length of %d, Connection is %q, want %q", length, got, want)
		}
	}
}
