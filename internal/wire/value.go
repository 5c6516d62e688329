package wire

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// The values that mark a lock as held by a group.
const (
	SharedMarker  = "weblock:shared"
	LimitedMarker = "weblock:limited"
)

// NoValue is held by nobody. Releasing it only tells the store who is next.
const NoValue = "weblock:none"

// maxSlow keeps a slow threshold from overflowing when it is rounded.
const maxSlow = 100 * 365 * 24 * time.Hour

// A Signer makes the values of one locker, each different from every other.
type Signer struct {
	id    string
	head  string
	count atomic.Uint64
}

// NewSigner returns the Signer of the locker with this id, which is hexadecimal
// and unique in the fleet.
func NewSigner(host string, pid int, id string) *Signer {
	return &Signer{id: id, head: "locked:host=" + host + ":pid=" + strconv.Itoa(pid) + ":random=" + id + ":time="}
}

// ID is the random part of the values, which also names the locker's channel.
func (s *Signer) ID() string { return s.id }

// Meta is a caller's metadata in the form that a value has it.
type Meta []byte

// EncodeMeta returns nil for an empty map.
func EncodeMeta(meta map[string]string) Meta {
	if len(meta) == 0 {
		return nil
	}
	fields := make(url.Values, len(meta))
	for k, v := range meta {
		fields.Set(k, v)
	}
	return Meta(fields.Encode())
}

// Sign returns a new value, and its count, for a caller that asked at the given time.
func (s *Signer) Sign(asked time.Time, mode Mode, meta Meta, slow time.Duration) (string, uint64) {
	count := s.count.Add(1)
	b := append(make([]byte, 0, 192), s.head...)
	b = strconv.AppendInt(b, asked.UnixMilli(), 10)
	b = strconv.AppendUint(append(b, ":count="...), count, 10)
	if mode != Exclusive {
		b = strconv.AppendInt(append(b, ":limit="...), int64(mode), 10)
	}
	if len(meta) > 0 {
		b = append(append(b, ":meta="...), meta...)
	}
	if slow != DefaultSlow {
		b = strconv.AppendInt(append(b, ":slow="...), MillisecondsUp(min(slow, maxSlow)), 10)
	}
	return string(b), count
}

// A Signature is what a value says about its holder.
type Signature struct {
	Host      string
	PID       int
	LockerID  string
	Asked     time.Time
	Count     uint64
	Slow      time.Duration // its slow threshold; 0 is off
	Mode      Mode
	Meta      map[string]string
	InMinHold bool // the work is over, and a minimum hold keeps the key taken
}

var valuePattern = regexp.MustCompile(`(?s)^locked:host=(.*?):pid=(\d{1,9}):random=([0-9a-f]+):time=(\d{1,15}):count=(\d+)(:.*)?$`)

// ParseValue reads a value in Overleaf's layout. It skips fields that it does
// not know, which a later release may have appended.
func ParseValue(value string) (Signature, bool) {
	m := valuePattern.FindStringSubmatch(value)
	if m == nil {
		return Signature{}, false
	}
	pid, _ := strconv.Atoi(m[2]) // the pattern bounds both numbers
	asked, _ := strconv.ParseInt(m[4], 10, 64)
	s := Signature{Host: m[1], PID: pid, LockerID: m[3], Asked: time.UnixMilli(asked), Mode: Exclusive, Slow: DefaultSlow}
	s.Count, _ = strconv.ParseUint(m[5], 10, 64) // a count that overflows matches no real call
	for field := range strings.SplitSeq(m[6], ":") {
		switch name, text, _ := strings.Cut(field, "="); name {
		case "limit":
			if n, err := strconv.Atoi(text); err == nil && n >= 0 {
				s.Mode = Mode(n)
			}
		case "meta":
			s.Meta = parseMeta(text)
		case "slow":
			if n, err := strconv.ParseInt(text, 10, 64); err == nil && n >= 0 {
				s.Slow = Milliseconds(min(n, maxSlow.Milliseconds()))
			}
		case "rest":
			s.InMinHold = true
		}
	}
	return s, true
}

func parseMeta(text string) map[string]string {
	fields, _ := url.ParseQuery(text) // keep the pairs that do parse
	meta := make(map[string]string, len(fields))
	for k := range fields {
		meta[k] = fields.Get(k)
	}
	return meta
}
