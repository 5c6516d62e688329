package redisstore

import (
	"maps"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

func init() { maps.Copy(rules, runRules) }

// parkForAMinute has the caller "ax" take the lock and park it.
func (sc *scene) parkForAMinute() {
	sc.acquire("ax/w").gives("ax wins 10s")
	sc.firstHolder(wire.Release, "ax", wire.Participant{Parking: "first/1", Park: time.Minute}).gives("held")
}

// participant is a request from the locker with this letter, in the hold of parkForAMinute. It asks for 10 s.
func (sc *scene) participant(verb wire.Verb, letter string, p wire.Participant) draft {
	p.Digest, p.ID = strings.Repeat("d", wire.DigestLen), "0"+letter+".1"
	return sc.request(verb, letter+"x").with(func(r *wire.Request) {
		if r.Value, r.Participant = wire.NoValue, &p; verb != wire.Release {
			r.TTL = 10 * time.Second
		}
	})
}

func (sc *scene) startRun(letter string) draft {
	return sc.participant(wire.StartRun, letter, wire.Participant{Attempt: 1, Fence: 1})
}

func (sc *scene) finishRun(letter string) draft {
	return sc.participant(wire.Release, letter, wire.Participant{Finishes: true})
}

// resumeAndPark is a heartbeat that parks the lock for an hour.
func (sc *scene) resumeAndPark(letter string) {
	sc.participant(wire.Resume, letter, wire.Participant{}).gives("10s left")
	sc.participant(wire.Release, letter, wire.Participant{EndsParkings: true, Parking: "0" + letter + ".1/1", Park: time.Hour}).gives("held")
}

// runRules are about requests that are late or repeated, which the API's tests cannot place exactly.
var runRules = map[string]func(*scene){
	"a repeated request starts one run": func(sc *scene) {
		sc.parkForAMinute()
		start := sc.startRun("b")
		first := start.gives("10s left")
		sc.wait(time.Second)
		sc.equal(start.gives("10s left").Fence == first.Fence, "true")
		sc.has("ax 1m10s;")
		sc.equal(sc.startRun("c").gives("").Busy, "true")
	},
	"a delayed copy does not start a run again": func(sc *scene) {
		sc.parkForAMinute()
		start := sc.startRun("b")
		first := start.gives("10s left")
		sc.wait(10 * time.Second)
		start.gives("")
		again := sc.participant(wire.StartRun, "b", wire.Participant{Attempt: 2, Fence: 1}).gives("10s left")
		sc.equal(again.Fence > first.Fence, "true")
		sc.has("ax 1m10s;")
	},
	"a late finish counts if no run has begun since": func(sc *scene) {
		sc.parkForAMinute()
		sc.startRun("b").gives("10s left")
		sc.wait(11 * time.Second)
		sc.finishRun("b").gives("held")
		sc.has(";")
	},
	"a late finish counts though a borrower has parked since": func(sc *scene) {
		sc.parkForAMinute()
		sc.startRun("b").gives("10s left")
		sc.wait(11 * time.Second)
		sc.resumeAndPark("c")
		sc.finishRun("b").gives("held")
		sc.has(";")
	},
	"a late finish counts for a run that found no parking": func(sc *scene) {
		sc.acquire("ax/w").gives("ax wins 10s")
		sc.firstHolder(wire.Extend, "ax", wire.Participant{}).gives("10.001s left")
		lender := &wire.Victims{IDs: []string{wire.FirstParticipant}}
		sc.startRun("b").with(func(r *wire.Request) { r.Victims = lender }).gives("10s left, revoked to a")
		sc.resumeAndPark("c")
		sc.wait(11 * time.Second)
		sc.finishRun("b").gives("held")
		sc.has(";")
	},
	"a revoked run cannot finish": func(sc *scene) {
		sc.parkForAMinute()
		sc.startRun("b").gives("10s left")
		run := &wire.Victims{IDs: []string{"0b.1"}, KeepParkings: true}
		sc.request(wire.Evict, "ax").with(func(r *wire.Request) { r.Victims = run }).gives("held, revoked to b")
		sc.finishRun("b").gives("")
		sc.has("ax 1m0s;")
	},
	"a late finish spares the parking of a retry that failed": func(sc *scene) {
		sc.parkForAMinute()
		sc.startRun("b").gives("10s left")
		sc.wait(11 * time.Second)
		sc.startRun("c").gives("10s left")
		sc.participant(wire.Release, "c", wire.Participant{}).gives("held")
		sc.finishRun("b").gives("")
		sc.has("ax 59s;")
	},
	"a late finish spares the next stage": func(sc *scene) {
		sc.parkForAMinute()
		sc.startRun("b").gives("10s left")
		sc.wait(11 * time.Second)
		sc.startRun("c").gives("10s left")
		sc.participant(wire.Release, "c", wire.Participant{EndsParkings: true, Parking: "0c.1/1", Park: time.Hour}).gives("held")
		sc.finishRun("b").gives("")
		sc.has("ax 1h0m0s;")
	},
	"a repeated failure does not move the parking": func(sc *scene) {
		sc.parkForAMinute()
		sc.startRun("b").gives("10s left")
		failure := sc.participant(wire.Release, "b", wire.Participant{})
		failure.gives("held")
		sc.wait(time.Second)
		failure.gives("held")
		sc.has("ax 59s;")
	},
	"fencing tokens rise while the clock stands still": func(sc *scene) {
		sc.parkForAMinute()
		next := sc.acquire("dx/wf")
		first := sc.startRun("b").gives("10s left")
		sc.participant(wire.Release, "b", wire.Participant{}).gives("held")
		second := sc.startRun("c").gives("10s left")
		sc.finishRun("c").gives("held")
		sc.equal([]bool{second.Fence > first.Fence, next.gives("dx wins 10s").Grants[0].Fence > second.Fence}, "[true true]")
	},
}
