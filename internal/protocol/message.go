package protocol

import (
	"strconv"
	"strings"
	"time"
)

// The kinds of message.
const (
	messageGrant   = "grant"
	messageEvicted = "evicted"
	messageChanged = "changed"
)

// A message is "<kind> <stamp> <lease> <fence> <length of key> <key><value>".
type message struct {
	kind       string
	stamp      time.Duration
	lease      time.Duration
	fence      int64
	key, value string
}

func parseMessage(text string) (message, bool) {
	kind, text, _ := strings.Cut(text, " ")
	var numbers [4]int64
	for i := range numbers {
		field, rest, _ := strings.Cut(text, " ")
		n, err := strconv.ParseInt(field, 10, 64)
		if err != nil || n < 0 {
			return message{}, false
		}
		numbers[i], text = n, rest
	}
	keyLen := numbers[3]
	if keyLen > int64(len(text)) {
		return message{}, false
	}
	return message{
		kind: kind, stamp: time.Duration(numbers[0]), lease: milliseconds(numbers[1]), fence: numbers[2],
		key: text[:keyLen], value: text[keyLen:],
	}, true
}

// tell passes on the messages that carry no grant, and drops unknown kinds.
func (m message) tell(h Handler) {
	switch m.kind {
	case messageEvicted:
		h.Evicted(m.key, m.value)
	case messageChanged:
		h.Changed(m.key)
	}
}
