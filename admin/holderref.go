package admin

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/weblock/weblock/internal/participants"
	"github.com/weblock/weblock/internal/wire"
	"github.com/weblock/weblock/weblocker"
)

// A holderRef names one holder of one lock in short, plain text, whatever the bytes
// of the id and however long the value. It is no secret and grants nothing, so
// any instance behind a load balancer understands it. The JSON calls it "token".
type holderRef struct {
	key weblocker.Key
	// digest is that of the holder's value, as instances of release 2 expect. For any
	// participant but the first, its second half is replaced by one of the participant's id.
	digest [sha256.Size]byte
}

const halfDigest = sha256.Size / 2

func newHolderRef(key weblocker.Key, value string, who participants.ID) holderRef {
	ref := holderRef{key, sha256.Sum256([]byte(value))}
	if who != participants.First {
		digest := sha256.Sum256([]byte(who))
		copy(ref.digest[halfDigest:], digest[:])
	}
	return ref
}

// shownValue returns the value that h's hold had when ref was made, or false if ref is for another hold.
func (ref holderRef) shownValue(h weblocker.Holder) (string, bool) {
	for _, value := range []string{h.Value, wire.WithoutHold(h.Value)} {
		if digest := sha256.Sum256([]byte(value)); slices.Equal(digest[:halfDigest], ref.digest[:halfDigest]) {
			return value, true
		}
	}
	return "", false
}

// namesParticipant reports whether the participant that ref names is still present in h.
func (ref holderRef) namesParticipant(h weblocker.Holder, shownValue string) bool {
	return slices.ContainsFunc(participants.Present(h), func(who participants.ID) bool {
		return newHolderRef(ref.key, shownValue, who) == ref
	})
}

func (ref holderRef) String() string {
	return base64.RawURLEncoding.EncodeToString(append(ref.digest[:], ref.key.Namespace+":"+ref.key.ID...))
}

// parseHolderRef leaves it to the locker to check the key.
func parseHolderRef(s string) (ref holderRef, ok bool) {
	raw, err := base64.RawURLEncoding.DecodeString(s)
	if err != nil || len(raw) < sha256.Size {
		return ref, false
	}
	copy(ref.digest[:], raw)
	ref.key.Namespace, ref.key.ID, ok = strings.Cut(string(raw[sha256.Size:]), ":")
	return ref, ok
}
