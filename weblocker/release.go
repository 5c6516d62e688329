package weblocker

import (
	"fmt"
	"time"

	"github.com/weblock/weblock/internal/protocol"
)

// release ends the lease and passes the lock on. Its error matches ErrLockLost
// if the work was not protected to the end, and ErrReleaseFailed if it was but
// Redis has yet to hear. It is called once.
func (l *lease) release() error {
	l.mu.Lock()
	now := time.Now()
	valid, until, held := l.validAt(now), l.until, now.Sub(l.since)
	life := max(until.Sub(now), l.lease())
	var rest time.Duration
	if !l.waitingOn {
		rest = l.minHold - held
	}
	if valid {
		l.ended = ErrReleased
		l.timer.Stop()
		l.root.cancel(ErrReleased)
	}
	l.mu.Unlock()

	if !valid {
		lost := l.lose(errExpired)
		_, _ = l.passOn(now, rest, life) // the key may outlast its validity
		return lost
	}
	freed, err := l.passOn(now, rest, life)
	switch {
	case err != nil:
		err = fmt.Errorf("%w: %v: %w", ErrReleaseFailed, l.Key, err)
	case !freed && time.Now().Before(until): // any later, the key may only have expired since the work ended
		err = l.lossError(protocol.ErrNotHeld)
		l.cancelDependents()
		l.emit(Event{Kind: EventLost, Time: now, Held: held, Err: err})
		return err
	}
	l.emit(Event{Kind: EventReleased, Time: now, Held: held, Err: err})
	return err
}

// passOn frees the key and, in the same request, puts this process's next
// waiter in the fleet's queue, so that the lock is never free in between.
func (l *lease) passOn(now time.Time, rest, life time.Duration) (freed bool, err error) {
	c := l.core

	c.mu.Lock()
	r := l.releaseRequest()
	c.mu.Unlock()
	r.Rest = rest

	reply, err := c.store.Release(r)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && !protocol.Lasting(err) && c.sweeps < maxSweeps {
		retry := protocol.Request{Key: l.name, Value: l.value, Rest: time.Until(now.Add(rest))}
		c.startSweep(retry, now.Add(life), l.retire)
	} else {
		l.retire()
	}
	l.vacate()
	if len(r.Line) > 0 {
		c.learn(r, reply, err)
	}
	return reply.Freed, err
}

func (w *waiter) releaseRequest() protocol.Request {
	r := protocol.Request{Key: w.name}
	q := w.q // nil after a loss, when the queue has moved on
	if q != nil && q.first != nil {
		r = w.core.request(w.name, time.Now())
		if w.exclusive() { // or the first waiter is polling, and sees to it
			q.passOver(r.Sent)
		}
		r.Line = q.line(nil, nil)
	}
	if q != nil && w.exclusive() {
		q.releasing++
	}
	r.Value, w.releasing = w.value, true
	return r
}

// retire forgets a value whose release is over. The caller holds core.mu.
func (w *waiter) retire() {
	delete(w.core.live, w.value)
	if w.stirred {
		w.core.sweep(w.name, w.value, w.lease())
	}
}
