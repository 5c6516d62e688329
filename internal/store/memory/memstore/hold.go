package memstore

import (
	"slices"

	"github.com/weblock/weblock/internal/wire"
)

// A record lists the participants and parkings of a hold that has a hold token. It counts
// only while the lock's value ends in its digest.
type record struct {
	digest      string // "" if there is no record
	minHoldEnds int64
	earlier     []string // the digests of the holds before it, latest first
	// Live entries stand in order of arrival, so the parkings that a participant found when it
	// joined are those before it. Ended ones are kept so that a repeated request changes nothing.
	entries []entry
	ended   int // how many of them had ended when the record was last saved. Those stand first
	expires int64

	fence          int64    // the fencing token of the hold's latest run, or 0
	finished       bool     // a run has finished the hold
	waitingLockers []string // those that have a run waiting, oldest first
}

type entry struct {
	kind entryKind
	id   string
	ends int64

	// These are for a participant.
	began       int64
	value       string // its own, or "" for the first holder
	attempt     int    // 0 unless it is a run
	parkingLeft int64  // of the parking that a run found
}

// An entryKind is the letter that the scripts store.
type entryKind byte

const (
	holding    entryKind = 'h'
	parking    entryKind = 'p'
	leftInTime entryKind = 'x' // also a parking that was ended
	leftLate   entryKind = 'l' // after its lease had ended, or before its Resume had arrived
)

func (e entry) live(now int64) bool {
	keepsKey := e.kind == holding || e.kind == parking
	return keepsKey && e.ends > now
}

// atWork reports whether the entry is a participant whose lease has not ended.
func (e entry) atWork(now int64) bool { return e.kind == holding && e.live(now) }

// before returns the earlier holds that the record of this digest is to remember.
func (r *record) before(digest string) []string {
	if r.digest == "" || r.digest == digest {
		return r.earlier
	}
	return append([]string{r.digest}, r.earlier[:min(len(r.earlier), wire.MaxEarlierHolds-1)]...)
}

// find returns the index of an entry, or -1.
func (r *record) find(id string) int {
	return slices.IndexFunc(r.entries, func(e entry) bool { return e.id == id })
}

// add returns the index of the new entry.
func (r *record) add(kind entryKind, id string, ends int64) int {
	r.entries = append(r.entries, entry{kind: kind, id: id, ends: ends})
	return len(r.entries) - 1
}

// countLive returns how many entries are live, and when the last of them ends.
func (r *record) countLive(now int64) (count int, last int64) {
	for _, e := range r.entries {
		if e.live(now) {
			count, last = count+1, max(last, e.ends)
		}
	}
	return count, last
}

// listAtWork returns the participants whose leases have not ended, and when the last of those ends.
func (r *record) listAtWork(now int64) (atWork []entry, last int64) {
	last = now
	for _, e := range r.entries {
		if e.atWork(now) {
			atWork, last = append(atWork, e), max(last, e.ends)
		}
	}
	return atWork, last
}

// endParkings ends those among the first count entries.
func (r *record) endParkings(count int) {
	for i, e := range r.entries[:count] {
		if e.kind == parking {
			r.entries[i].kind = leftInTime
		}
	}
}

// hasHoldToken reports whether the lock's hold has a hold token, and the record is that hold's.
func (l *lock) hasHoldToken() bool {
	if l.record.digest == "" {
		return false
	}
	_, digest, ok := wire.ParseHold(l.holder)
	return ok && digest == l.record.digest
}

// onlyMinHold reports whether nothing but its minimum hold keeps the key of a hold with a hold token taken.
func (l *lock) onlyMinHold(now int64) bool {
	live, _ := l.record.countLive(now)
	return l.hasHoldToken() && live == 0 && l.record.minHoldEnds > now
}

// describeHold returns nil unless the lock's hold has a hold token.
func (l *lock) describeHold(now int64) *wire.HoldState {
	if !l.hasHoldToken() {
		return nil
	}
	atWork, _ := l.record.listAtWork(now)
	state := &wire.HoldState{InMinHold: l.onlyMinHold(now)}
	state.Parked = len(atWork) == 0 && !state.InMinHold
	for _, e := range atWork {
		state.AtWork = append(state.AtWork, wire.Worker{ID: e.id, Known: true, Value: e.value, Worked: wire.Milliseconds(now - e.began), IsRun: e.attempt > 0})
	}
	return state
}

// openHold reports whether the participant's hold has the lock. It creates the record if the
// request may. A hold is created only once, or this could happen:
//
//  1. A holder takes the lock, gives the hold a hold token, and later ends the hold.
//  2. A delayed copy of its acquire request stores its plain value again.
//  3. A delayed copy of the request that created the record creates it again.
//  4. The hold token of a finished hold is valid once more.
//
// That is why the record outlives its hold, and lists the digests of earlier holds.
func (s *step) openHold() bool {
	r, p := s.request, s.request.Participant
	if s.record.digest == p.Digest {
		return s.hasHoldToken()
	}
	earlier := s.record.before(p.Digest)
	if !p.CreatesHold || !s.taken || s.holder != r.Value || slices.Contains(earlier, p.Digest) {
		return false
	}
	s.holder, s.record = wire.HoldValue(r.Value, p.Digest), record{digest: p.Digest, earlier: earlier}
	if r.MinHold > 0 {
		s.record.minHoldEnds = s.now + wire.MillisecondsUp(r.MinHold)
	}
	first := s.record.add(holding, p.ID, s.expires+1)
	s.record.entries[first].began = s.now - p.Worked.Milliseconds()
	return true
}

// addParking adds the request's parking, if it has one that was not added before. Older
// parkings that end no later are dropped, since whoever finds the new one would have found
// those too. In a full record it replaces all parkings, and lasts as long as the longest.
func (s *step) addParking() {
	p := s.request.Participant
	if s.record.finished || p.Parking == "" || s.record.find(p.Parking) >= 0 {
		return
	}
	ends := s.now + wire.MillisecondsUp(p.Park)
	count, _ := s.record.countLive(s.now)
	recordIsFull := count >= wire.MaxParticipants
	for i, e := range s.record.entries {
		isReplaced := recordIsFull || e.ends <= ends
		if e.kind == parking && e.live(s.now) && isReplaced {
			s.record.entries[i].kind, ends = leftInTime, max(ends, e.ends)
		}
	}
	s.record.add(parking, p.Parking, ends)
}

// saveHold keeps the lock taken until the given time, and forgets the oldest entries that have ended.
func (s *step) saveHold(until int64) {
	var ended, live []entry
	for _, e := range s.record.entries {
		if e.live(s.now) {
			live = append(live, e)
		} else {
			e.value = ""
			ended = append(ended, e)
		}
	}
	ended = ended[max(len(ended)-wire.MaxFormerParticipants, 0):]
	s.record.entries, s.record.ended = slices.Concat(ended, live), len(ended)
	s.expires, s.record.expires = until, until+wire.HoldMemory.Milliseconds()
}
