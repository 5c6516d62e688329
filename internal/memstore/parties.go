package memstore

import (
	"slices"
	"strings"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/wire"
)

// A record has the parties and parkings of a hold that has a token. It is void
// unless the lock's value ends in its digest.
type record struct {
	digest      string // "" if there is no record
	minHoldEnds int64
	earlier     []string // the digests of the holds before it, latest first
	// entries that are live stand in order of arrival, so the parkings that a party found are those before it.
	entries []entry
	expires int64
}

type entry struct {
	kind entryKind
	id   string
	ends int64
}

// An entryKind is the letter that the scripts store.
type entryKind byte

const (
	holding    entryKind = 'h'
	parking    entryKind = 'p'
	leftInTime entryKind = 'x' // or a parking that was ended
	leftLate   entryKind = 'l' // or before it had come
)

func (e entry) live(now int64) bool { return e.ends > now && (e.kind == holding || e.kind == parking) }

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
	r.entries = append(r.entries, entry{kind, id, ends})
	return len(r.entries) - 1
}

// countLive also returns when the last of them ends.
func (r *record) countLive(now int64) (count int, last int64) {
	for _, e := range r.entries {
		if e.live(now) {
			count, last = count+1, max(last, e.ends)
		}
	}
	return count, last
}

// hasHoldToken reports whether the lock is held under a token, and the record is that hold's.
func (l *lock) hasHoldToken() bool {
	_, digest, ok := wire.ParseHold(l.holder)
	return ok && digest == l.record.digest
}

// onlyMinHold reports whether nothing but its minimum hold keeps the key of a hold with a token taken.
func (l *lock) onlyMinHold(now int64) bool {
	live, _ := l.record.countLive(now)
	return l.hasHoldToken() && live == 0 && l.record.minHoldEnds > now
}

func (l *lock) parked(now int64) bool {
	return l.hasHoldToken() && !l.onlyMinHold(now) && !slices.ContainsFunc(l.record.entries, func(e entry) bool { return e.kind == holding && e.live(now) })
}

// openHold reports whether the request's hold has the lock. A hold is founded only
// once: if a late claim has stored the plain value again, the record still has its digest.
func (s *step) openHold() bool {
	r, p := s.request, s.request.Party
	if s.record.digest == p.Digest {
		return s.hasHoldToken()
	}
	earlier := s.record.before(p.Digest)
	if !p.Founds || !s.taken || s.holder != r.Value || slices.Contains(earlier, p.Digest) {
		return false
	}
	s.holder, s.record = wire.HoldValue(r.Value, p.Digest), record{digest: p.Digest, earlier: earlier}
	if r.Rest > 0 {
		s.record.minHoldEnds = s.now + wire.MillisecondsUp(r.Rest)
	}
	s.record.add(holding, p.ID, s.expires+1)
	return true
}

// addParking adds the request's parking, once. It takes the place of older ones that
// end no later, since whoever finds it finds those too, and in a full record of all.
func (s *step) addParking() {
	p := s.request.Party
	if p.Parking == "" || s.record.find(p.Parking) >= 0 {
		return
	}
	ends := s.now + wire.MillisecondsUp(p.Park)
	count, _ := s.record.countLive(s.now)
	for i, e := range s.record.entries {
		if e.kind == parking && e.live(s.now) && (count >= wire.MaxParties || e.ends <= ends) {
			s.record.entries[i].kind, ends = leftInTime, max(ends, e.ends)
		}
	}
	s.record.add(parking, p.Parking, ends)
}

// saveHold keeps the lock taken until then, and forgets the oldest departures.
func (s *step) saveHold(until int64) {
	var over, live []entry
	for _, e := range s.record.entries {
		if e.live(s.now) {
			live = append(live, e)
		} else {
			over = append(over, e)
		}
	}
	s.record.entries = slices.Concat(over[max(len(over)-wire.MaxDepartures, 0):], live)
	s.expires, s.record.expires = until, until+wire.HoldMemory.Milliseconds()
}

