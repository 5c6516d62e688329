package simulation

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/testkit/faultlink"
)

// A mishap befalls a whole process.
type mishap struct {
	kind       mishapKind
	process    int
	at, length time.Duration
}

type mishapKind string

const (
	pause   mishapKind = "pause"
	hang    mishapKind = "hang"
	cut     mishapKind = "cut"
	flush   mishapKind = "script flush"
	kill    mishapKind = "kill"
	freeze  mishapKind = "freeze" // a kill that closes no connection
	restart mishapKind = "restart"
)

// longestFault outlasts a ticket, a command timeout and the client's own.
func (p *plan) longestFault() time.Duration { return 2 * max(p.ticketTTL, clientTimeout) }

func planMishaps(d dice, p *plan, span time.Duration) []mishap {
	kinds := map[weather][]mishapKind{
		crashes: {kill, freeze, restart},
		storm:   {pause, pause, hang, cut, flush, kill, freeze},
	}[p.weather]
	if kinds == nil {
		return nil
	}
	mishaps := make([]mishap, 1+d.IntN(6))
	for i := range mishaps {
		mishaps[i] = mishap{oneOf(d, kinds...), d.IntN(p.processes), d.upTo(span), d.between(50*ms, p.longestFault())}
	}
	return mishaps
}

// strike passes over a process that is already in trouble.
func (w *world) strike(m mishap) {
	p, busy := w.process(m.process), false
	if w.locked(func() { busy, p.troubled = p.troubled, true }); busy {
		return
	}
	w.note(nil, "%s: %s for %v", p.name, m.kind, m.length)
	switch m.kind {
	case kill, freeze, restart:
		w.replace(p, m)
		return
	case flush:
		w.auditor.client.ScriptFlush(context.Background())
	default:
		w.interrupt(p, m)
	}
	w.note(func() { p.troubled = false }, "%s: the %s is over", p.name, m.kind)
}

func (w *world) interrupt(p *process, m mishap) {
	during := interval{w.now(), w.now() + m.length}
	w.locked(func() { p.dark = append(p.dark, during) })
	if m.kind == pause {
		w.locked(func() { p.pauses = append(p.pauses, during) })
		p.thaws.Store(backport.New(time.Now().Add(m.length)))
	}
	if m.kind == cut {
		p.link.Cut()
		defer p.link.Heal()
	} else {
		p.link.Hang()
		defer p.link.Resume()
	}
	time.Sleep(m.length)
}

// replace ends a process and starts another. The callers of a dead one run on,
// cut off, and are held to the same promises.
func (w *world) replace(p *process, m mishap) {
	next := w.boot()
	w.locked(func() { w.current[m.process] = next })
	ctx, cancel := context.WithTimeout(context.Background(), m.length)
	defer cancel()
	if m.kind != restart {
		p.link.Hang()
		w.mourn(p)
		if m.kind == freeze {
			<-ctx.Done()
		}
		p.link.Cut()
	}
	w.note(func() { p.closed = w.now() }, "%s closes", p.name)
	_ = p.locker.Close(ctx) // its callers report how that went
}

// mourn excuses the delay that a death may cause: a ticket's life however many
// were waiting, or the lease of a holder, and then one poll.
func (w *world) mourn(p *process) {
	w.locked(func() { p.died, p.dark = w.now(), append(p.dark, interval{w.now(), never}) })
	time.Sleep(time.Nanosecond) // for a request that had just got through
	for _, id := range w.keys {
		delay := w.ticketTTL
		for _, h := range w.inspect(id).Holders {
			if h.Host == p.name {
				delay = max(delay, h.TTL)
			}
		}
		w.locked(func() { w.excuses = append(w.excuses, excuse{id, p.died, w.now() + delay + w.longestPoll()}) })
	}
}

