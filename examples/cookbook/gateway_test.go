package cookbook

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblocker/weblockertest"
)

type gatewayFunc func(*weblocker.WebLocker, *url.URL, time.Duration) http.Handler

// plainGateway is the wiring that the recipe replaces.
func plainGateway(locker *weblocker.WebLocker, upstream *url.URL, _ time.Duration) http.Handler {
	return middleware.Lock(locker, "project", middleware.PathValue("id"))(httputil.NewSingleHostReverseProxy(upstream))
}

// A gatewayServer is a gateway on loopback, for one request.
type gatewayServer struct {
	*httptest.Server
	clientLeft chan struct{}
	released   chan struct{} // the gateway has released the lock and returned
}

func startGateway(t *testing.T, gateway gatewayFunc, limit time.Duration, upstream http.HandlerFunc) gatewayServer {
	backend := httptest.NewServer(upstream)
	t.Cleanup(backend.Close)
	target, err := url.Parse(backend.URL)
	must(t, err)

	s := gatewayServer{clientLeft: make(chan struct{}), released: make(chan struct{})}
	h, mux := gateway(weblockertest.New(t).WebLocker, target, limit), http.NewServeMux()
	mux.HandleFunc("/projects/{id}", func(w http.ResponseWriter, r *http.Request) {
		defer close(s.released)
		context.AfterFunc(r.Context(), func() { close(s.clientLeft) })
		h.ServeHTTP(w, r)
	})
	s.Server = httptest.NewServer(mux)
	t.Cleanup(s.Close)
	return s
}

// send writes a request that announces length bytes of body.
func (s gatewayServer) send(t *testing.T, length int, body string) net.Conn {
	conn, err := net.Dial("tcp", s.Listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "POST /projects/7 HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", length, body)
	return conn
}

func TestGatewayKeepsTheLockAfterTheClientHasLeft(t *testing.T) {
	for name, tt := range map[string]struct {
		gateway  gatewayFunc
		progress string        // what the upstream keeps sending while it works
		patience time.Duration // for a release during the work
		early    bool
	}{
		"the recipe":                  {Gateway, "", 200 * time.Millisecond, false},
		"the recipe, during a stream": {Gateway, "working\n", 200 * time.Millisecond, false},
		"a plain proxy":               {plainGateway, "", time.Minute, true},
	} {
		t.Run(name, func(t *testing.T) {
			working, finish := make(chan struct{}), make(chan struct{})
			s := startGateway(t, tt.gateway, time.Minute, func(w http.ResponseWriter, _ *http.Request) {
				close(working)
				for {
					select {
					case <-finish:
						return
					case <-time.After(time.Millisecond):
					}
					if tt.progress != "" {
						_, _ = io.WriteString(w, tt.progress)
						w.(http.Flusher).Flush()
					}
				}
			})
			client := s.send(t, 4, "edit")
			<-working
			client.Close()
			<-s.clientLeft

			early := false
			select {
			case <-s.released:
				early = true
			case <-time.After(tt.patience):
			}
			want(t, "released while the upstream works", early, tt.early)
			close(finish)
			<-s.released
		})
	}
}

func TestGatewayForwardsNoPartOfABrokenUpload(t *testing.T) {
	s := startGateway(t, Gateway, time.Minute, func(http.ResponseWriter, *http.Request) { t.Error("the upstream was called") })
	s.send(t, 1<<20, strings.Repeat("a", 1<<16)).Close()
	<-s.released
}

func TestGatewayAnswers(t *testing.T) {
	call := func(limit time.Duration, upstream http.HandlerFunc) string {
		s := startGateway(t, Gateway, limit, upstream)
		response, err := s.Client().Post(s.URL+"/projects/7", "", strings.NewReader("edit"))
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		return fmt.Sprint(response.StatusCode, " ", string(body))
	}
	want(t, "the upstream's answer", call(time.Minute, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, r.URL.Path, " ", string(body))
	}), "201 /projects/7 edit")
	want(t, "past the limit", call(50*time.Millisecond, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}), "502 ")
}