// joinHold is what a party does while it stays: it joins the hold, or raises its lease.
func (s *step) joinHold() {
	if !s.openHold() {
		return
	}
	r, rec := s.request, &s.record
	own := rec.find(r.Party.ID)
	if own < 0 || !rec.entries[own].live(s.now) {
		// A party whose first Resume was answered too late may come again. One that has left may not.
		switch count, _ := rec.countLive(s.now); {
		case r.Verb != wire.Resume || count == 0 || own >= 0 && rec.entries[own].kind != holding:
			return
		case count >= wire.MaxParties:
			s.outcome.Fault, s.outcome.Err = wire.Permanent, wire.ErrTooManyParties
			return
		case own >= 0:
			rec.entries = slices.Delete(rec.entries, own, own+1)
		}
		own = rec.add(holding, r.Party.ID, s.now)
	}
	ends := max(rec.entries[own].ends, s.now+r.TTL.Milliseconds())
	rec.entries[own].ends = ends
	s.addParking()
	_, last := rec.countLive(s.now)
	s.saveHold(max(last, s.expires))
	s.outcome.Held, s.outcome.Left, s.outcome.Holder = true, wire.Milliseconds(ends-s.now), s.holder
}

// leaveAndStep is the step when a party leaves, and when a holder is evicted. If that
// ends a hold, its value becomes the step's subject, and the step passes the lock on.
// Otherwise the subject stays the plain value, which only a late claim can have stored.
func (s *step) leaveAndStep() {
	s.request = backport.New(*s.request)
	if s.request.Party == nil {
		s.evictParticipants()
		s.apply()
		return
	}
	held := s.leaveHold()
	s.apply()
	s.outcome.Held, s.outcome.Surveyed = held, false
}

func (s *step) endHold(digest string) {
	s.request.Value, s.record = s.holder, record{digest: digest, earlier: s.record.before(digest), expires: s.now + wire.HoldMemory.Milliseconds()}
}

// evictParticipants tells all but the first holder, whom the step tells. The victim may
// have been named before its hold had a token.
func (s *step) evictParticipants() {
	value, digest, ok := wire.ParseHold(s.holder)
	if !ok || s.request.Value != s.holder && s.request.Value != value {
		return
	}
	if s.request.Verb == wire.Takeover && s.onlyMinHold(s.now) {
		s.request.Value = wire.NoValue
		return
	}
	for _, e := range s.record.entries {
		if locker, _, resumed := strings.Cut(e.id, "."); s.hasHoldToken() && resumed && e.kind == holding && e.live(s.now) {
			s.notify(wire.Channel(s.from.Prefix, locker), wire.Message{Kind: wire.Evicted, Value: e.id})
		}
	}
	s.endHold(digest)
}

// leaveHold reports whether the party left, now or before, while its lease lasted.
func (s *step) leaveHold() bool {
	if !s.openHold() {
		return false
	}
	p, rec := s.request.Party, &s.record
	own := rec.find(p.ID)
	switch {
	case own < 0:
		own = rec.add(leftLate, p.ID, s.now) // its Resume may still be on its way
	case rec.entries[own].live(s.now):
		for i, e := range rec.entries[:own] {
			if p.Unparks && e.kind == parking {
				rec.entries[i].kind = leftInTime
			}
		}
		rec.entries[own].kind = leftInTime
		s.addParking()
	case rec.entries[own].kind == holding:
		rec.entries[own].kind = leftLate
	}
	held := rec.entries[own].kind == leftInTime

	count, last := rec.countLive(s.now)
	if count == 0 {
		s.request.Rest = wire.Milliseconds(max(rec.minHoldEnds-s.now, 0))
		s.endHold(p.Digest)
		return held
	}
	s.saveHold(max(last, rec.minHoldEnds))
	// The key may now expire sooner than its waiters were told.
	except := s.from.Channel
	if s.request.Filing == wire.Keep {
		except = ""
	}
	if first := s.oldestTicket(except); first != nil && first.expiresAt > s.expires {
		s.notify(first.channel, wire.Message{Kind: wire.Changed})
	}
	return held
}
