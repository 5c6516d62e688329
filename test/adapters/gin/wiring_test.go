package gin

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gin-contrib/gzip"
	"github.com/gin-gonic/gin"

	"github.com/weblock/weblock/contrib/weblockgin"
	"github.com/weblock/weblock/internal/testkit/adaptertest"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/test/adapters/differential"
	"github.com/weblock/weblock/test/adapters/gin/timeout"
	"github.com/weblock/weblock/weblocker"
)

func TestDeadlineUnderLoad(t *testing.T) {
	differential.LoadWithTimeouts(t, []int{http.StatusServiceUnavailable}, func(lock adaptertest.Lock, locked, open http.HandlerFunc) http.Handler {
		router := gin.New()
		router.POST(pattern, deadline(differential.ShortTimeout), weblockgin.Wrap(lock), gin.WrapF(locked))
		router.POST("/open", gin.WrapF(open))
		return router
	})
}

func TestTimeoutHandlerAroundTheRouterUnderLoad(t *testing.T) {
	differential.LoadWithTimeouts(t, []int{http.StatusServiceUnavailable}, func(lock adaptertest.Lock, locked, open http.HandlerFunc) http.Handler {
		router := gin.New()
		router.POST(pattern, weblockgin.Wrap(lock), gin.WrapF(locked))
		router.POST("/open", gin.WrapF(open))
		return differential.TimeoutAround(router)
	})
}

func TestRequestsThatTimeOutInTheQueueLeaveTheRealWriterAlone(t *testing.T) {
	statusOnly := middleware.WithErrorHandler(func(w http.ResponseWriter, _ *http.Request, p middleware.Problem) {
		w.Header().Set("X-Problem", p.Type)
		w.WriteHeader(p.Status)
	})
	for name, opts := range map[string][]middleware.Option{"default answer": nil, "status only": {statusOnly}} {
		t.Run(name, func(t *testing.T) {
			s := differential.NewService(t, opts...)
			s.Locker.Hold(adaptertest.Namespace, "7")
			router := gin.New()
			wrapWriter := func(c *gin.Context) { c.Writer = &recorder{ResponseWriter: c.Writer} }
			router.POST(pattern, timeout.New(differential.ShortTimeout), wrapWriter, weblockgin.Wrap(s.Lock),
				func(*gin.Context) { t.Error("the handler ran") })
			url := differential.Serve(t, router)

			differential.Load(t, 32, func(int) {
				// The lock's 503 wins if the context ends a moment before the middleware's timer.
				if status, _, body := differential.Post(t, url+"/projects/7/edits"); status != http.StatusRequestTimeout && status != http.StatusServiceUnavailable {
					t.Errorf("got %d %q", status, body)
				}
			})
			if n := s.Logged("gin-contrib/timeout"); n != 1 {
				t.Errorf("logged %d warnings about the wiring, want 1", n)
			}
		})
	}
}

func TestTimeoutInsideTheLockKeepsItUntilTheHandlerReturns(t *testing.T) {
	s := differential.NewService(t)
	router := gin.New()
	router.POST(pattern, weblockgin.Wrap(s.Lock), timeout.New(differential.ShortTimeout), func(c *gin.Context) {
		<-c.Request.Context().Done()
		if info, err := s.Locker.Inspect(t.Context(), adaptertest.Namespace, "7"); err != nil || !info.Held() {
			t.Errorf("after the timeout, the lock is held: %t, %v", info.Held(), err)
		}
		c.Status(http.StatusRequestTimeout)
	})
	if status, _, body := differential.Post(t, differential.Serve(t, router)+"/projects/7/edits"); status != http.StatusRequestTimeout {
		t.Errorf("got %d %q", status, body)
	}
	if n := s.Logged("gin-contrib/timeout"); n != 0 {
		t.Errorf("logged %d warnings about a safe wiring", n)
	}
}

func TestLocksOwnAnswersAreReadableBehindGzip(t *testing.T) {
	s := differential.NewService(t, middleware.WithLockOptions(weblocker.WithNoWait()))
	s.Locker.Hold(adaptertest.Namespace, "held")
	router := gin.New()
	router.Use(func(c *gin.Context) {
		c.Next()
		if err := c.Request.Context().Err(); err != nil {
			t.Errorf("outer middleware has a context that ended with %v", err)
		}
	})
	router.POST(pattern, gzip.Gzip(gzip.BestSpeed), weblockgin.Wrap(s.Lock), func(c *gin.Context) {
		_, _ = s.Locker.ForceRelease(t.Context(), adaptertest.Namespace, "lost")
		<-c.Request.Context().Done()
		c.AbortWithStatus(http.StatusInternalServerError)
	})
	url := differential.Serve(t, router)
	for id, problem := range map[string]string{"held": middleware.TypeBusy, "lost": middleware.TypeLockLost} {
		if status, _, body := differential.Post(t, url+"/projects/"+id+"/edits"); !strings.Contains(body, problem) {
			t.Errorf("%s: got %d %q", id, status, body)
		}
	}
}

func TestEverySpellingLocksOneIDHoweverGinRoutes(t *testing.T) {
	spellings := map[string][]string{
		"|":    {"|", "%7C", "%7c"},
		"A|":   {"A|", "%41|", "A%7C"},
		"a b":  {"a%20b", "%61%20b"},
		"é":    {"é", "%C3%A9"},
		"%7C":  {"%257C", "%25%37C"},
		"%7C|": {"%257C|", "%257C%7C"},
	}
	s := differential.NewService(t)
	for mode := range 8 {
		router := gin.New()
		router.UseEscapedPath, router.UseRawPath, router.UnescapePathValues = mode&1 != 0, mode&2 != 0, mode&4 != 0
		router.Use(weblockgin.Wrap(s.Lock), func(c *gin.Context) {
			lock, _ := weblocker.FromContext(c.Request.Context())
			c.String(http.StatusOK, "%s", lock.Key().ID)
		})
		router.POST("/projects/:id")
		router.POST("/files/*id")
		// gin's catch-all parameter begins with a slash.
		for prefix, idPrefix := range map[string]string{"/projects/": "", "/files/": "/"} {
			for id, paths := range spellings {
				for _, path := range paths {
					// Go's client would encode the path, so the request is written by hand.
					request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(fmt.Sprintf("POST %s%s HTTP/1.0\r\n\r\n", prefix, path))))
					if err != nil {
						t.Fatal(err)
					}
					w := httptest.NewRecorder()
					if router.ServeHTTP(w, request); w.Body.String() != idPrefix+id {
						t.Errorf("UseEscapedPath %t, UseRawPath %t, UnescapePathValues %t: %s%s locked %q, want %q",
							router.UseEscapedPath, router.UseRawPath, router.UnescapePathValues, prefix, path, w.Body, idPrefix+id)
					}
				}
			}
		}
	}
}
