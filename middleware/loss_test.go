package middleware_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
)

// long is more than a response holds back.
var long = strings.Repeat("0123456789abcdef", 5000)

func wantCancelledByLoss(t *testing.T, r *http.Request) {
	t.Helper()
	if cause := context.Cause(r.Context()); !errors.Is(cause, weblocker.ErrLockLost) {
		t.Errorf("the context's cause is %v, want ErrLockLost", cause)
	}
}

func wantLockLost(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, weblocker.ErrLockLost) {
		t.Errorf("%s returned %v, want ErrLockLost", what, err)
	}
}

func TestLossBeforeTheResponseBeginsIsA500(t *testing.T) {
	for name, handle := range map[string]func(t *testing.T, w http.ResponseWriter, lose func()){
		"writes nothing": func(_ *testing.T, _ http.ResponseWriter, lose func()) { lose() },
		"has written already": func(_ *testing.T, w http.ResponseWriter, lose func()) {
			w.WriteHeader(http.StatusCreated)
			succeed(w, nil)
			lose()
		},
		"has sent early hints": func(_ *testing.T, w http.ResponseWriter, lose func()) {
			w.WriteHeader(http.StatusEarlyHints)
			lose()
			w.WriteHeader(http.StatusNoContent)
		},
		"writes a lot": func(t *testing.T, w http.ResponseWriter, lose func()) {
			lose()
			_, err := io.WriteString(w, long)
			wantLockLost(t, "Write", err)
		},
		"copies": func(t *testing.T, w http.ResponseWriter, lose func()) {
			lose()
			_, err := w.(io.ReaderFrom).ReadFrom(strings.NewReader(long))
			wantLockLost(t, "ReadFrom", err)
		},
		"flushes": func(t *testing.T, w http.ResponseWriter, lose func()) {
			lose()
			w.(http.Flusher).Flush()
			wantLockLost(t, "Flush", http.NewResponseController(w).Flush())
		},
		"hijacks": func(t *testing.T, w http.ResponseWriter, lose func()) {
			lose()
			w.WriteHeader(http.StatusSwitchingProtocols)
			if _, _, err := http.NewResponseController(w).Hijack(); !errors.Is(err, http.ErrNotSupported) {
				wantLockLost(t, "Hijack", err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, f *fixture, start func(http.Handler) server) {
				got := start(f.route(func(w http.ResponseWriter, r *http.Request) {
					handle(t, w, f.lose)
					wantCancelledByLoss(t, r)
				})).post()
				got.wantLost(t)
				f.wantCount("weblock_lost_locks_total", 1)
			})
		})
	}
}

func TestThe500HasOnlyTheHeadersFromOutside(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, start func(http.Handler) server) {
		own := http.Header{
			"Set-Cookie": {"paid=1"}, "Etag": {`"2"`}, "Location": {"/receipt"}, "Content-Encoding": {"br"},
			"Content-Length": {"4"}, "Trailer": {"Digest"}, http.TrailerPrefix + "Sum": {"1"},
		}
		h := f.route(func(w http.ResponseWriter, r *http.Request) {
			for name, values := range own {
				w.Header()[name] = values
			}
			w.Header().Del("X-Request-Id")
			w.Header()["Vary"][0] = "Cookie"
			succeed(w, r)
			f.lose()
		})
		got := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Request-Id", "42")
			w.Header().Set("Vary", "Origin")
			h.ServeHTTP(w, r)
		})).post()
		got.wantProblem(t, http.StatusInternalServerError, "urn:weblock:problem:lock-lost")
		for name, values := range own {
			if got.header.Get(name) == values[0] {
				t.Errorf("the handler's %s went out", name)
			}
		}
		if got.header.Get("X-Request-Id") != "42" || got.header.Get("Vary") != "Origin" || len(got.trailer) > 0 {
			t.Errorf("the headers are %v and the trailers %v", got.header, got.trailer)
		}
	})
}

