package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// This file decides when a key polls. A poll is an acquire request that carries the
// key's candidates. The first enqueues a ticket. Later ones keep it alive, confirm a
// grant, and find a lock that came free with no message: one whose holder crashed, or
// whose message was lost. A barger has no other way to win.

const (
	// enqueueAfter is how long an exclusive hold here must last before the store is
	// told who waits behind it. A brief hold pays nothing, since its release names
	// the successor. A long one may end by eviction or expiry, which names nobody.
	enqueueAfter = 30 * time.Millisecond
	// pollSpacing caps a locker's routine polls at 2,000 a second. With more keys
	// waiting than that can serve, each polls less often and its ticket lives longer.
	pollSpacing = 500 * time.Microsecond
	// fleetPollSpacing caps all lockers' polls of one key at 500 a second, as far as tickets can be kept alive.
	fleetPollSpacing = 2 * time.Millisecond
	// roundTripsBetweenPolls thins the polls out when the store's replies are slow.
	roundTripsBetweenPolls = 4
	// pollsPerTicketTTL lets a ticket survive two lost polls.
	pollsPerTicketTTL = 3
)

// A pollPhase is what decides the time of a key's next poll.
type pollPhase uint8

const (
	idle              pollPhase = iota // nobody waits
	awaitingReply                      // the poller has a pending request
	behindLocalHolder                  // the holder's release will name the successor, so polls only keep a ticket alive
	backoff                            // the next poll is not due yet
)

func (phase pollPhase) String() string {
	return [...]string{"idle", "awaiting reply", "behind local holder", "backoff"}[phase]
}

func (k *key) pollPhase() pollPhase {
	switch {
	case k.poller.pending != nil:
		return awaitingReply
	case k.queue.first == nil:
		return idle
	case k.behindLocalHolder():
		return behindLocalHolder
	}
	return backoff
}

// pollNow has the key poll as soon as its phase allows. It is for when the store's copy
// of the queue is out of date, or the lock may have come free.
func (t *Table) pollNow(k *key) {
	k.poller.pollBy(t.now)
	t.markChanged(k)
}

// pollNowIfWaiting is pollNow for a key that may have no waiters.
func (t *Table) pollNowIfWaiting(k *key) {
	if k.queue.first != nil {
		t.pollNow(k)
	}
}

func (t *Table) nextPoll(k *key) Time {
	// Do not poll during a takeover. Its own request has the first waiter as its
	// candidate, and only the reply to that request can end the takeover.
	if w := k.queue.first; w != nil && w.state == TakingOver {
		return Never
	}
	if k.pollHeldBack() {
		return Never
	}
	switch k.pollPhase() {
	case awaitingReply:
		return Never
	case idle:
		mayHavePlaceholder := k.exclusiveHolder() == nil && k.poller.mayHaveTicket
		if !mayHavePlaceholder {
			return Never
		}
	case behindLocalHolder:
		if t.cfg.Unordered {
			return Never
		}
		return max(k.poller.due, k.holders.first.hold.Admitted.Add(enqueueAfter))
	}
	return k.poller.due
}

// poll sends the key's candidates in a request of their own.
func (t *Table) poll(k *key) {
	first := k.queue.first
	if first == nil {
		t.clearPlaceholder(k)
		return
	}
	p := t.newRequest(forPoll, wire.Acquire, k.name)
	r := &p.request
	r.Priority = wire.Normal
	if first.state == Blocked {
		r.Priority = wire.Routine
	}
	// A poll that cannot win only keeps the ticket alive, and does not count as an attempt.
	if !k.behindLocalHolder() {
		p.waiter = first
		first.attempts++
	}
	t.attachCandidates(k, p)
	if len(r.Candidates) == 0 {
		k.poller.due = Never // only bargers wait behind the holder, and they have no ticket
		return
	}
	firstContact := k.poller.contact == notAsked && len(r.Candidates) == 1 && r.Candidates[0].Flags.Has(wire.FullLease)
	// A SET NX that fails takes a second round trip to enqueue, which a pipeline's later keys would be held for.
	r.LikelyFree = firstContact && first.options().servedBySetNX() && !first.pipelineContinues()
	t.send(p, k.shard)
}

// servedBySetNX reports whether a plain SET NX can grant the lock. That gives no fencing
// token, and cannot tell a caller that will not wait who is ahead of it.
func (opts *Options) servedBySetNX() bool { return opts.exclusive() && !opts.Fenced && !opts.noWait() }

// clearPlaceholder tells the store that nobody waits here. When the store grants a shared
// or limited lock by message, it leaves a placeholder in the ticket's position, in case more
// callers wait behind that one. The placeholder holds other lockers back until it is replaced.
func (t *Table) clearPlaceholder(k *key) {
	p := t.newRequest(forPoll, wire.Release, k.name)
	p.request.Value = wire.NoValue
	t.attachCandidates(k, p)
	t.send(p, k.shard)
}

// recordHolder records a value that was seen holding the lock, and the state of its hold or nil. It ignores "".
func (t *Table) recordHolder(k *key, holder string, state *wire.HoldState) {
	if holder != "" {
		k.poller.recordHolder(holder, t.now)
		k.poller.holdState = sighting{state, t.now}
		k.queue.assignVictims(holder)
	}
}

// minPollPause is the shortest pause between one key's polls that keeps the table within its cap.
func (t *Table) minPollPause() time.Duration { return time.Duration(t.waitingKeys-1) * pollSpacing }

func (t *Table) ticketTTL() time.Duration {
	return max(t.cfg.TicketTTL, pollsPerTicketTTL*t.minPollPause())
}

// pauseAfterRefusal is the time until a key whose first waiter was refused polls again.
func (t *Table) pauseAfterRefusal(k *key, o *wire.Outcome) time.Duration {
	keepAlive := o.Request.TicketTTL / pollsPerTicketTTL
	if k.behindLocalHolder() {
		return keepAlive
	}
	pause := max(t.backoff(k.queue.first), roundTripsBetweenPolls*k.poller.roundTrip, time.Duration(o.WaitingLockers-1)*fleetPollSpacing)
	if o.RetryAfter > 0 {
		pause = min(pause, o.RetryAfter)
	}
	return min(max(pause, t.minPollPause()), keepAlive)
}

// pauseAfterFault is the time until a key whose poll failed tries again.
func (t *Table) pauseAfterFault(k *key) time.Duration {
	if k.behindLocalHolder() {
		return t.ticketTTL() / pollsPerTicketTTL
	}
	return max(min(t.backoff(k.queue.first), t.cfg.TicketTTL/pollsPerTicketTTL), t.minPollPause())
}

func (t *Table) backoff(w *Waiter) time.Duration {
	opts := w.options()
	pause := doubled(opts.FirstBackoff, min(opts.MaxBackoff, t.cfg.TicketTTL), w.attempts-1)
	return pause + time.Duration(float64(pause)*opts.Jitter*(2*t.jitter.Float64()-1))
}

// RetryPause is the pause after the nth failure, counted from 0, of a request that is not a poll.
func RetryPause(n int) time.Duration { return doubled(25*time.Millisecond, time.Second, n) }

// doubled is first, doubled n times, up to limit.
func doubled(first, limit time.Duration, n int) time.Duration {
	for ; n > 0 && first < limit; n-- {
		first *= 2
	}
	return min(first, limit)
}
