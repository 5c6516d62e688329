package memstore

import (
	"slices"
	"strings"

	"github.com/weblock/weblock/internal/backport"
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
	r.entries = append(r.entries, entry{kind, id, ends})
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

// hasHoldToken reports whether the lock's hold has a hold token, and the record is that hold's.
func (l *lock) hasHoldToken() bool {
	_, digest, ok := wire.ParseHold(l.holder)
	return ok && digest == l.record.digest
}

// onlyMinHold reports whether nothing but its minimum hold keeps the key of a hold with a hold token taken.
func (l *lock) onlyMinHold(now int64) bool {
	live, _ := l.record.countLive(now)
	return l.hasHoldToken() && live == 0 && l.record.minHoldEnds > now
}

func (l *lock) parked(now int64) bool {
	return l.hasHoldToken() && !l.onlyMinHold(now) && !slices.ContainsFunc(l.record.entries, func(e entry) bool { return e.atWork(now) })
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
	s.record.add(holding, p.ID, s.expires+1)
	return true
}

// addParking adds the request's parking, if it has one that was not added before. Older
// parkings that end no later are dropped, since whoever finds the new one would have found
// those too. In a full record it replaces all parkings, and lasts as long as the longest.
func (s *step) addParking() {
	p := s.request.Participant
	if p.Parking == "" || s.record.find(p.Parking) >= 0 {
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
			ended = append(ended, e)
		}
	}
	s.record.entries = slices.Concat(ended[max(len(ended)-wire.MaxFormerParticipants, 0):], live)
	s.expires, s.record.expires = until, until+wire.HoldMemory.Milliseconds()
}

// joinHold serves a participant that stays: it adds it to the hold, or extends its lease.
func (s *step) joinHold() {
	if !s.openHold() {
		return
	}
	r, rec := s.request, &s.record
	own := rec.find(r.Participant.ID)
	if own < 0 || !rec.entries[own].live(s.now) {
		// A participant whose lease ended before the reply to its Resume arrived may join again.
		// One that has left may not, since this is then a delayed copy of its Resume.
		hasLeft := own >= 0 && rec.entries[own].kind != holding
		switch count, _ := rec.countLive(s.now); {
		case r.Verb != wire.Resume || hasLeft || count == 0:
			return
		case count >= wire.MaxParticipants:
			s.outcome.Fault, s.outcome.Err = wire.Permanent, wire.ErrTooManyParticipants
			return
		case own >= 0:
			rec.entries = slices.Delete(rec.entries, own, own+1)
		}
		own = rec.add(holding, r.Participant.ID, s.now)
	}
	ends := max(rec.entries[own].ends, s.now+r.TTL.Milliseconds())
	rec.entries[own].ends = ends
	s.addParking()
	_, last := rec.countLive(s.now)
	s.saveHold(max(last, s.expires))
	s.outcome.Held, s.outcome.LeaseLeft, s.outcome.Holder = true, wire.Milliseconds(ends-s.now), s.holder
}

// leaveAndStep serves a participant that leaves its hold, and every eviction, since any victim
// may have a hold token. If the hold ends, the lock's value becomes the step's subject, and
// the step passes the lock on. Otherwise the subject stays the first holder's plain value.
// That matches the lock only if it has no hold token, as after a delayed acquire request.
func (s *step) leaveAndStep() {
	s.request = backport.New(*s.request)
	if s.request.Participant == nil {
		s.evictParticipants()
		s.apply()
		return
	}
	held := s.leaveHold()
	s.apply()
	s.outcome.Held, s.outcome.QueueChecked = held, false
}

func (s *step) endHold(digest string) {
	s.request.Value, s.record = s.holder, record{digest: digest, earlier: s.record.before(digest), expires: s.now + wire.HoldMemory.Milliseconds()}
}

// evictParticipants ends the victim's hold, if it has a hold token, and tells those who have
// resumed it. The step tells the first holder.
func (s *step) evictParticipants() {
	value, digest, ok := wire.ParseHold(s.holder)
	// The victim may have been chosen before its hold had a hold token.
	isVictim := s.request.Value == s.holder || s.request.Value == value
	if !ok || !isVictim {
		return
	}
	if s.request.Verb == wire.Takeover && s.onlyMinHold(s.now) {
		s.request.Value = wire.NoValue // which nobody holds, so the step evicts nobody
		return
	}
	for _, e := range s.record.entries {
		if locker, _, resumed := strings.Cut(e.id, "."); s.hasHoldToken() && resumed && e.atWork(s.now) {
			s.notify(wire.Channel(s.from.Prefix, locker), wire.Message{Kind: wire.Evicted, Value: e.id})
		}
	}
	s.endHold(digest)
}

// leaveHold reports whether the participant left while its lease lasted, in this request or
// in an earlier copy of it.
func (s *step) leaveHold() bool {
	if !s.openHold() {
		return false
	}
	p, rec := s.request.Participant, &s.record
	own := rec.find(p.ID)
	switch {
	case own < 0:
		// The participant gave up on a Resume that may still be on its way. This entry makes
		// that Resume fail, instead of keeping the lock taken for a caller that has gone.
		own = rec.add(leftLate, p.ID, s.now)
	case rec.entries[own].live(s.now):
		for i, e := range rec.entries[:own] {
			if p.EndsParkings && e.kind == parking {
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
		s.request.MinHold = wire.Milliseconds(max(rec.minHoldEnds-s.now, 0))
		s.endHold(p.Digest)
		return held
	}
	s.saveHold(max(last, rec.minHoldEnds))
	// The key may now expire sooner than its waiters were told.
	ignoredChannel := s.from.Channel
	if s.request.TicketAction == wire.KeepTicket {
		ignoredChannel = ""
	}
	if first := s.oldestTicket(ignoredChannel); first != nil && first.expiresAt > s.expires {
		s.notify(first.channel, wire.Message{Kind: wire.Changed})
	}
	return held
}
