package weblocker

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/wire"
)

// A holdToken is 130 random bits, a hyphen, and the first holder's fencing token or 0. Redis sees
// only its digest, which covers the fencing token too, so that cannot be altered. The zero
// value is none.
type holdToken struct {
	// text is behind a pointer so that printing a Lock does not show it.
	text  *string
	fence int64
}

var holdTokenPattern = regexp.MustCompile(`^[A-Z2-7]{26,64}-\d{1,18}$`)

func newHoldToken(fence int64) holdToken {
	return holdToken{backport.New(rand.Text() + "-" + strconv.FormatInt(fence, 10)), fence}
}

func checkHoldToken(text string) error {
	if !holdTokenPattern.MatchString(text) {
		return fmt.Errorf("%w: what was given is not a hold token", ErrHoldEnded)
	}
	return nil
}

// parseHoldToken takes text that has passed checkHoldToken.
func parseHoldToken(text string) holdToken {
	_, digits, _ := strings.Cut(text, "-")
	fence, _ := strconv.ParseInt(digits, 10, 64) // the pattern bounds it
	return holdToken{backport.New(strings.Clone(text)), fence}
}

func (t holdToken) digest() string {
	return wire.Digest(*t.text)
}
