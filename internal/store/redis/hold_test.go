package redisstore

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// participantRequest makes a request of some participant to the hold that has the key, or of one that had it.
func (h *history) participantRequest(key string, a *actor) {
	value, _, _ := wire.ParseHold(lockersValue(h.subject(key, a)))
	if _, _, relayed := wire.ParseRelay(value); relayed || modeOf(value) != wire.Exclusive || value == wire.NoValue {
		return
	}
	p := &wire.Participant{Digest: fmt.Sprintf("%x", sha256.Sum256([]byte(value)))[:wire.DigestLen], ID: wire.FirstParticipant, CreatesHold: h.chance(80)}
	r := &wire.Request{Verb: oneOf(h, wire.Extend, wire.Extend, wire.Release), Key: key, Value: value, Mode: wire.Exclusive, Participant: p}
	if h.chance(55) {
		r.Verb, r.Value = oneOf(h, wire.Resume, wire.Resume, wire.Extend, wire.Release), wire.NoValue
		p.ID, p.CreatesHold = a.signer.ParticipantID(h.Uint64N(2)), false
	}
	if r.Verb != wire.Resume && h.chance(30) {
		p.Parking, p.Park = fmt.Sprint(p.ID, "/", h.IntN(2)), h.span()
	}
	switch r.Verb {
	case wire.Release:
		p.EndsParkings = h.chance(70)
		h.release(a, r, r.Value)
	case wire.Resume:
		r.TTL = h.span()
	default:
		r.TTL, r.MinHold = oneOf(h, 0, h.span()), oneOf(h, 0, 0, h.span())
	}
	h.sendNow(a, r)
}

// TestFormatOfAHoldsRecord pins the stored format, which lockers of other releases must be able to read.
func TestFormatOfAHoldsRecord(t *testing.T) {
	const key, value = prefix + "doc:1", "locked:host=h:pid=1:random=0a:time=1:count=1"
	digest := strings.Repeat("d", 32)
	ss := newScriptStore(t)
	ss.setNX(key, value, time.Second)
	for _, r := range []*wire.Request{
		{Verb: wire.Extend, Value: value, MinHold: 500 * time.Millisecond, Participant: &wire.Participant{ID: "first", CreatesHold: true}},
		{Verb: wire.Resume, TTL: 2 * time.Second, Participant: &wire.Participant{ID: "0b.7"}},
		{Verb: wire.Release, Value: value, Participant: &wire.Participant{ID: "first", Parking: "first/1", Park: 3 * time.Second}},
		{Verb: wire.Release, Participant: &wire.Participant{ID: "0b.8"}},
	} {
		r.Key, r.Participant.Digest = key, digest
		ss.apply(locker{id: "0a"}, r)
	}
	const entries = "x first 1800000001001\nl 0b.8 1800000000000\nh 0b.7 1800000002000\np first/1 1800000003000\n"
	want := "lock 3000\n  " + value + ":hold=" + digest + "\nrecord 13000\n  " + digest + " 1800000000500\n" + entries
	if got := ss.dump(key); got != want {
		t.Errorf("Redis has\n%s\nwant\n%s", got, want)
	}
	if got, want := wire.ParticipantsKey(prefix, key), strings.Replace(wire.QueueKey(prefix, key), "~q{", "~p{", 1); got != want {
		t.Errorf("the record is at %q, want %q", got, want)
	}
}
