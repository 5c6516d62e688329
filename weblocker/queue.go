package weblocker

import (
	"cmp"
	"errors"

	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// This is where callers queue. Each joins its key's queue in the lock table and
// sleeps on a channel of its own. The key has one poller, so callers never use the network.

var errAttemptCutShort = errors.New("stopped waiting for Redis")

// A wait is one pass of a request through the lock table. It ends in a refusal or a hold.
type wait struct {
	request  *request
	sequence uint64 // the sequence number that its value was signed with
	waiter   locktable.Waiter
	mailbox  mailbox
	hold     hold // begins if the table admits the waiter
}

func newWait(r *request) *wait {
	w := new(wait)
	w.waiter.Init(w.init(r))
	return w
}

// init prepares all of w but its waiter, and returns the call for that.
func (w *wait) init(r *request) locktable.Call {
	w.request, w.sequence = r, r.sequence
	w.mailbox.signal = make(chan struct{}, 1)
	w.hold.request, w.hold.waiter, w.hold.mailbox, w.hold.sequence = r, &w.waiter, &w.mailbox, r.sequence

	c := r.core
	call := locktable.Call{
		Caller: w, Options: &r.options.forTable, Usage: r.usage, Parent: r.parent, Recursive: r.recursive && c.options.hasForeignTurns(),
		Key: r.name, Namespace: r.key.Namespace, Value: r.value,
		Since: c.clock.timeOf(r.start), Deadline: r.deadline, ContextEnd: wire.Never, Attempts: r.attempts,
	}
	if end, ok := r.ctx.Deadline(); ok {
		call.ContextEnd = c.clock.timeOf(end)
	}
	if r.options.outageLimit > 0 {
		call.Shard = c.store.Shard(r.name)
	}
	if r.resumes != nil {
		w.hold.token = parseHoldToken(*r.resumes)
		call.Resume = &locktable.HoldRef{
			Digest: w.hold.token.digest(), Fence: w.hold.token.fence, ParticipantID: c.signer.ParticipantID(r.sequence), Run: r.isRun,
		}
	}
	return call
}

// waitOf returns the wait, or the reservation's, that a waiter belongs to.
func waitOf(waiter *locktable.Waiter) *wait {
	if rs, ok := waiter.Call().Caller.(*reservation); ok {
		return &rs.wait
	}
	return waiter.Call().Caller.(*wait)
}

func (w *wait) String() string { return w.waiter.Call().Value }

// run joins the queue, and sleeps until the table has decided. It returns neither a lock nor an
// error if the request is to wait again. That is when the lease that it won ended before the work
// could start, as after a pause of the process or a slow observer.
func (w *wait) run() (lock *Lock, err error) {
	r, returned := w.request, false
	defer func() {
		if !returned { // an observer has ended the goroutine
			w.cancel()
			r.events.schedule()
		}
	}()
	w.join()
	switch result, decided := w.sleep(); {
	case decided && result.Kind == locktable.Refuse:
		err = r.refuse(r.reasonForRefusal(&result), &result)
	case r.ctx.Err() != nil:
		err = r.refuse(r.ctx.Err(), w.leave())
	default:
		if lock = w.hold.begin(); lock == nil {
			err = w.lapsed()
		}
	}
	returned = true
	return lock, err
}

// join enters the table, together with the request's reservations the first time.
func (w *wait) join() {
	r := w.request
	if len(r.reservations) == 0 {
		r.core.driver.step(locktable.Join{Waiter: &w.waiter})
		return
	}
	waiters := []*locktable.Waiter{&w.waiter}
	for _, rs := range r.reservations {
		waiters = append(waiters, &rs.waiter)
	}
	r.reservations = nil
	r.core.driver.step(locktable.JoinAll{Waiters: waiters})
}

// sleep returns the table's Admit or Refuse, or false if the context ends first. Meanwhile it delivers the call's events.
func (w *wait) sleep() (result locktable.Effect, decided bool) {
	for !decided && w.mailbox.sleep(w.request.ctx.Done()) {
		result, decided = w.mailbox.take()
		w.request.events.flush()
	}
	return result, decided
}

// lapsed gives up a lock whose work must not start. It returns nil if the request may wait again.
func (w *wait) lapsed() error {
	r, reported := w.request, w.hold.wasReported()
	refusal := w.leave()
	if r.attempts = w.waiter.Attempts(); reported {
		r.startSerial()
	} else {
		r.newValue()
	}
	if r.ctx.Err() == nil && r.mayTryAgain(r.attempts) {
		return nil
	}
	return r.refuse(cmp.Or(r.ctx.Err(), r.reasonForLapse(*w.waiter.Hold())), refusal)
}

// leave takes the waiter out of the table, and returns the table's refusal.
func (w *wait) leave() *locktable.Effect {
	w.cancel()
	refusal := w.mailbox.await()
	return &refusal
}

// cancel tells the table that the work will not start. A lock that the waiter has won passes on.
func (w *wait) cancel() {
	w.hold.abandon()
	w.request.core.driver.step(locktable.Cancel{Waiter: &w.waiter})
}

// apply implements effectTarget.
func (w *wait) apply(effect *locktable.Effect, now wire.Time) {
	r := w.request
	if effect.Err != nil {
		effect.Err = r.core.store.Explain(r.name, effect.Err)
	}
	if effect.Reason == locktable.Locked || effect.Reason == locktable.KeyFull {
		if r.contended = true; !r.options.noWait() {
			r.core.monitor.Contended(r.name, now)
		}
	}
	switch effect.Kind {
	case locktable.Admit:
		w.mailbox.put(effect)
	case locktable.Refuse:
		w.hold.apply(effect, now)
		w.mailbox.put(effect)
	case locktable.Joined, locktable.Attempted:
		r.events.record(w.waitEvent(effect, now), now)
		w.wakeForEvents()
	case locktable.TookOver:
		victim := effect.Holder
		r.events.add(func() { r.core.reporting.eviction(r.ctx, r.key, victim) })
		if w.wake(); w.waiter.State() == locktable.Done { // the caller left before the reply came
			r.events.schedule()
		}
	default:
		w.hold.apply(effect, now)
	}
}

// waitEvent returns the event for a Joined or an Attempted.
func (w *wait) waitEvent(effect *locktable.Effect, now wire.Time) Event {
	if effect.Kind == locktable.Joined {
		return Event{Kind: EventQueued, Attempts: w.waiter.Attempts()}
	}
	return Event{Kind: EventAttempt, Err: attemptError(effect), Holder: effect.Holder, Waited: w.request.waitedUntil(now), Attempts: w.waiter.Attempts()}
}

// wake implements effectTarget.
func (w *wait) wake() { w.mailbox.wake() }

func (w *wait) wakeForEvents() {
	if w.request.events.hasQueued() {
		w.wake()
	}
}

// attemptError is the Err of an EventAttempt or an EventExtended.
func attemptError(effect *locktable.Effect) error {
	switch effect.Reason {
	case locktable.OK:
		return nil
	case locktable.Locked:
		return ErrLocked
	case locktable.Ended:
		return ErrHoldEnded
	case locktable.Unavailable:
		return unavailable(effect.Err)
	}
	return errAttemptCutShort
}
