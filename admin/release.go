package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"mime"
	"net/http"

	"github.com/weblock/weblock/internal/peek"
	"github.com/weblock/weblock/weblocker"
)

const (
	maxBody = 4 << 10 // over twice the longest holder reference
	badBody = `the body must be {"holder": token}, with a token from the JSON`
)

var (
	errGone      = errors.New("that holder no longer has the lock, so nothing was released")
	errPassedOn  = errors.New("the lock has passed to another participant, so nothing was released")
	errUnread    = errors.New("Redis could not be read, so nothing was released") //nolint:staticcheck // Redis is a name
	errUncertain = errors.New("the lock may or may not have been released")
)

// An eviction is what a release did.
type eviction struct {
	value  string // of the holder that was evicted
	others int    // holders that shared the lock with it
	parked bool   // nobody was at work, so it ended a parking
}

func (h *handler) serveRelease(w http.ResponseWriter, r *http.Request) {
	log := h.locker.Logger().With(slog.String("remote", displayText(r.RemoteAddr)))
	refuse := func(status int, reason string) {
		log.WarnContext(r.Context(), "weblock: an operator's release was refused", slog.String("error", reason))
		writeError(w, status, reason)
	}

	if err := h.origins.Check(r); err != nil {
		refuse(http.StatusForbidden, "the request came from another origin")
		return
	}
	operator, ok := h.authorize(r)
	log = log.With(slog.String("operator", displayText(operator)))
	if !ok {
		refuse(http.StatusForbidden, "you may not release locks")
		return
	}
	// No HTML form can send this type. Requiring it stops a cross-site request even
	// from a browser that is too old to send its origin.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		refuse(http.StatusUnsupportedMediaType, "the Content-Type must be application/json")
		return
	}
	ref, ok := readHolderRef(w, r)
	if !ok {
		refuse(http.StatusBadRequest, badBody)
		return
	}
	log = log.With(slog.String("namespace", displayText(ref.key.Namespace)), slog.String("id", displayText(ref.key.ID)))

	// The release goes on if the operator disconnects, so that every eviction is
	// logged. The locker's command timeout bounds it.
	ctx := context.WithoutCancel(r.Context())
	switch evicted, err := h.release(ctx, ref); {
	case err == nil:
		log.WarnContext(ctx, "weblock: an operator released a lock", slog.String("holder", displayText(evicted.value)))
		writeJSON(w, http.StatusOK, statusResponse{Released: true, OtherHolders: evicted.others, Parked: evicted.parked})
	case errors.Is(err, errGone), errors.Is(err, errPassedOn):
		refuse(http.StatusConflict, err.Error())
	case errors.Is(err, weblocker.ErrInvalidKey):
		refuse(http.StatusBadRequest, badBody)
	default:
		log.WarnContext(ctx, "weblock: an operator's release failed", slog.Any("error", err))
		writeError(w, http.StatusServiceUnavailable, displayText(err.Error()))
	}
}

func readHolderRef(w http.ResponseWriter, r *http.Request) (holderRef, bool) {
	var body struct{ Holder string }
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&body); err != nil {
		return holderRef{}, false
	}
	return parseHolderRef(body.Holder)
}

// release evicts the holder that ref names, never its successor. If that holder has parked
// the lock since, it ends the parking. Package participants explains the cases.
func (h *handler) release(ctx context.Context, ref holderRef) (eviction, error) {
	info, err := h.locker.Inspect(ctx, ref.key.Namespace, ref.key.ID)
	if err != nil {
		return eviction{}, fmt.Errorf("%w: %w", errUnread, err)
	}
	defer h.listings.invalidate() // whatever comes of it, the operator's table is out of date
	for _, holder := range info.Holders {
		shownValue, sameHold := ref.shownValue(holder)
		switch {
		case !sameHold:
			continue
		case holder.Parked, ref.namesParticipant(holder, shownValue):
		case holder.Resting:
			return eviction{}, errGone
		default:
			return eviction{}, fmt.Errorf("%w; it is now held by %v", errPassedOn, holder.Caller)
		}
		released, err := peek.ReleaseAsSeenOrParked(ctx, h.locker, ref.key.Namespace, ref.key.ID, holder)
		switch {
		case err != nil:
			return eviction{}, fmt.Errorf("%w: %w", errUncertain, err)
		case released && holder.Mode == weblocker.ModeExclusive: // a quorum may list others that only might hold it
			return eviction{value: holder.Value, parked: holder.Parked}, nil
		case released:
			return eviction{value: holder.Value, others: len(info.Holders) - 1}, nil
		}
	}
	return eviction{}, errGone
}
