package weblocker

import "time"

// An EventKind says what happened. Later releases may add kinds.
type EventKind int

// A call on one key reports EventReentered, or EventGaveUp, or EventAcquired and
// then one of EventReleased and EventLost. The others come in between. If a hold ends
// before its work can start, the call goes on under a new Serial.
const (
	// EventQueued means that the call has begun to wait, even if only for a round trip.
	// One that re-enters, or is refused at once, does not report it.
	EventQueued EventKind = iota + 1
	// EventAttempt is one request for the lock. Err is nil if it won, [ErrLocked]
	// if it did not, and otherwise what went wrong.
	EventAttempt
	// EventAcquired means that the hold has begun.
	EventAcquired
	// EventReentered means that the call joined a lock that its context holds.
	EventReentered
	// EventExtended is a renewal or an extension, which failed if Err is set.
	EventExtended
	// EventSlow means that the hold has passed its slow threshold.
	EventSlow
	// EventLost means that the lease ended before its release. Err says how.
	EventLost
	// EventReleased means that the hold ended well. Err is set if Redis has not confirmed the release.
	EventReleased
	// EventGaveUp means that the call did not get the lock. Err is its [*AcquireError].
	EventGaveUp
)

var eventNames = [...]string{"unknown", "queued", "attempt", "acquired", "reentered", "extended", "slow", "lost", "released", "gave up"}

// String returns the kind's name in lower case.
func (kind EventKind) String() string {
	if kind < 0 || int(kind) >= len(eventNames) {
		kind = 0
	}
	return eventNames[kind]
}

// An Event is one step in the life of a call on one key.
type Event struct {
	Kind     EventKind
	Key      Key
	Serial   uint64        // the same in all of a call's events, and in no other call's on this locker; 0 if the call was invalid
	Time     time.Time     // when it happened
	Waited   time.Duration // so far, or in all once the lock is held
	Held     time.Duration // so far
	Attempts int           // so far
	Holder   string        // the value seen holding the lock, on an attempt or on giving up
	Err      error
}

// isWarning reports whether the event is one that an operator should always see.
func (ev *Event) isWarning() bool {
	releaseFailed := ev.Kind == EventReleased && ev.Err != nil
	return ev.Kind == EventSlow || ev.Kind == EventLost || releaseFailed
}
