package weblocker

import (
	"sync"
	"time"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// A reservation is one attempt on a later key of a call for several, made in the same round trip
// as an earlier key's (locktable's pipeline.go). It may be thrown away, so it reports nothing until
// the call has all the keys before it, and confirms it.
type reservation struct {
	wait
	options locktable.Options // the request's, but with no wait
	events  []timedEvent      // of its attempt, kept back until it is confirmed
	// previous is the lock on the key before, once it is confirmed. Its own lock's context
	// derives from that one's, which did not exist when the request was made.
	previous *Lock
}

func newReservation(r *request) *reservation {
	rs := &reservation{options: r.options.forTable}
	rs.options.MaxWait = 0
	r.newValue()
	call := rs.init(r)
	call.Caller, call.Options, rs.hold.reservation = rs, &rs.options, rs
	if limit := call.Since.Add(r.core.options.commandTimeout); r.options.noWait() || limit < call.Deadline {
		call.Deadline = limit
	}
	rs.waiter.Init(call)
	return rs
}

// apply implements effectTarget. It keeps the events back, for confirm to report.
func (rs *reservation) apply(effect *locktable.Effect, now wire.Time) {
	if effect.Kind == locktable.Joined || effect.Kind == locktable.Attempted {
		rs.events = append(rs.events, timedEvent{rs.waitEvent(effect, now), now})
		return
	}
	rs.wait.apply(effect, now)
}

// confirm waits for the attempt to end, and makes the lock part of the call. previous is the lock on
// the key before. It returns neither a lock nor an error if the call is to wait for the key after all.
func (rs *reservation) confirm(previous *Lock) (*Lock, error) {
	r := rs.request
	result, decided := rs.mailbox.awaitUnless(previous.ctx.Done())
	usedOnlyAttempt := decided && r.options.noWait() && result.Reason != locktable.Cancelled && rs.waiter.Attempts() > 0
	won := decided && result.Kind == locktable.Admit
	if !won && !usedOnlyAttempt {
		return nil, nil
	}
	r.initEvents()
	r.events.startSerial(r.sequence)
	if !won {
		r.events.recordAll(rs.events)
		return nil, r.refuse(r.reasonForRefusal(&result), &result)
	}
	rs.previous = previous
	return rs.hold.begin(), nil
}

const (
	// A key counts as contended for this long after a call for several has had to wait for it.
	contentionMemory = time.Second
	maxContendedKeys = 1024
)

// contendedKeys are those that calls for several keys have lately had to wait for. Such a call makes no
// reservation on or after one. It would probably be thrown away, and meanwhile be in the way of the
// caller who has the contended key. The zero value is empty.
type contendedKeys struct {
	mu       sync.Mutex
	lastWait map[string]wire.Time
}

func (ck *contendedKeys) add(name string, now wire.Time) {
	ck.mu.Lock()
	defer ck.mu.Unlock()
	if ck.lastWait == nil || len(ck.lastWait) >= maxContendedKeys {
		ck.lastWait = make(map[string]wire.Time)
	}
	ck.lastWait[name] = now
}

func (ck *contendedKeys) has(name string, now wire.Time) bool {
	ck.mu.Lock()
	defer ck.mu.Unlock()
	at, known := ck.lastWait[name]
	return known && now.Sub(at) < contentionMemory
}
