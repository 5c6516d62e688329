package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

const (
	// pollSpacing caps a locker's routine polls at 2,000 a second. With more keys
	// waiting than that can serve, each polls less often and its ticket lives longer.
	pollSpacing = 500 * time.Microsecond
	// crowdSpacing caps the whole fleet's polls of one key at 500 a second, as far as tickets can be kept alive.
	crowdSpacing = 2 * time.Millisecond
	// tripsBetweenPolls thins the polls out when the store's replies are slow.
	tripsBetweenPolls = 4
	// pollsInALife lets a ticket survive two lost polls.
	pollsInALife = 3
)

// poll sends the key's line in a request of its own.
func (t *Table) poll(k *key) {
	first := k.queue.first
	if first == nil {
		t.clearPlaceholder(k)
		return
	}
	f := t.newRequest(forPoll, wire.Acquire, k.name)
	r, s := &f.request, first.options()
	r.Priority = wire.Normal
	if first.state == Blocked {
		r.Priority = wire.Routine
	}
	if !k.behindHolder() { // or it cannot win, and this only keeps its place
		f.waiter = first
		first.attempts++
	}
	t.attachCandidates(k, f)
	if len(r.Candidates) == 0 {
		k.due = Never // only bargers wait behind the holder, and they keep no place
		return
	}
	// SET NX mints no token, and cannot tell a caller that will not wait who is ahead of it.
	r.LikelyFree = k.view.contact == unasked && len(r.Candidates) == 1 && r.Candidates[0].Flags.Has(wire.FullLease) &&
		s.exclusive() && !s.Fenced && !s.noWait()
	t.send(f, k.shard)
}

// clearPlaceholder tells the store that nobody waits here. After a shared or
// limited grant by message, it holds later waiters back until it hears.
func (t *Table) clearPlaceholder(k *key) {
	f := t.newRequest(forPoll, wire.Release, k.name)
	f.request.Value = wire.NoValue
	t.attachCandidates(k, f)
	t.send(f, k.shard)
}

// crowding is the least pause between a key's polls that keeps the table within its cap.
func (t *Table) crowding() time.Duration { return time.Duration(t.waitingKeys-1) * pollSpacing }

func (t *Table) ticketLife() time.Duration {
	return max(t.cfg.TicketTTL, pollsInALife*t.crowding())
}

// pollPause is the time until a blocked key polls again. Polls only back up the
// message that hands the lock over, and keep the ticket from lapsing.
func (t *Table) pollPause(k *key, o *wire.Outcome) time.Duration {
	life := o.Request.TicketTTL
	if k.behindHolder() {
		return life / pollsInALife
	}
	pause := max(t.backoff(k.queue.first), tripsBetweenPolls*k.view.trip, time.Duration(o.WaitingLockers-1)*crowdSpacing)
	if o.RetryAfter > 0 {
		pause = min(pause, o.RetryAfter)
	}
	return min(max(pause, t.crowding()), life/pollsInALife)
}

// failurePause is the time until a key whose poll failed tries again.
func (t *Table) failurePause(k *key) time.Duration {
	if k.behindHolder() {
		return t.ticketLife() / pollsInALife
	}
	return max(min(t.backoff(k.queue.first), t.cfg.TicketTTL/pollsInALife), t.crowding())
}

func (t *Table) backoff(w *Waiter) time.Duration {
	s := w.options()
	pause := doubled(s.FirstBackoff, min(s.MaxBackoff, t.cfg.TicketTTL), w.attempts-1)
	return pause + time.Duration(float64(pause)*s.Jitter*(2*t.jitter.Float64()-1))
}

// RetryPause follows the nth failure, counted from 0, of a request that is no poll.
func RetryPause(n int) time.Duration { return doubled(25*time.Millisecond, time.Second, n) }

// doubled is first, doubled n times, up to limit.
func doubled(first, limit time.Duration, n int) time.Duration {
	for ; n > 0 && first < limit; n-- {
		first *= 2
	}
	return min(first, limit)
}
