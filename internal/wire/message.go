package wire

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A MessageKind says what a Message reports. A locker ignores kinds that it does not know.
type MessageKind string

// The kinds of message.
const (
	Granted MessageKind = "grant"   // Value holds the lock for Lease, counted from SentAt
	Evicted MessageKind = "evicted" // Value was removed by force
	// Revoked says that the lease of the participant Value was ended by force. Its hold may go on.
	Revoked MessageKind = "revoked"
	Changed MessageKind = "changed" // the lock has changed, so the locker should poll it
)

// A Message is what the store publishes to one locker. Messages can be
// lost, late or repeated.
type Message struct {
	Kind       MessageKind
	SentAt     Time // the send time of the request that enqueued the ticket
	Lease      time.Duration
	Fence      int64
	Key, Value string
}

// String returns the message as it is published.
func (m Message) String() string {
	return fmt.Sprintf("%s %d %d %d %d %s%s", m.Kind, int64(m.SentAt), m.Lease.Milliseconds(), m.Fence, len(m.Key), m.Key, m.Value)
}

// ParseMessage is the inverse of String.
func ParseMessage(text string) (Message, bool) {
	kind, text, _ := strings.Cut(text, " ")
	var numbers [4]int64
	for i := range numbers {
		field, rest, _ := strings.Cut(text, " ")
		n, err := strconv.ParseInt(field, 10, 64)
		if err != nil || n < 0 {
			return Message{}, false
		}
		numbers[i], text = n, rest
	}
	keyLen := numbers[3]
	if keyLen > int64(len(text)) {
		return Message{}, false
	}
	return Message{
		Kind: MessageKind(kind), SentAt: Time(numbers[0]), Lease: Milliseconds(numbers[1]), Fence: numbers[2],
		Key: text[:keyLen], Value: text[keyLen:],
	}, true
}
