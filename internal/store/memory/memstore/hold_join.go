package memstore

import (
	"slices"

	"github.com/weblock/weblock/internal/wire"
)

// joinHold serves a participant that stays: it adds it to the hold, or extends its lease.
func (s *step) joinHold() {
	if !s.openHold() {
		return
	}
	r, rec := s.request, &s.record
	own := rec.find(r.Participant.ID)
	joins := own < 0 || !rec.entries[own].live(s.now)
	if joins && !s.mayJoin(own) {
		return
	}
	s.takeOutRunParking()
	if joins && !s.addParticipant() {
		s.saveJoinedHold()
		return
	}
	e := &rec.entries[rec.find(r.Participant.ID)]
	e.attempt, e.ends = max(e.attempt, r.Participant.Attempt), max(e.ends, s.now+r.TTL.Milliseconds())
	s.outcome.Held, s.outcome.LeaseLeft, s.outcome.Fence = true, wire.Milliseconds(e.ends-s.now), max(rec.fence, r.Participant.Fence)
	s.addParking()
	s.saveJoinedHold()
}

// mayJoin reports whether the hold is open to a participant that is not at work in it. own is the
// index of its entry, or -1. One whose lease ended before the reply to its Resume arrived may join
// again. One that has left may not, since this is then a delayed copy of its Resume.
func (s *step) mayJoin(own int) bool {
	verb, rec := s.request.Verb, &s.record
	hasLeft := own >= 0 && rec.entries[own].kind != holding
	count, _ := rec.countLive(s.now)
	if verb == wire.Extend || hasLeft || count == 0 || rec.finished {
		return false
	}
	if run, ok := s.runAtWork(); ok && run.parkingLeft > 0 {
		count-- // a run's own parking takes no room
	}
	if verb == wire.Resume && count >= wire.MaxParticipants {
		s.outcome.Fault, s.outcome.Err = wire.Permanent, wire.ErrTooManyParticipants
		return false
	}
	return true
}

// addParticipant gives the request's participant a new entry. It reports false for a run that must wait.
func (s *step) addParticipant() bool {
	p, rec := s.request.Participant, &s.record
	isRun := s.request.Verb == wire.StartRun
	if isRun && !s.makeWayForRun() {
		return false
	}
	rec.entries = slices.DeleteFunc(rec.entries, func(e entry) bool { return e.id == p.ID })
	e := entry{kind: holding, id: p.ID, ends: s.now, began: s.now, value: p.Value}
	if isRun {
		s.beginRun(&e)
	}
	rec.entries = append(rec.entries, e)
	return true
}

func (s *step) saveJoinedHold() {
	s.putBackRunParking()
	_, last := s.record.countLive(s.now)
	// The key expires no sooner than before, unless that was for the sake of a lease that has been revoked.
	atLeast := s.expires
	if s.outcome.TookOver {
		atLeast = s.record.minHoldEnds
	}
	s.saveHold(max(last, atLeast))
	s.outcome.Holder, s.outcome.Finished = s.holder, s.record.finished
	if s.request.Verb != wire.Extend {
		s.outcome.HoldState = s.describeHold(s.now)
	}
}
