package redisstore

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/store/memory/memstore"
	"github.com/weblock/weblock/internal/wire"
)

// parkedHold starts from a lock that has just been parked, and lets participants come and go.
// Chance alone seldom keeps a hold alive for long enough.
func (h *history) parkedHold(key string, a *actor) {
	value, _ := a.signer.Sign(time.UnixMilli(1), wire.Exclusive, nil, wire.DefaultSlow)
	h.stores.both("del "+key, func(s testStore) { s.del(key) })
	h.stores.both("set "+key, func(s testStore) { s.setNX(key, value, 50*time.Millisecond) })
	p := &wire.Participant{Digest: digestFor(value), ID: wire.FirstParticipant, CreatesHold: true, Parking: "first/1", Park: h.span()}
	h.sendNow(a, &wire.Request{Verb: oneOf(h, wire.Release, wire.Release, wire.Extend), Key: key, Value: value, Mode: wire.Exclusive, Participant: p})
	for range 15 {
		if h.chance(20) {
			now := h.stores.model.now + oneOf[memstore.Micros](h, 1000, 5000, 10_000)
			h.stores.both(fmt.Sprint("clock ", now), func(s testStore) { s.setClock(now) })
		}
		h.participantRequest(key, oneOf(h, h.actors...))
	}
}

func digestFor(value string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(value)))[:wire.DigestLen]
}

// participantRequest makes a request of some participant to the hold that has the key, or of one that had it.
func (h *history) participantRequest(key string, a *actor) {
	value, _, _ := wire.ParseHold(lockersValue(h.subject(key, a)))
	if _, _, relayed := wire.ParseRelay(value); relayed || modeOf(value) != wire.Exclusive || value == wire.NoValue {
		return
	}
	p := &wire.Participant{Digest: digestFor(value), ID: wire.FirstParticipant, CreatesHold: h.chance(80)}
	r := &wire.Request{Verb: oneOf(h, wire.Extend, wire.Extend, wire.Release), Key: key, Value: value, Mode: wire.Exclusive, Participant: p}
	if h.chance(65) {
		r.Verb, r.Value = oneOf(h, wire.Resume, wire.StartRun, wire.StartRun, wire.Extend, wire.Release, wire.Release), wire.NoValue
		p.ID, p.CreatesHold = a.signer.ParticipantID(h.Uint64N(3)), false
	}
	atWork := h.atWork(key)
	if joins := r.Verb == wire.Resume || r.Verb == wire.StartRun; joins {
		p.Value, p.Fence = "who; is "+p.ID, oneOf(h, 0, int64(epoch), int64(epoch)+5_000_000)
	} else if h.chance(30) {
		p.Parking, p.Park = fmt.Sprint(p.ID, "/", 1+h.IntN(2)), h.span()
	}
	if r.Verb == wire.Release && len(atWork) > 0 && h.chance(40) {
		p.ID = oneOf(h, atWork...)
	}
	switch r.Verb {
	case wire.Release:
		p.EndsParkings, p.Finishes = h.chance(50), p.ID != wire.FirstParticipant && h.chance(30)
		h.release(a, r, r.Value)
	case wire.StartRun:
		r.TTL, p.Attempt = h.span(), 1+h.IntN(3)
		if h.chance(35) {
			r.Victims = h.victims(key)
		}
	case wire.Resume:
		r.TTL = h.span()
	default:
		r.TTL, r.MinHold, p.Worked = oneOf(h, 0, h.span()), oneOf(h, 0, 0, h.span()), h.span()
	}
	h.sendNow(a, r)
}

func (h *history) atWork(key string) []string {
	if holders := h.stores.model.inspect(key).Holders; len(holders) > 0 {
		return holders[0].WorkerIDs()
	}
	return nil
}

// victims are most of those at work.
func (h *history) victims(key string) *wire.Victims {
	return &wire.Victims{IDs: slices.DeleteFunc(h.atWork(key), func(string) bool { return h.chance(20) })}
}

// TestFormatOfAHoldsRecord pins the stored format, which lockers of other releases must be able to read.
func TestFormatOfAHoldsRecord(t *testing.T) {
	const key, value = prefix + "doc:1", "locked:host=h:pid=1:random=0a:time=1:count=1"
	digest := strings.Repeat("d", 32)
	ss := newScriptStore(t)
	ss.setNX(key, value, time.Second)
	for _, r := range []*wire.Request{
		{Verb: wire.Extend, Value: value, MinHold: 500 * time.Millisecond, Participant: &wire.Participant{ID: "first", CreatesHold: true}},
		{Verb: wire.Resume, TTL: 2 * time.Second, Participant: &wire.Participant{ID: "0b.7", Value: "b; 7"}},
		{Verb: wire.Release, Value: value, Participant: &wire.Participant{ID: "first", Parking: "first/1", Park: 3 * time.Second}},
		{Verb: wire.Release, Participant: &wire.Participant{ID: "0b.8"}},
	} {
		r.Key, r.Participant.Digest = key, digest
		ss.apply(locker{id: "0a"}, r)
	}
	const entries = "x first 1800000001001\nl 0b.8 1800000000000\nh 0b.7;1800000000000;0;0;b%3B%207 1800000002000\np first/1 1800000003000\n"
	want := "lock 3000\n  " + value + ":hold=" + digest + "\nrecord 13000\n  " + digest + " 1800000000500\n" + entries
	if got := ss.dump(key); got != want {
		t.Errorf("Redis has\n%s\nwant\n%s", got, want)
	}
	if got, want := wire.ParticipantsKey(prefix, key), strings.Replace(wire.QueueKey(prefix, key), "~q{", "~p{", 1); got != want {
		t.Errorf("the record is at %q, want %q", got, want)
	}
}
