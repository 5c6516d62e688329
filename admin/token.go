package admin

import (
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"github.com/weblock/weblock/weblocker"
)

// A token names one holder of one lock in short, plain text, whatever the bytes
// of the id and however long the value. It is no secret and grants nothing, so
// any instance behind a load balancer understands it.
type token struct {
	key    weblocker.Key
	digest [sha256.Size]byte // of the holder's value
}

func newToken(key weblocker.Key, value string) token {
	return token{key, sha256.Sum256([]byte(value))}
}

func (t token) String() string {
	return base64.RawURLEncoding.EncodeToString(append(t.digest[:], t.key.Namespace+":"+t.key.ID...))
}

// parseToken leaves it to the locker to check the key.
func parseToken(s string) (t token, ok bool) {
	raw, err := base64.RawURLEncoding.DecodeString(s)
	if err != nil || len(raw) < sha256.Size {
		return t, false
	}
	copy(t.digest[:], raw)
	t.key.Namespace, t.key.ID, ok = strings.Cut(string(raw[sha256.Size:]), ":")
	return t, ok
}
