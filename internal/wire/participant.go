package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strconv"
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
)

// ErrTooManyParticipants is the permanent fault of a Resume that finds MaxParticipants.
var ErrTooManyParticipants = errors.New("the hold has " + strconv.Itoa(MaxParticipants) + " participants already")

// A Participant is the sender of a Resume, or of an Extend or Release on a hold
// that has a hold token.
type Participant struct {
	Digest string
	ID     string
	// CreatesHold says that the lock may still have the plain Request.Value. The request
	// then first creates the hold's record, with Request.MinHold as its minimum hold.
	CreatesHold bool

	// Parking is the id of a parking to add, which lasts for Park, or "".
	Parking string
	Park    time.Duration
	// EndsParkings says that a Release ends the parkings that the participant's Resume found.
	EndsParkings bool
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
