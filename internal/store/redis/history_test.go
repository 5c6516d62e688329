package redisstore

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/store/memory/memstore"
	"github.com/weblock/weblock/internal/wire"
)

const foreignValue = "not ours"

var historyKeys = []string{prefix + "doc:1", prefix + "doc:{a} 2", prefix + "doc:3"}

// A history makes random requests. Each is well formed, but they follow no
// client's rules: any value may be asked for or released at any time, and any request repeated.
type history struct {
	*rand.Rand
	stores *pair
	actors []*actor
	modes  []wire.Mode
	plain  bool // few flags and options, as the shortcuts need
	tokens bool // holds are given hold tokens
	sent   []sentRequest
}

type actor struct {
	locker
	signer     *wire.Signer
	lastSentAt wire.Time
	callers    []wire.Ticket // its latest
}

type sentRequest struct {
	from    locker
	request *wire.Request
}

func newHistory(seed uint64, stores *pair) *history {
	h := &history{Rand: rand.New(rand.NewPCG(seed, 0)), stores: stores}
	h.modes = oneOf(h, []wire.Mode{1}, []wire.Mode{1}, []wire.Mode{0, 0, 1}, []wire.Mode{2, 2, 3}, []wire.Mode{0, 1, 2, 3})
	h.plain = len(h.modes) == 1 && h.chance(80)
	h.tokens = seed%6 >= 4
	turns := !h.plain && h.chance(30)
	for i := range oneOf(h, 2, 2, 3, 4) {
		// Clocks differ, so no two tickets are alike up to their send times. Those of months are past a float's precision.
		a := &actor{locker: locker{id: fmt.Sprintf("%02x", i), born: wire.Time(time.Duration(200+i) * 24 * time.Hour)}}
		if turns && h.chance(90) {
			a.turns = wire.ForeignTurns{Every: 20 * time.Millisecond, Gap: 5 * time.Millisecond}
		}
		a.signer = wire.NewSigner("h", 1, a.id)
		h.actors = append(h.actors, a)
	}
	return h
}

func oneOf[T any](h *history, choices ...T) T { return choices[h.IntN(len(choices))] }

func (h *history) chance(percent int) bool { return h.IntN(100) < percent }

// span is drawn from few values, so that times often coincide.
func (h *history) span() time.Duration {
	return wire.Milliseconds(oneOf[int64](h, 1, 5, 10, 20, 20, 50, 50, 200))
}

func (h *history) step() {
	key, a := historyKeys[0], oneOf(h, h.actors...)
	if h.chance(15) {
		key = oneOf(h, historyKeys...)
	}
	switch n := h.IntN(100); {
	case n < 16:
		now := h.stores.model.now + oneOf[memstore.Micros](h, 1, 400, 1000, 1000, 4000, 5000, 5000, 10_000, 20_000)
		h.stores.both(fmt.Sprint("clock ", now), func(s testStore) { s.setClock(now) })
	case n < 18:
		h.stores.both("del "+key, func(s testStore) { s.del(key) })
	case n < 20:
		value, ttl := oneOf(h, foreignValue, foreignValue, "", wire.SharedMarker, wire.LimitedMarker, "theirs:rest=1"), h.span()
		h.stores.both(fmt.Sprintf("set %s %q nx %v", key, value, ttl), func(s testStore) { s.setNX(key, value, ttl) })
	case n < 23:
		h.stores.inspect(key)
	case n < 26:
		h.releaseAll(a)
	case n < 34 && len(h.sent) > 0:
		late := oneOf(h, h.sent[max(len(h.sent)-8, 0):]...)
		h.stores.apply(late.from, late.request)
	case n < 38 && h.tokens:
		h.parkedHold(key, a)
	case n < 42 && h.plain:
		h.handOff(oneOf(h, historyKeys[1:]...), a)
	default:
		h.send(key, a)
		for h.tokens && h.chance(65) {
			h.participantRequest(key, oneOf(h, h.actors...))
		}
	}
}

// handOff is what the shortcuts are for: a locker with no ticket releases, and
// perhaps has a successor, and perhaps another locker waits. Chance alone seldom gets there.
func (h *history) handOff(key string, a *actor) {
	h.stores.both("del "+key, func(s testStore) { s.del(key) })
	acquire := func(from *actor) string {
		r := &wire.Request{Verb: wire.Acquire, Key: key}
		h.attachCandidates(from, r)
		h.sendNow(from, r)
		return r.Candidates[0].Value
	}
	holder := acquire(a)
	acquire(oneOf(h, h.actors...))
	r := &wire.Request{Key: key}
	h.release(a, r, holder)
	h.sendNow(a, r)
}

