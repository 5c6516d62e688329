package wire

import (
	"strconv"
	"strings"
)

// One claim can stand in the store under several values, which differ in their
// last field. A quorum numbers its attempts, a relay run numbers its holders, and
// a hold token adds its digest (party.go).
const (
	attemptField = ":try="
	relayField   = ":run="
)

// EntryID returns what all the values of one claim have in common.
func EntryID(value string) string {
	if run, _, ok := ParseRelay(value); ok {
		return run
	}
	if rest, _, ok := cutLastField(value, attemptField); ok {
		return rest
	}
	value, _, _ = ParseHold(value)
	return value
}

// AttemptValue returns the value for a quorum's nth attempt. Each attempt has its
// own, so that undoing a failed one cannot take away the votes of a later one.
func AttemptValue(value string, n uint64) string {
	return value + attemptField + strconv.FormatUint(n, 10)
}

// CallID names the relay run that the locker's nth call would start.
func (s *Signer) CallID(count uint64) string {
	return s.id + "." + strconv.FormatUint(count, 10)
}

// RelayValue returns value as it is stored for the holder that the run has been
// passed to so many times.
func RelayValue(value, run string, passes int) string {
	if rest, _, ok := cutLastField(value, relayField); ok {
		value = rest
	}
	return value + relayField + run + "." + strconv.Itoa(passes)
}

// ParseRelay is the inverse of RelayValue.
func ParseRelay(value string) (run string, passes int, ok bool) {
	_, text, ok := cutLastField(value, relayField)
	dot := strings.LastIndexByte(text, '.')
	if !ok || dot < 0 {
		return "", 0, false
	}
	passes, err := strconv.Atoi(text[dot+1:])
	return text[:dot], passes, err == nil
}

// WithoutRest returns the value without the end of its minimum hold. Each server of
// a quorum works that time out for itself, so their values for one hold differ in it.
func WithoutRest(value string) string {
	value, _, _ = cutLastField(value, ":rest=")
	return value
}

// cutLastField splits off the value's last field, if it is the one named.
func cutLastField(value, field string) (rest, text string, ok bool) {
	colon := max(strings.LastIndexByte(value, ':'), 0)
	if text, ok = strings.CutPrefix(value[colon:], field); !ok {
		return value, "", false
	}
	return value[:colon], text, true
}
