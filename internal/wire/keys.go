package wire

import (
	"strconv"
	"strings"
	"sync"
)

// Reserved follows the prefix in every helper key and channel. No namespace
// can start with it, so no lock can collide with one.
const Reserved = "~"

// Slots is the number of hash slots in a Redis cluster.
const Slots = 16384

// HelperKeys names the queue of tickets and the group of shared or limited
// holders that belong to a lock.
func HelperKeys(prefix, key string) (queue, group string) {
	b := appendQueueKey(make([]byte, 0, 256), prefix, key)
	n := len(b)
	b = append(b, b...) // both names in one allocation
	b[n+len(prefix)+len(Reserved)] = 'g'
	both := string(b)
	return both[:n], both[n:]
}

// QueueKey names a lock's queue of tickets, as HelperKeys does.
func QueueKey(prefix, key string) string {
	return string(appendQueueKey(make([]byte, 0, 128), prefix, key))
}

func appendQueueKey(b []byte, prefix, key string) []byte {
	b = append(append(b, prefix...), Reserved+"q{"...)
	b = strconv.AppendUint(b, uint64(slotTags()[Slot(key)]), 10)
	return append(append(b, '}'), key...)
}

// ProbeKey names a key that is no lock, on the same server as key.
func ProbeKey(prefix, key string) string {
	return prefix + Reserved + "probe{" + KeyInSlot(Slot(key)) + "}"
}

// KeyInSlot returns a short name that hashes to slot.
func KeyInSlot(slot int) string { return strconv.FormatUint(uint64(slotTags()[slot]), 10) }

// OwnerChannel is where the locker that made value listens, or "".
func OwnerChannel(prefix, value string) string {
	if sig, ok := ParseValue(value); ok {
		return Channel(prefix, sig.LockerID)
	}
	return ""
}

// Channel names the pub/sub channel of a locker.
func Channel(prefix, lockerID string) string {
	return prefix + Reserved + "locker:" + lockerID
}

// HashTag returns the part of key between braces that Redis Cluster hashes in
// place of the whole key, if there is one.
func HashTag(key string) (string, bool) {
	_, rest, _ := strings.Cut(key, "{")
	tag, _, closed := strings.Cut(rest, "}")
	return tag, closed && tag != ""
}

// Slot is the cluster slot of key.
func Slot(key string) int {
	if tag, ok := HashTag(key); ok {
		key = tag
	}
	return int(crc16(key) % Slots)
}

// slotTags holds, for each slot, the least number that hashes to it. A lock's
// own key cannot serve as its helpers' tag, since an id may contain braces.
var slotTags = sync.OnceValue(func() *[Slots]uint32 {
	var tags [Slots]uint32
	var seen [Slots]bool
	var digits [8]byte
	for n, missing := uint32(0), Slots; missing > 0; n++ {
		slot := crc16(strconv.AppendUint(digits[:0], uint64(n), 10)) % Slots
		if !seen[slot] {
			tags[slot], seen[slot] = n, true
			missing--
		}
	}
	return &tags
})

// crc16 is CRC-16/XMODEM, which go-redis does not export.
func crc16[T string | []byte](s T) uint16 {
	var crc uint16
	for i := range len(s) {
		x := crc>>8 ^ uint16(s[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return crc
}
