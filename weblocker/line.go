package weblocker

import (
	"time"

	"github.com/weblock/weblock/internal/protocol"
)

// maxLine bounds the shared or limited waiters that one request lets in.
const maxLine = 64

// request starts a request that speaks for this locker's queue. Redis keeps the
// ticket of the request with the latest Sent, so no two may be equal.
func (c *core) request(name string, now time.Time) protocol.Request {
	if !now.After(c.lastSent) {
		now = c.lastSent.Add(time.Nanosecond)
	}
	c.lastSent = now
	return protocol.Request{Key: name, Sent: now}
}

// line appends the tickets of the waiters that could enter next, together, and
// of the one behind them, who keeps the locker's place. poller is the waiter
// that sends them, or nil in a release.
func (q *queue) line(line []protocol.Ticket, poller *waiter) []protocol.Ticket {
	q.unnamed = false
	var lead *waiter
	together := 0
	for w := q.first; w != nil; w = w.next {
		if w.barging {
			if w == poller {
				line = append(line, w.ticket(poller))
			}
			continue
		}
		if lead == nil {
			lead = w
		}
		t := w.ticket(poller)
		if w.exclusive() {
			return append(line, t)
		}
		if w.mode() != lead.mode() || together == maxLine || w.limited && together == w.limit {
			t.Flags |= protocol.Placeholder
			return append(line, t)
		}
		line = append(line, t)
		together++
	}
	return line
}

// ticket also notes that Redis may now know of the waiter.
func (w *waiter) ticket(poller *waiter) protocol.Ticket {
	t := protocol.Ticket{Value: w.value, TTL: w.lease(), Since: w.start, Mode: w.mode()}
	if w.fenced {
		t.Flags |= protocol.Fenced
	}
	if w.barging {
		t.Flags |= protocol.Barging
	}
	// A newcomer is plainly alive. Anyone who has had to wait may have died
	// since, and gets a short lease unless it is confirming one.
	if poller != nil && (w.requests == 0 || w.confirm) {
		t.Flags |= protocol.Whole
	}
	// A locker that hears no replies must not keep winning grants that it will
	// never use, so it takes no place until it has heard one.
	if w.noWait() || poller != nil && poller.unheard {
		t.Flags |= protocol.Unfiled
	}
	w.requests++
	return t
}

// learn applies the answer to a request.
func (c *core) learn(r protocol.Request, reply protocol.Reply, err error) {
	var filed *waiter
	if reply.Filed != "" {
		filed = c.owner(r.Key, reply.Filed, c.ticketTTL)
	}
	q := c.queues[r.Key]
	if q == nil {
		return
	}
	if reply.Answered {
		q.heard()
		q.timeTrip(r.Sent)
		if q.exclusive == 0 { // or the reply is older than what we know
			q.see(reply.Holder)
		}
	}
	if err != nil {
		q.fault = err
	}
	if filed != nil && filed.held == nil && filed.grant.Value == "" {
		filed.schedule(reply.Retry)
		filed.signal()
		q.refuse()
	}
}

// nameNext tells Redis who is next here, after a shared or limited win. If that
// came in a message, Redis holds later waiters back until it hears.
func (c *core) nameNext(q *queue) {
	if q.unnamed = q.first != nil; q.unnamed {
		q.first.poke()
	} else {
		c.sweep(q.name, noValue, 0)
	}
}