// expose logs a process's traffic and, in a storm, spoils some of it.
func (w *world) expose(p *process, d dice) {
	requests, messages := 0.01+d.odds(0.2), d.odds(0.8)
	p.link.OnRequest(func(args []string) (fault faultlink.Fault) {
		if w.now() < w.stormEnds && d.chance(requests) {
			fault = w.requestFault(d, args[0])
		}
		w.overhear(p, args, fault)
		return fault
	})
	p.link.OnMessage(func(m faultlink.Message) []faultlink.Message {
		delivered := []faultlink.Message{m}
		if w.now() < w.stormEnds && d.chance(messages) {
			late := m
			late.Delay = d.between(w.roundTrip, w.longestFault())
			delivered = oneOf(d, nil, []faultlink.Message{late}, []faultlink.Message{m, late})
		}
		if w.bug.message != nil {
			delivered = w.bug.message(w.plan, m)
		}
		w.note(nil, "%s hears %s, %d times", p.name, abridge(m.Payload), len(delivered))
		return delivered
	})
}

func (w *world) requestFault(d dice, command string) faultlink.Fault {
	wait := d.between(w.roundTrip, w.longestFault())
	faults := []faultlink.Fault{
		{Request: faultlink.Hold, Wait: wait}, {Request: faultlink.Hold, Wait: wait}, {Request: faultlink.Drop}, {Request: faultlink.Disconnect},
		{Reply: faultlink.Hold, Wait: wait}, {Reply: faultlink.Hold, Wait: wait}, {Reply: faultlink.Drop}, {Reply: faultlink.Disconnect},
	}
	if isLockCommand(command) {
		faults = append(faults,
			faultlink.Fault{Repeat: true, Wait: wait}, faultlink.Fault{Repeat: true, Wait: wait, Reply: faultlink.Disconnect},
			faultlink.Fault{Error: oneOf(d, "READONLY demoted", "LOADING the data set")})
	}
	return oneOf(d, faults...)
}

func isLockCommand(command string) bool {
	return command == "set" || strings.HasPrefix(command, "eval")
}

// Where the script that changes a lock has its arguments.
const (
	argKey     = 3
	argSubject = 6
	argVerb    = 7
	argWaited  = 14 // of the first waiter
)

// overhear learns from a request what no reply is sure to tell.
func (w *world) overhear(p *process, args []string, fault faultlink.Fault) {
	if !isLockCommand(args[0]) {
		w.note(nil, "%s sends %s%s", p.name, args[0], describe(fault))
		return
	}
	shown := args
	if args[0] != "set" {
		shown = slices.DeleteFunc(slices.Clone(args[argKey:]), func(arg string) bool { return strings.Contains(arg, "~") })
	}
	if len(args) > argSubject && args[argKey-1] == "4" { // a step that also has the record of parties
		args = slices.Delete(slices.Clone(args), argSubject, argSubject+1)
	}
	w.note(func() {
		if len(args) > argSubject && fault.Repeat {
			w.copied[args[argSubject]] = true
		}
		if len(args) > argVerb && args[argVerb] == "takeover" {
			id := args[argKey][strings.LastIndex(args[argKey], ":")+1:]
			w.takeovers = append(w.takeovers, takeover{p, id, args[argSubject], w.now()})
			w.excuses = append(w.excuses, excuse{id, w.now(), w.now() + w.slack()})
		}
	}, "%s sends %s%s", p.name, abridge(strings.Join(shown, " ")), describe(fault))
}

func describe(f faultlink.Fault) string {
	fates := [...]string{faultlink.Pass: "passes", faultlink.Hold: "is held", faultlink.Drop: "is dropped", faultlink.Disconnect: "disconnects"}
	if f.Error != "" || f.Wait == 0 && f.Request == faultlink.Pass && f.Reply == faultlink.Pass {
		return " " + f.Error
	}
	text := " (request " + fates[f.Request] + ", reply " + fates[f.Reply]
	if f.Repeat {
		text += ", repeated"
	}
	return text + ", " + f.Wait.String() + ")"
}

// abridge shortens each value in text to its host and count.
func abridge(text string) string {
	var short strings.Builder
	for {
		before, value, found := strings.Cut(text, "locked:host=")
		short.WriteString(before)
		if !found {
			return short.String()
		}
		host, _, _ := strings.Cut(value, ":")
		_, text, _ = strings.Cut(value, ":count=")
		short.WriteString(host + "#")
	}
}
