package memstore

import (
	"slices"
	"strings"

	"github.com/weblock/weblock/internal/wire"
)

// A run is a participant that joins only while no other is at work. It takes over the hold's
// parking, whose clock then stands still: the run has a parking of its own, which ends as long
// after its lease as the hold's had left. Those who resume during a run neither end nor replace
// that parking. A step takes it out of the entries before it serves a request, and puts it back last.

// parkingID names a run's own parking. The parkings that a participant asks for count from 1.
func (e entry) parkingID() string { return e.id + "/0" }

// A run whose lease has run out may still finish the hold, unless it was revoked or another run
// has begun. The time at which it began, which nobody reads once it is no longer at work, is 0 in those cases.
func (e *entry) forbidLateFinish() { e.began = 0 }

func (e entry) mayFinishLate() bool { return e.attempt > 0 && e.began != 0 }

func (s *step) runAtWork() (entry, bool) {
	for _, e := range s.record.entries {
		if e.attempt > 0 && e.atWork(s.now) {
			return e, true
		}
	}
	return entry{}, false
}

func (r *record) removeParkingOf(run entry) {
	id := run.parkingID()
	r.entries = slices.DeleteFunc(r.entries, func(e entry) bool { return e.id == id })
}

// restartParking has the clock of a run's parking go on from the given time.
func (r *record) restartParking(run entry, from int64) {
	r.removeParkingOf(run)
	if run.parkingLeft > 0 && !r.finished {
		r.add(parking, run.parkingID(), from+run.parkingLeft)
	}
}

func (s *step) takeOutRunParking() {
	if run, ok := s.runAtWork(); ok {
		s.record.removeParkingOf(run)
	}
}

func (s *step) putBackRunParking() {
	if run, ok := s.runAtWork(); ok {
		s.record.restartParking(run, run.ends)
	}
}

// makeWayForRun reports whether the request may start its run, and ends the leases of its victims if so.
func (s *step) makeWayForRun() bool {
	p, rec := s.request.Participant, &s.record
	// A delayed copy of the request that started a run must not start it again. Its work is
	// over, and the late release of that work could finish a hold that has since been passed on.
	own := rec.find(p.ID)
	isDelayedCopy := own >= 0 && p.Attempt <= rec.entries[own].attempt
	atWork, last := rec.listAtWork(s.now)
	mustWait := len(atWork) > 0 && s.countVictims(atWork) == 0
	if mustWait || isDelayedCopy {
		s.addWaitingLocker()
		s.outcome.Busy, s.outcome.RetryAfter = true, wire.RetryAfter(last-s.now)
		return false
	}
	s.outcome.TookOver = len(atWork) > 0
	s.revokeLeases(atWork)
	return true
}

// beginRun gives a new entry the hold's parkings, and a fencing token if the hold has them.
// Nobody else has been given one since the first holder, so the queue's need not be read.
func (s *step) beginRun(run *entry) {
	rec := &s.record
	for i, e := range rec.entries {
		if e.kind == parking {
			run.parkingLeft = max(run.parkingLeft, e.ends-s.now)
		}
		if e.attempt > 0 {
			rec.entries[i].forbidLateFinish()
		}
	}
	rec.endParkings(len(rec.entries))
	if first := s.request.Participant.Fence; first > 0 {
		rec.fence = max(rec.fence+1, first+1, s.nowUS)
	}
}

// countVictims returns how many of these participants the request is meant for.
func (s *step) countVictims(atWork []entry) (count int) {
	for _, e := range atWork {
		if victims := s.request.Victims; victims != nil && slices.Contains(victims.IDs, e.id) {
			count++
		}
	}
	return count
}

// revokeLeases ends the participants' leases as if they had run out, and tells their lockers.
func (s *step) revokeLeases(atWork []entry) {
	for _, e := range atWork {
		stored := &s.record.entries[s.record.find(e.id)]
		stored.ends = s.now
		if e.attempt > 0 {
			stored.forbidLateFinish()
			s.record.restartParking(e, s.now)
		}
		channel, value := wire.Channel(s.from.Prefix, lockerOf(e.id)), e.id
		if e.id == wire.FirstParticipant {
			channel, value = wire.OwnerChannel(s.from.Prefix, s.holder), s.holder
		}
		s.notify(channel, wire.Message{Kind: wire.Revoked, Value: value})
	}
}

// lockerOf returns the locker's id in the id of a participant that has resumed.
func lockerOf(participantID string) string {
	lockerID, _, _ := strings.Cut(participantID, ".")
	return lockerID
}

func (s *step) addWaitingLocker() {
	waiting, own := s.record.waitingLockers, lockerOf(s.request.Participant.ID)
	if slices.Contains(waiting, own) {
		return
	}
	if len(waiting) >= wire.MaxWaitingLockers {
		waiting = waiting[1:]
	}
	waiting = append(waiting, own)
	s.record.waitingLockers = waiting
}

// wakeWaitingLockers also forgets them. A run that must go on waiting is added again.
func (s *step) wakeWaitingLockers() {
	for _, lockerID := range s.record.waitingLockers {
		s.notify(wire.Channel(s.from.Prefix, lockerID), wire.Message{Kind: wire.Changed})
	}
	s.record.waitingLockers = nil
}
