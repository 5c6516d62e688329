package weblocker

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/weblock/weblock/internal/protocol"
)

var (
	errWaitOver = errors.New("the wait is over") // refuse makes it a timeout or an outage
	errTooLate  = errors.New("the reply came after the lease had ended")
)

// A move is what a waiter does next: hold, give up, ask Redis, or else sleep.
type move struct {
	held  *lease
	err   error
	ask   protocol.Request // if it has a line
	until time.Time        // of the sleep
}

// claim waits for the lock. On an error the waiter is still in its queue.
func (w *waiter) claim() (*lease, error) {
	defer w.stopAlarm()
	for {
		if err := w.ctx.Err(); err != nil {
			return nil, err
		}
		switch m := w.plan(); {
		case m.held != nil:
			return m.held, nil
		case m.err != nil:
			return w.lastResort(m.err)
		case len(m.ask.Line) > 0:
			if err := w.attempt(m.ask); err != nil {
				return nil, err
			}
		default:
			w.sleep(m.until)
		}
	}
}

func (w *waiter) plan() move {
	w.core.mu.Lock()
	defer w.core.mu.Unlock()
	now := time.Now()
	if w.core.closed {
		return move{err: ErrClosed}
	}
	if held := w.takeGrant(now); held != nil {
		return move{held: held}
	}
	if err := w.spent(now); err != nil {
		return move{err: err}
	}
	q := w.q
	if q.turn() == w && q.passOver(now) {
		q.first.poke()
	}
	until := w.deadline
	if q.turn() == w {
		if w.poked || !now.Before(w.due) {
			return move{ask: w.nextRequest(now)}
		}
		if w.due.Before(until) {
			until = w.due
		}
		if fades := w.end.Add(-q.margin(w)); fades.After(now) && fades.Before(until) {
			until = fades
		}
	}
	if w.wake == nil {
		w.wake = make(chan struct{}, 1)
	}
	return move{until: until}
}

// takeGrant starts the lease if the waiter has won. A win that it cannot start
// on is confirmed by the next request, which also mints a new fence: the lock
// may have been through other hands since.
func (w *waiter) takeGrant(now time.Time) *lease {
	g := w.grant
	if g.Value == "" {
		return nil
	}
	w.grant = protocol.Grant{}
	if w.usable(g, now) {
		return w.q.admit(w, g, now)
	}
	if g.Whole && !g.Sent.Before(w.voidTill) {
		w.q.fault = errTooLate
		w.confirm = false
		w.schedule(0)
		return nil
	}
	w.confirm = true
	w.q.recall(w)
	w.q.first.poke()
	return nil
}

// spent says why the waiter may wait no longer, if so.
func (w *waiter) spent(now time.Time) error {
	limit := w.maxAttempts
	if w.noWait() {
		limit = 1
	}
	// Confirming a win is no new attempt, unless it has failed.
	confirming := w.confirm && w.q.fault == nil
	switch {
	case !now.Before(w.deadline):
		return errWaitOver
	case confirming:
		return nil
	case w.turnedAway:
		return ErrLocked
	case limit > 0 && w.attempts >= limit:
		return errWaitOver
	}
	return nil
}

func (w *waiter) nextRequest(now time.Time) protocol.Request {
	q := w.q
	r := w.core.request(w.name, now)
	// SET NX cannot tell a caller that will not wait who is ahead of it.
	r.Idle = w.requests == 0 && !q.answered && w.exclusive() && !w.fenced && !w.noWait()
	if q.length == 1 { // so nobody else's request is using the room
		r.Line = q.room[:0]
	}
	r.Line = q.line(r.Line, w)
	r.Until, r.Stop = w.deadline, w.core.closing
	if q.silent.IsZero() {
		q.silent = now
	}
	w.poked = false
	w.attempts++
	return r
}

// attempt asks Redis once, and fails only if asking again is pointless.
func (w *waiter) attempt(r protocol.Request) error {
	reply, err := w.core.store.Claim(w.ctx, r)
	result := w.settle(r, reply, err)
	w.emit(Event{Kind: EventAttempt, Err: result, Holder: reply.Holder})
	if err != nil && protocol.Lasting(err) {
		return result
	}
	return nil
}

// settle applies the answer to an attempt, and returns nil if it was a win.
func (w *waiter) settle(r protocol.Request, reply protocol.Reply, err error) error {
	c := w.core
	c.mu.Lock()
	defer c.mu.Unlock()
	if reply.Retired {
		defer w.rename()
	}
	if err != nil && protocol.Unsent(err) {
		w.requests--
	}
	if err != nil && errors.Is(err, protocol.ErrInterrupted) {
		c.learn(r, reply, nil) // our own haste is no fault of Redis
		return err
	}
	c.learn(r, reply, err)
	unfiled := w.unheard && !w.barging
	w.unheard = protocol.Unheard(err)
	switch {
	case err != nil:
		w.confirm = w.confirm || errors.Is(err, protocol.ErrNotReplicated)
		w.schedule(0)
		return unavailable(err)
	case w.grant.Value != "":
		return nil
	}
	w.confirm = false
	w.schedule(w.afterSplit(reply))
	w.poked = w.poked || unfiled // it has been heard, so take the place again
	w.q.refuse()
	return ErrLocked
}

// rename gives the waiter a value that no undo still on its way can hit.
func (w *waiter) rename() {
	delete(w.core.live, w.value)
	w.value, _ = w.core.signer.Sign(w.start, w.mode(), w.meta)
	w.core.live[w.value] = w
}

// afterSplit picks a random moment to try again, so that the rivals in a
// quorum's split vote stop colliding.
func (w *waiter) afterSplit(reply protocol.Reply) time.Duration {
	if !reply.Split {
		w.splits = 0
		return reply.Retry
	}
	w.splits = min(w.splits+1, 16)
	return 1 + rand.N(time.Millisecond<<w.splits)
}

func (w *waiter) sleep(until time.Time) {
	if w.alarm == nil {
		w.alarm = time.AfterFunc(time.Until(until), w.signal)
	} else {
		w.alarm.Reset(time.Until(until))
	}
	select {
	case <-w.wake:
	case <-w.ctx.Done():
	}
}

func (w *waiter) stopAlarm() {
	if w.alarm != nil {
		w.alarm.Stop()
		w.alarm = nil
	}
}
