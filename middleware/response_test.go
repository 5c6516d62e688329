package middleware_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/middleware"
)

// Holding a response back must not change it, so the same handler with no middleware is the model.
func TestResponsesAreAsWithoutTheMiddleware(t *testing.T) {
	handlers := map[string]http.HandlerFunc{
		"nothing":      func(http.ResponseWriter, *http.Request) {},
		"headers only": func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Etag", `"1"`) },
		"sniffed type": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		"redirect":     func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusMultipleChoices) },
		"late header and status": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusCreated)
			w.Header().Set("X-Late", "1")
			w.WriteHeader(http.StatusTeapot)
		},
		"no content": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusNoContent)
			if _, err := fmt.Fprint(w, "x"); !errors.Is(err, http.ErrBodyNotAllowed) {
				t.Errorf("a body on a 204 gave %v", err)
			}
		},
		"trailers": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Trailer", "x-one, X-Two")
			fmt.Fprint(w, "body")
			w.Header().Set("X-One", "1")
			w.Header().Set("X-Two", "2")
			w.Header().Set(http.TrailerPrefix+"X-Three", "3")
		},
		"trailer after a flush": func(w http.ResponseWriter, _ *http.Request) {
			header := w.Header()
			w.(http.Flusher).Flush()
			header.Set(http.TrailerPrefix+"X-One", "1")
		},
		"many writes": func(w http.ResponseWriter, _ *http.Request) {
			for i := range 20000 {
				fmt.Fprintln(w, i)
			}
		},
		"range of a file": func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Range", "bytes=3-")
			http.ServeContent(w, r, "long.txt", time.Time{}, strings.NewReader(long))
		},
		"controller": func(w http.ResponseWriter, _ *http.Request) {
			c := http.NewResponseController(w)
			_, hijacker := w.(http.Hijacker)
			fmt.Fprint(w, hijacker, c.SetReadDeadline(time.Time{}), c.SetWriteDeadline(time.Time{}), c.EnableFullDuplex())
		},
	}
	eachProtocol(t, func(t *testing.T, f *fixture, start func(http.Handler) server) {
		fetch := func(h http.Handler) answer {
			got := start(h).post()
			got.header.Del("Date")
			return got
		}
		for name, handler := range handlers {
			if got, want := fetch(f.route(handler)), fetch(handler); !reflect.DeepEqual(got, want) || got.err != nil {
				t.Errorf("%s:\n got %.200v\nwant %.200v", name, got, want)
			}
		}
	})
}

func TestEarlyHintsAndFlushesArriveWhileTheLockIsHeld(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, start func(http.Handler) server) {
		received := make(chan struct{})
		s := start(f.route(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			<-received
			w.WriteHeader(http.StatusAccepted)
			w.(http.Flusher).Flush()
			<-received
			succeed(w, r)
		}))
		defer close(received)
		response, err := s.Client().Do(s.request(nil).WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(int, textproto.MIMEHeader) error {
				received <- struct{}{}
				return nil
			},
		})))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if !f.held() {
			t.Error("the lock is not held")
		}
		received <- struct{}{}
		read(response, nil).want(t, http.StatusAccepted, "done")
	})
}

func TestUpgradedConnection(t *testing.T) {
	f := newFixture(t)
	s := startServer(t, f.route(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "Upgrade")
		w.Header().Set("Upgrade", "echo")
		w.WriteHeader(http.StatusSwitchingProtocols)
		conn, buffered, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		line, _ := buffered.ReadString('\n')
		fmt.Fprintln(conn, strings.TrimSpace(line), f.held(), middleware.Unlock(r), f.held(), r.Context().Err())
	}))
	response, err := s.Client().Transport.RoundTrip(s.request(nil))
	if err != nil || response.StatusCode != http.StatusSwitchingProtocols {
		t.Fatalf("got %v, %v", response, err)
	}
	defer response.Body.Close()
	fmt.Fprintln(response.Body.(io.Writer), "hello")
	if got, _ := bufio.NewReader(response.Body).ReadString('\n'); got != "hello true <nil> false <nil>\n" {
		t.Errorf("got %q", got)
	}
}

// A readerFrom counts what reaches it by ReadFrom, the way to sendfile.
type readerFrom struct {
	*httptest.ResponseRecorder
	n int64
}

func (w *readerFrom) ReadFrom(src io.Reader) (int64, error) {
	n, err := w.Body.ReadFrom(src)
	w.n += n
	return n, err
}

func TestReadFromReachesTheServer(t *testing.T) {
	f := newFixture(t)
	const heldBack = 64 << 10
	for _, size := range []int{0, 1, heldBack, heldBack + 1, len(long)} {
		w := &readerFrom{ResponseRecorder: httptest.NewRecorder()}
		f.route(func(w http.ResponseWriter, _ *http.Request) {
			if n, err := w.(io.ReaderFrom).ReadFrom(io.LimitReader(strings.NewReader(long), int64(size))); n != int64(size) || err != nil {
				t.Errorf("copied %d of %d bytes, %v", n, size, err)
			}
		}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		if w.Body.String() != long[:size] || w.n != int64(max(0, size-heldBack-1)) {
			t.Errorf("of %d bytes %d arrived, %d by ReadFrom", size, w.Body.Len(), w.n)
		}
	}
}

func TestPanicReleasesAndLeavesACleanResponse(t *testing.T) {
	f := newFixture(t)
	w := httptest.NewRecorder()
	boom := errors.New("boom")
	got := panicOf(func() {
		f.route(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Set-Cookie", "paid=1")
			succeed(w, r)
			panic(boom)
		}).ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, nil))
	})
	if got != any(boom) || f.held() || len(w.Header()) > 0 || w.Body.Len() > 0 {
		t.Errorf("the panic is %v, held is %v, and the response has %v %q", got, f.held(), w.Header(), w.Body)
	}
}

func TestBrokenProxiedResponseStaysBroken(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, start func(http.Handler) server) {
		backend := startServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "100")
			succeed(w, r)
		}))
		target, _ := url.Parse(backend.URL)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.Transport, proxy.ErrorLog = backend.Client().Transport, log.New(io.Discard, "", 0)
		if got := start(f.route(proxy.ServeHTTP)).post(); got.err == nil || f.held() {
			t.Errorf("the client got %d %q, %v, and held is %v", got.status, got.body, got.err, f.held())
		}
	})
}