func (h *history) send(key string, a *actor) {
	subject := h.subject(key, a)
	own := lockersValue(subject)
	r := &wire.Request{Key: key}
	switch n := h.IntN(100); {
	case n < 48:
		r.Verb = wire.Acquire
		h.attachCandidates(a, r)
		first := &r.Candidates[0]
		r.LikelyFree = len(r.Candidates) == 1 && first.Mode == wire.Exclusive && first.Flags == wire.FullLease
	case n < 78:
		a = h.ownerOf(own, a)
		h.release(a, r, own)
	case n < 82:
		r.Verb, r.Value = wire.Evict, subject
		if h.tokens && h.chance(75) {
			r.Victims = h.victims(key)
			r.Victims.KeepParkings, r.Victims.OrParked = h.chance(50), h.chance(50)
		}
	case n < 86:
		taker := h.caller(a)
		taker.Flags = taker.Flags&wire.Fenced | wire.FullLease | wire.Barging
		r.Verb, r.Value, r.Mode, r.TicketTTL, r.Candidates = wire.Takeover, subject, wire.Exclusive, h.span(), []wire.Ticket{taker}
	case n < 99:
		r.Verb, r.Value, r.Mode, r.TTL = wire.Extend, own, modeOf(own), oneOf(h, 0, h.span(), h.span())
		if _, _, ok := wire.ParseRelay(own); ok {
			a, r.Verb = h.ownerOf(own, a), wire.RelayUpdate
		}
	default:
		r.Verb = wire.Probe
	}
	h.sendNow(a, r)
}

func (h *history) sendNow(a *actor, r *wire.Request) {
	a.lastSentAt = max(a.clock(h.stores.model.now), a.lastSentAt+1)
	r.SentAt = a.lastSentAt
	h.sent = append(h.sent, sentRequest{a.locker, r})
	if h.chance(95) { // or it is delayed, and may come as a repeat does
		h.stores.apply(a.locker, r)
	}
}

func (h *history) release(a *actor, r *wire.Request, subject string) {
	r.Verb, r.Value, r.Mode = wire.Release, subject, modeOf(subject)
	if r.Mode == wire.Exclusive && !h.plain && h.chance(25) {
		r.MinHold = h.span() - oneOf(h, 0, 300*time.Microsecond)
	}
	switch r.TicketAction = oneOf(h, wire.KeepTicket, wire.WithdrawTicket, wire.ReplaceTicket, wire.ReplaceTicket); {
	case r.TicketAction != wire.ReplaceTicket:
	case h.chance(25):
		r.TicketTTL = h.span()
	default:
		h.attachCandidates(a, r)
	}
}

// releaseAll sends plain releases of every key together, so that they are merged.
func (h *history) releaseAll(a *actor) {
	var requests []*wire.Request
	for _, key := range historyKeys {
		requests = append(requests, &wire.Request{Verb: wire.Release, Key: key, Value: lockersValue(h.subject(key, a)), Mode: wire.Exclusive})
	}
	h.stores.apply(a.locker, requests...)
}

// subject picks a value to act on, which is most often one that holds.
func (h *history) subject(key string, a *actor) string {
	holders := h.stores.model.inspect(key).Holders
	if len(holders) == 0 || h.chance(20) {
		return oneOf(h, h.caller(a).Value, h.caller(a).Value, wire.NoValue)
	}
	value := oneOf(h, holders...).Value
	if chain, _, ok := wire.ParseRelay(value); ok && h.chance(60) {
		return wire.RelayValue(value, chain, h.IntN(12))
	}
	return value
}

// lockersValue turns a value into one that a locker could release or extend.
// Only an eviction names a marker, a foreign value or a minimum hold.
func lockersValue(value string) string {
	if _, ok := wire.ParseValue(value); !ok {
		return wire.NoValue
	}
	value, _, _ = strings.Cut(value, ":rest=")
	return value
}

func (h *history) ownerOf(value string, otherwise *actor) *actor {
	for _, a := range h.actors {
		if a.channel() == wire.OwnerChannel(prefix, value) {
			return a
		}
	}
	return otherwise
}

func modeOf(value string) wire.Mode {
	if sig, ok := wire.ParseValue(value); ok {
		return sig.Mode
	}
	return wire.Exclusive
}

// attachCandidates gives r some distinct callers as candidates.
func (h *history) attachCandidates(a *actor, r *wire.Request) {
	r.TicketAction, r.TicketTTL = wire.ReplaceTicket, h.span()
	if !h.plain && h.chance(30) {
		r.PlaceholderSlack = 700 * time.Microsecond
	}
	named := make(map[string]bool)
	for range oneOf(h, 1, 1, 1, 1+h.IntN(5)) {
		if t := h.caller(a); !named[t.Value] {
			named[t.Value], r.Candidates = true, append(r.Candidates, t)
		}
	}
}

// caller returns a new or recent caller of a's, with flags chosen afresh.
func (h *history) caller(a *actor) wire.Ticket {
	if len(a.callers) == 0 || h.chance(35) {
		mode := oneOf(h, h.modes...)
		value, count := a.signer.Sign(time.UnixMilli(1), mode, nil, wire.DefaultSlow)
		if mode == wire.Exclusive && h.chance(30) {
			value = wire.RelayValue(value, a.signer.CallID(count), 0)
		}
		since := a.clock(h.stores.model.now).Add(-oneOf(h, 0, 0, time.Microsecond, h.span()))
		a.callers = append(a.callers[max(len(a.callers)-3, 0):], wire.Ticket{Value: value, TTL: h.span(), Since: since, Mode: mode})
	}
	t := oneOf(h, a.callers...)
	if h.chance(15) { // as if its request had been slow on the way
		t.Since = min(t.Since.Add(time.Millisecond), a.clock(h.stores.model.now))
	}
	if h.plain && h.chance(80) {
		return t
	}
	for flag := wire.Flags(1); flag < wire.FlagSets; flag <<= 1 {
		if h.chance(12) || flag == wire.FullLease && h.chance(15) {
			t.Flags |= flag
		}
	}
	return t
}
