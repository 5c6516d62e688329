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
	valid, held, life := l.validAt(now), now.Sub(l.since), max(l.until.Sub(now), l.lease())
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
	case !freed:
		err = l.lossError(protocol.ErrNotHeld)
		l.cancelDependents()
		l.emit(Event{Kind: EventLost, Held: held, Err: err})
		return err
	}
	l.emit(Event{Kind: EventReleased, Held: held, Err: err})
	return err
}

// passOn frees the key and, in the same request, puts this process's next
// waiter in the fleet's queue, so that the lock is never free in between.
func (l *lease) passOn(now time.Time, rest, life time.Duration) (freed bool, err error) {
	c := l.core
	var room [1]protocol.Ticket

	c.mu.Lock()
	r := protocol.Request{Key: l.name}
	if q := l.q; q != nil && q.first != nil {
		r = c.request(l.name, time.Now())
		r.Line = q.line(room[:0], nil)
	}
	r.Value, r.Rest = l.value, rest
	if rest <= 0 { // otherwise a sweep of this value could cut the minimum hold short
		delete(c.live, l.value)
	}
	c.mu.Unlock()

	reply, err := c.store.Release(r)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && !protocol.Lasting(err) && c.sweeps < maxSweeps {
		retry := protocol.Request{Key: l.name, Value: l.value, Rest: time.Until(now.Add(rest))}
		c.startSweep(retry, now.Add(life), func() { delete(c.live, l.value) })
	} else {
		delete(c.live, l.value)
	}
	l.vacate()
	if len(r.Line) > 0 {
		c.learn(l.name, reply, err)
	}
	return reply.Freed, err
}
