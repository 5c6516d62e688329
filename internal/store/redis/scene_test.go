package redisstore

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/store/memory/memstore"
	"github.com/weblock/weblock/internal/wire"
)

// A scene is a short way to write requests for one lock and what comes of them.
//
// A caller's name is its locker's letter, its kind and perhaps a digit: "ax" is
// exclusive, "as" shared, and "a2" has a limit of 2. A candidate's flags follow a
// slash. Callers have waited since they were first named, and ask for 10 s. Tickets live for 3 s.
type scene struct {
	*testing.T
	store testStore
	now   memstore.Micros
	turns wire.ForeignTurns
	since map[string]wire.Time
}

const sceneKey = prefix + "doc:1"

func newScene(t *testing.T, store testStore) *scene {
	store.reset()
	return &scene{T: t, store: store, now: epoch, since: make(map[string]wire.Time)}
}

func (sc *scene) wait(d time.Duration) {
	sc.now += memstore.Micros(d.Microseconds())
	sc.store.setClock(sc.now)
}

func (sc *scene) lockerOf(name string) locker {
	return locker{id: "0" + name[:1], turns: sc.turns, born: wire.Time(200 * 24 * time.Hour)}
}

// valueOf keeps any fields that follow the name.
func valueOf(name string) string {
	end := strings.IndexByte(name+":", ':')
	return "locked:host=" + name[:end] + ":pid=1:random=0" + name[:1] + ":time=1:count=1" + name[end:]
}

var sceneNames = regexp.MustCompile(`locked:host=(\w+):pid=1:random=\w+:time=1:count=1|(:rest)=\d+|:hold=d+`)

func kindOf(name string) wire.Mode {
	return map[byte]wire.Mode{'s': wire.Shared, 'x': wire.Exclusive, '2': 2, '3': 3}[name[1]]
}

// A draft is a request that has its send time, and can be sent at any time.
type draft struct {
	*scene
	from locker
	*wire.Request
}

// request takes a microsecond, so that callers have an order.
func (sc *scene) request(verb wire.Verb, subject string, candidates ...string) draft {
	d := draft{scene: sc, Request: &wire.Request{Verb: verb, Key: sceneKey, TicketTTL: 3 * time.Second}}
	if subject != "" {
		d.from, d.Value, d.Mode = sc.lockerOf(subject), valueOf(subject), kindOf(subject)
	}
	for _, text := range candidates {
		sc.wait(time.Microsecond)
		name, letters, _ := strings.Cut(text, "/")
		d.from, d.TicketAction = sc.lockerOf(name), wire.ReplaceTicket
		if sc.since[name] == 0 {
			sc.since[name] = d.from.clock(sc.now)
		}
		t := wire.Ticket{Value: valueOf(name), TTL: 10 * time.Second, Since: sc.since[name], Mode: kindOf(name)}
		for _, letter := range letters {
			t.Flags |= 1 << strings.IndexRune("fwubpn", letter)
		}
		d.Candidates = append(d.Candidates, t)
	}
	d.SentAt = d.from.clock(sc.now)
	return d
}

func (sc *scene) acquire(candidates ...string) draft {
	return sc.request(wire.Acquire, "", candidates...)
}

func (sc *scene) release(subject string, candidates ...string) draft {
	return sc.request(wire.Release, subject, candidates...)
}

func (sc *scene) takeOver(victim, taker string) draft {
	return sc.request(wire.Takeover, victim, taker+"/wb").with(func(r *wire.Request) { r.TicketAction = wire.KeepTicket })
}

func (sc *scene) extend(verb wire.Verb, subject string, ttl time.Duration) draft {
	return sc.request(verb, subject).with(func(r *wire.Request) { r.TTL = ttl })
}

func (sc *scene) releaseWithMinHold(subject string, d time.Duration) draft {
	return sc.release(subject).with(func(r *wire.Request) { r.MinHold = d })
}

// firstHolder is a request from the named holder, which gives its hold a hold token if it has none.
func (sc *scene) firstHolder(verb wire.Verb, name string, p wire.Participant) draft {
	p.Digest, p.ID, p.CreatesHold = strings.Repeat("d", wire.DigestLen), wire.FirstParticipant, true
	return sc.request(verb, name).with(func(r *wire.Request) { r.Participant = &p })
}

func (d draft) with(edit func(*wire.Request)) draft {
	edit(d.Request)
	return d
}

// gives sends the request, and checks its outcome and its messages.
func (d draft) gives(want string) wire.Outcome {
	d.Helper()
	outcomes, posts := d.store.apply(d.from, d.Request)
	o := outcomes[0]
	var got []string
	add := func(ok bool, format string, args ...any) {
		if ok {
			got = append(got, fmt.Sprintf(format, args...))
		}
	}
	add(o.Err != nil, "%v", o.Err)
	add(o.Held && o.LeaseLeft == 0, "held")
	add(o.LeaseLeft > 0, "%v left", o.LeaseLeft)
	for _, g := range o.Grants {
		add(true, "%s wins %v", g.Value, g.Lease)
	}
	add(o.Enqueued != "", "%s enqueued", o.Enqueued)
	sortPosts(posts)
	for _, p := range posts {
		add(p.Kind == wire.Granted, "grant %s %v", p.Value, p.Lease)
		add(p.Kind != wire.Granted, "%s to %s", p.Kind, p.Channel[len(p.Channel)-1:])
	}
	d.equal(strings.Join(got, ", "), want)
	return o
}

// has checks the holders, and after a semicolon the waiters.
func (sc *scene) has(want string) {
	sc.Helper()
	var holders, waiters string
	state := sc.store.inspect(sceneKey)
	for _, e := range state.Holders {
		holders += fmt.Sprintf(" %s %v", e.Value, e.Time)
	}
	for _, e := range state.Waiters {
		waiters += " " + e.Value
	}
	sc.equal(strings.TrimSpace(holders+";"+waiters), want)
}

// lives checks each key's kind and its milliseconds left.
func (sc *scene) lives(want string) {
	sc.Helper()
	sc.equal(strings.Join(regexp.MustCompile(`(?m)^\w.*`).FindAllString(sc.store.dump(sceneKey), -1), ", "), want)
}

func (sc *scene) equal(got any, want string) {
	sc.Helper()
	if text := sceneNames.ReplaceAllString(fmt.Sprint(got), "$1$2"); text != want {
		sc.Fatalf("got %q, want %q. The store has:\n%s", text, want, sc.store.dump(sceneKey))
	}
}
