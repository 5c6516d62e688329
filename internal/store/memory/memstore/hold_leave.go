package memstore

import (
	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/wire"
)

// leaveAndStep serves a participant that leaves its hold, and every eviction, since any victim
// may have a hold token. If the hold ends, the lock's value becomes the step's subject, and
// the step passes the lock on. Otherwise the subject stays the first holder's plain value.
// That matches the lock only if it has no hold token, as after a delayed acquire request.
func (s *step) leaveAndStep() {
	s.request = backport.New(*s.request)
	if s.request.Participant == nil {
		onlyRevoked := s.evictParticipants()
		s.apply()
		s.outcome.Held = s.outcome.Held || onlyRevoked
		return
	}
	held := s.leaveHold()
	s.apply()
	s.outcome.Held, s.outcome.QueueChecked = held, false
}

func (s *step) endHold(digest string) {
	if s.record.digest == digest {
		s.wakeWaitingLockers()
		// The next holder's fencing token must be above the last run's, also if the clock is not yet.
		if fence := s.record.fence; fence >= s.nowUS && fence > s.queue.fence {
			s.queue.fence = fence
			s.keepQueue(fence/1000 + 1)
		}
	}
	s.request.Value, s.record = s.holder, record{digest: digest, earlier: s.record.before(digest), expires: s.now + wire.HoldMemory.Milliseconds()}
}

// saveShortenedHold stores a hold that goes on after some of its participants have gone.
func (s *step) saveShortenedHold() {
	rec := &s.record
	if atWork, _ := rec.listAtWork(s.now); rec.finished || len(atWork) == 0 {
		s.wakeWaitingLockers()
	}
	_, last := rec.countLive(s.now)
	s.saveHold(max(last, rec.minHoldEnds))
	// The key may now expire sooner than its waiters were told.
	ignoredChannel := s.from.Channel
	if s.request.TicketAction == wire.KeepTicket {
		ignoredChannel = ""
	}
	if first := s.oldestTicket(ignoredChannel); first != nil && first.expiresAt > s.expires {
		s.notify(first.channel, wire.Message{Kind: wire.Changed})
	}
}

// evictParticipants ends the victim's hold, if it has a hold token, and tells those who have
// resumed it. The step tells the first holder. It returns true if it has only revoked the
// leases of a hold that stays parked.
func (s *step) evictParticipants() (onlyRevoked bool) {
	r := s.request
	value, digest, ok := wire.ParseHold(s.holder)
	// The victim may have been chosen before its hold had a hold token.
	isVictim := r.Value == s.holder || r.Value == value
	if !ok || !isVictim {
		return false
	}
	var atWork []entry
	if s.hasHoldToken() {
		atWork, _ = s.record.listAtWork(s.now)
	}
	onlyVictimsWork := len(atWork) > 0 && s.countVictims(atWork) == len(atWork)
	endsParking := r.Victims != nil && r.Victims.OrParked && len(atWork) == 0 && !s.onlyMinHold(s.now)
	sparesOthers := r.Victims != nil && !onlyVictimsWork && !endsParking
	sparesMinHold := r.Verb == wire.Takeover && s.onlyMinHold(s.now)
	if sparesOthers || sparesMinHold {
		r.Value = wire.NoValue // which nobody holds, so the step evicts nobody
		return false
	}

	if r.Victims != nil && r.Victims.KeepParkings {
		s.revokeLeases(atWork)
		if count, _ := s.record.countLive(s.now); count > 0 {
			s.saveShortenedHold()
			r.Value = wire.NoValue
			return true
		}
		atWork = nil
	}
	for _, e := range atWork {
		if e.id != wire.FirstParticipant {
			s.notify(wire.Channel(s.from.Prefix, lockerOf(e.id)), wire.Message{Kind: wire.Evicted, Value: e.id})
		}
	}
	s.endHold(digest)
	return false
}

// leaveHold reports whether the participant left while its lease lasted, in this request or
// in an earlier copy of it.
func (s *step) leaveHold() bool {
	if !s.openHold() {
		return false
	}
	p, rec := s.request.Participant, &s.record
	s.takeOutRunParking()
	own := rec.find(p.ID)
	switch {
	case own < 0:
		// The participant gave up on a Resume that may still be on its way. This entry makes
		// that Resume fail, instead of keeping the lock taken for a caller that has gone.
		own = rec.add(leftLate, p.ID, s.now)
	case rec.entries[own].live(s.now):
		s.leaveInTime(own)
	case rec.entries[own].kind == holding:
		s.leaveLate(own)
	}
	held := rec.entries[own].kind == leftInTime
	s.outcome.Finished = held && rec.finished
	s.putBackRunParking()

	if count, _ := rec.countLive(s.now); count == 0 {
		s.request.MinHold = wire.Milliseconds(max(rec.minHoldEnds-s.now, 0))
		s.endHold(p.Digest)
	} else {
		s.saveShortenedHold()
	}
	return held
}

func (s *step) leaveInTime(own int) {
	p, rec := s.request.Participant, &s.record
	rec.entries[own].kind = leftInTime
	switch e := rec.entries[own]; {
	case p.Finishes:
		rec.finish()
	case p.EndsParkings:
		rec.endParkings(own)
	case e.attempt > 0:
		rec.restartParking(e, s.now)
	}
	s.addParking()
}

// leaveLate serves a participant whose lease has ended. A run that succeeded within its lease still
// finishes the hold if only its request was late.
func (s *step) leaveLate(own int) {
	rec := &s.record
	rec.entries[own].kind = leftLate
	if s.request.Participant.Finishes && rec.entries[own].mayFinishLate() {
		rec.entries[own].kind = leftInTime
		rec.finish()
	}
}

func (r *record) finish() {
	r.finished = true
	r.endParkings(len(r.entries))
}
