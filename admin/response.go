package admin

import (
	"maps"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/participants"
	"github.com/weblock/weblock/weblocker"
)

// The bounds of a listResponse. Together with maxText they bound its size.
const (
	pageSize    = 100
	fewCallers  = 5    // holders, waiters and other participants of each lock
	manyCallers = 200  // of the lock that the filter names
	maxMeta     = 1024 // bytes of one caller's metadata
	maxMetaKeys = 16
)

// A listResponse is the JSON, whose fields the package's documentation promises.
type listResponse struct {
	Time     time.Time `json:"time"`
	Redis    coverage  `json:"redis"`
	Notice   string    `json:"notice,omitempty"`
	Totals   totals    `json:"totals"`
	Matched  int       `json:"matched"`
	Offset   int       `json:"offset"`
	PageSize int       `json:"page_size"`
	Locks    []lockRow `json:"locks"`

	AtLeast   bool          `json:"waiters_at_least"`
	Deadlocks []deadlockRow `json:"deadlocks"` // that the matching locks are in, or wait behind
	HotKeys   []hotKeyRow   `json:"hot_keys"`
}

type totals struct {
	Locks   int `json:"locks"`
	Holders int `json:"holders"`
	Slow    int `json:"slow"`
	Waiters int `json:"waiters"`
}

type lockRow struct {
	Namespace   string      `json:"namespace"`
	ID          string      `json:"id"`
	HolderCount int         `json:"holder_count"`
	WaiterCount int         `json:"waiter_count"`
	AtLeast     bool        `json:"waiters_at_least"`
	Holders     []holderRow `json:"holders"`
	Waiters     []waiterRow `json:"waiters"`
}

type callerRow struct {
	Value   string            `json:"value"`
	Host    string            `json:"host,omitempty"`
	PID     int               `json:"pid,omitempty"`
	Asked   time.Time         `json:"asked,omitzero"`
	Mode    weblocker.Mode    `json:"mode"`
	Limit   int               `json:"limit,omitempty"`
	Meta    map[string]string `json:"meta,omitempty"`
	MetaCut bool              `json:"meta_cut,omitempty"`
	Local   bool              `json:"local"`
}

type holderRow struct {
	callerRow
	Held     *int64 `json:"held_ms"` // nil for another client's value, or a parked lock
	TTL      int64  `json:"ttl_ms"`  // -1 if it never expires
	Slow     bool   `json:"slow"`
	Resting  bool   `json:"resting,omitempty"`
	Parked   bool   `json:"parked,omitempty"`
	CallSite string `json:"place,omitempty"`
	Token    string `json:"token,omitempty"`

	HeldExact  bool `json:"held_exact"` // if false, Held may include its wait
	Deadlocked bool `json:"deadlocked,omitempty"`

	// These are for a hold that has a hold token.
	TakenBy    *participantRow  `json:"taken_by,omitempty"`
	Others     []participantRow `json:"others,omitempty"`
	OtherCount int              `json:"other_count,omitempty"`
}

// A participantRow is a caller that is named beside a holder.
type participantRow struct {
	Host    string            `json:"host,omitempty"`
	PID     int               `json:"pid,omitempty"`
	Asked   time.Time         `json:"asked,omitzero"`
	Meta    map[string]string `json:"meta,omitempty"`
	MetaCut bool              `json:"meta_cut,omitempty"`
}

type waiterRow struct {
	callerRow
	Waited   int64 `json:"waited_ms"`
	Position int   `json:"position,omitempty"` // only if it is certain
	Behind   int   `json:"behind,omitempty"`
}

func newListResponse(ls *listing, q query, named *lock, releasable bool) listResponse {
	chosen := q.filter(ls.locks, named)
	r := listResponse{
		Time: ls.readAt.UTC(), Redis: ls.coverage, Notice: ls.notice, Totals: ls.totals,
		Matched: len(chosen), Offset: q.offset, PageSize: pageSize, Locks: []lockRow{},
		AtLeast: ls.atLeast || ls.coverage != complete, Deadlocks: newDeadlockRows(ls.withAwaitedLocks(chosen)),
		HotKeys: newHotKeyRows(q.filterHotKeys(ls.hotKeys, chosen)),
	}
	for _, l := range first(chosen[min(q.offset, len(chosen)):], pageSize) {
		callers := fewCallers
		if l == named {
			callers = manyCallers
		}
		r.Locks = append(r.Locks, newLockRow(l, callers, releasable))
	}
	return r
}

func first[T any](s []T, n int) []T { return s[:min(n, len(s))] }

func newLockRow(l *lock, callers int, releasable bool) lockRow {
	key := l.local.Key
	row := lockRow{
		Namespace: key.Namespace, ID: displayText(key.ID), HolderCount: len(l.holders), WaiterCount: l.waiting, AtLeast: l.atLeast,
		Holders: []holderRow{}, Waiters: []waiterRow{},
	}
	for _, h := range first(l.holders, callers) {
		described := newHolderRow(h)
		described.Deadlocked = l.deadlocked(h)
		if releasable {
			described.Token = newHolderRef(key, h.Value, participants.Described(h.Holder)).String()
		}
		row.Holders = append(row.Holders, described)
	}
	for i, w := range first(l.waiters, callers) {
		described := waiterRow{callerRow: newCallerRow(w.Caller, w.local), Waited: w.Waited.Milliseconds(), Behind: w.Behind}
		if i < l.knownPositions {
			described.Position = i + 1
		}
		row.Waiters = append(row.Waiters, described)
	}
	return row
}

func newHolderRow(h holder) holderRow {
	row := holderRow{
		callerRow: newCallerRow(h.Caller, h.local),
		TTL:       h.TTL.Milliseconds(), Slow: h.Slow, Resting: h.Resting, Parked: h.Parked, CallSite: displayText(h.Place),
		HeldExact: h.exact(),
	}
	if !h.Asked.IsZero() && !h.Parked {
		row.Held = backport.New(h.Held.Milliseconds())
	}
	if h.TakenBy != nil {
		row.TakenBy = backport.New(newParticipantRow(*h.TakenBy))
	}
	row.OtherCount = len(h.Others)
	for _, other := range first(h.Others, fewCallers) {
		row.Others = append(row.Others, newParticipantRow(other))
	}
	return row
}

func newParticipantRow(c weblocker.Caller) participantRow {
	row := newCallerRow(c, false)
	return participantRow{Host: row.Host, PID: row.PID, Asked: row.Asked, Meta: row.Meta, MetaCut: row.MetaCut}
}

func newCallerRow(c weblocker.Caller, local bool) callerRow {
	row := callerRow{Value: displayText(c.Value), Host: displayText(c.Host), PID: c.PID, Mode: c.Mode, Limit: c.Limit, Local: local}
	if asked := c.Asked.UTC(); asked.Year() <= 9999 { // a later one would fail the whole encoding
		row.Asked = asked
	}
	row.Meta = cutMeta(c.Meta)
	row.MetaCut = len(row.Meta) < len(c.Meta)
	return row
}

// cutMeta keeps whole entries, by name, while there is room for them.
func cutMeta(meta map[string]string) map[string]string {
	kept, room := make(map[string]string), maxMeta
	for _, name := range slices.Sorted(maps.Keys(meta)) {
		if n := len(name) + len(meta[name]); n <= room && len(kept) < maxMetaKeys {
			kept[displayText(name)], room = displayText(meta[name]), room-n
		}
	}
	return kept
}
