package routers

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/weblock/weblock/internal/testkit/transcript"
	"github.com/weblock/weblock/middleware"
	"github.com/weblock/weblock/weblocker"
	"github.com/weblock/weblock/weblocker/weblockertest"
)

func postEdit(router http.Handler) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	router.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/projects/7/edits", nil))
	return answer
}

func TestLockOnBothAChiGroupAndItsRouteIsTakenOnce(t *testing.T) {
	locker := weblockertest.New(t)
	lock := middleware.Lock(locker.With(weblocker.WithNoWait()), "project", middleware.PathValue("id"))
	router := chi.NewRouter()
	router.Route("/projects/{id}", func(r chi.Router) {
		r.Use(lock)
		r.With(lock).Post("/edits", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "done") })
	})
	if answer := postEdit(router); answer.Body.String() != "done" {
		t.Errorf("got %d %s", answer.Code, answer.Body)
	}
}

func TestLockAroundAChiRouterSaysHowToFixIt(t *testing.T) {
	var log transcript.Buffer
	locker := weblockertest.New(t, weblocker.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	lock := middleware.Lock(locker.WebLocker, "project", middleware.PathValue("id"))
	answer := postEdit(chiRouter(pattern, lock)(http.NotFoundHandler()))
	if answer.Code != http.StatusInternalServerError || !strings.Contains(log.String(), "not around the router") {
		t.Errorf("got %d, and the log says: %s", answer.Code, log.String())
	}
}
