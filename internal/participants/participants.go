// Package participants lets the admin page and the command tell whether a holder that they
// have shown to an operator is still the one that a release would evict.
//
// A lock's value is not enough for that, because of hold tokens:
//
//  1. The operator is shown process A as the holder, and is asked to confirm.
//  2. A parks the lock. Its value gains a field, but a release still does what was meant.
//  3. Worker B resumes it. The value stays the same, but a release would now cancel a
//     job that the operator has not seen.
//
// So a holder is known by two things: its hold, and the participant that is at work in it.
package participants

import (
	"fmt"

	"github.com/weblock/weblock/internal/wire"
	"github.com/weblock/weblock/weblocker"
)

// An ID tells one participant in a hold from the others.
type ID string

const (
	// First is whoever first took the lock. It also stands for a parked hold, and for any holder with no hold token.
	First ID = ""
	// inMinHold stands for a hold whose participants have all left.
	inMinHold ID = "minimum hold"
)

// Described returns the participant that h describes.
func Described(h weblocker.Holder) ID {
	_, _, hasToken := wire.ParseHold(h.Value)
	if hasToken && h.Resting {
		return inMinHold
	}
	return idOf(h, h.Caller)
}

func idOf(h weblocker.Holder, c weblocker.Caller) ID {
	if h.TakenBy == nil || SameCaller(c, *h.TakenBy) {
		return First
	}
	return ID(fmt.Sprint(c.Host, " ", c.PID, " ", c.Asked.UnixMilli()))
}

// Present returns the participant that h describes, and the others at work.
func Present(h weblocker.Holder) []ID {
	ids := []ID{Described(h)}
	for _, other := range h.Others {
		ids = append(ids, idOf(h, other))
	}
	return ids
}

// SameCaller compares two callers of one hold. It ignores Value, which in a Holder is the lock's.
func SameCaller(a, b weblocker.Caller) bool {
	return a.Host == b.Host && a.PID == b.PID && a.Asked.Equal(b.Asked)
}

// SameHold reports whether two values are one hold's, before or after it got a hold token.
func SameHold(a, b string) bool { return wire.WithoutHold(a) == wire.WithoutHold(b) }
