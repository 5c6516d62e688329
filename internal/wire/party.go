package wire

import (
	"errors"
	"strconv"
	"time"
)

// A hold that has a token is shared by its parties: the first holder, and whoever
// has resumed it. The lock's value then ends in the token's digest, and a record
// beside the lock has each party's lease and each parking.
const (
	holdField = ":hold="
	// DigestLen is the length of a token's digest, in hexadecimal digits.
	DigestLen = 32
	// FirstParticipant is the id of the holder that gave the hold its token.
	FirstParticipant = "first"

	// MaxParticipants is how many parties and parkings one hold can have at a time.
	MaxParticipants = 256
	// MaxFormerParticipants is how many that have ended it remembers, so that a late
	// request cannot bring them back.
	MaxFormerParticipants = 64
	// MaxEarlierHolds is how many holds of a lock before the latest are remembered, so that none is founded twice.
	MaxEarlierHolds = 16
	// HoldMemory is how long the record outlasts its hold, for the same reason.
	HoldMemory = 10 * time.Second
)

// ErrTooManyParticipants is the permanent fault of a Resume that finds MaxParticipants.
var ErrTooManyParticipants = errors.New("the hold has " + strconv.Itoa(MaxParticipants) + " parties already")

// A Participant is the sender of a Resume, or of an Extend or Release on a hold that has a token.
type Participant struct {
	Digest string
	ID     string
	// CreatesHold says that the lock may still have the plain Request.Value. The request
	// then first gives the hold its token, and records Request.Rest as its minimum hold.
	CreatesHold bool

	// Parking is the id of a parking to add, which lasts for Park, or "".
	Parking string
	Park    time.Duration
	// EndsParkings says that a Release ends the parkings that the party's Resume found.
	EndsParkings bool
}

// HoldValue returns value as it is stored once its hold has a token.
func HoldValue(value, digest string) string { return value + holdField + digest }

// ParseHold is the inverse of HoldValue.
func ParseHold(stored string) (value, digest string, ok bool) {
	value, digest, ok = cutLastField(stored, holdField)
	if !ok || len(digest) != DigestLen {
		return stored, "", false
	}
	return value, digest, true
}

// ParticipantID names the party that the locker's nth call would be. It starts with
// the locker's id, by which the store finds its channel.
func (s *Signer) ParticipantID(count uint64) string { return s.CallID(count) }

// ParticipantsKey names the record of a lock's parties.
func ParticipantsKey(prefix, key string) string {
	b := appendQueueKey(make([]byte, 0, 128), prefix, key)
	b[len(prefix)+len(Reserved)] = 'p'
	return string(b)
}