func TestLossThatOnlyTheReleaseReveals(t *testing.T) {
	redistest.Each(t, func(t *testing.T, addr string) {
		client, locker := redistest.Client(t, addr), connect(t, addr)
		for _, unlock := range []bool{false, true} {
			post(route(locker, func(w http.ResponseWriter, r *http.Request) {
				if n, err := client.Del(r.Context(), "lock:web:"+namespace+":"+id).Result(); n != 1 {
					t.Fatalf("deleted %d keys, %v", n, err)
				}
				succeed(w, r)
				if unlock {
					wantLockLost(t, "Unlock", middleware.Unlock(r))
					wantLockLost(t, "a second Unlock", middleware.Unlock(r))
					wantLockLost(t, "Flush", http.NewResponseController(w).Flush())
					wantCancelledByLoss(t, r)
				}
			})).wantLost(t)
		}
	})
}

func TestResponseCannotBeginAtTheInstantTheLeaseEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		h := f.route(func(w http.ResponseWriter, r *http.Request) {
			lock, _ := weblocker.FromContext(r.Context())
			time.Sleep(lock.Validity())
			wantLockLost(t, "Flush", http.NewResponseController(w).Flush())
		})
		// The handler wakes together with the lease's timer, and is often first.
		for range 20 {
			post(h).wantLost(t)
		}
	})
}

func TestLossWakesAWaitingHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		post(f.route(func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			wantCancelledByLoss(t, r)
		})).wantLost(t)
	})
}

func TestCloseUnderAHandlerSaysWhy(t *testing.T) {
	f := newFixture(t)
	post(f.route(func(_ http.ResponseWriter, r *http.Request) {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		_ = f.Close(ended)
		wantCancelledByLoss(t, r)
		if cause := context.Cause(r.Context()); !errors.Is(cause, weblocker.ErrClosed) {
			t.Errorf("the cause is %v", cause)
		}
	})).wantLost(t)
}

func TestLossAfterTheResponseHasBegunIsLoggedAndCounted(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture, start func(http.Handler) server) {
		start(f.route(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, long)
			f.lose()
			wantCancelledByLoss(t, r)
			succeed(w, r)
		})).post().want(t, http.StatusOK, long+"done")
		// The goroutine that heard of the loss reports it, perhaps after the answer.
		for deadline := time.Now().Add(time.Minute); linesWith(f.log, "lock lost") == 0; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the log says: %s", f.log)
			}
		}
		f.wantCount("weblock_lost_locks_total", 1)
	})
}

func TestFailedReleaseIsStillASuccess(t *testing.T) {
	for _, unlock := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			post(f.route(func(w http.ResponseWriter, r *http.Request) {
				f.StopRedis()
				if unlock {
					redistest.Must(t, middleware.Unlock(r))
				}
				succeed(w, r)
			})).want(t, http.StatusOK, "done")
			f.wantCount("weblock_release_errors_total", 1)
		})
	}
}

func TestLossOfOneKeyEndsTheRequestAfterAnotherWasReleased(t *testing.T) {
	for _, order := range [][2]string{{"a", "b"}, {"b", "a"}} {
		released, evicted := order[0], order[1]
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			both := middleware.LockAll(f.WebLocker, []middleware.Resource{
				{Namespace: "a", Key: middleware.PathValue("id")}, {Namespace: "b", Key: middleware.PathValue("id")},
			})
			post(serveMux(pattern)(both(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				lock, _ := f.Held(r.Context(), released, id)
				if err := errors.Join(lock.Release(r.Context()), r.Context().Err()); err != nil {
					t.Error(err)
				}
				synctest.Wait()
				f.Expire(evicted, id)
				if cause := context.Cause(r.Context()); !errors.Is(cause, weblocker.ErrLockLost) {
					t.Errorf("with %s released and %s evicted, the context's cause is %v", released, evicted, cause)
				}
			}))))
		})
	}
}
