package weblocker

import (
	"errors"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/protocol"
)

// sightHolderFor fixes whom a takeover may evict. The last poll's holder could
// be long gone, so unless the holder is ours it asks for a fresh look.
func (q *queue) sightHolderFor(w *waiter) {
	if q.exclusive > 0 {
		w.victim = q.holder
		return
	}
	q.unsighted = append(q.unsighted, w)
	q.first.poke()
}

func (q *queue) forgetSighting(w *waiter) {
	q.unsighted = slices.DeleteFunc(q.unsighted, func(other *waiter) bool { return other == w })
}

// lastResort tries a takeover if one is due, and otherwise returns reason. The
// swap names its victim, so waiters that time out together cannot evict each other.
func (w *waiter) lastResort(reason error) (*lease, error) {
	if !w.takeover || !errors.Is(reason, errWaitOver) || time.Now().Before(w.deadline) {
		return nil, reason
	}
	r, ok := w.takeoverRequest()
	if !ok {
		return nil, reason
	}
	c := w.core
	reply, err := c.store.Takeover(w.ctx, r)
	if reply.Freed {
		c.Evicted(w.name, r.Value) // a holder in this process stops before we start
		c.reportEviction(w.ctx, w.Key, r.Value)
	}
	result := w.settle(r, reply, err)
	w.emit(Event{Kind: EventAttempt, Err: result, Holder: reply.Holder})
	if err := w.ctx.Err(); err != nil {
		return nil, err
	}
	m := w.plan() // past the deadline: it holds or gives up
	return m.held, m.err
}

func (w *waiter) takeoverRequest() (protocol.Request, bool) {
	w.core.mu.Lock()
	defer w.core.mu.Unlock()
	if w.victim == "" {
		return protocol.Request{}, false
	}
	r := w.core.request(w.name, time.Now())
	t := w.ticket(nil)
	t.Flags |= protocol.Whole | protocol.Barging
	r.Value, r.Line, r.Stop = w.victim, []protocol.Ticket{t}, w.core.closing
	w.attempts++
	return r, true
}
