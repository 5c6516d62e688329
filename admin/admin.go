package admin

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/weblock/weblock/internal/barenumber"
	"github.com/weblock/weblock/weblocker"
)

// An Option configures [Handler].
type Option func(*handler)

// WithRelease lets operators evict a holder. authorize says whether a request
// may, and names its sender for the log. It is also asked for each JSON listing, so
// that only those who may release see the buttons. It must not read the body.
// A nil authorize leaves the handler read-only.
func WithRelease(authorize func(*http.Request) (operator string, ok bool)) Option {
	return func(h *handler) { h.authorize = authorize }
}

// WithSlowThreshold marks a holder in another process as slow once it has held
// for d, unless it has set a [weblocker.WithSlowThreshold] of its own. The default
// is 5 s, as the locker's is. With 0 or less, only holders in this process are
// marked, which always go by their own threshold.
func WithSlowThreshold(d time.Duration) Option {
	return func(h *handler) { h.lister.slow = d }
}

type handler struct {
	locker    *weblocker.WebLocker
	authorize func(*http.Request) (string, bool)
	origins   http.CrossOriginProtection
	lister    lister
	listings  cache
}

// Handler returns the page of locker's locks, joined with those of every other
// process on its Redis. It ignores the request's path, so it can be mounted anywhere:
//
//	GET                     the page
//	GET ?format=json        100 locks, longest first; also takes filter and offset
//	POST {"holder": token}  evicts the holder that the JSON gave this token for
//
// It asks Redis only while someone is looking, and all viewers share one scan.
// It panics if locker is nil.
func Handler(locker *weblocker.WebLocker, opts ...Option) http.Handler {
	if locker == nil {
		panic("admin: Handler needs a locker, got nil")
	}
	h := &handler{locker: locker, lister: newLister(locker)}
	for _, opt := range opts {
		opt(h)
	}
	barenumber.Warn(locker.Logger(), "admin.WithSlowThreshold", h.lister.slow)
	h.listings.list = h.lister.list
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", page().policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	switch {
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		h.serveGet(w, r)
	case h.authorize == nil:
		header.Set("Allow", "GET, HEAD")
		writeError(w, http.StatusMethodNotAllowed, "this page is read-only")
	case r.Method == http.MethodPost:
		h.serveRelease(w, r)
	default:
		header.Set("Allow", "GET, HEAD, POST")
		writeError(w, http.StatusMethodNotAllowed, "the method must be GET, HEAD or POST")
	}
}

func (h *handler) serveGet(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Query().Get("format") {
	case "":
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = w.Write(page().html) // an error means that the client has left
	case "json":
		h.serveList(w, r)
	default:
		writeError(w, http.StatusBadRequest, "format must be json, or absent")
	}
}

func (h *handler) serveList(w http.ResponseWriter, r *http.Request) {
	q, err := parseQuery(r.URL.Query())
	if err != nil {
		writeError(w, http.StatusBadRequest, err.Error())
		return
	}
	ls, err := h.listings.get(r.Context())
	if err != nil {
		writeError(w, http.StatusServiceUnavailable, "the request ended before the locks were read")
		return
	}
	releasable := false
	if h.authorize != nil {
		_, releasable = h.authorize(r)
	}
	var named *lock
	for _, key := range q.keys {
		if named = h.lister.lookUp(r.Context(), ls, key); named != nil {
			break
		}
	}
	writeJSON(w, http.StatusOK, newListResponse(ls, q, named, releasable))
}

// A statusResponse is the body of an error, or of the reply to a release.
type statusResponse struct {
	Released     bool   `json:"released,omitempty"`
	OtherHolders int    `json:"other_holders,omitempty"` // how many still hold a shared or limited lock
	Parked       bool   `json:"parked,omitempty"`        // the lock was parked when it was released
	Error        string `json:"error,omitempty"`
}

func writeError(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, statusResponse{Error: message})
}

func writeJSON[T listResponse | statusResponse](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // an error means that the client has left
}
