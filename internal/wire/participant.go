package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A hold that has a hold token is shared by its participants: the first holder, and
// whoever has resumed it. The lock's value then ends in the hold token's digest, and a
// record beside the lock has each participant's lease and each parking.
const (
	holdField = ":hold="
	// DigestLen is the length of a hold token's digest, in hexadecimal digits.
	DigestLen = 32
	// FirstParticipant is the id of the holder that created the hold token.
	FirstParticipant = "first"

	// MaxParticipants is how many participants and parkings one hold can have at a time.
	MaxParticipants = 256
	// MaxFormerParticipants is how many ended participants and parkings the record
	// remembers, so that a late request cannot bring them back.
	MaxFormerParticipants = 64
	// MaxEarlierHolds is how many of a lock's earlier holds the record remembers, so that
	// a late request cannot create one of them again.
	MaxEarlierHolds = 16
	// HoldMemory is how long the record outlasts its hold, for the same reason.
	HoldMemory = 10 * time.Second
	// MaxWaitingLockers is how many lockers with a waiting run the record remembers, to tell
	// them when the last participant has left. Any others find that out by polling.
	MaxWaitingLockers = 16
)

// ErrTooManyParticipants is the permanent fault of a Resume that finds MaxParticipants.
var ErrTooManyParticipants = errors.New("the hold has " + strconv.Itoa(MaxParticipants) + " participants already")

// A Participant is the sender of a Resume or a StartRun, or of an Extend or Release on a hold
// that has a hold token.
type Participant struct {
	Digest string
	ID     string
	// CreatesHold says that the lock may still have the plain Request.Value. The request
	// then first creates the hold's record, with Request.MinHold as its minimum hold.
	CreatesHold bool
	// Worked is how long the first holder has held the lock, for the record that it creates.
	Worked time.Duration

	// These are for Resume and StartRun.
	Value   string // the caller's own, which says who it is
	Fence   int64  // the fencing token in the hold token, or 0
	Attempt int    // numbers a participant's StartRun requests from 1

	// Parking is the id of a parking to add, which lasts for Park, or "".
	Parking string
	Park    time.Duration
	// EndsParkings says that a Release ends the parkings that the participant's Resume found.
	EndsParkings bool
	// Finishes says that a run's Release finishes the hold: all its parkings end, and
	// nobody can join or park it any more.
	Finishes bool
}

// Victims are participants that were seen at work, and that a request is meant for. So a
// request that is late or repeated spares those who have taken their place.
//
// An Evict goes ahead only if somebody is at work, and everybody at work is among them. The
// holder of a lock with no hold token counts as FirstParticipant. A StartRun ends the leases
// of everybody at work if any one of them is among the victims.
type Victims struct {
	IDs []string
	// KeepParkings has an Evict end only the leases, as if they had run out.
	KeepParkings bool
	// OrParked has an Evict go ahead also if nobody is at work, unless only the minimum hold is left.
	OrParked bool
}

// A HoldState is what keeps the key of a hold with a hold token taken.
type HoldState struct {
	AtWork []Worker // in the order in which they joined
	// With nobody at work, a hold is Parked if a parking keeps the key taken, and InMinHold
	// if only its minimum hold does.
	Parked, InMinHold bool
}

// A Worker is a participant whose lease has not ended.
type Worker struct {
	ID string
	// Known says that the rest is set. Weblock's release 2 stores only the id.
	Known  bool
	Value  string        // its own, or "" for the first holder, whose value the lock has
	Worked time.Duration // since it began, by the store's clock
	IsRun  bool
}

// WorkerIDs returns the ids of those at work.
func (s *HoldState) WorkerIDs() []string {
	ids := make([]string, len(s.AtWork))
	for i, w := range s.AtWork {
		ids[i] = w.ID
	}
	return ids
}

// EscapeValue makes a participant's value fit for the record: it then has no white space and no semicolon.
func EscapeValue(value string) string { return url.PathEscape(value) }

// ParseWorker reads a participant's name in the record, at the store's time nowMs. That is its id,
// or "<id>;<began_at>;<attempt>;<parking_left>;<value>". A later release may add fields.
func ParseWorker(name string, nowMs int64) Worker {
	fields := strings.Split(name, ";")
	w := Worker{ID: fields[0]}
	if len(fields) < 5 {
		return w
	}
	beganAt, badTime := strconv.ParseInt(fields[1], 10, 64)
	value, badValue := url.PathUnescape(fields[4])
	if badTime == nil && badValue == nil {
		w.Known, w.Value, w.Worked, w.IsRun = true, value, Milliseconds(max(nowMs-beganAt, 0)), fields[2] != "0"
	}
	return w
}

// EvictedValue returns the value or the participant's id that an Evicted message is about.
// Weblock's release 2 sends a participant's whole name in the record, which it takes for the id.
func EvictedValue(text string) string {
	if strings.HasPrefix(text, "locked:") {
		return text
	}
	id, _, _ := strings.Cut(text, ";")
	return id
}

// HoldValue returns value as it is stored once its hold has a hold token.
func HoldValue(value, digest string) string { return value + holdField + digest }

// WithoutHold returns a stored value as it was before its hold had a token, if it has one.
func WithoutHold(stored string) string {
	value, _, _ := ParseHold(stored)
	return value
}

// Digest returns the digest of a hold token.
func Digest(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:DigestLen/2])
}

// ParseHold is the inverse of HoldValue.
func ParseHold(stored string) (value, digest string, ok bool) {
	value, digest, ok = cutLastField(stored, holdField)
	if !ok || len(digest) != DigestLen {
		return stored, "", false
	}
	return value, digest, true
}

// ParticipantID names the participant that the locker's nth call would be. It starts with
// the locker's id, by which the store finds its channel.
func (s *Signer) ParticipantID(count uint64) string { return s.CallID(count) }

// ParticipantsKey names the record of a lock's participants.
func ParticipantsKey(prefix, key string) string {
	b := appendQueueKey(make([]byte, 0, 128), prefix, key)
	b[len(prefix)+len(Reserved)] = 'p'
	return string(b)
}
