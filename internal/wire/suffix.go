package wire

import (
	"strconv"
	"strings"
)

// One entry of the lock table can be stored under several values, which differ in
// their last field. A quorum numbers its attempts, a relay chain numbers its holders,
// a hold token adds its digest (participant.go), and a minimum hold adds its end.
const (
	attemptField = ":try="
	relayField   = ":run="
	minHoldField = ":rest="
)

// EntryID returns what all the values of one entry have in common.
func EntryID(value string) string {
	if chain, _, ok := ParseRelay(value); ok {
		return chain
	}
	if base, _, ok := cutLastField(value, attemptField); ok {
		return base
	}
	value, _, _ = ParseHold(value)
	return value
}

// AttemptValue returns the value for a quorum's nth attempt. Each attempt has its
// own, so that undoing a failed one cannot take away the votes of a later one.
func AttemptValue(value string, n uint64) string {
	return value + attemptField + strconv.FormatUint(n, 10)
}

// CallID names the locker's nth call, and so the relay chain that it would start.
func (s *Signer) CallID(count uint64) string {
	return s.id + "." + strconv.FormatUint(count, 10)
}

// RelayValue returns value as it is stored for a holder in a relay chain. passes
// counts how often the lock has been passed on within the chain.
func RelayValue(value, chain string, passes int) string {
	if base, _, ok := cutLastField(value, relayField); ok {
		value = base
	}
	return value + relayField + chain + "." + strconv.Itoa(passes)
}

// ParseRelay is the inverse of RelayValue.
func ParseRelay(value string) (chain string, passes int, ok bool) {
	_, text, ok := cutLastField(value, relayField)
	dot := strings.LastIndexByte(text, '.')
	if !ok || dot < 0 {
		return "", 0, false
	}
	passes, err := strconv.Atoi(text[dot+1:])
	return text[:dot], passes, err == nil
}

// WithoutMinHold returns the value without the end of its minimum hold. Each server of
// a quorum works that time out for itself, so their values for one hold differ in it.
func WithoutMinHold(value string) string {
	value, _, _ = cutLastField(value, minHoldField)
	return value
}

// cutLastField splits off the value's last field, if it is the one named.
func cutLastField(value, field string) (base, text string, ok bool) {
	colon := max(strings.LastIndexByte(value, ':'), 0)
	if text, ok = strings.CutPrefix(value[colon:], field); !ok {
		return value, "", false
	}
	return value[:colon], text, true
}
