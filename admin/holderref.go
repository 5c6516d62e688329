package admin

import (
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"github.com/weblock/weblock/weblocker"
)

// A holderRef names one holder of one lock in short, plain text, whatever the bytes
// of the id and however long the value. It is no secret and grants nothing, so
// any instance behind a load balancer understands it. The JSON calls it "token".
type holderRef struct {
	key    weblocker.Key
	digest [sha256.Size]byte // of the holder's value
}

func newHolderRef(key weblocker.Key, value string) holderRef {
	return holderRef{key, sha256.Sum256([]byte(value))}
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
